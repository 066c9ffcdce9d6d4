"""The history that a state of version 1 implies. It has no names, sizes or exact weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import chain
from math import fsum
from typing import Any

from msgspec.structs import replace

from tokbale.data.cursors import SourceKey, source_keys
from tokbale.data.mixing import parts_of, weights_digest
from tokbale.data.servable import Servable
from tokbale.data.servable_rows import ServableRows
from tokbale.errors import warn
from tokbale.format.identities import Identity
from tokbale.steering import replay
from tokbale.steering.grid import Grid
from tokbale.steering.history import Blend, Change, History, Place, Size, Source, Track
from tokbale.steering.legs import (
    ONLY_MEMBER,
    Leg,
    Ordering,
    leg_identities,
    member_identities,
    source_of,
    track_of,
)
from tokbale.steering.matching import as_it_was, documents_then, shares_a_split


def served_up_to(history: History, place: Place, drop_last: bool) -> History:
    """Takes every earlier epoch as served whole, and every step as of the present size."""
    first = history.changes[0]
    if not Grid(history, first, first.drops).lies_between_steps(place.position):
        history = replace(history, unsure_until=place)
    grid = Grid(history, first, drop_last)
    if not (place.epoch and grid.count):
        return history
    ended = Place(place.epoch - 1, grid.place_after(grid.numbered(grid.count - 1)).position)
    served = {it: rows * place.epoch for it, rows in replay.rows_served(history, ended).items()}
    return replace(replay.with_served(history, served), ended=ended)


def history_of(
    data: Mapping[str, Any], legs: Sequence[Leg], ordering: Ordering, first: Change
) -> History:
    """The history of a run over `data`, as far as the present members tell what that was."""
    numbers: dict[SourceKey, int] = {}
    sources, tracks, blends = list[Source](), [], []
    present = [member for leg in legs for member in leg.members.values()]
    for number, was in enumerate(leg_identities(data)):
        leg = legs[number] if number < len(legs) else None
        identities = _named(was, leg.members if leg else {})
        rows = {name: _rows_then(identity, present) for name, identity in identities.items()}
        members = {}
        for name, key in source_keys(identities).items():
            if key not in numbers:
                numbers[key], known = len(sources), rows[name]
                sources.append(source_of(name, known) if known else Source(name, (Size(0, 0),), 0))
            members[name] = numbers[key]
        if "members" in was:
            seed, block = was["mixture seed"], was["mixture shuffle_block"]
            tracks.append(Track(leg and leg.stage, members, seed, block, is_mixture=True))
            parts = _parts(was, list(rows.values()), leg, list(members))
            blends.append(Blend(was["rows"], tuple(members.values()), tuple(parts)))
        else:
            plain = track_of(legs[0], members, ordering)
            tracks.append(replace(plain, is_mixture=False))
            # Data that is no longer there is refused, whatever its size.
            blends.append(Blend(sources[0].sizes[0].rows or 2**63 - 1, (0,), (1,)))
    start = replace(first, blends=tuple(range(len(blends))))
    return History(tuple(sources), tuple(tracks), tuple(blends), (start,))


def _named(leg: dict[str, Any], members: Mapping[str, Servable]) -> dict[str, Identity]:
    """Each old member under the name of the one that it is now."""
    identities = member_identities(leg)
    if "members" not in leg:
        return {ONLY_MEMBER: identities[0]}
    names: dict[int, str] = {}

    def is_the_same(member: Servable, identity: Identity) -> bool:
        return documents_then(member, identity) is not None

    # Another layout of the same split takes the name too, and so is refused.
    for fits in (is_the_same, shares_a_split):
        for number, identity in enumerate(identities):
            free = (name for name in members if name not in names.values())
            name = next((name for name in free if fits(members[name], identity)), None)
            if number not in names and name is not None:
                names[number] = name
    return {names.get(n, f"<member {n}>"): identity for n, identity in enumerate(identities)}


def _rows_then(identity: Identity, present: Sequence[Servable]) -> Servable | None:
    for member in present:
        if (documents := documents_then(member, identity)) is not None:
            return as_it_was(member, documents)
    return None


def _parts(
    was: dict[str, Any], rows: Sequence[Servable | None], leg: Leg | None, names: Sequence[str]
) -> list[int]:
    """Guesses the members' exact shares of the rows, which the state has only to six places.

    It also has their digest, which tells whether a guess is right.
    """
    guesses = []
    if leg and leg.mixture:
        now = dict(zip(leg.members, leg.mixture.parts, strict=True))
        guesses.append([now.get(name, 0) for name in names])
    for parts in chain(guesses, map(parts_of, _likely_shares(was, rows))):
        if weights_digest(parts) == was["exact weights"]:
            return parts
    of_stage = f" of the stage {leg.stage!r}" if leg and leg.stage else ""
    warn(
        f"this state of version 1 has the old weights{of_stage} only to six places, so each source "
        f"may go on up to {4 + was['rows'] // 10**6:,} rows off. To be exact, load it with the old "
        "weights first, and continue from that loader's state"
    )
    return [round(share * 10**6) for share in was["shares of rows"]]


def _likely_shares(
    was: dict[str, Any], rows: Sequence[Servable | None]
) -> Iterator[list[Fraction]]:
    """What `mix` and `Stage` make of no weights, and of those that people write."""
    fills = list(map(_fill, member_identities(was), rows))
    if not all(fills):
        return
    tokens = [share * fill for share, fill in zip(was["shares of rows"], fills, strict=True)]
    least = min(filter(None, tokens))
    written: list[Sequence[float]] = [
        *([round(own / fsum(tokens), places) for own in tokens] for places in range(1, 6)),
        *([round(own / least * times) for own in tokens] for times in range(1, 100)),
    ]
    known = [each for each in rows if isinstance(each, ServableRows)]
    if len(known) == len(rows):
        yield [Fraction(len(each)) for each in known]
        written.append([each.leaves[0].documents.tokens for each in known])
    for weights in filter(any, written):
        # Decimals and what `Stage` makes of them are rounded, which shows in the last digits.
        for divisor in (1, fsum(weights), 10, 100):
            given = [weight / divisor for weight in weights]
            yield [Fraction(it) / Fraction(fill) for it, fill in zip(given, fills, strict=True)]


def _fill(identity: dict[str, Any], rows: Servable | None) -> float:
    """The mean real tokens in a row, or 0 if there is no telling."""
    if isinstance(rows, ServableRows):
        return rows.fill
    is_full = (identity.get("layout"), identity.get("tail")) == ("stream", "drop")
    return float(identity["seq_len"] + identity["shift"]) if is_full else 0.0
