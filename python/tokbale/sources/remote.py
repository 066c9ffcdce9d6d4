"""A file across a network: read in ranges, and picked up where it broke."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from typing import BinaryIO, cast

from tokbale.errors import DataError, Error, FileError
from tokbale.net import retrying
from tokbale.sources.base import CHUNK_BYTES, Source
from tokbale.sources.joined_reads import JoinedReads
from tokbale.support.terminal import Notify

# Bytes of a file, each chunk with its position.
Placed = Generator[tuple[int, bytes], None, None]

# How much is read a second time after a break, to see that the file is still the same.
_OVERLAP_BYTES = 4096


class RemoteFile(Source, ABC):
    def __init__(self, name: str, size: int | None, stamp: str | None, notify: Notify) -> None:
        super().__init__(name, size, stamp)
        self.notify = notify
        # How many bytes must arrive. An answer may show that `size` is of a compressed form.
        self.length = size
        # Telling these from the content would cost a download.
        if name.lower().endswith(".parquet"):
            self.format = "parquet"
        elif name.lower().endswith((".arrow", ".feather")):
            self.format = "arrow"

    @abstractmethod
    def request(self, start: int, stop: int | None) -> Placed:
        """Bytes from `start` or earlier, up to `stop`, or beyond it, or short of it."""

    def explain(self, error: Exception) -> Error:
        return retrying.explained(self.name, error)

    def changed(self, evidence: str) -> DataError:
        return DataError(
            f"{self.name}: it changed while it was being read ({evidence}). "
            "Pack again with --overwrite when it is at rest"
        )

    def read_range(self, start: int, stop: int | None) -> Generator[bytes, None, None]:
        try:
            yield from self._resumed(start, stop)
        except Exception as error:
            raise self.explain(error) from None

    def _resumed(self, start: int, stop: int | None) -> Generator[bytes, None, None]:
        waits, overlap = iter(retrying.WAITS), b""
        while start != (self.length if stop is None else stop):
            began = start
            try:
                with closing(self._after(overlap, start, stop)) as chunks:
                    for chunk in chunks:
                        start, waits = start + len(chunk), iter(retrying.WAITS)
                        if self.stamp is None or self.length is None:
                            overlap = (overlap + chunk[-_OVERLAP_BYTES:])[-_OVERLAP_BYTES:]
                        yield chunk
                if self.length is None:
                    return
                # A server may give a long range piece by piece, but not nothing.
                if start == began:
                    raise ConnectionError(f"the download stopped at byte {start} of {self.length}")
            except Exception as error:
                if not retrying.waited(error, waits, self.name, self.notify):
                    raise

    def _after(self, overlap: bytes, start: int, stop: int | None) -> Generator[bytes, None, None]:
        """One request's bytes from `start` on, provided that `overlap` still comes before them."""
        with closing(self._trimmed(start - len(overlap), stop)) as chunks:
            for chunk in chunks:
                shared = min(len(overlap), len(chunk))
                if chunk[:shared] != overlap[:shared]:
                    raise self.changed(f"the bytes before byte {start} are others")
                overlap = overlap[shared:]
                if len(chunk) > shared:
                    yield chunk[shared:]
        if overlap and self.length is None:
            raise self.changed(f"it now ends before byte {start}")

    def _trimmed(self, start: int, stop: int | None) -> Generator[bytes, None, None]:
        """One request's bytes, less any that were not asked for."""
        # An answer that ends at `stop` is read to its end, which frees the connection for reuse.
        with closing(self.request(start, stop)) as chunks:
            for position, chunk in chunks:
                end = position + len(chunk)
                if position > start:
                    raise FileError(
                        f"{self.name}: asked for byte {start}, the server began at {position}"
                    )
                if self.length is not None and end > self.length:
                    raise self.changed(f"more than its {self.length} bytes arrived")
                if stop is not None and end > stop:
                    yield chunk[start - position : stop - position]
                    return
                if end > start:
                    yield chunk[start - position :]
                    start = end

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
        return cast(BinaryIO, JoinedReads(self._fetch, self._known_length()))

    def _fetch(self, start: int, stop: int) -> bytes:
        fetched = b"".join(self.read_range(start, stop))
        self._known_length()
        return fetched

    def _known_length(self) -> int:
        if self.length is None:
            raise DataError(
                f"{self.name}: the server gives no size, or only that of a compressed form, and "
                "Parquet and Arrow need it. Download it first"
            )
        return self.length
