"""What a layout and a mixture share: rows of one width, which the extension fills on demand."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale import _native
from tokbale.data import row_columns
from tokbale.data.servable import Servable
from tokbale.data.stores import DocumentStore
from tokbale.errors import ArgumentError
from tokbale.format.rows import FIELDS, PLANES, SEQ_LENGTHS, RowSettings, Stats
from tokbale.support import buffers, checks
from tokbale.support.buffers import Array, as_bytes


class Leaf(NamedTuple):
    """One of the layouts that rows come from."""

    documents: DocumentStore
    settings: RowSettings
    # Those that its batches have as fields.
    columns: tuple[str, ...] = ()


class Piece(NamedTuple):
    """A document's part within one row. `members` is the way to it through any mixtures."""

    members: tuple[str, ...]
    documents: DocumentStore
    document: int
    # How many of the document's tokens lie up to the end of this piece.
    end: int
    tokens: int


class ServableRows(Servable):
    """`view` is the extension's object that fills the rows, and is not a view of documents."""

    known_fields: tuple[str, ...] = FIELDS

    def __init__(self, view: _native.View, length: int, leaves: Sequence[Leaf]) -> None:
        self.view, self._length, self.leaves = view, length, leaves
        self.seq_len, self.shift = leaves[0].settings.seq_len, leaves[0].settings.shift
        self.width = self.seq_len + self.shift
        self.dtype = max((leaf.documents.dtype for leaf in leaves), key=lambda kind: kind.itemsize)
        self.is_packed = any(
            leaf.settings.isolate and leaf.settings.layout in ("stream", "best-fit")
            for leaf in leaves
        )
        self.is_trimmed, self.served_columns = leaves[0].settings.trim, leaves[0].columns
        if self.served_columns:
            self.filler_fields = ("row_index",)

    def __len__(self) -> int:
        return self._length

    @property
    @abstractmethod
    def stats(self) -> Stats: ...

    @property
    @abstractmethod
    def fill(self) -> float:
        """The mean number of real tokens in a row."""

    @abstractmethod
    def pieces(self, index: int) -> Iterator[Piece]:
        """The pieces of one row, from left to right."""

    def named_leaves(self) -> Iterator[tuple[tuple[str, ...], Leaf]]:
        """Each leaf, with the way to it through any mixtures."""
        yield (), self.leaves[0]

    def over(self, view: _native.View, leaves: Sequence[Leaf]) -> Servable:
        """What serves the same fields from other rows of this kind."""
        other = copy(self)
        other.view, other._length, other.leaves = view, view.rows(), leaves
        return other

    def rows_of_view(self, indices: NDArray[np.int64]) -> NDArray[np.int64]:
        """The rows of `view` that serving `indices` reads. A pair has two."""
        return indices

    def to_numpy(self, indices: ArrayLike) -> Array:
        chosen = buffers.int64s("indices", indices)
        out = np.empty((len(chosen), self.width), self.dtype)
        self.view.copy_rows(chosen, out.itemsize == 4, as_bytes(out))
        return out

    @cached_property
    def usual_fields(self) -> tuple[str, ...]:
        is_padded = all(leaf.settings.layout == "padded" for leaf in self.leaves)
        targets = "targets" if self.shift else "labels"
        return "input_ids", targets, "attention_mask" if is_padded else "position_ids"

    def fields(self, wanted: Sequence[str] | None) -> tuple[str, ...]:
        """`wanted` checked, or the usual fields, and then the columns that the rows serve."""
        if wanted is None and not self.served_columns:
            return self.usual_fields
        named = self.usual_fields if wanted is None else checks.several(wanted)
        if not named:
            raise ArgumentError("fields must name at least one field")
        targets, other = ("targets", "labels") if self.shift else ("labels", "targets")
        chosen = [name for name in dict.fromkeys(named) if name not in self.served_columns]
        if other in chosen:
            raise ArgumentError(f"rows with shift={self.shift} have {targets}, not {other}")
        own = [checks.choice("a field", name, self.known_fields) for name in chosen]
        return *own, *self.served_columns

    def dataset_fields(self, wanted: Sequence[str] | None) -> tuple[str, ...]:
        """As `fields`, for a data set, which can also hold the lengths of each row's segments."""
        if wanted is None:
            is_masked = any(leaf.documents.is_masked for leaf in self.leaves)
            is_for_trl = is_masked and self.is_packed and not self.shift
            return (*self.fields(None), SEQ_LENGTHS) if is_for_trl else self.fields(None)
        chosen = checks.several(wanted)
        if SEQ_LENGTHS not in chosen:
            return self.fields(chosen)
        others = [name for name in chosen if name != SEQ_LENGTHS]
        return (*self.fields(others), SEQ_LENGTHS) if others else (SEQ_LENGTHS,)

    def serve_untrimmed(
        self, indices: NDArray[np.int64], fields: tuple[str, ...]
    ) -> dict[str, Any]:
        return self.serve(indices, fields, trim=False)

    def serve(
        self,
        indices: NDArray[np.int64],
        fields: tuple[str, ...],
        fillers: bool = True,
        trim: bool = True,
    ) -> dict[str, Any]:
        """Without `fillers`, `FILLER` is out of range as any negative index is."""
        if not self.served_columns:
            return self._serve_own(indices, fields, fillers, trim)
        own = tuple(name for name in fields if name not in self.served_columns)
        batch = self._serve_own(indices, own, fillers, trim)
        wanted = [name for name in fields if name in self.served_columns]
        stores = [leaf.documents for leaf in self.leaves]
        return batch | row_columns.serve(self.view, stores, indices, wanted)

    def _serve_own(
        self, indices: NDArray[np.int64], fields: tuple[str, ...], fillers: bool, trim: bool
    ) -> dict[str, Any]:
        planes = [name for name in fields if name in PLANES]
        length = self.view.batch_length(indices) if trim and self.is_trimmed else self.seq_len
        # One allocation, which the allocator reuses; several are handed back and faulted in again.
        block = np.empty((len(planes), len(indices), length), np.int64)
        summary = self.view.batch(indices, fillers, planes, block, len(planes) < len(fields))
        batch: dict[str, Any] = {name: block[plane] for plane, name in enumerate(planes)}
        if summary is None:
            return batch
        bounds, batch["num_targets"], row_index, source_id = summary
        if bounds[-1] >= 2**31:
            raise ArgumentError("a batch of 2^31 tokens or more does not fit cu_seqlens")
        batch["cu_seqlens"] = np.array(bounds, np.int32)
        batch["max_seqlen"] = int(np.diff(batch["cu_seqlens"]).max())
        batch["row_index"], batch["source_id"] = np.array([row_index, source_id], np.int64)
        return {name: batch[name] for name in fields}
