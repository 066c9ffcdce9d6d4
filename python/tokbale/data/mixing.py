"""Mixtures of rows in exact shares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from math import fsum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tokbale import _native
from tokbale.data.agreement import check_ids_agree
from tokbale.data.cursors import Cursor
from tokbale.data.rows import Rows, servable_rows_of
from tokbale.data.servable_rows import Leaf, Piece, ServableRows
from tokbale.errors import ArgumentError
from tokbale.format.identities import Identity
from tokbale.format.rows import Stats
from tokbale.support import checks, files, terminal
from tokbale.support.spelling import suggests_keywords

# What the members' parts add up to, but for rounding. It decides orders, and so cannot change.
_TOTAL_OF_PARTS = 2**62


class Share(NamedTuple):
    """What one member gives to a mixture: its `share` of the tokens, and its `epochs` or passes.

    `tokens` leaves out padding, and is estimated from the member's mean tokens a row.
    """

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


class ServableMixture(ServableRows):
    """What stands behind a `Mixture`."""

    def __init__(
        self,
        members: Mapping[str, ServableRows],
        parts: list[int],
        length: int,
        seed: int,
        block: int | None,
        window: int | None,
        carried: Mapping[str, Cursor],
    ) -> None:
        """`parts` are the members' shares of the rows, in any unit.

        The members in `carried` go on from there, and the others start a shuffle of their own.
        """
        self.members, self.parts, self.seed = members, parts, seed
        self.block, self.window, self.carried = block, window, carried
        self._cursors = [
            carried.get(name) or Cursor.at_start(len(rows), seed, number, block, window)
            for number, (name, rows) in enumerate(members.items())
        ]
        order = _native.Order(self._cursors, parts, 0)
        views = [rows.view for rows in members.values()]
        leaves = [leaf for rows in members.values() for leaf in rows.leaves]
        super().__init__(_native.View.mixture(views, order, length), length, leaves)

    def _draws(self) -> list[int]:
        """How many of the rows each member gives."""
        return _native.draws(self.parts, 0, len(self))

    def cursors_at_end(self) -> dict[str, Cursor]:
        cursors = map(Cursor.advanced, self._cursors, self._draws())
        return dict(zip(self.members, cursors, strict=True))

    def summary(self) -> Summary:
        draws = dict(zip(self.members, self._draws(), strict=True))
        tokens = {name: draws[name] * rows.fill for name, rows in self.members.items()}
        total, summary = sum(tokens.values()), Summary()
        for name, rows in self.members.items():
            epochs = draws[name] / len(rows)
            summary[name] = Share(tokens[name] / total, draws[name], round(tokens[name]), epochs)
        return summary

    @property
    def stats(self) -> Stats:
        epochs = [share.epochs for share in self.summary().values()]
        scaled = np.array(epochs) @ np.array([rows.stats for rows in self.members.values()])
        stats = Stats(*map(round, scaled.tolist()))
        return stats._replace(rows=len(self), padding=len(self) * self.width - stats.tokens)

    def pieces(self, index: int) -> Iterator[Piece]:
        member, row = self.view.locate(index)
        name = list(self.members)[member]
        for piece in self.members[name].pieces(row):
            yield piece._replace(members=(name, *piece.members))

    def named_leaves(self) -> Iterator[tuple[tuple[str, ...], Leaf]]:
        for name, rows in self.members.items():
            for path, leaf in rows.named_leaves():
                yield (name, *path), leaf

    @property
    def fill(self) -> float:
        weighted = zip(self.parts, self.members.values(), strict=True)
        return fsum(part * rows.fill for part, rows in weighted) / sum(self.parts)

    @property
    def identity(self) -> Identity:
        identity: Identity = {
            "members": {
                str(number): rows.identity for number, rows in enumerate(self.members.values())
            },
            "shares of rows": [round(part / sum(self.parts), 6) for part in self.parts],
            "exact weights": weights_digest(self.parts),
            "rows": len(self),
            "mixture seed": self.seed,
            "mixture shuffle_block": self.block,
        }
        if self.window:
            identity["mixture shuffle_window"] = self.window
        if self.carried:
            identity["carried over"] = {
                str(number): [cursor.seed, cursor.number, cursor.drawn]
                for number, (name, cursor) in enumerate(
                    zip(self.members, self._cursors, strict=True)
                )
                if name in self.carried
            }
        return identity


class Mixture(Rows):
    """Rows drawn from several members, already in their final, shuffled order. `mix` makes it."""

    def __init__(
        self,
        members: Mapping[str, Rows],
        parts: list[int],
        length: int,
        seed: int,
        block: int | None = None,
        window: int | None = None,
    ) -> None:
        servables = _checked_members(members)
        self._take(members, ServableMixture(servables, parts, length, seed, block, window, {}))

    def _take(self, members: Mapping[str, Rows], mixture: ServableMixture) -> None:
        self.members, self._mixture = dict(members), mixture
        super().__init__(mixture)

    def __reduce__(self) -> tuple[Any, ...]:
        mixture = self._mixture
        arguments: tuple[Any, ...] = (
            self.members,
            mixture.parts,
            len(self),
            mixture.seed,
            mixture.block,
        )
        if mixture.window:
            arguments += (mixture.window,)
        if mixture.carried:
            return carried_over, (Mixture(*arguments), mixture.carried)
        return Mixture, arguments

    def __repr__(self) -> str:
        return f"<Mixture: {len(self):,} x {self.width}, of {', '.join(self.members)}>"

    def summary(self) -> Summary:
        """Each member's share of the tokens, its rows and tokens, and its epochs."""
        return self._mixture.summary()

    @property
    def stats(self) -> Stats:
        """The members' stats, each scaled by its epochs: exact for whole epochs."""
        return self._mixture.stats

    def export(
        self, out: files.StrPath, format: str, *, drop_mask: bool = False, overwrite: bool = False
    ) -> Path | str:
        """Write the rows, in their order, to `out` as the train split of `npy`, `bin` or `llmc`."""
        from tokbale.data.exporting import export_mixture

        return export_mixture(self._mixture, out, format, drop_mask, overwrite)


def servable_mixture_of(mixture: Mixture) -> ServableMixture:
    return mixture._mixture


def carried_over(fresh: Mixture, carried: Mapping[str, Cursor]) -> Mixture:
    """The same mixture, with some members going on from where an earlier one left them."""
    old, mixture = fresh._mixture, Mixture.__new__(Mixture)
    servable = ServableMixture(
        old.members, old.parts, len(old), old.seed, old.block, old.window, carried
    )
    mixture._take(fresh.members, servable)
    return mixture


@suggests_keywords
def mix(
    members: Mapping[str, Rows],
    weights: Mapping[str, float] | None = None,
    *,
    tokens: int | None = None,
    seed: int = 0,
    shuffle_block: int | None = None,
    shuffle_window: int | None = None,
) -> Mixture:
    """`ceil(tokens / seq_len)` rows of `members`, with `weights` as their shares of real tokens.

    A member that runs out is reshuffled and repeated. Without weights each has the share of its
    size, and without `tokens` the mixture has as many rows as the members together.
    `shuffle_block` keeps the reads of each member within runs of that many rows, and
    `shuffle_window` of those runs give a row each in turn.
    """
    servables = _checked_members(members)
    check_ids_agree([(name, it.documents) for name in servables for it in servables[name].leaves])
    if weights is None:
        shares = [Fraction(len(rows)) for rows in members.values()]
    else:
        checked = checked_weights(weights, members)
        shares = [Fraction(checked[name]) / Fraction(rows.fill) for name, rows in servables.items()]
    seq_len = next(iter(members.values())).seq_len
    length = (
        sum(map(len, members.values()))
        if tokens is None
        else -(-checks.count("tokens", tokens) // seq_len)
    )
    block, window = checks.block_and_window(shuffle_block, shuffle_window)
    seed = checks.integer("seed", seed, 0, 2**64 - 1)
    return Mixture(members, parts_of(shares), length, seed, block, window)


def parts_of(shares: Sequence[Fraction]) -> list[int]:
    """Shares of rows, as the whole numbers that decide the order."""
    total = sum(shares)
    return [share * _TOTAL_OF_PARTS // total for share in shares]


def weights_digest(parts: Sequence[int]) -> str:
    return files.digest(parts)[:16]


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


def _checked_members(members: Mapping[str, Rows]) -> dict[str, ServableRows]:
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
        traits.append(("trim", servable_rows_of(rows).is_trimmed))
        traits.append(("columns", _columns_of(servable_rows_of(rows))))
        for trait, value in traits:
            other, expected = first.setdefault(trait, (name, value))
            if value != expected:
                raise ArgumentError(
                    f"{other!r} and {name!r} differ in {trait}: {expected} and {value}"
                )
    return {name: servable_rows_of(rows) for name, rows in members.items()}


def _columns_of(rows: ServableRows) -> dict[str, str]:
    """The type of each column that its batches have."""
    types = rows.leaves[0].documents.whole.column_types
    return {name: types.get(name, "built in") for name in rows.served_columns}
