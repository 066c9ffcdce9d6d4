"""The file that says which export is at work under a URL, and what it may have left there.

A store has no lock that ends with its holder. So a later export takes the claim over, and the
earlier one, if it still runs, learns that the next time it writes to it.
"""

import secrets

import msgspec

from tokbale.errors import FolderError
from tokbale.export.ownership import Written
from tokbale.storage import sealed
from tokbale.storage.remote.writers.plain import BucketWriter, Versioned

NAME = ".tokbale-exporting"


class Notes(msgspec.Struct, forbid_unknown_fields=True):
    holder: str
    # The files whose uploads have been begun.
    begun: list[str] = []
    # What tokbale may have put under each name, while one export gives way to the next.
    placed: dict[str, list[Written]] = {}


class Claim:
    def __init__(self, writer: BucketWriter) -> None:
        """Reads any claim that is there, and keeps its notes."""
        self._writer = writer
        self._found, earlier = self._read()
        self.notes = msgspec.structs.replace(earlier, holder=secrets.token_hex(8))

    def _read(self) -> tuple[Versioned | None, Notes]:
        found = self._writer.get(NAME, sealed.is_sound)
        notes = sealed.decode(found.content, Notes) if found else Notes("")
        if notes is None:
            raise FolderError(
                f"{self._writer.url / NAME}: it is damaged, or not tokbale's. Remove it yourself"
            )
        return found, notes

    def take(self) -> None:
        self._swap(self._found)

    def save(self) -> None:
        """Writes the notes, unless the claim is lost."""
        self._swap(self.check())

    def check(self) -> Versioned | None:
        """Raises `FolderError` if another export has taken it. It returns the file."""
        found, notes = self._read()
        if notes.holder != self.notes.holder:
            raise self.lost()
        return found

    def is_lost(self) -> bool:
        return self._read()[1].holder != self.notes.holder

    def release(self) -> None:
        self.check()
        self._writer.delete([NAME])

    def _swap(self, old: Versioned | None) -> None:
        if not self._writer.swap(NAME, sealed.encode(self.notes), old):
            raise self.lost()

    def lost(self) -> FolderError:
        return FolderError(
            f"{self._writer.url}: another export has taken it over, so this one has stopped"
        )
