"""Takes a run's history on over other data, under the rule that no row comes again too soon."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tokbale.steering import replay
from tokbale.steering.grid import Grid
from tokbale.steering.history import Blend, History, Place, Track
from tokbale.steering.legs import (
    Leg,
    Ordering,
    blend_of,
    leg_identities,
    member_identities,
    track_of,
)
from tokbale.steering.matching import Matching, refusal
from tokbale.support import checks

_KEEP = "Keep the stages that have begun, in their order"


def with_identities(history: History, data: Mapping[str, Any]) -> History:
    """`history`, with every source's identity. The members' come from the state's `data`."""
    sources = list(history.sources)
    for blend, leg in zip(
        history.blends_of(history.changes[-1]), leg_identities(data), strict=True
    ):
        for number, identity in zip(blend.sources, member_identities(leg), strict=True):
            sources[number] = replace(sources[number], identity=identity)
    return replace(history, sources=tuple(sources))


def renamed(history: History, place: Place, legs: Sequence[Leg], ordering: Ordering) -> History:
    """`history` under today's names, for data that is the same in all else."""
    blends = history.blends_of(history.changes[-1])
    members = [
        dict(zip(leg.members, it.sources, strict=True))
        for leg, it in zip(legs, blends, strict=True)
    ]
    names = {number: name for each in members[::-1] for name, number in each.items()}
    sources = (
        replace(it, name=names.get(number, it.name)) for number, it in enumerate(history.sources)
    )
    return _with_legs(replace(history, sources=tuple(sources)), place, legs, members, [], ordering)


def reopened(history: History, place: Place, legs: Sequence[Leg]) -> tuple[History, Place]:
    """A mixture that was served to its end, and is longer now, goes on and does not start again."""
    ended, last = history.ended, history.changes[-1]
    if not (ended and legs[0].mixture and place == (ended.epoch + 1, 0)):
        return history, place
    then = history.changes_in(ended.epoch)[-1]
    bounds, full_steps = history.bounds_of(then), Grid(history, then, drop_last=True).count
    steps = Grid(history, then, then.drops).steps_before(ended.position)
    is_longer = sum(len(leg.data) for leg in legs) > bounds[-1]
    # The weights may have changed since, but a position must still mean what it did.
    has_same_bounds = history.bounds_of(last) == bounds
    if not (is_longer and has_same_bounds) or steps < full_steps:
        return history, place
    # That epoch is counted again when it ends.
    uncounted = {source: -rows for source, rows in replay.rows_served(history, ended).items()}
    return replace(replay.with_served(history, uncounted), ended=None).rewound(ended, steps), ended


def continued(
    history: History,
    place: Place,
    data: Mapping[str, Any],
    legs: Sequence[Leg],
    ordering: Ordering,
) -> History:
    """`history`, with a change to `legs` at `place`. It refuses what would break the rule.

    `history` must have every source's identity. `data` is the identity of what it was saved over.
    """
    if found := other_kind_of_data(history, legs, ordering):
        raise refusal(found)
    last, identities = history.changes[-1], leg_identities(data)
    old, bounds = history.blends_of(last), history.bounds_of(last)
    # The leg of the last row served: at its very end, a leg can still be made longer.
    current = max(bisect_left(bounds, place.position) - 1, 0)
    if len(legs) <= current:
        raise refusal(f"it is in stage {current + 1}, and there are only {len(legs)} now. {_KEEP}")
    matching, members = Matching(history.sources), []
    for number, leg in enumerate(legs):
        if number > current:
            members.append(matching.match(leg, {}))
            continue
        _check_same_order(history.tracks[number], identities[number], leg)
        members.append(matching.match(leg, history.tracks[number].members))
        if number < current:
            _check_unedited(leg, old[number], blend_of(leg, members[-1]), matching)
    matching.check_none_is_regrouped()
    _check_budget(legs[current], place.position - bounds[current])
    history = replace(history, sources=tuple(matching.sources))
    return _with_legs(history, place, legs, members, matching.grown, ordering)


def other_kind_of_data(history: History, legs: Sequence[Leg], ordering: Ordering) -> str | None:
    """Says so if the run was over another kind of data than `legs`, and so cannot go on.

    The identities would differ in a stage's seed, which is a hash that tells the user nothing.
    """
    was, now = history.tracks[0], track_of(legs[0], {}, ordering)
    # A curriculum and the rows of its first stage have one seed, and may take each other's place.
    if was.is_mixture == now.is_mixture and was.seed == now.seed:
        return None
    kind_then, kind_now = _kind(was, len(history.tracks)), _kind(now, len(legs))
    if kind_then != kind_now:
        return (
            f"its data was {kind_then}, and is now {kind_now}. To add sources or stages later, "
            "start with a mixture of one source, or a curriculum of one stage"
        )
    # A state of version 1 does not tell a curriculum of one stage from a mixture.
    return None if now.name is None else "its data was not a curriculum with this seed"


def _kind(first: Track, legs: int) -> str:
    if not first.is_mixture:
        return "plain rows"
    return "a mixture" if first.name is None and legs == 1 else "a curriculum"


def _check_same_order(track: Track, was: Mapping[str, Any], leg: Leg) -> None:
    if track.name and leg.stage and track.name != leg.stage:
        raise refusal(f"the stage {leg.stage!r} is in the place of {track.name!r}. {_KEEP}")
    if leg.mixture:
        shape = _shape(was), _shape(leg.mixture.identity)
        if found := checks.differences(*shape):
            raise refusal("; ".join(found))


def _shape(mixture: Mapping[str, Any]) -> dict[str, Any]:
    """What all the rows of a mixture have in common, whichever its members are."""
    first = mixture
    while "members" in first:
        first = first["members"]["0"]
    own = {key: mixture[key] for key in ("mixture seed", "mixture shuffle_block")}
    own["mixture shuffle_window"] = mixture.get("mixture shuffle_window")
    return {"seq_len": first["seq_len"], "shift": first["shift"], **own}


def _check_unedited(leg: Leg, was: Blend, now: Blend, matching: Matching) -> None:
    is_same = was.rows == now.rows and set(was.sources) == set(now.sources)
    # The shares of rows follow from the sources' sizes, so an append moves them.
    if is_same and not any(map(matching.is_appended, now.sources)):
        is_same = _weights(was) == _weights(now)
    if not is_same:
        raise refusal(
            f"the stage {leg.stage!r} is over, and has been edited. Put it back as it was"
        )


def _weights(blend: Blend) -> dict[int, int]:
    return dict(zip(blend.sources, blend.weights, strict=True))


def _check_budget(leg: Leg, served: int) -> None:
    if leg.mixture and len(leg.data) < served:
        whose = "run's" if leg.stage is None else "stage's"
        raise refusal(
            f"it has passed {served * leg.mixture.seq_len:,} tokens, and there are only "
            f"{len(leg.data) * leg.mixture.seq_len:,} now. tokens= is the whole {whose} budget"
        )


def _with_legs(
    history: History,
    place: Place,
    legs: Sequence[Leg],
    members: Sequence[dict[str, int]],
    grown: Sequence[int],
    ordering: Ordering,
) -> History:
    """`history`, serving `legs` from `place` on. `members` has each leg's sources, by name."""
    tracks, blends, chosen = list(history.tracks), list(history.blends), []
    for number, (leg, own) in enumerate(zip(legs, members, strict=True)):
        # A member that has gone keeps its name, in case it comes back.
        earlier = tracks[number].members if number < len(tracks) else {}
        gone = {name: source for name, source in earlier.items() if source not in own.values()}
        tracks[number : number + 1] = [track_of(leg, gone | own, ordering)]
        blend = blend_of(leg, own)
        if blend not in blends:
            blends.append(blend)
        chosen.append(blends.index(blend))
    last = history.changes_in(place.epoch)[-1]
    step = Grid(history, last, last.drops).steps_before(place.position)
    history = replace(history, tracks=tuple(tracks), blends=tuple(blends))
    if tuple(chosen) == last.blends and not grown:
        return history
    change = replace(last.at(place, step, tuple(grown)), blends=tuple(chosen))
    if grown and place.position and not legs[0].mixture:
        rows = history.blends_of(last)[0].rows + history.sources[0].sizes[-1].rows_apart
        change = replace(change, epoch_rows=rows)
    return history.changed(change)
