"""What is asked of a folder that a bale is written into, and whose the files in it are."""

import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress

from tokbale import _native
from tokbale.errors import BaleError, FolderError
from tokbale.format import codec, manifest, names
from tokbale.format.values import ListedFile
from tokbale.storage.readable import ReadableFolder
from tokbale.storage.staging import Move
from tokbale.storage.work_folder import WorkFolder
from tokbale.support.terminal import some


def names_in(manifest_text: bytes) -> set[str]:
    """The files that a bale's manifest lists. It may be damaged, so it is searched, not parsed."""
    if codec.format_in(manifest_text) != manifest.FORMAT:
        return set()
    # The sources come before the splits and files, and may be a great many.
    text = manifest_text[max(manifest_text.find(b'"splits": {'), 0) :]
    # Each file is named twice: as a key of `files`, and in its shard.
    kinds = "|".join(names.SHARD_EXTENSIONS)
    found = re.findall(rf'"([\w.-]+)":\s*{{|"(?:{kinds})":\s*"([\w.-]+)"', text.decode("latin-1"))
    return {key or value for key, value in found}


class WritableFolder(ReadableFolder):
    work: WorkFolder

    @abstractmethod
    def bale_files(self) -> list[str]:
        """The files of the bale here, sound or not. Refuses a folder that holds other things."""

    @abstractmethod
    def is_at_rest(self) -> bool:
        """Whether nobody is at work here, and nobody has left anything behind."""

    @abstractmethod
    def claimed(self, refusal: str) -> AbstractContextManager[None]:
        """All changes are made in this. It raises `FolderError` if another writer is in the way:
        at once where there is a lock, and else when that one has won.
        """

    @abstractmethod
    def finish_commit(self) -> bool:
        """Finishes a commit that was cut short.

        True if the bale may now be made of files that lay idle meanwhile, and so need checking.
        """

    @abstractmethod
    def check_for_work(self, files: Iterable[ListedFile], control: _native.Control) -> None:
        """Checks these files of the bale, unless the work folder will as it fetches them."""

    @abstractmethod
    def commit(
        self,
        manifest_text: bytes,
        shard_files: Sequence[Move],
        tokenizer_files: Mapping[str, bytes],
        staying: Collection[str] = (),
    ) -> None:
        """Replace any bale here, but for its files that are `staying`. The work folder has kept
        the new shards' files.
        """

    @abstractmethod
    def size(self, name: str) -> int | None:
        """None if there is no such file."""

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def format(self) -> str | None:
        """What the manifest here calls itself, with no check."""

    @abstractmethod
    def listed_names(self) -> set[str]:
        """The names that a manifest or a commit's journal has."""

    @abstractmethod
    def was_committing(self) -> bool:
        """Whether there are traces of a commit that has not ended."""

    def refuse_any(self, others: Iterable[str]) -> None:
        if left := sorted(others):
            listed = some(left, 3)
            raise FolderError(
                f"{self.path}: it holds other things than a bale ({listed}). Choose another folder"
            )

    def own_among(self, found: set[str]) -> set[str]:
        """The files that tokbale wrote. A manifest or journal must list each, or its hash fit."""
        listed = self.listed_names()
        alike = set(filter(names.is_shard_file, found))
        shards = alike & listed
        if alike - listed and (self.was_committing() or not self._has_sound_manifest()):
            shards.update(self._named_by_their_hashes(alike - listed))
        if not shards and self.format() != manifest.FORMAT:
            return set()
        beside = {names.MANIFEST, names.TOKENIZER, *listed.intersection(names.TOKENIZER_FILES)}
        # Format 1 had no config, so one beside its shards may be a user's.
        if any(name.endswith(f".{names.SHARD_EXTENSIONS['hashes']}") for name in shards):
            beside.add(names.TOKENIZER_CONFIG)
        return shards | (beside & found)

    def _has_sound_manifest(self) -> bool:
        with suppress(BaleError):
            codec.decode_bale(self.manifest_text(), self.path / names.MANIFEST)
            return True
        return False

    def _named_by_their_hashes(self, candidates: set[str]) -> Iterator[str]:
        """The files of each shard whose tag is that of its content. This reads them whole."""
        extensions = {**names.SHARD_EXTENSIONS, names.KEYS: names.KEYS}
        for stem in {name.rpartition(".")[0] for name in candidates}:
            files = {
                kind: name
                for kind, extension in extensions.items()
                if (name := f"{stem}.{extension}") in candidates and self.size(name) is not None
            }
            if not (files.keys() >= {"tokens", "offsets", "origins"} or names.KEYS in files):
                continue
            # A shard of format 1 keeps its name when an append gives it block hashes.
            as_format_1 = {kind: name for kind, name in files.items() if kind != "hashes"}
            if self._has_tag(stem, files, _native.blake3) or self._has_tag(
                stem, as_format_1, _native.sha256
            ):
                yield from files.values()

    def _has_tag(
        self, stem: str, files: Mapping[str, str], hash_of: Callable[[bytes], str]
    ) -> bool:
        hashes = {kind: hash_of(self.read(name)) for kind, name in files.items()}
        return stem.endswith(f"-{names.shard_tag(hashes)}")
