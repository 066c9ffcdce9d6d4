"""Mixtures of rows in exact shares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from fractions import Fraction
from math import fsum
from typing import Any, NamedTuple

import numpy as np

from tokbale import _native, checks, files, terminal
from tokbale.errors import ArgumentError
from tokbale.rows import LaidOutRows, Piece, Rows, Stats

_WHOLE = 2**62


class Share(NamedTuple):
    """What one member gives to a mixture. Its tokens are reckoned from its mean fill."""

    share: float
    rows: int
    tokens: int
    epochs: float


class Summary(dict[str, Share]):
    """Each member's `Share`. It prints as a table."""

    def __str__(self) -> str:
        lines = [
            (name, f"{part.share:.1%}", f"{part.rows:,}", f"{part.tokens:,}", f"{part.epochs:.2f}")
            for name, part in self.items()
        ]
        return terminal.table([("source", "share", "rows", "tokens", "epochs"), *lines])


class Mixture(Rows):
    """Rows drawn from several members, already in their final, shuffled order. `mix` makes it."""

    def __init__(
        self,
        members: Mapping[str, Rows],
        parts: list[int],
        length: int,
        seed: int,
        block: int | None = None,
    ) -> None:
        _check_members(members)
        self.members, self._parts, self._seed, self._block = dict(members), parts, seed, block
        all_rows = list(members.values())
        view = _native.View.mixture([rows._view for rows in all_rows], parts, length, seed, block)
        dtype = np.result_type(*(rows.dtype for rows in all_rows))
        super().__init__(view, length, all_rows[0].seq_len, all_rows[0].shift, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixture, (self.members, self._parts, len(self), self._seed, self._block)

    def __repr__(self) -> str:
        return f"<Mixture: {len(self):,} x {self.width}, of {', '.join(self.members)}>"

    def summary(self) -> Summary:
        """Each member's share of the tokens, its rows and tokens, and its epochs."""
        drawn = list(zip(self.members.items(), self._view.draws(), strict=True))
        total = sum(count * rows._fill for (_, rows), count in drawn)
        return Summary(
            (
                name,
                Share(
                    count * rows._fill / total, count, round(count * rows._fill), count / len(rows)
                ),
            )
            for (name, rows), count in drawn
        )

    @property
    def stats(self) -> Stats:
        """The members' stats, each scaled by its epochs: exact for whole epochs."""
        epochs = [share.epochs for share in self.summary().values()]
        scaled = np.array(epochs) @ np.array([rows.stats for rows in self.members.values()])
        stats = Stats(*map(round, scaled.tolist()))
        return stats._replace(rows=len(self), padding=len(self) * self.width - stats.tokens)

    def _leaves(self) -> Iterator[LaidOutRows]:
        return (leaf for rows in self.members.values() for leaf in rows._leaves())

    def _pieces(self, index: int) -> list[Piece]:
        member, row, _ = self._view.locate(index)
        name = list(self.members)[member]
        return [
            piece._replace(members=(name, *piece.members))
            for piece in self.members[name]._pieces(row)
        ]

    @property
    def _fill(self) -> float:
        fills = (rows._fill for rows in self.members.values())
        return fsum(part * fill for part, fill in zip(self._parts, fills, strict=True)) / sum(
            self._parts
        )

    @property
    def _identity(self) -> dict[str, Any]:
        return {
            "members": {
                str(number): rows._identity for number, rows in enumerate(self.members.values())
            },
            "shares of rows": [round(part / sum(self._parts), 6) for part in self._parts],
            "exact weights": files.digest(self._parts)[:16],
            "rows": len(self),
            "mixture seed": self._seed,
            "mixture shuffle_block": self._block,
        }


def mix(
    members: Mapping[str, Rows],
    weights: Mapping[str, float] | None = None,
    *,
    tokens: int | None = None,
    seed: int = 0,
    shuffle_block: int | None = None,
) -> Mixture:
    """`ceil(tokens / seq_len)` rows of `members`, with `weights` as their shares of real tokens.

    A member that runs out is reshuffled and repeated. Without weights each has the share of its
    size, and without `tokens` the mixture has as many rows as the members together.
    `shuffle_block` keeps the reads of each member within runs of that many rows.
    """
    _check_members(members)
    if weights is None:
        shares = [Fraction(len(rows)) for rows in members.values()]
    else:
        checked = checked_weights(weights, members)
        shares = [Fraction(checked[name]) / Fraction(rows._fill) for name, rows in members.items()]
    seq_len = next(iter(members.values())).seq_len
    length = (
        sum(map(len, members.values()))
        if tokens is None
        else -(-checks.count("tokens", tokens) // seq_len)
    )
    total = sum(shares)
    parts = [share * _WHOLE // total for share in shares]
    block = None if shuffle_block is None else checks.integer("shuffle_block", shuffle_block, 1)
    return Mixture(members, parts, length, checks.integer("seed", seed, 0, 2**64 - 1), block)


def checked_weights(
    weights: Mapping[str, float], members: Mapping[str, object]
) -> dict[str, float]:
    if not isinstance(weights, Mapping) or weights.keys() != members.keys():
        raise ArgumentError(
            f"weights must be a dict that names exactly {list(members)}, not {weights!r}"
        )
    checked = {name: checks.number(f"the weight of {name!r}", weights[name]) for name in members}
    if not any(checked.values()):
        raise ArgumentError("at least one weight must be above 0")
    return checked


def _check_members(members: Mapping[str, Rows]) -> None:
    if not isinstance(members, Mapping) or {type(name) for name in members} != {str}:
        raise ArgumentError("a mixture needs a dict from names to rows")
    first: dict[str, tuple[str, object]] = {}
    for name, rows in members.items():
        if not isinstance(rows, Rows):
            raise ArgumentError(
                f'{name!r} is {rows!r:.60}; mix rows, such as bale["train"].rows(2048)'
            )
        if not len(rows):
            raise ArgumentError(f"{name!r} has no rows")
        traits: list[tuple[str, object]] = [("seq_len", rows.seq_len), ("shift", rows.shift)]
        traits += [
            ("tokenizer", leaf.documents._tokenizer)
            for leaf in rows._leaves()
            if leaf.documents._tokenizer
        ]
        for trait, value in traits:
            other, expected = first.setdefault(trait, (name, value))
            if value != expected:
                raise ArgumentError(
                    f"{other!r} and {name!r} differ in {trait}: {expected!s:.12} and {value!s:.12}"
                )
