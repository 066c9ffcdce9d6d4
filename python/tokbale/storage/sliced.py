"""Work files of numbered slices, each of which another process reads without the rest.

A file starts with a u64 for where each slice starts, and one for where the last ends. Each slice
is sealed, so damage to either shows.
"""

import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from tokbale import _native
from tokbale.errors import FileError, file_errors
from tokbale.storage.work_folder import WorkFolder
from tokbale.support import background

SUFFIX = ".slices"

_OFFSET_BYTES = 8
_BOUNDS = struct.Struct("<2Q")


def share(work: WorkFolder, record: str, count: int, slices: Iterable[bytes]) -> None:
    """Writes so many slices, and hands them to the other processes."""
    unfinished = work.path / f"{os.urandom(8).hex()}{_native.PARTIAL_SUFFIX}"
    with file_errors(unfinished):
        with unfinished.open("xb") as file:
            offsets = [file.seek((count + 1) * _OFFSET_BYTES)]
            for content in slices:
                file.writelines([_native.seal_of(content), content])
                offsets.append(file.tell())
            file.seek(0)
            file.write(struct.pack(f"<{count + 1}Q", *offsets))
        unfinished.replace(work.path / record)
    work.share(record)


def read_each(
    work: WorkFolder, records: Sequence[str], number: int, control: _native.Control
) -> Iterator[bytes]:
    """The slice with that number of each file in turn."""
    reads = (partial(_read, work, record, number, control) for record in records)
    if work.files_at_once:
        return background.results(reads, work.files_at_once, control)
    return (read() for read in reads)


def _read(work: WorkFolder, record: str, number: int, control: _native.Control) -> bytes:
    if control.is_cancelled():
        raise KeyboardInterrupt
    first = number * _OFFSET_BYTES
    bounds = work.read_shared(record, first, first + _BOUNDS.size)
    start, stop = _BOUNDS.unpack(bounds) if len(bounds) == _BOUNDS.size else (0, 0)
    content = _native.unsealed(work.read_shared(record, start, stop)) if start < stop else None
    if content is None:
        raise FileError(f"{work.shown / record}: it is missing or damaged. Run the same pack again")
    return content
