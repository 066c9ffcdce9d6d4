"""Tokenized documents, from a split of a bale or from a caller's arrays, and their rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale.data.layout import ServableLayout
from tokbale.data.rows import Rows
from tokbale.data.stores import ArrayStore, DocumentStore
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

    def rows(
        self,
        seq_len: int,
        layout: str = "stream",
        *,
        shift: bool = False,
        isolate: bool = True,
        overflow: str = "split",
        stride: int | None = None,
        tail: str = "drop",
    ) -> Rows:
        """A view of the documents as rows of `seq_len` tokens, or one more with `shift`."""
        settings = RowSettings.checked(seq_len, layout, shift, isolate, overflow, stride, tail)
        rows = LaidOutRows(self, settings)
        rows._layout.warn_if_empty()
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
