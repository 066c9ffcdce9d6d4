"""What is to be exported, and the tokens of it in bounded pieces."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokbale import _native, checks, manifest
from tokbale.buffers import Array
from tokbale.errors import ArgumentError
from tokbale.export.output import Span
from tokbale.rows import LaidOutRows, Rows, RowSettings

if TYPE_CHECKING:
    from tokbale.bale import Bale

_PIECE_TOKENS = 1 << 20
_PIECE_DOCUMENTS = 1 << 16


class Request(NamedTuple):
    bale: Bale
    seq_len: int | None
    layout: str
    overflow: str
    val_tail: float | None
    # None keeps the order.
    seed: int | None

    def check(self, format: str) -> None:
        if self.seed is not None:
            checks.integer("seed", self.seed, 0, 2**64 - 1)
        if self.val_tail is not None and (
            format != "bin" or not checks.number("--val-tail", self.val_tail, below=1)
        ):
            raise ArgumentError("--val-tail is a fraction above 0, for the bin format")
        shapes_rows = (self.layout, self.overflow, self.val_tail) != ("stream", "split", None)
        if format not in ("npy", "bin") and (shapes_rows or self.seq_len is not None):
            raise ArgumentError(
                f"{format} holds whole documents: --seq-len, "
                "--layout and --overflow are for npy and bin"
            )
        if self.seq_len is None and (shapes_rows or format == "npy"):
            raise ArgumentError(f"this {format} export needs --seq-len")

    def rows(self, split: str) -> LaidOutRows:
        assert self.seq_len is not None
        return LaidOutRows(
            self.bale[split], RowSettings.checked(self.seq_len, self.layout, overflow=self.overflow)
        )

    def _order(self, count: int, step: int) -> Iterator[NDArray[np.int64]]:
        for start in range(0, count, step):
            stop = min(start + step, count)
            yield (
                np.arange(start, stop)
                if self.seed is None
                else _native.shuffled(count, [self.seed], None, start, stop)
            )

    def row_arrays(self, rows: Rows, chosen: range) -> Iterator[Array]:
        for indices in self._order(len(chosen), max(_PIECE_TOKENS // rows.width, 1)):
            yield rows.to_numpy(indices + chosen.start)

    def row_tokens(self, split: str, rows: Rows, chosen: range) -> Iterator[Array | Span]:
        if self.seed is None and self.layout == "stream":
            return self._spans(split, chosen.start * rows.width, chosen.stop * rows.width)
        return self.row_arrays(rows, chosen)

    def lengths(self, split: str) -> Iterator[NDArray[np.int64]]:
        documents = self.bale[split]
        return map(documents.lengths, self._order(len(documents), _PIECE_DOCUMENTS))

    def document_tokens(self, split: str) -> Iterator[Array | Span]:
        documents = self.bale[split]
        if self.seed is None:
            yield from self._spans(split, 0, documents.tokens)
            return
        for indices in self._order(len(documents), _PIECE_DOCUMENTS):
            piece_of = np.cumsum(documents.lengths(indices)) // _PIECE_TOKENS
            yield from map(
                documents._gather, np.split(indices, np.flatnonzero(np.diff(piece_of)) + 1)
            )

    def _spans(self, split: str, start: int, stop: int) -> Iterator[Span]:
        """Tokens `start` to `stop` of a split, as stretches of its shard files."""
        size = manifest.ID_BYTES[self.bale.dtype]
        for path, _, _, tokens in manifest.shards(
            self.bale.path, self.bale._manifest["splits"][split]
        ):
            if max(start, 0) < min(stop, tokens):
                yield Span(path, max(start, 0) * size, min(stop, tokens) * size)
            start, stop = start - tokens, stop - tokens
