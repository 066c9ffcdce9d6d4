"""Rows as a Hugging Face `Dataset`."""

from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokbale.errors import ArgumentError
from tokbale.export.protocols import ExportedRows
from tokbale.format.rows import PER_BATCH, SEQ_LENGTHS
from tokbale.support import files
from tokbale.support.buffers import Array

_PIECE_TOKENS = 1 << 20


def to_dataset(rows: ExportedRows, fields: tuple[str, ...]) -> Any:
    if whole := [name for name in fields if name in PER_BATCH]:
        raise ArgumentError(f"{whole[0]} belongs to a batch, and cannot be a column")
    step, tables = max(_PIECE_TOKENS // rows.width, 1), []
    for start in range(0, len(rows), step):
        indices = np.arange(start, min(start + step, len(rows)), dtype=np.int64)
        tables.append(_table(rows, indices, fields))
    table = pa.concat_tables(tables) if tables else pa.table({name: [] for name in fields})
    # Given no fingerprint, the library would hash the whole table.
    return datasets.Dataset(table, fingerprint=files.digest([rows.identity, fields])[:32])


def _table(rows: ExportedRows, indices: NDArray[np.int64], fields: tuple[str, ...]) -> Any:
    served = ["position_ids" if name == SEQ_LENGTHS else name for name in fields]
    if rows.is_trimmed:
        served.append("attention_mask")
    batch = rows.serve(indices, tuple(dict.fromkeys(served)))
    # A trimmed row has no neighbours to be as wide as, so it keeps none of its padding.
    kept = batch["attention_mask"] == 1 if rows.is_trimmed else None

    def column(name: str) -> Any:
        if name == SEQ_LENGTHS:
            return _seq_lengths(batch["position_ids"], kept)
        values = batch[name]
        if isinstance(values, list) or values.ndim == 1:
            return values
        if kept is None:
            return pa.FixedSizeListArray.from_arrays(values.reshape(-1), rows.seq_len)
        return _lists(values[kept], kept.sum(axis=1))

    return pa.table({name: column(name) for name in fields})


def _seq_lengths(positions: Array, kept: Array | None) -> Any:
    """For each row, the lengths of the runs that its positions mark."""
    if kept is None:
        kept = np.ones(positions.shape, bool)
    is_start = (positions == 0) & kept
    starts = np.flatnonzero(is_start[kept])
    return _lists(np.diff(starts, append=kept.sum()), is_start.sum(axis=1))


def _lists(values: Array, lengths: Array) -> Any:
    return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype(np.int32), values)
