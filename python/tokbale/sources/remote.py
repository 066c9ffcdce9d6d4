"""A file across a network: read in ranges, and picked up where it broke."""

from __future__ import annotations

import io
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, BinaryIO, TypeVar

from tokbale.errors import DataError, Error, FileError
from tokbale.sources.base import CHUNK_BYTES, Source
from tokbale.support.redaction import redacted

T = TypeVar("T")

# The waits before each new try. A try that brings data starts the list again.
WAITS = (0.25, 0.5, 1, 2, 4, 8, 16, 30)
_LONGEST_WAIT = 360


def status_of(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", None) or getattr(error, "status", None)
    return status if isinstance(status, int) else None


def _is_passing(error: BaseException) -> bool:
    if status := status_of(error):
        return status in (408, 429) or status >= 500
    if isinstance(error, FileNotFoundError):
        # fsspec calls every failed HTTP request that.
        return (
            error.__cause__ is not None
            and status_of(error.__cause__) is not None
            and _is_passing(error.__cause__)
        )
    lasting = isinstance(error, PermissionError | ValueError | ImportError | TypeError | Error)
    return not lasting and not any(
        word in type(error).__name__ for word in ("Credentials", "Offline")
    )


def _wait_or_raise(error: Exception, waits: Iterator[float]) -> None:
    wait = next(waits, None)
    if wait is None or not _is_passing(error):
        raise error
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    asked = str(headers.get("Retry-After", ""))
    time.sleep(min(max(wait, int(asked) if asked.isdigit() else 0), _LONGEST_WAIT))


def retried(request: Callable[[], T]) -> T:
    """For finding files, where someone may be waiting to hear of a mistyped address."""
    waits = iter(WAITS[:5])
    while True:
        try:
            return request()
        except Exception as error:
            _wait_or_raise(error, waits)


def explained(name: str, error: Exception) -> Error:
    """The libraries' messages quote URLs, so they are not passed on as they are."""
    if isinstance(error, Error):
        return error
    cause = (
        error.__cause__
        if isinstance(error.__cause__, Exception) and isinstance(error, FileNotFoundError)
        else error
    )
    status = status_of(cause)
    if (
        status in (None, 404)
        and isinstance(error, FileNotFoundError)
        and "Connect" not in type(cause).__name__
    ):
        return DataError(f"{name}: no such file")
    why = f"HTTP status {status}" if status else redacted(str(cause)).strip().partition("\n")[0]
    return FileError(f"{name}: it cannot be read ({why or type(cause).__name__})")


class RemoteFile(Source, ABC):
    def __init__(self, name: str, size: int | None, stamp: str | None) -> None:
        super().__init__(name, size, stamp)
        # Telling these from the content would cost a download.
        if name.lower().endswith(".parquet"):
            self.format = "parquet"
        elif name.lower().endswith((".arrow", ".feather")):
            self.format = "arrow"

    @abstractmethod
    def request(self, start: int, stop: int | None) -> Generator[tuple[int, bytes], None, None]:
        """Bytes from `start` or earlier, to `stop` or later, each chunk with its position."""

    def explain(self, error: Exception) -> Error:
        return explained(self.name, error)

    def read_range(self, start: int, stop: int | None) -> Generator[bytes, None, None]:
        end, waits = self.size if stop is None else stop, iter(WAITS)
        while end is None or start < end:
            try:
                try:
                    with closing(self.request(start, stop)) as chunks:
                        for position, chunk in chunks:
                            chunk = chunk[
                                max(start - position, 0) : None if end is None else end - position
                            ]
                            if chunk:
                                start, waits = start + len(chunk), iter(WAITS)
                                yield chunk
                            if start == stop:
                                return
                    if end is None or start == end:
                        return
                    raise ConnectionError(f"the download stopped at byte {start} of {end}")
                except Exception as error:
                    _wait_or_raise(error, waits)
            except Exception as error:
                raise self.explain(error) from None

    def chunks(self) -> Generator[bytes, None, None]:
        gathered = bytearray()
        with closing(self.read_range(0, None)) as chunks:
            for chunk in chunks:
                gathered += chunk
                if len(gathered) >= CHUNK_BYTES:
                    yield bytes(gathered)
                    gathered.clear()
        yield bytes(gathered)

    def seekable(self) -> BinaryIO:
        if self.size is None:
            raise DataError(
                f"{self.name}: the server gives no size, which Parquet and Arrow need. "
                "Download it first"
            )
        return io.BufferedReader(_Ranges(self, self.size))


class _Ranges(io.RawIOBase):
    def __init__(self, file: RemoteFile, size: int) -> None:
        self._file, self._size, self._position = file, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = b"".join(
            self._file.read_range(self._position, min(self._position + len(buffer), self._size))
        )
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def range_header(start: int, stop: int | None) -> dict[str, str]:
    wanted = {"Range": f"bytes={start}-{'' if stop is None else stop - 1}"} if start or stop else {}
    return {"Accept-Encoding": "identity", **wanted}


def positioned(position: int, chunks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    for chunk in chunks:
        yield position, chunk
        position += len(chunk)
