"""The shards' files that have been uploaded for a bale which is not yet committed.

A file is kept under its hash, so no two runs can mix up theirs, and any run can use one that is
there. Its name also has the checksum that the store should list for it, which shows it to be sound
without a download.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tokbale.format.values import ListedFile
from tokbale.storage.remote.bale_output.place import KEPT_SUFFIX, WorkFile
from tokbale.storage.remote.writers.plain import Listed


class _Kept(NamedTuple):
    key: str
    size: int
    is_known_sound: bool


def kept_name(file: ListedFile, checksum: str | None) -> str:
    return f"{file.hash}.{checksum or 'none'}{KEPT_SUFFIX}"


class KeptFiles:
    def __init__(self) -> None:
        self._by_hash: dict[str, _Kept] = {}

    def __len__(self) -> int:
        return len(self._by_hash)

    def take_in(self, file: WorkFile, listed: Listed, is_new: bool) -> None:
        """From a listing. One that `is_new`, from this run's workers, is surer than an old one."""
        hash, _, checksum = file.name.removesuffix(KEPT_SUFFIX).partition(".")
        known, is_sound = self._by_hash.get(hash), checksum == listed.checksum
        if known is None or ((is_sound or is_new) and not known.is_known_sound):
            self._by_hash[hash] = _Kept(file.key, listed.size, is_sound)

    def note_sound(self, file: ListedFile, key: str) -> None:
        self._by_hash[file.hash] = _Kept(key, file.bytes, is_known_sound=True)

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            file = WorkFile.parse(key)
            hash = file.name.partition(".")[0] if file else ""
            if hash in self._by_hash and self._by_hash[hash].key == key:
                del self._by_hash[hash]

    def key_of(self, file: ListedFile) -> str | None:
        kept = self._by_hash.get(file.hash)
        return kept.key if kept else None

    def has_whole(self, file: ListedFile) -> bool:
        kept = self._by_hash.get(file.hash)
        return kept is not None and kept.size == file.bytes

    def is_known_sound(self, file: ListedFile) -> bool:
        return self.has_whole(file) and self._by_hash[file.hash].is_known_sound
