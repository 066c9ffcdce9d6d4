"""The hot path, on any numpy buffers. Each kernel releases the GIL and returns new arrays.

`offsets` has one more entry than there are documents or samples, and starts at 0.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale import _native
from tokbale.errors import ArgumentError
from tokbale.support import buffers, checks
from tokbale.support.buffers import Array, as_bytes, plain

__all__ = ["add_markers", "collate", "validate"]


def add_markers(
    tokens: ArrayLike, offsets: ArrayLike, bos: int | None = None, eos: int | None = None
) -> tuple[Array, NDArray[np.int64]]:
    """Put `bos` before and `eos` after each document. The tokens keep their dtype."""
    ids = plain(buffers.integers("tokens", tokens))
    bounds = buffers.offsets_into(offsets, len(ids))
    markers = [buffers.id_for("bos", bos, ids.dtype), buffers.id_for("eos", eos, ids.dtype)]
    before, after = (b"" if id is None else ids.dtype.type(id).tobytes() for id in markers)
    new_bounds = bounds + np.arange(len(bounds)) * (2 - markers.count(None))
    out = np.empty(new_bounds[-1], ids.dtype)
    _native.add_markers(as_bytes(ids), ids.itemsize, bounds, before, after, as_bytes(out))
    return out, new_bounds


def validate(
    rows: ArrayLike, vocab_size: int, bos: int | None = None, pad: int | None = None
) -> None:
    """Check 2-D ids: `bos` in column 0, all below `vocab_size`, and nothing after `pad`.

    Raises `ValidationError` with the first bad row and column. Only ids are seen, so the padding
    test is skipped when `pad` equals `bos`; pass None where pad is EOS or can occur in text.
    """
    ids = buffers.integers("rows", rows, dimensions=2)
    vocab_size = checks.integer("vocab_size", vocab_size, 1)
    bos = buffers.id_for("bos", bos, ids.dtype)
    pad = None if pad == bos else buffers.id_for("pad", pad, ids.dtype)
    if not ids.size:
        raise ArgumentError(f"rows of shape {ids.shape} hold nothing to validate")
    signed = ids.dtype.kind == "i"
    _native.validate(as_bytes(plain(ids)), ids.itemsize, signed, ids.shape[1], vocab_size, bos, pad)


def collate(
    values: ArrayLike | Sequence[ArrayLike],
    offsets: ArrayLike | None = None,
    indices: ArrayLike | None = None,
    pad_value: Any = 0,
    *,
    length: int | None = None,
    multiple_of: int = 1,
    side: Literal["left", "right"] = "right",
) -> tuple[Array, NDArray[np.bool_]]:
    """Pad ragged samples to `[B, T, ...]`, with a `[B, T]` mask that is True on real entries.

    `values` is `[N, ...]` with `offsets`, or without them a list of samples. `indices` chooses
    samples, by default all. T is `length`, or the longest sample, rounded up to `multiple_of`.
    """
    if offsets is None:
        values, offsets = _joined(values)
    packed = buffers.as_array("values", values)
    if packed.ndim == 0 or packed.dtype.hasobject or not packed.itemsize:
        raise ArgumentError(
            f"values must be [N, ...] of a fixed-size dtype, not {packed.dtype} {packed.shape}"
        )
    bounds = buffers.int64s("offsets", offsets)
    chosen = buffers.batch_indices(np.arange(len(bounds) - 1) if indices is None else indices)
    collation = _native.Collation(bounds, chosen, len(packed))
    if not packed.flags.c_contiguous:
        # Copy the batch, and not the whole of a strided set.
        packed, bounds = _joined([packed[bounds[index] : bounds[index + 1]] for index in chosen])
        collation = _native.Collation(bounds, np.arange(len(chosen)), len(packed))

    width = collation.longest()
    if length is not None:
        width = checks.integer("length, to hold the longest sample,", length, width)
    if multiple_of != 1:
        width += -width % checks.integer("multiple_of", multiple_of, 1)
    left = checks.choice("side", side, ("left", "right")) == "left"
    out = np.empty((len(chosen), width, *packed.shape[1:]), packed.dtype)
    mask = np.empty(out.shape[:2], np.bool_)
    pad = _element(pad_value, packed.dtype)
    collation.fill(as_bytes(np.ascontiguousarray(packed)), pad, left, as_bytes(out), as_bytes(mask))
    return out, mask


def _joined(samples: Any) -> tuple[Array, NDArray[np.int64]]:
    samples = list(samples)
    arrays = [buffers.as_array("a sample", sample) for sample in samples]
    if not arrays:
        raise ArgumentError("a batch needs at least one sample")
    first = next((array for array in arrays if array.size), arrays[0])
    for number, array in enumerate(arrays):
        if array.shape == (0,) and not isinstance(samples[number], np.ndarray):
            arrays[number] = first[:0]
        elif array.ndim == 0 or array.shape[1:] != first.shape[1:] or array.dtype != first.dtype:
            raise ArgumentError(
                f"sample {number} is {array.dtype} of shape {array.shape} where another is "
                f"{first.dtype} of shape {first.shape}: only the first axis may differ"
            )
    return np.concatenate(arrays), np.cumsum([0, *map(len, arrays)], dtype=np.int64)


def _element(value: Any, dtype: np.dtype[Any]) -> bytes:
    if type(value) is int and value == 0:
        return bytes(dtype.itemsize)
    try:
        with np.errstate(all="raise"):
            element = np.asarray(value).astype(dtype)
        if element.ndim == 0 and (dtype.kind not in "iub" or element.item() == value):
            return element.tobytes()
    except (TypeError, ValueError, ArithmeticError):
        pass
    raise ArgumentError(f"pad_value {value!r} does not fit {dtype}")
