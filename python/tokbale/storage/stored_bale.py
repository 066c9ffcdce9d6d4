"""A folder together with its checked manifest."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import NamedTuple

from tokbale import _native
from tokbale.errors import BaleError
from tokbale.format import codec, consistency, names, versions
from tokbale.format.consistency import ORIGIN_BYTES
from tokbale.format.manifest import Manifest, ShardEntry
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
        """With `fingerprint`, as it was when that was taken. Only appends may have come since."""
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
        """From a pickle. Those of release 0.1 hold a path."""
        found = Folder(folder) if isinstance(folder, str) else folder
        return cls.open(found.absolute(), fingerprint)

    def check_sizes(self) -> None:
        self.folder.check_sizes(self.manifest.files)

    def documents(self, split: str) -> _native.Documents:
        """It opens no file until that is needed."""
        kinds = ("tokens", "offsets", *self.manifest.side_kinds)
        shards = [
            self.manifest.listed_shard(shard, kinds) for shard in self.manifest.splits[split].shards
        ]
        return _native.Documents.from_files(self.folder.path, shards, self.manifest.ids)

    def columns(self, split: str) -> _native.Columns:
        """It too opens no file until that is needed."""
        manifest = self.manifest
        shards = [manifest.listed_shard(each, each.files) for each in manifest.splits[split].shards]
        return _native.Columns(self.folder.path, shards)

    def read_checked(self, name: str) -> bytes:
        return self.folder.read_checked(self.manifest.listed_file(name))

    def tokenizer_files(self) -> dict[str, bytes]:
        listed = [name for name in names.TOKENIZER_FILES if name in self.manifest.files]
        return {name: self.read_checked(name) for name in listed}

    def origin(self, shard: ShardEntry, index: int) -> tuple[str, int]:
        """The source of the shard's document `index`, and its line or row there."""
        name = shard.files["origins"]
        self.folder.check_size(name, self.manifest.files[name].bytes)
        entry = self.folder.read(name, index * ORIGIN_BYTES, ORIGIN_BYTES)
        source, line = struct.unpack("<QQ", entry)
        source += shard.source_offset or 0
        if source >= len(self.manifest.sources):
            raise BaleError(
                f"{self.folder.path / name}: entry {index} names a source that the bale lacks"
            )
        return self.manifest.sources[source].name, line + shard.line_offset


def _earlier(manifest: Manifest, fingerprint: str, path: Path | Url) -> Manifest:
    earlier = versions.as_of(manifest, fingerprint)
    if earlier is None:
        raise BaleError(
            f"{path}: neither it nor an earlier version has the fingerprint {fingerprint:.64}. "
            "If it once had, its fingerprint has changed, and it now holds other data"
        )
    if problem := next(consistency.problems(earlier), None):
        raise BaleError(f"{path / names.MANIFEST}: in the version {fingerprint}, {problem}")
    return earlier
