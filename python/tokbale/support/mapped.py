"""Pickles an array that is a file's memory map as the way to it, and not as its bytes."""

import mmap
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokbale import _native
from tokbale.errors import DataError, FileError
from tokbale.support.buffers import Array

_SAMPLE_BLOCKS, _BLOCK_BYTES = 64, 1 << 12


@dataclass(frozen=True)
class _Reference:
    """It unpickles as the array that it stands for."""

    # Those of `reopen`.
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return reopen, self.arguments


def for_pickling(value: Any) -> Any:
    """What to pickle for `value`: a reference if a file holds it, and else `value` itself."""
    # Other subclasses, such as masked arrays, hold more than their bytes.
    if type(value) not in (np.ndarray, np.memmap) or not value.size:
        return value
    whole = _map_behind(value)
    # What is written to a copy-on-write map never reaches its file.
    if whole is None or whole.filename is None or whole.mode == "c":
        return value
    path = os.path.realpath(whole.filename)
    if _is_of_another_file(whole, path):
        return value

    # These count from the first byte of `whole`.
    first = value.ctypes.data - whole.ctypes.data
    start, stop = _span(first, value.shape, value.strides, value.itemsize)
    sample = _sample(np.frombuffer(whole.base, np.uint8)[-whole.nbytes :][start:stop])
    geometry = value.dtype, value.shape, value.strides, whole.offset + first
    arguments = path, whole.base.size(), sample, *geometry
    try:
        reopen(*arguments)
    except (DataError, FileError):
        return value
    return _Reference(arguments)


def reopen(
    path: str,
    file_size: int,
    sample: str,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    first: int,
) -> Array:
    """`first` is the first element's place in the file. Saved pickles call this, by this name."""
    start, stop = _span(first, shape, strides, dtype.itemsize)
    changed = f"{path}: it has changed since an array in it was pickled by its path"
    try:
        if (size := os.path.getsize(path)) != file_size:
            raise DataError(f"{changed}: it has {size:,} bytes where it had {file_size:,}")
        data = np.memmap(path, np.uint8, "r", offset=start, shape=(stop - start,))
    except OSError as error:
        raise FileError(
            f"{path}: {error.strerror or error}. "
            "The pickle holds only the path of an array that was mapped from there"
        ) from error
    if _sample(data) != sample:
        raise DataError(f"{changed}: it holds other bytes")
    return np.ndarray(shape, dtype, data, first - start, strides)


def _map_behind(array: Array) -> Any:
    """The `np.memmap` that mapped the file, if any. Only its own `offset` can be trusted."""
    owner: Any = array
    while owner is not None:
        if isinstance(owner, np.memmap) and isinstance(owner.base, mmap.mmap):
            return owner
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return None


def _is_of_another_file(whole: Array, path: str) -> bool:
    """Linux knows if a mapped file has been moved or removed. Elsewhere the sample must tell."""
    try:
        with open("/proc/self/maps", "rb") as listing:
            lines = listing.read().splitlines()
    except OSError:
        return False
    address = whole.ctypes.data
    for line in lines:
        # The addresses, four other fields, and the file's present name.
        fields = line.split(maxsplit=5)
        start, stop = (int(bound, 16) for bound in fields[0].split(b"-"))
        if start <= address < stop:
            return fields[-1] != os.fsencode(path)
    return False


def _span(
    first: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int
) -> tuple[int, int]:
    """The bytes that an array lies within. A negative stride reaches before its first element."""
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    before = sum(reach for reach in reaches if reach < 0)
    after = sum(reach for reach in reaches if reach > 0)
    return first + before, first + after + itemsize


def _sample(data: Array) -> str:
    """A hash of blocks spread evenly from the first byte to the last. They cover small data."""
    last = max(len(data) - _BLOCK_BYTES, 0)
    starts = sorted({last * number // (_SAMPLE_BLOCKS - 1) for number in range(_SAMPLE_BLOCKS)})
    return _native.blake3(b"".join(data[at : at + _BLOCK_BYTES].tobytes() for at in starts))
