"""A seekable file over ranged requests, which joins the small reads of Parquet and Arrow."""

import io
from collections.abc import Callable

# A file this small is fetched whole.
_SMALL_FILE_BYTES = 256 << 10
# Each request looks this many times as far ahead as has been read, so a limit wastes little.
_GROWTH = 3
_MOST_AHEAD_BYTES = 16 << 20
# Fetching this much in vain costs less than another request.
_FREE_GAP_BYTES = 32 << 10
# A Parquet or Arrow footer ends within this many bytes of the file's end.
_TRAILER_BYTES = 10


class JoinedReads(io.RawIOBase):
    """Reads ahead while the reader wants most of what it passes.

    A reader that leaves out large columns gets just the bytes that it asks for.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size, self._position = fetch, size, 0
        self._held, self._held_start = b"", 0
        # Of the reads before the footer: their number, their bytes, and how far they have come.
        self._reads = self._wanted = self._reached = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        start = self._position
        stop = self._size if size < 0 else min(start + size, self._size)
        if start >= stop:
            return b""
        if self._size <= _SMALL_FILE_BYTES and not self._held:
            self._held = self._fetch(0, self._size)
        data = self._held_part(start, stop)
        if len(data) < stop - start:
            data += self._fetched(start + len(data), stop, self._bytes_ahead(start, stop))
        if not self._is_footer(stop):
            self._reads += 1
            self._wanted += stop - start
            self._reached = max(self._reached, stop)
        self._position = stop
        return data

    def _is_footer(self, stop: int) -> bool:
        return stop >= self._size - _TRAILER_BYTES

    def _held_part(self, start: int, stop: int) -> bytes:
        """As much of the start of the range as is at hand."""
        if start < self._held_start:
            return b""
        return self._held[start - self._held_start : stop - self._held_start]

    def _bytes_ahead(self, start: int, stop: int) -> int:
        if self._is_footer(stop) or stop <= self._reached:
            return 0
        wanted = self._wanted + stop - start
        passed_over = stop - wanted
        if passed_over > wanted // 2 + self._reads * _FREE_GAP_BYTES:
            return 0
        return min(_GROWTH * max(self._wanted, self._reached), _MOST_AHEAD_BYTES)

    def _fetched(self, start: int, stop: int, bytes_ahead: int) -> bytes:
        if not bytes_ahead:
            return self._fetch(start, stop)
        self._held = self._fetch(start, min(stop + bytes_ahead, self._size))
        self._held_start = start
        return self._held[: stop - start]
