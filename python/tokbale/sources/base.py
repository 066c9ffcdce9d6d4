"""What the packer needs of a source."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Generator
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple

from tokbale.errors import DataError, file_errors
from tokbale.format.manifest import SourceFormat
from tokbale.support.checks import encodable
from tokbale.support.files import with_slashes

CHUNK_BYTES = 1 << 18

# What is taken of each record: some fields by their names, or `ALL_TEXTS`.
Fields = list[str] | None
ALL_TEXTS = None


class HubOrigin(NamedTuple):
    """What the manifest records of a file on the Hub."""

    dataset: str
    url: str
    revision: str
    license: str | None
    # The file, folder or glob of the data set that was asked for.
    selection: str = ""


class Source:
    """One file or object. It opens nothing until it is read."""

    # A local file that the extension opens by itself.
    path: str | None = None
    # Set where the source knows better than its name and content.
    format: SourceFormat | None = None
    # It can be read only once, and by this process alone.
    is_one_shot = False
    # Reading it runs the caller's code.
    is_users_code = False
    origin: HubOrigin | None = None

    def __init__(self, name: str, size: int | None = None, stamp: str | None = None) -> None:
        """Equal stamps vouch for equal content."""
        self.name, self.size, self.stamp = encodable(name), size, stamp
        self.holdout: int | None = None

    def chunks(self) -> Generator[bytes, None, None]:
        """The bytes from start to end."""
        with file_errors(self.name), self.seekable() as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def seekable(self) -> AbstractContextManager[BinaryIO]:
        raise DataError(
            f"{self.name}: Parquet and Arrow cannot be read from a pipe. Give the file's path"
        )

    def has_changed(self) -> bool:
        """Whether its stamp has changed since it was found, where that is cheap to tell."""
        return False

    def renew_stamp(self) -> bool:
        """Takes the stamp that it has now. False if it is gone, or no longer of its size."""
        return False


class LocalFile(Source):
    def __init__(self, name: str, status: os.stat_result) -> None:
        super().__init__(with_slashes(name), status.st_size, _stamp(status))
        self._location = name if os.path.isabs(name) else os.path.join(os.getcwd(), name)
        # The extension takes a source's path as UTF-8. Python opens any other.
        self.path = self._location if encodable(self._location) == self._location else None

    def seekable(self) -> BinaryIO:
        return open(self._location, "rb")

    def has_changed(self) -> bool:
        try:
            return _stamp(os.stat(self._location)) != self.stamp
        except OSError:
            return True

    def renew_stamp(self) -> bool:
        try:
            status = os.stat(self._location)
        except OSError:
            return False
        self.stamp = _stamp(status)
        return stat.S_ISREG(status.st_mode) and status.st_size == self.size


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"


class Pipe(Source):
    """Standard input, or with `location` a named pipe."""

    is_one_shot = True

    def __init__(self, location: str | None = None) -> None:
        super().__init__(location or "<stdin>")
        self._location = location

    def chunks(self) -> Generator[bytes, None, None]:
        # Unbuffered, since a thread left waiting in a buffered read would block Python's exit.
        with (
            file_errors(self.name),
            open(
                self._location or sys.stdin.fileno(), "rb", 0, closefd=bool(self._location)
            ) as pipe,
        ):
            while chunk := pipe.read(CHUNK_BYTES):
                yield chunk


def local(name: str) -> Source:
    try:
        status = os.stat(name)
    except FileNotFoundError:
        raise DataError(f"{name}: no such file or folder") from None
    return LocalFile(name, status) if stat.S_ISREG(status.st_mode) else Pipe(name)
