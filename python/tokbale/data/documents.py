"""Tokenized documents, from a split of a bale or from a caller's arrays, and their rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale.data.layout import ServableLayout, settings_for
from tokbale.data.pairs import Pairs, servable_pairs_of
from tokbale.data.rows import Rows
from tokbale.data.stores import ArrayStore, DocumentStore
from tokbale.errors import ArgumentError
from tokbale.format.rows import RowSettings
from tokbale.support import buffers, checks
from tokbale.support.buffers import Array


class Documents:
    """A sequence of documents, each an array of ids with its markers."""

    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self.tokens, self.dtype = store.tokens, store.dtype
        self.bos, self.eos, self.pad = store.ids.bos, store.ids.eos, store.ids.pad

    @staticmethod
    def from_arrays(
        tokens: ArrayLike,
        offsets: ArrayLike,
        bos: int | None = None,
        eos: int | None = None,
        pad: int | None = None,
    ) -> Documents:
        """Documents over `tokens`, which already hold the markers that `bos` and `eos` name.

        Contiguous 16- and 32-bit ids are used in place. `pad` defaults to `eos`, else 0.
        """
        return Documents(ArrayStore(tokens, offsets, bos, eos, pad))

    def __len__(self) -> int:
        return len(self._store)

    def __getitem__(self, index: int) -> Array:
        index = checks.position("document", index, len(self))
        return self._store.gather(np.array([index], np.int64))

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Documents: {len(self):,} documents, {self.tokens:,} tokens>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Documents, (self._store,)

    def origin(self, index: int) -> tuple[str, int]:
        """The document's source, and its line or row there, counted from 1."""
        return self._store.origin(checks.position("document", index, len(self)))

    def lengths(self, indices: ArrayLike | None = None) -> NDArray[np.int64]:
        """The token count, markers included, of the documents at `indices` or of all."""
        chosen = np.arange(len(self)) if indices is None else indices
        return self._store.lengths(buffers.int64s("indices", chosen))

    def mask(self, index: int) -> NDArray[np.bool_]:
        """Which of the document's tokens are supervised: all, unless the bale has a mask."""
        return self._store.mask(checks.position("document", index, len(self)))

    def rows(
        self,
        seq_len: int,
        layout: str | None = None,
        *,
        shift: bool = False,
        isolate: bool = True,
        overflow: str | None = None,
        stride: int | None = None,
        tail: str = "drop",
        trim: bool = False,
    ) -> Rows:
        """A view of the documents as rows of `seq_len` tokens, or one more with `shift`.

        `layout` and `overflow` default to `stream` and `split`, or where there is a mask to
        `best-fit` and `drop`. With `trim`, a `padded` batch is only as wide as its longest row.
        """
        settings = settings_for(
            self._store,
            seq_len,
            layout,
            shift=shift,
            isolate=isolate,
            overflow=overflow,
            stride=stride,
            tail=tail,
            trim=trim,
        )
        rows = rows_of(self, settings)
        rows._layout.warn_if_empty()
        return rows

    def pairs(self, seq_len: int, *, trim: bool = False) -> Pairs:
        """A view of preference pairs, with a padded row of `seq_len` tokens for each side."""
        if not self._store.is_paired:
            raise ArgumentError(
                f"{self._store.label} holds no preference pairs. "
                f"Serve it with .rows({seq_len}), or pack with --preference"
            )
        pairs = Pairs(self._store, RowSettings.for_pairs(seq_len, trim))
        servable_pairs_of(pairs).warn_of_losses()
        servable_pairs_of(pairs).warn_if_empty()
        return pairs


def rows_of(documents: Documents, settings: RowSettings) -> LaidOutRows:
    """It warns of what the rows lose. The constructor does not, since every worker calls that."""
    rows = LaidOutRows(documents, settings)
    rows._layout.warn_of_losses()
    return rows


def store_of(documents: Documents) -> DocumentStore:
    return documents._store


class LaidOutRows(Rows):
    """The rows of one layout of one set of documents."""

    def __init__(self, documents: Documents, settings: RowSettings) -> None:
        self.documents, self.settings = documents, settings
        self._layout = ServableLayout(store_of(documents), settings)
        super().__init__(self._layout)

    def __reduce__(self) -> tuple[Any, ...]:
        return LaidOutRows, (self.documents, self.settings)

    def __repr__(self) -> str:
        return f"<Rows: {len(self):,} x {self.width}, {self.settings.layout}>"
