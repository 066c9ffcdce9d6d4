"""Rows of one width, cut from documents when they are read."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tokbale.data.servable import servable_of
from tokbale.data.servable_rows import ServableRows
from tokbale.errors import require
from tokbale.format.rows import Stats
from tokbale.support import buffers, checks
from tokbale.support.buffers import Array


class Rows:
    """A sequence of rows, each `width` ids wide, for a `Loader`. `Documents.rows` makes it.

    `width` is `seq_len`, or one more with `shift`. A row is cut from its documents when it is read.
    """

    def __init__(self, servable: ServableRows) -> None:
        self._servable = servable
        self.seq_len, self.shift, self.width = servable.seq_len, servable.shift, servable.width
        self.dtype = servable.dtype

    def __len__(self) -> int:
        return len(self._servable)

    def __getitem__(self, index: int) -> Array:
        row: Array = self.to_numpy([checks.position("row", index, len(self))])[0]
        return row

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def to_numpy(self, indices: ArrayLike | None = None) -> Array:
        """The rows at `indices`, or all, as `[rows, width]` in the stored dtype."""
        return self._servable.to_numpy(np.arange(len(self)) if indices is None else indices)

    def batch(self, indices: ArrayLike, fields: Sequence[str] | None = None) -> dict[str, Any]:
        """The rows at `indices` as a dict of numpy arrays, with `fields` or else the usual ones.

        Those are `input_ids`, `labels` or with `shift` `targets`, and `position_ids` or for the
        padded layout `attention_mask`.
        """
        rows = self._servable
        return rows.serve(buffers.batch_indices(indices), rows.fields(fields), fillers=False)

    def to_datasets(self, fields: Sequence[str] | None = None) -> Any:
        """The rows as a Hugging Face `Dataset` with a column for each field, held in memory."""
        require("datasets", "to_datasets")
        from tokbale.export.hugging_face import to_dataset

        return to_dataset(self._servable, self._servable.dataset_fields(fields))

    @property
    def stats(self) -> Stats:
        """Rows, real tokens, padding, and the documents cut, truncated or dropped."""
        return self._servable.stats


def servable_rows_of(rows: Rows) -> ServableRows:
    return rows._servable


servable_of.register(Rows, servable_rows_of)
