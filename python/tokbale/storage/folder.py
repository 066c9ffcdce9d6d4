"""A folder of named files. Python reads and writes through it; Rust maps shards by its path."""

import os
import stat
from pathlib import Path

from tokbale import _native
from tokbale.errors import BaleError, file_errors
from tokbale.format import codec, names
from tokbale.format.values import ListedFile

# A manifest says what it is in its first line or two.
_HEAD_BYTES = 100


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        return sorted(os.listdir(self.path))

    def size(self, name: str) -> int | None:
        """None if there is no such file."""
        with file_errors(self.path):
            try:
                status = os.stat(f"{self.path}/{name}")
            except (FileNotFoundError, NotADirectoryError, ValueError):
                return None
        return status.st_size if stat.S_ISREG(status.st_mode) else None

    def read(self, name: str, start: int = 0, size: int = -1) -> bytes:
        """`size` bytes of a file, or all from `start` on."""
        with file_errors(self.path / name), open(self.path / name, "rb") as file:
            file.seek(start)
            return file.read(size)

    def write(self, name: str, content: bytes) -> None:
        """A crash leaves the old file or the new one."""
        _native.write_file(self.path / name, content, True)

    def check_size(self, name: str, expected: int) -> None:
        found = self.size(name)
        if found is None:
            raise BaleError(f"{self.path / name}: the file is missing")
        if found != expected:
            raise BaleError(
                f"{self.path / name}: the file has {found} bytes where the manifest says {expected}"
            )

    def check(self, file: ListedFile, control: _native.Control) -> None:
        """Reads all of `file`, and raises `BaleError` unless it is as listed."""
        _native.check_file(self.path, file, control)

    def format(self) -> str | None:
        """What the manifest here calls itself, with no check."""
        try:
            return codec.format_in(self.read(names.MANIFEST, size=_HEAD_BYTES))
        except OSError:
            return None

    def manifest_text(self) -> bytes:
        if self.size(names.MANIFEST) is not None:
            return self.read(names.MANIFEST)
        if (self.path / names.WORK_FOLDER).is_dir():
            raise BaleError(
                f"{self.path}: its pack is unfinished. Run the same pack again to finish it"
            )
        if self.path.is_dir():
            raise BaleError(f"{self.path / names.MANIFEST} is missing")
        raise BaleError(f"{self.path}: no such folder")
