"""Puts a bale in place at a URL, where other writers may be trying the same.

The swap of the manifest decides. Until then a writer does nothing that could harm another's bale:
a shard's name follows from its content, and the tokenizer's files, whose names are fixed, are only
created. To replace one of those it first swaps the manifest for a note, so that all others lose.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from tokbale.errors import BaleError, Error, FileError, FolderError, warn
from tokbale.format import codec, names
from tokbale.format.manifest import Manifest
from tokbale.storage import sealed
from tokbale.storage.readable import is_as_listed
from tokbale.storage.remote.bale_output.place import (
    Place,
    journal_for,
    read_manifest,
    withdrawal_note,
)
from tokbale.storage.remote.bale_output.sweeping import sweep
from tokbale.storage.remote.bale_output.work_folder import RemoteWorkFolder
from tokbale.storage.remote.store import MissingFileError
from tokbale.storage.remote.writers.plain import BucketWriter, Versioned, side_by_side
from tokbale.support import background
from tokbale.support.files import Url


class LostError(FolderError):
    @classmethod
    def at(cls, url: Url) -> "LostError":
        return cls(
            f"{url}: another writer has got there first, so this bale is not written. "
            "See what is there when that one has ended, and run this again if it is still needed"
        )


class RemoteCommit:
    def __init__(
        self,
        writer: BucketWriter,
        found: Place,
        work: RemoteWorkFolder,
        manifest_text: bytes,
        shard_files: Collection[str],
        tokenizer_files: Mapping[str, bytes],
    ) -> None:
        """`found` is the place as this run saw it when it began."""
        self._writer, self._found, self._work, self._text = writer, found, work, manifest_text
        self._manifest = self._decoded(manifest_text)
        self._shard_files, self._tokenizer_files = shard_files, tokenizer_files
        # What the manifest must still be for this commit to win.
        self._expected = found.manifest
        # The content that each file had before this commit replaced it.
        self._replaced: dict[str, bytes] = {}

    def run(self, old_files: Collection[str]) -> None:
        """`old_files` are removed afterwards, unless the new bale has them too."""
        journal = sealed.encode(sorted({*self._shard_files, *self._tokenizer_files, *old_files}))

        def write_journal() -> None:
            self._writer.put(self._work.key(journal_for(self._text)), journal)

        try:
            side_by_side([write_journal, self._check_unopposed])
            self._switch()
        except (LostError, MissingFileError):
            # The winner may have removed the journal before the last files that it lists arrived.
            write_journal()
            if not self._has_won_after_all():
                self._put_back()
                raise
        try:
            sweep(self._writer, before_removing=self._mend)
        except FileError as error:
            warn(f"the bale is whole, but its work files are left until the next run: {error}")

    def _decoded(self, text: bytes) -> Manifest:
        return codec.decode_bale(text, self._writer.url / names.MANIFEST)

    def _check_unopposed(self) -> None:
        if read_manifest(self._writer) != self._expected:
            raise LostError.at(self._writer.url)

    def _switch(self) -> None:
        creating = background.started(self._create_tokenizer_files)
        try:
            self._copy_in(self._shard_files)
        except Error:
            # Whatever is still being written could arrive after the clearing up.
            creating.exception()
            raise
        if in_the_way := creating.result():
            self._swap_manifest(withdrawal_note(self._found.base))
            for name in in_the_way:
                self._replace(name)
        self._swap_manifest(self._text)

    def _copy_in(self, file_names: Collection[str]) -> None:
        """It lets the copies that are under way end before it raises."""
        failures: list[Error] = []

        def copy(name: str) -> None:
            file = self._manifest.listed_file(name)
            try:
                if not failures:
                    self._writer.copy(self._work.key_of(file), name, file.bytes)
            except Error as error:
                failures.append(error)

        side_by_side(partial(copy, name) for name in file_names)
        if failures:
            raise failures[0]

    def _create_tokenizer_files(self) -> list[str]:
        """Gives those that were there with other content.

        They go one by one and in a fixed order, so two writers cannot each lose one to the other.
        """
        in_the_way = []
        for name, content in sorted(self._tokenizer_files.items()):
            old = self._writer.get(name, content.__eq__) if name in self._found.files else None
            if old is None and not self._writer.swap(name, content, None):
                raise LostError.at(self._writer.url)
            if old is not None and old.content != content:
                in_the_way.append(name)
        return in_the_way

    def _swap_manifest(self, text: bytes) -> None:
        if not self._writer.swap(names.MANIFEST, text, self._expected):
            raise LostError.at(self._writer.url)
        if text == self._text:
            self._expected = Versioned(text)
            return
        self._expected = read_manifest(self._writer)
        if self._expected is None or self._expected.content != text:
            raise LostError.at(self._writer.url)

    def _replace(self, name: str) -> None:
        """Only while the manifest is this commit's, which is checked after the file is read."""
        content = self._tokenizer_files[name]
        while (old := self._writer.get(name, content.__eq__)) is None or old.content != content:
            standing = read_manifest(self._writer)
            if not (standing and self._expected and standing.content == self._expected.content):
                raise LostError.at(self._writer.url)
            if old:
                self._replaced[name] = old.content
            if self._writer.swap(name, content, old):
                return

    def _standing(self) -> Manifest | None:
        found = read_manifest(self._writer)
        with suppress(BaleError):
            return self._decoded(found.content) if found else None
        return None

    def _has_won_after_all(self) -> bool:
        """Another may have made the same bale, or appended to this one before its answer came."""
        standing, own = self._standing(), self._manifest
        if standing is None or self._found.manifest_text == self._text:
            return False
        has_grown = any(each.fingerprint == own.fingerprint for each in standing.earlier or ())
        has_all = all(standing.files.get(name) == file for name, file in own.files.items())
        return standing.checksum == own.checksum or (has_grown and has_all)

    def _put_back(self) -> None:
        """A winner that took the note for a dead writer's may rely on a file as it was."""
        standing = self._standing() if self._replaced else None
        for name, content in self._replaced.items():
            if standing is None or name not in standing.files:
                continue
            if is_as_listed(content, standing.listed_file(name)):
                now = self._writer.get(name)
                self._writer.swap(name, content, now)

    def _mend(self, place: Place) -> None:
        """Undoes what a loser, or an earlier winner that was slow to clear up, has done."""
        if place.manifest_text != self._text:
            return
        missing = {
            name
            for name, file in self._manifest.files.items()
            if name not in place.files or place.files[name].size != file.bytes
        }
        self._copy_in(missing.intersection(self._shard_files))
        with suppress(LostError):
            for name in self._tokenizer_files:
                if name in missing or self._found.is_withdrawn:
                    self._replace(name)
