"""Words the errors of single records, which the extension numbers only within their segment."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from tokbale.errors import DataError, UnplacedRecordError
from tokbale.format.values import Strict
from tokbale.sources.base import Source


class BadRecord(Strict, frozen=True):
    source: int
    # The byte, or in Parquet the row, at which its segment starts.
    start: int
    counted_in: str
    number: int
    cause: str

    def described(self, sources: Sequence[Source], lines_before: int) -> str:
        place = f"{self.counted_in} {self.number + lines_before}"
        return f"{sources[self.source].name}, {place}: {self.cause}"


@contextmanager
def placed_in(sources: Sequence[Source]) -> Iterator[None]:
    """Raises a bad record's error with its line in the whole file."""
    try:
        yield
    except UnplacedRecordError as error:
        record = msgspec.convert(error.record, BadRecord)
        lines = record.start
        if record.counted_in != "row":
            lines = _count_lines_before(sources[record.source], record.start)
        raise DataError(record.described(sources, lines)) from None


def _count_lines_before(source: Source, byte: int) -> int:
    """The error ends the run, so there is time to count afresh."""
    if byte == 0:
        return 0
    lines, left, previous = 0, byte, b""
    with source.seekable() as file:
        while chunk := file.read(min(left, 1 << 20)):
            lines += chunk.count(b"\n")
            if b"\r" in previous + chunk:
                lines += chunk.count(b"\r") - (previous + chunk).count(b"\r\n")
            left, previous = left - len(chunk), chunk[-1:]
    return lines
