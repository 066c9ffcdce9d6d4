"""Tokenized documents, from a split of a bale or from a caller's arrays, and their rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale.data import choices, columns, row_columns
from tokbale.data.layout import ServableLayout, settings_for
from tokbale.data.matching import matching
from tokbale.data.pairs import Pairs, servable_pairs_of
from tokbale.data.rows import Rows
from tokbale.data.stores import ArrayStore, DocumentStore
from tokbale.data.views import ViewStore
from tokbale.errors import ArgumentError, BaleError, require
from tokbale.format.rows import RowSettings
from tokbale.format.settings import NGRAM
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import buffers, checks
from tokbale.support.buffers import Array
from tokbale.support.files import StrPath
from tokbale.support.options import checked, options_of
from tokbale.support.spelling import suggests_keywords

_USE_SELECT = "To choose documents by their indices or by booleans, use .select(...)"


class Documents:
    """A sequence of documents, each an array of ids with its markers.

    Get them from a bale, as `bale["train"]`, or with `from_arrays`. `rows` cuts them for training.
    A slice, `where`, `select`, `without` and `shuffled` give a view, which copies no tokens.
    """

    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self.dtype = store.dtype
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

    @property
    def tokens(self) -> int:
        """The number of tokens in all the documents, markers included."""
        return self._store.tokens

    def __len__(self) -> int:
        return len(self._store)

    @overload
    def __getitem__(self, index: int) -> Array: ...

    @overload
    def __getitem__(self, index: slice) -> Documents: ...

    def __getitem__(self, index: int | slice) -> Array | Documents:
        if isinstance(index, slice):
            return self._view(choices.Stepped(checks.sliced("documents", index, len(self))))
        if _is_several(index):
            raise ArgumentError(f"a document's index must be one integer. {_USE_SELECT}")
        index = checks.position("document", index, len(self))
        return self._store.gather(np.array([index], np.int64))

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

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

    def text(self, index: int) -> str:
        """The document as its bale's tokenizer decodes it, without its markers."""
        from tokbale.tokenizer.decoding import decode

        ids = self[checks.position("document", index, len(self))].tolist()
        start, end = int(self.bos is not None), len(ids) - (self.eos is not None)
        return decode(self._bale("text"), ids[start:end])

    def search(self, text: str) -> NDArray[np.int64]:
        """The indices, rising, of the documents whose text contains `text`.

        Where the tokenizer would have changed it, as by lower case, that form is found too.
        """
        from tokbale.data import searching

        return searching.matches(self._store, searching.phrase(self._bale("search"), text))

    def overlapping(self, source: Any, *, ngram: int = NGRAM) -> NDArray[np.int64]:
        """The indices, rising, of the documents that share `ngram` words in a row with a benchmark.

        `source` is one or a list of them, and the rule is that of `pack(decontaminate=)`.
        """
        from tokbale.data import searching

        sought = searching.overlap(self._bale("overlapping"), source, ngram)
        return searching.matches(self._store, sought)

    def _bale(self, method: str) -> StoredBale:
        if self._store.bale is None:
            raise ArgumentError(
                f"{method} needs a tokenizer, and arrays have none. "
                "Make a bale of them with tokbale.import_tokens"
            )
        return self._store.bale

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns kept by `pack`. `_source` and `_tokens` need no keeping."""
        return tuple(self._store.whole.column_types)

    def column(self, name: str) -> np.ma.MaskedArray[Any, Any]:
        """A value for each document, masked where its record had none. Text comes as objects."""
        name = columns.named(self._store, name)
        values, present = columns.read(self._store, name, np.arange(len(self), dtype=np.int64))
        return np.ma.MaskedArray(values, ~present)  # type: ignore[no-untyped-call,unused-ignore]

    def to_arrow(self) -> Any:
        """The kept columns as a `pyarrow.Table`, with a row for each document if there are any."""
        pa = require("pyarrow", "to_arrow")
        store, everything = self._store, np.arange(len(self), dtype=np.int64)
        values = {name: columns.kept_values(store, name, everything) for name in self.columns}
        return pa.table({name: each.to_arrow(pa) for name, each in values.items()})

    def _view(self, choice: choices.Choice) -> Documents:
        return Documents(ViewStore(self._store, choice))

    def where(self, condition: str | Sequence[str]) -> Documents:
        """A view of the documents that meet a condition, as `"score>=3 and lang in (en, de)"`."""
        if isinstance(condition, np.ndarray):
            raise ArgumentError(f'where takes a condition, such as "score>=3". {_USE_SELECT}')
        [store] = matching([self._store], condition)
        return Documents(store)

    def select(self, chosen: ArrayLike) -> Documents:
        """A view of the documents at some indices, in that order, or where booleans are true."""
        return self._view(choices.selecting(chosen, len(self)))

    def without(self, chosen: ArrayLike) -> Documents:
        """A view that leaves out the documents at some indices, or where booleans are true."""
        return self._view(choices.leaving_out(chosen, len(self)))

    def shuffled(self, seed: int = 0) -> Documents:
        """A view of all the documents, in an order that follows from `seed` and their count."""
        return self._view(choices.Shuffled(checks.integer("seed", seed, 0, 2**64 - 1)))

    def export(self, out: StrPath, format: str, **options: Any) -> Path | str:
        """As `Bale.export`, for these documents alone. Their files have their split's name."""
        from tokbale.data.exporting import export_splits
        from tokbale.export.options import ExportOptions

        for name in options:
            checks.choice("an option of export", name, options_of(ExportOptions))
        bale, stores = self._bale("export"), {str(self._store.split): self._store}
        vocab_size = bale.manifest.vocab_size
        return export_splits(bale, stores, out, format, checked(ExportOptions, options), vocab_size)

    @suggests_keywords
    def rows(
        self,
        seq_len: int | str,
        layout: str | None = None,
        *,
        shift: bool = False,
        isolate: bool = True,
        overflow: str | None = None,
        stride: int | str | None = None,
        tail: str = "drop",
        trim: bool = False,
        columns: Sequence[str] | None = None,
    ) -> Rows:
        """The documents as rows of `seq_len` tokens, or one more with `shift`. It copies no tokens.

        `stream` joins the documents end to end, `padded` gives each a row, and `best-fit` fits
        whole ones together. `overflow` says what those two do with one that is too long. A stream's
        rows start `stride` tokens apart, and `tail="pad"` gives its last few tokens a row.
        With `shift`, batches have `targets` in place of `labels`. With `isolate`, positions restart
        with each document, and none is predicted from the one before.

        `layout` and `overflow` default to `stream` and `split`, or where there is a mask to
        `best-fit` and `drop`. With `trim`, a `padded` batch is only as wide as its longest row.
        Each of `columns` is a field of its batches, with a value for each row.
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
        rows = lay_out(self, settings, row_columns.checked(self._store, settings, columns))
        rows._layout.warn_if_empty()
        return rows

    def pairs(self, seq_len: int | str, *, trim: bool = False) -> Pairs:
        """The preference pairs, each with a padded row of `seq_len` tokens for each side."""
        if not self._store.is_paired:
            raise ArgumentError(
                f"{self._store.label} holds no preference pairs. "
                f"Serve it with .rows({seq_len!r}), or pack with --preference"
            )
        pairs = Pairs(self._store, RowSettings.for_pairs(seq_len, trim))
        servable_pairs_of(pairs).warn_of_losses()
        servable_pairs_of(pairs).warn_if_empty()
        return pairs


def _is_several(index: Any) -> bool:
    # torch takes a tensor of one element for an index, whatever its shape.
    return isinstance(index, list) or math.prod(getattr(index, "shape", ())) != 1


def lay_out(
    documents: Documents, settings: RowSettings, columns: tuple[str, ...] = ()
) -> LaidOutRows:
    """New rows, with a warning of what they lose. Workers call the constructor, which has none."""
    rows = LaidOutRows(documents, settings, columns)
    rows._layout.warn_of_losses()
    return rows


def store_of(documents: Documents) -> DocumentStore:
    return documents._store


class LaidOutRows(Rows):
    """The rows of one layout of one set of documents."""

    def __init__(
        self,
        documents: Documents,
        settings: RowSettings,
        columns: tuple[str, ...] = (),
        columns_digest: str | None = None,
    ) -> None:
        """A pickle gives `columns_digest`, to check that the columns are still what they were."""
        store = store_of(documents)
        if columns_digest and columns_digest != row_columns.digest(store, columns):
            raise BaleError(f"{store.label}: its columns have changed since these rows were made")
        self.documents, self.settings = documents, settings
        self._layout = ServableLayout(store, settings, columns)
        super().__init__(self._layout)

    def __reduce__(self) -> tuple[Any, ...]:
        columns = self._layout.served_columns
        digest = row_columns.digest(store_of(self.documents), columns)
        return LaidOutRows, (self.documents, self.settings, columns, digest)

    def __repr__(self) -> str:
        return f"<Rows: {len(self):,} x {self.width}, {self.settings.layout}>"
