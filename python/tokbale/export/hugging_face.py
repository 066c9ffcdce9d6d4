"""Rows as a Hugging Face `Dataset`."""

from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from tokbale.errors import ArgumentError
from tokbale.export.protocols import ExportedRows
from tokbale.format.rows import PER_BATCH
from tokbale.support import files

_PIECE_TOKENS = 1 << 20


def to_dataset(rows: ExportedRows, fields: tuple[str, ...]) -> Any:
    if whole := [name for name in fields if name in PER_BATCH]:
        raise ArgumentError(f"{whole[0]} belongs to a batch, and cannot be a column")
    step, tables = max(_PIECE_TOKENS // rows.width, 1), []
    for start in range(0, len(rows), step):
        batch = rows.serve(np.arange(start, min(start + step, len(rows)), dtype=np.int64), fields)
        columns = {
            name: pa.FixedSizeListArray.from_arrays(values.reshape(-1), rows.seq_len)
            if values.ndim == 2
            else values
            for name, values in batch.items()
        }
        tables.append(pa.table(columns))
    table = pa.concat_tables(tables) if tables else pa.table({name: [] for name in fields})
    # Given no fingerprint, the library would hash the whole table.
    return datasets.Dataset(table, fingerprint=files.digest([rows.identity, fields])[:32])
