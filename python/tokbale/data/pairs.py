"""Preference pairs, each served as a row for its chosen side and one for its rejected side."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale.data.layout import ServableLayout
from tokbale.data.servable import FILLER, servable_of
from tokbale.data.servable_rows import Piece
from tokbale.data.stores import DocumentStore
from tokbale.errors import OutOfRangeError
from tokbale.format.rows import FIELDS, RowSettings, Stats
from tokbale.support import buffers


class ServablePairs(ServableLayout):
    """An index is that of a pair. The extension's rows 2i and 2i + 1 are the sides of pair i."""

    known_fields = (*FIELDS, "completion_mask")
    # A filler has a DPO loss of log 2, which a mean must leave out.
    filler_fields = ("row_index",)

    def __len__(self) -> int:
        return super().__len__() // 2

    @cached_property
    def usual_fields(self) -> tuple[str, ...]:
        return "input_ids", "attention_mask", "labels", "completion_mask"

    def pieces(self, index: int) -> Iterator[Piece]:
        """The whole pair, as one piece."""
        [rejected] = super().pieces(2 * index + 1)
        yield rejected._replace(tokens=rejected.end)

    def rows_of_view(self, indices: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.where(indices == FILLER, FILLER, [2 * indices, 2 * indices + 1]).reshape(-1)

    def serve(
        self,
        indices: NDArray[np.int64],
        fields: tuple[str, ...],
        fillers: bool = True,
        trim: bool = True,
    ) -> dict[str, Any]:
        is_filler = (indices == FILLER) & fillers
        outside = indices[((indices < 0) | (indices >= len(self))) & ~is_filler]
        if len(outside):
            raise OutOfRangeError(f"pair {outside[0]} is out of range: there are {len(self)}")
        batch = super().serve(self.rows_of_view(indices), fields, fillers, trim)
        if "row_index" in batch:
            batch["row_index"] = np.tile(indices, 2)
        return batch


class Pairs:
    """The pairs whose sides both fit `seq_len`, for a `Loader`. `Documents.pairs` makes it."""

    def __init__(self, documents: DocumentStore, settings: RowSettings) -> None:
        self._documents, self._settings = documents, settings
        self._servable = ServablePairs(documents, settings)
        self.seq_len = settings.seq_len

    def __len__(self) -> int:
        return len(self._servable)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pairs, (self._documents, self._settings)

    def __repr__(self) -> str:
        return f"<Pairs: {len(self):,} x 2 x {self.seq_len}>"

    def batch(self, indices: ArrayLike, fields: Sequence[str] | None = None) -> dict[str, Any]:
        """The fields of the pairs at `indices`: all chosen rows, then all rejected ones."""
        pairs = self._servable
        return pairs.serve(buffers.batch_indices(indices), pairs.fields(fields), fillers=False)

    @property
    def stats(self) -> Stats:
        """As those of `Rows`. A pair is one document and two rows."""
        return self._servable.stats


def servable_pairs_of(pairs: Pairs) -> ServablePairs:
    return pairs._servable


servable_of.register(Pairs, servable_pairs_of)
