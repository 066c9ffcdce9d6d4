"""Files that go up while they are being written, and appear only when they are told to."""

from __future__ import annotations

import hashlib
import posixpath
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from tokbale.errors import FileError
from tokbale.net import retrying
from tokbale.storage.remote.hashing import has_sha256
from tokbale.storage.remote.writers.digests import md5_of
from tokbale.storage.remote.writers.plain import BucketWriter
from tokbale.storage.remote.writers.s3 import S3Writer
from tokbale.storage.remote.writers.s3_parts import UploadInParts, part_bytes_for
from tokbale.support import background

# Parts stay in memory while they are sent. At least two are under way, however large.
_BYTES_AT_ONCE = 128 << 20


class BrokenStreamError(FileError):
    """The file did not arrive, and may if it is written again from its start."""


class Stream(ABC):
    @abstractmethod
    def write(self, content: memoryview) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Returns once the store has every byte, sound and out of sight."""

    @abstractmethod
    def reveal(self) -> None:
        """Puts it under its name, over any file there. `MissingFileError` says that it is gone."""

    @abstractmethod
    def discard(self) -> None:
        """Removes what has been sent, unless it has appeared."""


def stream_to(writer: BucketWriter, name: str, size: int, hidden_name: str) -> Stream:
    """`size` may be too low for a file of under 160 GB. Only some stores use `hidden_name`."""
    if isinstance(writer, S3Writer):
        return _InParts(writer, name, size)
    return _UnderHiddenName(writer, name, hidden_name)


class _InParts(Stream):
    def __init__(self, writer: S3Writer, name: str, size: int) -> None:
        self._writer, self._name = writer, name
        self._part_bytes = part_bytes_for(size)
        self._at_once = max(_BYTES_AT_ONCE // self._part_bytes, 2)
        self._held = bytearray()
        self._upload: UploadInParts | None = None
        self._sending: deque[Future[str]] = deque()
        self._tags: list[str] = []

    def write(self, content: memoryview) -> None:
        while content:
            room = self._part_bytes - len(self._held)
            self._held += content[:room]
            content = content[room:]
            if len(self._held) == self._part_bytes:
                self._send_held()

    def _send_held(self) -> None:
        upload = self._upload = self._upload or UploadInParts(self._writer.requests, self._name)
        self._wait(self._at_once - 1)
        index = len(self._tags) + len(self._sending)
        body, self._held = bytes(self._held), bytearray()
        self._sending.append(background.started(lambda: upload.send(index, body, md5_of(body))))

    def _wait(self, most_left: int) -> None:
        while len(self._sending) > most_left:
            self._tags.append(self._sending.popleft().result())

    def finish(self) -> None:
        if self._held:
            self._send_held()
        self._wait(0)

    def reveal(self) -> None:
        if self._upload is None:
            self._writer.put(self._name, b"")
            return
        self._upload.complete(self._tags)
        self._upload = None

    def discard(self) -> None:
        if self._upload is not None:
            self._upload.abort()


class _UnderHiddenName(Stream):
    """fsspec can neither send a part again nor have it checked, so the file is read back."""

    def __init__(self, writer: BucketWriter, name: str, hidden_name: str) -> None:
        self._writer, self._bucket = writer, writer.bucket
        self._name, self._hidden_name = name, hidden_name
        self._size, self._hasher = 0, hashlib.sha256()
        with self._explained():
            self._file = self._bucket.system.open(self._bucket.key(hidden_name), "wb")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            explained = self._bucket.explained(self._bucket.url / self._name, error)
            if retrying.is_passing(error):
                raise BrokenStreamError(str(explained)) from None
            raise explained from None

    def write(self, content: memoryview) -> None:
        self._size += len(content)
        self._hasher.update(content)
        with self._explained():
            self._file.write(bytes(content))

    def finish(self) -> None:
        with self._explained():
            self._file.close()
        if not has_sha256(self._bucket, self._hidden_name, self._size, self._hasher.hexdigest()):
            raise BrokenStreamError(f"{self._bucket.url / self._name}: it arrived damaged")

    def reveal(self) -> None:
        bucket, system = self._bucket, self._bucket.system
        old, new = bucket.key(self._hidden_name), bucket.key(self._name)
        if system.async_impl:
            # An object store has no renaming, but its copies appear whole.
            self._writer.copy(self._hidden_name, self._name, self._size)
            return

        def rename(_: float) -> None:
            system.makedirs(posixpath.dirname(new), exist_ok=True)
            system.mv(old, new)

        bucket.retried(self._name, rename)

    def discard(self) -> None:
        # A file that stayed open would be stored when it is collected, after all is cleared.
        with suppress(Exception):
            self._file.close()
        self._writer.delete([self._hidden_name])
