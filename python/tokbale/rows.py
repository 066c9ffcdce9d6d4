"""Rows of one width, cut from documents when they are read."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale import _native, buffers, checks, files
from tokbale.buffers import Array, as_bytes
from tokbale.errors import ArgumentError, FileError, require, warn

if TYPE_CHECKING:
    from tokbale.documents import Documents

LAYOUTS = ("stream", "padded", "best-fit")
OVERFLOWS = ("split", "truncate", "drop", "error")
MAX_SEQ_LEN = 2**27

# Fields with a value for each position, and with one for a whole batch.
PLANES = ("input_ids", "labels", "targets", "position_ids", "attention_mask", "segment_ids")
PER_BATCH = ("cu_seqlens", "max_seqlen", "num_targets")
FIELDS = (*PLANES, *PER_BATCH, "row_index", "source_id")

# A plan for fewer documents takes milliseconds, and is not worth a file.
_CACHED_FROM_DOCUMENTS = 50_000


class RowSettings(NamedTuple):
    seq_len: int
    layout: str
    shift: bool
    isolate: bool
    overflow: str
    stride: int
    tail: str

    @classmethod
    def checked(
        cls,
        seq_len: int,
        layout: str = "stream",
        shift: bool = False,
        isolate: bool = True,
        overflow: str = "split",
        stride: int | None = None,
        tail: str = "drop",
    ) -> RowSettings:
        seq_len = checks.integer("seq_len", seq_len, 1, MAX_SEQ_LEN)
        stride = seq_len if stride is None else checks.integer("stride", stride, 1, 2**48)
        checks.choice("overflow", overflow, OVERFLOWS)
        checks.choice("tail", tail, ("drop", "pad"))
        if checks.choice("layout", layout, LAYOUTS) != "stream":
            if stride != seq_len:
                raise ArgumentError(f"stride is for the stream layout, not for {layout}")
            tail = "pad"
        elif overflow != "split":
            raise ArgumentError(
                "overflow is for padded and best-fit; stream always splits documents"
            )
        return cls(seq_len, layout, bool(shift), bool(isolate), overflow, stride, tail)


class Stats(NamedTuple):
    """What a layout makes of the documents.

    `tokens + padding` fills the rows. The documents hold `tokens - tokens_repeated +
    tokens_dropped`, where repeats are the overlap of rows and the BOS of later pieces.
    """

    rows: int
    tokens: int
    padding: int
    tokens_repeated: int
    tokens_dropped: int
    documents_cut: int
    documents_truncated: int
    documents_dropped: int


class Piece(NamedTuple):
    """A document's part within one row. `members` is the way to it through any mixtures."""

    members: tuple[str, ...]
    documents: Documents
    document: int
    # How many of the document's tokens lie up to the end of this piece.
    end: int
    tokens: int


class Rows(ABC):
    """A sequence of rows, each `width` ids wide."""

    def __init__(
        self, view: _native.View, length: int, seq_len: int, shift: bool, dtype: np.dtype[Any]
    ) -> None:
        self._view, self._length = view, length
        self.seq_len, self.shift, self.dtype = seq_len, shift, dtype
        self.width = seq_len + shift

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Array:
        row: Array = self.to_numpy([checks.position("row", index, len(self))])[0]
        return row

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def to_numpy(self, indices: ArrayLike | None = None) -> Array:
        """The rows at `indices`, or all, as `[rows, width]` in the stored dtype."""
        chosen = buffers.int64s("indices", np.arange(len(self)) if indices is None else indices)
        out = np.empty((len(chosen), self.width), self.dtype)
        self._view.copy_rows(chosen, out.itemsize, as_bytes(out))
        return out

    def batch(self, indices: ArrayLike, fields: Sequence[str] | None = None) -> dict[str, Any]:
        """The training fields of the rows at `indices`."""
        return self._serve(buffers.batch_indices(indices), self._fields(fields), fillers=False)

    def to_datasets(self, fields: Sequence[str] | None = None) -> Any:
        """The rows as a Hugging Face `Dataset` with a column for each field, held in memory."""
        require("datasets", "to_datasets")
        from tokbale.export.hugging_face import to_dataset

        return to_dataset(self, self._fields(fields))

    @property
    @abstractmethod
    def stats(self) -> Stats:
        """Rows, real tokens, padding, and the documents cut, truncated or dropped."""

    @cached_property
    def _default_fields(self) -> tuple[str, ...]:
        is_padded = all(leaf.settings.layout == "padded" for leaf in self._leaves())
        targets = "targets" if self.shift else "labels"
        return "input_ids", targets, "attention_mask" if is_padded else "position_ids"

    def _fields(self, fields: Sequence[str] | None) -> tuple[str, ...]:
        if fields is None:
            return self._default_fields
        targets, other = ("targets", "labels") if self.shift else ("labels", "targets")
        chosen = tuple(dict.fromkeys(checks.several(fields)))
        if other in chosen:
            raise ArgumentError(f"rows with shift={self.shift} have {targets}, not {other}")
        if not chosen:
            raise ArgumentError("fields must name at least one field")
        return tuple(checks.choice("a field", name, FIELDS) for name in chosen)

    def _serve(
        self, indices: NDArray[np.int64], fields: tuple[str, ...], fillers: bool = True
    ) -> dict[str, Any]:
        """With `fillers`, the index -1 gives a row that is all padding."""
        planes = [name for name in fields if name in PLANES]
        # One allocation, which the allocator reuses; several are handed back and faulted in again.
        block = np.empty((len(planes), len(indices), self.seq_len), np.int64)
        summary = self._view.batch(indices, fillers, planes, block, len(planes) < len(fields))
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

    @property
    def _is_packed(self) -> bool:
        """Whether a row may hold several documents that are meant to be kept apart."""
        return any(
            leaf.settings.isolate and leaf.settings.layout != "padded" for leaf in self._leaves()
        )

    @abstractmethod
    def _leaves(self) -> Iterator[LaidOutRows]:
        """The layouts that the rows come from."""

    @abstractmethod
    def _pieces(self, index: int) -> list[Piece]:
        """The pieces of one row, from left to right."""

    @property
    @abstractmethod
    def _fill(self) -> float:
        """The mean number of real tokens in a row."""

    @property
    @abstractmethod
    def _identity(self) -> dict[str, Any]:
        """Equal for equal rows, in plain JSON types. Saved loader states hold it."""


class LaidOutRows(Rows):
    """The rows of one layout of one set of documents."""

    def __init__(self, documents: Documents, settings: RowSettings) -> None:
        self.documents, self.settings = documents, settings
        view = self._plan()
        super().__init__(view, view.size()[0], settings.seq_len, settings.shift, documents.dtype)

    def _plan(self) -> _native.View:
        documents, settings = self.documents, self.settings
        arguments = documents._native, json.dumps(settings._asdict())
        if (
            settings.layout != "stream"
            and documents._is_stored
            and len(documents) >= _CACHED_FROM_DOCUMENTS
        ):
            width = settings.seq_len + settings.shift
            key = [_native.version, documents._identity, settings.layout, width, settings.overflow]
            try:
                return _native.View(*arguments, files.cache_path("plans", key))
            except FileError as error:
                warn(
                    f"the layout's plan is kept in memory, not shared ({error}). Set TOKBALE_CACHE"
                )
        return _native.View(*arguments, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return LaidOutRows, (self.documents, self.settings)

    def __repr__(self) -> str:
        return f"<Rows: {len(self):,} x {self.width}, {self.settings.layout}>"

    @cached_property
    def stats(self) -> Stats:
        counts = json.loads(self._view.stats())
        return Stats(**counts, padding=len(self) * self.width - counts["tokens"])

    def _warn_if_empty(self) -> None:
        if len(self):
            return
        if not self.documents.tokens:
            why = "there are no documents with tokens"
        elif self.settings.layout == "stream":
            why = f"{self.documents.tokens} tokens do not fill a row of {self.width}"
            why += ". Lower seq_len, or pad the tail"
        else:
            why = f'every document is longer than a row of {self.width}, and overflow is "drop"'
        warn(f"this view has no rows: {why}")

    def _leaves(self) -> Iterator[LaidOutRows]:
        yield self

    def _pieces(self, index: int) -> list[Piece]:
        return [Piece((), self.documents, *piece) for piece in self._view.locate(index)[2]]

    @property
    def _fill(self) -> float:
        rows, tokens = self._view.size()
        return tokens / rows

    @property
    def _identity(self) -> dict[str, Any]:
        return {**self.documents._identity, **self.settings._asdict()}
