"""What is asked of a folder that holds a bale, wherever it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from tokbale import _native
from tokbale.errors import BaleError
from tokbale.format.manifest import FileEntry
from tokbale.format.values import ListedFile
from tokbale.support.files import Url


class ReadableFolder(ABC):
    """A folder that a bale is read from. Its pickle holds only what it takes to open it again."""

    # What messages call it.
    path: Path | Url
    # Whether a bale here is read in checked blocks, and not mapped.
    checks_reads: bool
    # How many files to read whole at a time. None leaves that to the number of cores.
    files_at_once: int | None = None

    @abstractmethod
    def access(self, files: Mapping[str, FileEntry], has_block_hashes: bool) -> _native.Access:
        """The extension's way to those files."""

    @abstractmethod
    def absolute(self) -> "ReadableFolder":
        """The same folder, whatever the process's directory comes to be."""

    @abstractmethod
    def holds(self, path: Path | Url) -> bool:
        """Whether `path` is this folder, or lies in it."""

    @abstractmethod
    def manifest_text(self) -> bytes: ...

    @abstractmethod
    def read_checked(self, file: ListedFile) -> bytes:
        """The whole of a small file. It raises `BaleError` unless that is as listed."""

    @abstractmethod
    def check_sizes(self, files: Mapping[str, FileEntry]) -> None:
        """Raises `BaleError` if one of them is seen to be missing or of another size."""

    @abstractmethod
    def on_disk(
        self, files: Iterable[ListedFile], control: _native.Control
    ) -> AbstractContextManager[Path]:
        """A local folder that has those files for a while, as they are stored: sound or not."""

    def compare_size(self, name: str, found: int | None, expected: int) -> None:
        if found is None:
            raise BaleError(f"{self.path / name}: the file is missing")
        if found != expected:
            raise BaleError(
                f"{self.path / name}: the file has {found} bytes where the manifest says {expected}"
            )

    def differs(self, file: ListedFile) -> BaleError:
        algorithm = {"blake3": "BLAKE3", "sha256": "SHA-256"}[file.algorithm]
        return BaleError(f"{self.path / file.name}: the {algorithm} differs from the manifest's")


def is_as_listed(content: bytes, file: ListedFile) -> bool:
    hash_of = _native.blake3 if file.algorithm == "blake3" else _native.sha256
    return hash_of(content) == file.hash
