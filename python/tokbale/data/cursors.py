"""Where a source stands in its order. `order/source.rs` says which row each draw then gives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from msgspec.structs import astuple, replace

from tokbale import _native
from tokbale.format.identities import Identity
from tokbale.format.values import Strict
from tokbale.support import files

SourceKey = tuple[str, int]


def source_keys(identities: Mapping[str, Identity]) -> dict[str, SourceKey]:
    """A key for each member of a stage, which is equal for the same rows in any other stage.

    Two members of one stage are two sources, even if they have the same rows.
    """
    keys, seen = {}, Counter[str]()
    for name, identity in identities.items():
        digest = files.digest(identity)
        keys[name] = digest, seen[digest]
        seen[digest] += 1
    return keys


class Part(Strict, frozen=True):
    """Rows that were laid out together, and how many of them were served before the last append."""

    rows: int
    taken: int = 0


class Cursor(Strict, frozen=True):
    """A source's order, and how far into it a run is. A *pass* is one time through its rows."""

    # Without one, rows keep their order.
    seed: int | None
    # The source's number in a mixture.
    number: int | None
    block: int | None
    # How many passes came before the one of `parts`.
    passes: int
    # The rows that this pass began with, then those of each append.
    parts: tuple[Part, ...]
    # The rows of each later pass.
    rows: int
    # The draws since `parts` were counted.
    drawn: int = 0
    # How many blocks take turns. It comes last, so that a pickle can leave it out.
    window: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Cursor, astuple(self) if self.window else astuple(self)[:-1]

    @classmethod
    def at_start(
        cls,
        rows: int,
        seed: int | None,
        number: int | None,
        block: int | None,
        window: int | None,
        passes: int = 0,
    ) -> Cursor:
        return cls(seed, number, block, passes, (Part(rows),), rows, window=window)

    def advanced(self, draws: int) -> Cursor:
        return replace(self, drawn=self.drawn + draws)

    def grown(self, rows_apart: int, rows: int) -> Cursor:
        """After an append: the new documents have `rows_apart` alone, and all have `rows`."""
        passes, taken = _native.progress(self)
        if not any(taken):
            return Cursor.at_start(rows, self.seed, self.number, self.block, self.window, passes)
        sizes = [part.rows for part in self.parts] if passes == self.passes else [self.rows]
        parts = (*map(Part, sizes, taken), Part(rows_apart))
        return replace(self, passes=passes, parts=parts, rows=rows, drawn=0)
