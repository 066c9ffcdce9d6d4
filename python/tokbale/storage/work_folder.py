"""Where the files of an unfinished bale are kept, and that place in a local folder.

It holds *files*, which are listed with their hashes and go into the bale, and small *records* such
as receipts. Both are first written to a local `path`.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from msgspec.structs import replace

from tokbale import _native
from tokbale.errors import file_errors
from tokbale.format.values import ListedFile
from tokbale.storage import sealed
from tokbale.storage.folder import Folder
from tokbale.storage.readable import ReadableFolder
from tokbale.storage.staging import Staging
from tokbale.support.files import Url, sync_folder

T = TypeVar("T")

# The record that says what a run is to make.
REQUEST = "request"

# Opens the work folder in another process. It pickles.
Opener = Callable[[], AbstractContextManager["WorkFolder"]]


class Keep(Protocol):
    def __call__(self, files: Iterable[ListedFile], record: str | None = None) -> None:
        """Takes files that lie in `path`, and then any record there that vouches for them.

        It waits while too much lies on the local disk. Any thread may call it.
        """


class WorkFolder(ABC):
    path: Path
    # What messages call it.
    shown: Path | Url
    # How many files to copy into it at a time. None leaves that to the number of cores.
    files_at_once: int | None = None

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def start_afresh(self) -> None:
        """Begins a run that goes on from no earlier one."""

    @abstractmethod
    def resume(self, forgotten: Iterable[str]) -> None:
        """Begins a run that goes on from the work here, but for the `forgotten` records."""

    @abstractmethod
    def discard(self) -> None: ...

    @abstractmethod
    def abandon(self, error: BaseException) -> None:
        """Ends a failed run that keeps no records. Files stay only if the next run can use them."""

    @abstractmethod
    def has_pending_commit(self) -> bool:
        """Whether the next run needs all that is here, to finish a commit."""

    @abstractmethod
    def records(self) -> list[str]:
        """The names of the records. Names of other files may be among them."""

    @abstractmethod
    def has(self, record: str) -> bool: ...

    @abstractmethod
    def read(self, record: str, kind: type[T]) -> T | None:
        """None if it is absent, damaged or not of that kind."""

    def read_all(self, records: Iterable[str], kind: type[T]) -> list[T | None]:
        return [self.read(record, kind) for record in records]

    @abstractmethod
    def write(self, record: str, value: object) -> None: ...

    @abstractmethod
    def mark(self, record: str) -> None:
        """Leaves a record that says nothing but its name."""

    @abstractmethod
    def keeping(self, control: _native.Control) -> AbstractContextManager[Keep]:
        """When it ends, all that it was given is kept, unless `control` has been cancelled."""

    @abstractmethod
    def has_whole(self, file: ListedFile) -> bool:
        """Whether the file is kept, and has its listed size."""

    @abstractmethod
    def check(self, file: ListedFile, control: _native.Control) -> None:
        """Raises `BaleError` unless the file that is kept is as listed."""

    @abstractmethod
    def located(self, file: ListedFile) -> ListedFile:
        """A kept file, with the name that it has from the bale's folder."""

    @abstractmethod
    def fetched(
        self, files: Sequence[ListedFile], control: _native.Control
    ) -> AbstractContextManager[list[str]]:
        """Has located files, or the bale's own, at hand for a while, by names from `path`."""

    @abstractmethod
    def remove(self, records: Iterable[str], files: Iterable[ListedFile] = ()) -> None:
        """A store keeps files by their hashes, so no other may have the content of one of these."""

    def link(self, folder: ReadableFolder, name: str, staged: str) -> bool:
        """Whether it has taken another bale's file by a link."""
        return False

    def take_directly(
        self, folder: ReadableFolder, file: ListedFile, control: _native.Control
    ) -> bool:
        """Whether it has kept another bale's file, checked, with no need of a copy in `path`."""
        return False

    @abstractmethod
    def for_workers(self) -> Opener:
        """How other processes open this folder. What they keep is seen here once they end."""

    @abstractmethod
    def share(self, record: str) -> None:
        """Hands a file in `path` to the other processes."""

    @abstractmethod
    def read_shared(self, record: str, start: int, stop: int) -> bytes:
        """Those bytes of a file that any process has shared, or fewer where it ends first."""

    @abstractmethod
    def sees(self, record: str) -> bool:
        """In a worker: whether it finds the driver's mark, and so shares this folder with it."""


class LocalWorkFolder(WorkFolder):
    """`path` is the place itself, so whatever is written there is kept."""

    def __init__(self, staging: Staging) -> None:
        self._staging, self._folder = staging, Folder(staging.work)
        self.path = self.shown = staging.work

    def exists(self) -> bool:
        return self.path.exists()

    def start_afresh(self) -> None:
        self._staging.clear()
        self.path.mkdir(exist_ok=True)

    def resume(self, forgotten: Iterable[str]) -> None:
        self.remove(forgotten)
        sync_folder(self.path)

    def discard(self) -> None:
        self._staging.clear()

    def abandon(self, error: BaseException) -> None:
        if not self.has_pending_commit():
            self.discard()

    def has_pending_commit(self) -> bool:
        return self._staging.has_pending_commit()

    def records(self) -> list[str]:
        try:
            return os.listdir(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def has(self, record: str) -> bool:
        return (self.path / record).exists()

    def read(self, record: str, kind: type[T]) -> T | None:
        return sealed.read(self.path / record, kind)

    def write(self, record: str, value: object) -> None:
        sealed.write(self.path / record, value)

    def mark(self, record: str) -> None:
        (self.path / record).touch()

    @contextmanager
    def keeping(self, control: _native.Control) -> Iterator[Keep]:
        yield lambda files, record=None: None

    def has_whole(self, file: ListedFile) -> bool:
        return self._folder.size(file.name) == file.bytes

    def check(self, file: ListedFile, control: _native.Control) -> None:
        self._folder.check(file, control)

    def located(self, file: ListedFile) -> ListedFile:
        return replace(file, name=f"{self.path.name}/{file.name}")

    def fetched(
        self, files: Sequence[ListedFile], control: _native.Control
    ) -> AbstractContextManager[list[str]]:
        return nullcontext([os.path.join(os.pardir, file.name) for file in files])

    def remove(self, records: Iterable[str], files: Iterable[ListedFile] = ()) -> None:
        for name in (*records, *(file.name for file in files)):
            (self.path / name).unlink(missing_ok=True)

    def link(self, folder: ReadableFolder, name: str, staged: str) -> bool:
        if not isinstance(folder, Folder):
            return False
        try:
            os.link((folder.path / name).resolve(), self.path / staged)
        except OSError:
            return False
        return True

    def for_workers(self) -> Opener:
        return partial(_opened_by_worker, self._staging.absolute())

    def share(self, record: str) -> None:
        pass

    def read_shared(self, record: str, start: int, stop: int) -> bytes:
        with file_errors(self.path), (self.path / record).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(min(start, size))
            return file.read(max(min(stop, size) - start, 0))

    def sees(self, record: str) -> bool:
        return self.has(record)


def _opened_by_worker(staging: Staging) -> AbstractContextManager[WorkFolder]:
    return nullcontext(LocalWorkFolder(staging))
