"""A folder that a bale is written into: what in it is ours, and the switch to a new bale."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tokbale import _native
from tokbale.errors import BaleError, FolderError
from tokbale.format import codec, manifest, names
from tokbale.storage.folder import Folder
from tokbale.storage.staging import WITHDRAWN, Commit, Move, Staging
from tokbale.support.files import is_system_file
from tokbale.support.terminal import some

# The journal of a commit, as the first release kept it. It is never followed.
_OLD_JOURNAL = "moves.json"
# With the files of units, whose names start with their number, these are all that a pack stages.
_WORK_FILES = {
    *("request", "trained", "stopped", "outdated"),
    *(names.MANIFEST, *names.TOKENIZER_FILES, WITHDRAWN + names.MANIFEST),
    *("plan.json", "trained.json", _OLD_JOURNAL),
}
_UNIT_FILE = re.compile(r"\d{6,}(-\d{6,}(-\d+)?)?\.[a-z]+")


def _is_work_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file() and bool(entry.name in _WORK_FILES or _UNIT_FILE.fullmatch(entry.name))


def _names_in(manifest_path: Path) -> set[str]:
    """The files that a bale's manifest lists. It may be damaged, so it is searched, not parsed."""
    try:
        text = manifest_path.read_bytes()
    except (FileNotFoundError, IsADirectoryError):
        return set()
    if codec.format_in(text) != manifest.FORMAT:
        return set()
    # The sources come before the splits and files, and may be a great many.
    text = text[max(text.find(b'"splits": {'), 0) :]
    # Each file is named twice: as a key of `files`, and in its shard.
    kinds = "|".join(names.SHARD_EXTENSIONS)
    found = re.findall(rf'"([\w.-]+)":\s*{{|"(?:{kinds})":\s*"([\w.-]+)"', text.decode("latin-1"))
    return {key or value for key, value in found}


class BaleFolder(Folder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.work = Folder(path / names.WORK_FOLDER)
        self.staging = Staging(path, self.work.path, path / names.LOCK, _is_work_file)

    def bale_files(self) -> list[str]:
        """The files of the bale here, sound or not. Refuses a folder that holds other things."""
        if not self.path.exists():
            return []
        if not self.path.is_dir():
            raise FolderError(f"{self.path}: it is a file, not a folder")
        self.staging.check()
        with os.scandir(self.path) as scan:
            entries = [entry for entry in scan if not is_system_file(entry.name)]
        own = self._own_among({entry.name for entry in entries if not entry.is_dir()})
        others = {entry.name for entry in entries} - {*own, names.LOCK, names.WORK_FOLDER}
        # Without the lock, a commit may have removed some since they were listed.
        if left := sorted(name for name in others if os.path.lexists(self.path / name)):
            listed = some(left, 3)
            raise FolderError(
                f"{self.path}: it holds other things than a bale ({listed}). Choose another folder"
            )
        return sorted(own)

    def _own_among(self, found: set[str]) -> set[str]:
        """A name proves nothing: a manifest or journal must list the file, or its hash fit."""
        listed = self._listed()
        alike = set(filter(names.is_shard_file, found))
        shards = alike & listed
        if alike - listed and (self._was_committing() or not self._has_sound_manifest()):
            shards.update(self._named_by_their_hashes(alike - listed))
        if not shards and self.format() != manifest.FORMAT:
            return set()
        beside = {names.MANIFEST, names.TOKENIZER, *listed.intersection(names.TOKENIZER_FILES)}
        # Format 1 had no config, so one beside its shards may be a user's.
        if any(name.endswith(f".{names.SHARD_EXTENSIONS['hashes']}") for name in shards):
            beside.add(names.TOKENIZER_CONFIG)
        return shards | (beside & found)

    def _listed(self) -> set[str]:
        """By the manifests, in the order in which a commit moves them, and by its journal."""
        listed = _names_in(self.work.path / names.MANIFEST)
        listed |= _names_in(self.path / names.MANIFEST)
        listed |= _names_in(self.staging.withdrawn(names.MANIFEST))
        if commit := self.staging.journal():
            listed.update(
                commit.obsolete, (move.name for move in (*commit.added, *commit.replaced))
            )
        return listed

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

    def _was_committing(self) -> bool:
        has_traces = any(
            (self.work.path / name).exists() for name in (names.MANIFEST, _OLD_JOURNAL)
        )
        return has_traces or self.staging.has_pending_commit()

    def finish_commit(self) -> bool:
        """Whether one had been begun. It needs the lock."""
        if self._was_committing() and self.staging.journal() is None:
            # It cannot be finished, and only its work folder still proves the stray files ours.
            strays = set(self.bale_files())
            if standing := _names_in(self.path / names.MANIFEST):
                strays -= {names.MANIFEST, *standing}
            # The shards go last, since they vouch for the files beside them.
            for name in sorted(strays, key=names.is_shard_file):
                (self.path / name).unlink(missing_ok=True)
        return self.staging.finish_commit()

    def commit(
        self,
        manifest_text: bytes,
        shard_files: Sequence[Move],
        tokenizer_files: Mapping[str, bytes],
        staying: Collection[str] = (),
    ) -> None:
        """Replace any bale here, but for its files that are `staying`. The new shards' files lie
        synced in the work folder.
        """
        old_files = [name for name in self.bale_files() if name not in staying]
        for name, content in tokenizer_files.items():
            self.work.write(name, content)
        self.work.write(names.MANIFEST, manifest_text)
        # Shards get new names, but these files keep theirs, and the old manifest vouches for them.
        spoils_old_bale = any(
            name in old_files and self.read(name) != tokenizer_files.get(name)
            for name in names.TOKENIZER_FILES
        )
        new_files = {names.MANIFEST, *tokenizer_files, *(move.name for move in shard_files)}
        commit = Commit(
            added=tuple(shard_files),
            withdrawn=(names.MANIFEST,) if spoils_old_bale else (),
            replaced=tuple(Move(name, name) for name in tokenizer_files),
            switch=Move(names.MANIFEST, names.MANIFEST),
            obsolete=tuple(name for name in old_files if name not in new_files),
        )
        self.staging.commit(commit)
