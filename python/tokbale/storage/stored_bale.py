"""A folder together with its checked manifest."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from tokbale import _native
from tokbale.errors import BaleError
from tokbale.format import codec, consistency, names, versions
from tokbale.format.manifest import Manifest
from tokbale.storage.folder import Folder
from tokbale.storage.readable import ReadableFolder
from tokbale.support.files import Url

# Asking the size of more files than this is no longer cheap on network storage.
_FILES_CHECKED_ON_OPENING = 4000


class StoredBale(NamedTuple):
    folder: ReadableFolder
    manifest: Manifest

    @classmethod
    def open(cls, folder: ReadableFolder, fingerprint: str | None = None) -> StoredBale:
        """With `fingerprint`, the bale as it was when it had that one, before any appends."""
        path = folder.path
        manifest = codec.decode_bale(folder.manifest_text(), path / names.MANIFEST)
        if fingerprint is not None and fingerprint != manifest.fingerprint:
            manifest = _earlier(manifest, fingerprint, path)
        bale = cls(folder, manifest)
        if isinstance(folder, Folder) and len(bale.manifest.files) <= _FILES_CHECKED_ON_OPENING:
            bale.check_sizes()
        return bale

    @classmethod
    def reopen(cls, folder: ReadableFolder | str, fingerprint: str) -> StoredBale:
        """Opens what a pickle names. Those of release 0.1 hold a path in place of a folder."""
        found = Folder(folder) if isinstance(folder, str) else folder
        return cls.open(found.absolute(), fingerprint)

    def check_sizes(self) -> None:
        self.folder.check_sizes(self.manifest.files)

    def documents(self, split: str) -> _native.Documents:
        """The documents of a split. No file is opened until it is needed."""
        manifest = self.manifest
        kinds = ("tokens", "offsets", *manifest.side_kinds)
        # Where a block's hash lies depends on the sizes of all the shard's files.
        lists_all = self.folder.checks_reads and manifest.format_version > 1
        shards = [
            manifest.listed_shard(shard, shard.files if lists_all else kinds)
            for shard in manifest.splits[split].shards
        ]
        return _native.Documents.from_files(self._access(), shards, manifest.ids)

    def _access(self) -> _native.Access:
        return self.folder.access(self.manifest.files, self.manifest.format_version > 1)

    def columns(self, split: str) -> _native.Columns:
        """The columns of a split. No file is opened until it is needed."""
        manifest = self.manifest
        shards = [manifest.listed_shard(each, each.files) for each in manifest.splits[split].shards]
        return _native.Columns(self._access(), shards)

    def read_checked(self, name: str) -> bytes:
        return self.folder.read_checked(self.manifest.listed_file(name))

    def tokenizer_files(self) -> dict[str, bytes]:
        listed = [name for name in names.TOKENIZER_FILES if name in self.manifest.files]
        return {name: self.read_checked(name) for name in listed}


def _earlier(manifest: Manifest, fingerprint: str, path: Path | Url) -> Manifest:
    earlier = versions.as_of(manifest, fingerprint)
    if earlier is None:
        if re.fullmatch("[0-9a-f]{64}", fingerprint):
            why = "If it once had, its fingerprint has changed, and it now holds other data"
        else:
            why = "Give all 64 digits, just as `tokbale info` shows them"
        raise BaleError(
            f"{path}: neither it nor an earlier version has the fingerprint "
            f"{fingerprint:.70}. {why}"
        )
    if problem := next(consistency.problems(earlier), None):
        raise BaleError(f"{path / names.MANIFEST}: in the version {fingerprint}, {problem}")
    return earlier
