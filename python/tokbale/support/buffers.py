"""Brings callers' arrays into the plain form that the extension takes, copying only if it must."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokbale import _native
from tokbale.errors import ArgumentError
from tokbale.support import checks

Array = NDArray[Any]


def plain(array: Array) -> Array:
    """`array`, contiguous, aligned and in this machine's byte order."""
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def as_bytes(array: Array) -> NDArray[np.uint8]:
    """A flat view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


def as_array(name: str, value: Any) -> Array:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"{name} is not an array: {error}") from None


def integers(name: str, value: Any, dimensions: int = 1) -> Array:
    array = as_array(name, value)
    if array.size == 0 and not isinstance(value, np.ndarray):
        array = array.astype(np.int64)
    if array.dtype.kind not in "iu" or array.ndim != dimensions:
        raise ArgumentError(
            f"{name} must be integers with {dimensions} dimension{'s' * (dimensions > 1)}, "
            f"not {array.dtype} of shape {array.shape}"
        )
    return array


def int64s(name: str, value: Any) -> NDArray[np.int64]:
    """Offsets or indices. One past 2^63 turns negative, which every user of these refuses."""
    array = plain(integers(name, value))
    return array.view(np.int64) if array.itemsize == 8 else array.astype(np.int64)


def batch_indices(value: Any) -> NDArray[np.int64]:
    indices = int64s("indices", value)
    if not len(indices):
        raise ArgumentError("a batch needs at least one index")
    return indices


def offsets_into(value: Any, length: int) -> NDArray[np.int64]:
    offsets = int64s("offsets", value)
    _native.check_offsets(offsets, length)
    return offsets


def id_for(name: str, value: int | None, dtype: np.dtype[Any]) -> int | None:
    if value is None:
        return None
    return checks.integer(f"{name}, to fit {dtype},", value, 0, np.iinfo(dtype).max)
