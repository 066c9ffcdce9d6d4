"""Rows and their masks, in pieces of bounded size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tokbale import _native
from tokbale.export.protocols import ExportedRows
from tokbale.support.buffers import Array

PIECE_TOKENS = 1 << 20


def order(count: int, step: int, seed: int | None) -> Iterator[NDArray[np.int64]]:
    """The numbers below `count`, `step` at a time. Without a seed they rise."""
    for start in range(0, count, step):
        stop = min(start + step, count)
        if seed is None:
            yield np.arange(start, stop, dtype=np.int64)
        else:
            yield _native.shuffled(count, [seed], None, start, stop)


def _rows_in_a_piece(rows: ExportedRows) -> int:
    return max(PIECE_TOKENS // rows.width, 1)


def row_arrays(rows: ExportedRows, chosen: range, seed: int | None = None) -> Iterator[Array]:
    for indices in order(len(chosen), _rows_in_a_piece(rows), seed):
        yield rows.to_numpy(indices + chosen.start)


def row_masks(rows: ExportedRows, seed: int | None = None) -> Iterator[Array]:
    """Which ids of each row are trained on, in the order of `row_arrays`."""
    for indices in order(len(rows), _rows_in_a_piece(rows), seed):
        # Without shift this name gives the labels, whose own name a column may have taken.
        mask = rows.serve_untrimmed(indices, ("targets",))["targets"] >= 0
        if rows.shift:
            # A target is the id one place further on, and a row's first id is never one.
            mask = np.pad(mask, ((0, 0), (1, 0)))
        yield mask
