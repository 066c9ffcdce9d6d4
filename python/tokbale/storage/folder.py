"""A folder of named files on a file system."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from tokbale import _native
from tokbale.errors import BaleError, file_errors
from tokbale.format import codec, names
from tokbale.format.manifest import FileEntry
from tokbale.format.values import ListedFile
from tokbale.storage.readable import ReadableFolder, is_as_listed
from tokbale.support.files import StrPath, Url

# A manifest says what it is in its first line or two.
_HEAD_BYTES = 100


class Folder(ReadableFolder):
    path: Path

    def __init__(self, path: StrPath, checks_reads: bool = False) -> None:
        self.path, self.checks_reads = Path(path), checks_reads

    def __reduce__(self) -> tuple[Any, ...]:
        return Folder, (str(self.path), self.checks_reads)

    def access(self, files: Mapping[str, FileEntry], has_block_hashes: bool) -> _native.Access:
        return _native.Access.local(self.path, self.checks_reads)

    def absolute(self) -> "Folder":
        return Folder(self.path.absolute(), self.checks_reads)

    def holds(self, path: Path | Url) -> bool:
        if isinstance(path, Url):
            return False
        return Path(os.path.realpath(path)).is_relative_to(self.path.resolve())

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

    def read_checked(self, file: ListedFile) -> bytes:
        self.check_size(file.name, file.bytes)
        content = self.read(file.name)
        if not is_as_listed(content, file):
            raise self.differs(file)
        return content

    def check_size(self, name: str, expected: int) -> None:
        self.compare_size(name, self.size(name), expected)

    def check_sizes(self, files: Mapping[str, FileEntry]) -> None:
        for name, file in files.items():
            self.check_size(name, file.bytes)

    def on_disk(
        self, files: Iterable[ListedFile], control: _native.Control
    ) -> AbstractContextManager[Path]:
        return nullcontext(self.path)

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
