"""The plain operations that change a bucket, each with its retries. `choosing.writer_at` opens one.

This is how any file system of fsspec does them. S3 and GCS can do better, and have subclasses.
"""

from __future__ import annotations

import posixpath
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tokbale import _native
from tokbale.errors import FileError, file_errors
from tokbale.net import retrying
from tokbale.storage.remote.bucket import Bucket
from tokbale.storage.remote.store import MissingFileError
from tokbale.support import background
from tokbale.support.files import Url

T = TypeVar("T")

REQUESTS_AT_ONCE = 32
# After a failure the store may be out of reach, and the user is waiting for the error.
CLEARING_SECONDS = 10.0
_TRIES_FOR_EQUAL_BYTES = 4
# A request may take its patience once more for each so many bytes that it moves.
_BYTES_PER_PATIENCE = 4 << 20
# The size of a file that is fetched whole is not known beforehand.
_USUAL_WHOLE_BYTES = 4 << 20


class Listed(NamedTuple):
    size: int
    # What the store itself has worked out from the content, if anything.
    checksum: str | None = None


class Versioned(NamedTuple):
    content: bytes
    # What a conditional write names it by, where the store has those.
    version: str | None = None


class Outgoing(NamedTuple):
    """A local file that is ready to be uploaded."""

    path: Path
    size: int
    # The MD5 of each of its parts, for a store that checks them.
    digests: tuple[bytes, ...] = ()
    # What a listing is likely to show for it.
    checksum: str | None = None


class Unfinished(NamedTuple):
    """An upload in parts, which no listing shows and which is paid for until it is aborted."""

    name: str
    id: str


class BucketWriter:
    """Names are relative to the bucket's URL, and may have slashes."""

    def __init__(self, bucket: Bucket) -> None:
        self.bucket, self.url = bucket, bucket.url

    def listing(self, is_foreign: Callable[[str], bool] = lambda name: False) -> dict[str, Listed]:
        """Every file at any depth. One that lies at the URL itself has the empty name.

        A wrong place may be huge, so this may end early once it has a file that `is_foreign`.
        """
        found: dict[str, Listed] = {}
        for page in self._listed_pages():
            found |= page
            if any(map(is_foreign, page)):
                break
        return found

    def _listed_pages(self) -> Iterator[dict[str, Listed]]:
        system, root = self.bucket.system, self.bucket.key("")

        def find(patience: float) -> dict[str, Any]:
            system.invalidate_cache()
            with suppress(FileNotFoundError):
                return dict(system.find(root.rstrip("/"), detail=True))
            return {}

        yield {
            path[len(root) :]: Listed(entry["size"], self._checksum_in(entry))
            for path, entry in self.bucket.retried("", find, retrying.FEW_WAITS).items()
            if entry["type"] != "directory" and not path.endswith("/")
        }

    def _checksum_in(self, entry: dict[str, Any]) -> str | None:
        return None

    def get(
        self, name: str, is_sound: Callable[[bytes], bool] = lambda content: True
    ) -> Versioned | None:
        """The whole of a small file, as it is at this moment. None if there is none.

        Content that is not sound may have been damaged on the way, so it must arrive twice alike.
        """
        found = self._get_once(name)
        for _ in range(_TRIES_FOR_EQUAL_BYTES):
            if found is None or is_sound(found.content):
                break
            before, found = found, self._get_once(name)
            if found == before:
                break
        return found

    def _get_once(self, name: str) -> Versioned | None:
        def request(patience: float) -> Versioned:
            return self._get(name, seconds_for(_USUAL_WHOLE_BYTES, patience))

        try:
            return self.bucket.retried(name, request)
        except MissingFileError:
            return None

    def _get(self, name: str, seconds: float) -> Versioned:
        system = self.bucket.system
        system.invalidate_cache()
        content = system.cat_file(self.bucket.key(name), **self.bucket.deadline(seconds))
        return Versioned(bytes(content))

    def put(self, name: str, content: bytes) -> None:
        self.write_with("pipe_file", name, len(content), self.bucket.key(name), content)

    def swap(self, name: str, content: bytes, old: Versioned | None) -> bool:
        """Writes only if the file is still `old`, or for None absent. Whether it has `content`.

        A try whose answer is lost makes the next one fail, so a refusal alone proves nothing.
        """
        if self._put_if(name, content, old):
            return True
        found = self.get(name, content.__eq__)
        return found is not None and found.content == content

    def _put_if(self, name: str, content: bytes, old: Versioned | None) -> bool:
        """Without a conditional write, the best is to look just before."""
        if self.get(name) != old:
            return False
        self.put(name, content)
        return True

    def prepare(self, path: Path) -> Outgoing:
        with file_errors(path):
            return Outgoing(path, path.stat().st_size)

    def upload(self, name: str, file: Path | Outgoing, control: _native.Control) -> None:
        """It raises `KeyboardInterrupt` once `control` is cancelled."""
        outgoing = file if isinstance(file, Outgoing) else self.prepare(file)
        background.result(partial(self._upload, name, outgoing, control), control)

    def _upload(self, name: str, file: Outgoing, control: _native.Control) -> None:
        self.write_with("put_file", name, file.size, str(file.path), self.bucket.key(name))

    def copy(self, source: str, name: str, size: int) -> None:
        """Within the store, if that can. It raises `MissingFileError` if `source` is gone."""
        system, paths = self.bucket.system, (self.bucket.key(source), self.bucket.key(name))

        def request(patience: float) -> None:
            try:
                system.cp_file(*paths, **self.bucket.deadline(seconds_for(size, patience)))
            except NotImplementedError:
                with system.open(paths[0], "rb") as old, system.open(paths[1], "wb") as new:
                    shutil.copyfileobj(old, new)

        self.bucket.retried(source, request)

    def write_with(
        self, method: str, name: str, size: int, *arguments: object, **options: Any
    ) -> None:
        system = self.bucket.system

        def request(patience: float) -> None:
            deadline = self.bucket.deadline(seconds_for(size, patience))
            write = partial(getattr(system, method), *arguments, **options, **deadline)
            try:
                write()
            except FileNotFoundError:
                # This store has real folders.
                system.makedirs(posixpath.dirname(self.bucket.key(name)), exist_ok=True)
                write()

        self.retried_write(name, request)

    def retried_write(self, name: str, request: Callable[[float], T]) -> T:
        """A request that makes a file can miss nothing but the bucket."""
        try:
            return self.bucket.retried(name, request)
        except MissingFileError:
            raise no_bucket(self.url) from None

    def delete(self, names: Iterable[str]) -> None:
        """One that is gone already is no error."""

        def request(name: str, patience: float) -> None:
            with suppress(FileNotFoundError):
                self.bucket.system.rm_file(self.bucket.key(name), **self.bucket.deadline(patience))

        side_by_side(partial(self.bucket.retried, it, partial(request, it)) for it in names)

    def remove_if_empty(self, folder: str) -> None:
        """For a store that has real folders."""
        if not self.bucket.system.async_impl:
            with suppress(OSError):
                self.bucket.system.rmdir(self.bucket.key(folder))

    def unfinished_uploads(self) -> list[Unfinished]:
        return []

    def abort(self, uploads: Iterable[Unfinished]) -> None:
        """Takes some of `unfinished_uploads`."""


def no_bucket(url: Url) -> FileError:
    return FileError(f"{url}: its bucket does not exist")


def seconds_for(size: int, patience: float) -> float:
    return patience * (1 + size / _BYTES_PER_PATIENCE)


def side_by_side(requests: Iterable[Callable[[], T]]) -> list[T]:
    return list(background.results(requests, REQUESTS_AT_ONCE))
