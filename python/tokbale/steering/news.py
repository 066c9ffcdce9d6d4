"""Says what differs between a run as it was saved and as it goes on."""

from collections.abc import Iterator, Sequence

from tokbale.steering.course import Course
from tokbale.steering.history import Blend, History
from tokbale.steering.legs import Leg
from tokbale.steering.matching import shares_a_split


def news(old: History, new: History, legs: Sequence[Leg]) -> Iterator[str]:
    """A line for each difference. `old` must have every source's identity."""
    for was, now in zip(old.sources, new.sources, strict=False):
        added = now.sizes[-1].documents - was.sizes[-1].documents
        if added and was.sizes[-1].rows:
            yield f"{now.name!r} has {added:,} more documents"
    before, after = old.blends_of(old.changes[-1]), new.blends_of(new.changes[-1])
    old_names = [track.name for track in old.tracks[: len(before)]]
    new_names = [leg.stage for leg in legs]
    for number, leg in enumerate(legs):
        is_in_place = number < len(before) and (
            leg.stage == old_names[number] or None in (leg.stage, old_names[number])
        )
        if not is_in_place:
            yield f"the stage {leg.stage!r} {'has moved' if leg.stage in old_names else 'is new'}"
        elif leg.mixture:
            prefix = "" if leg.stage is None else f"in the stage {leg.stage!r}, "
            lines = _of_leg(old, new, before[number], after[number], leg)
            yield from (prefix + line for line in lines)
    for name in old_names[1:]:
        if name not in new_names:
            yield f"the stage {name!r} is gone" if name else "a stage is gone"


def earlier_versions(old: History, course: Course) -> Iterator[tuple[str, str]]:
    """The name and old fingerprint of each member whose bale has been appended to."""
    for number, source in enumerate(old.sources):
        was, member = (source.identity or {}).get("fingerprint"), course.members.get(number)
        if was and member is not None and was != member.identity.get("fingerprint"):
            yield course.history.sources[number].name, was


def _of_leg(old: History, new: History, was: Blend, now: Blend, leg: Leg) -> Iterator[str]:
    for number in was.sources:
        if number not in now.sources:
            yield f"{old.sources[number].name!r} is gone"
    for (name, member), number in zip(leg.members.items(), now.sources, strict=True):
        if number < len(old.sources):
            if number not in was.sources:
                yield f"{name!r} is back"
            continue
        yield f"{name!r} is new"
        related = [it.name for it in old.sources if shares_a_split(member, it.identity or {})]
        if related:
            yield f"{name!r} may serve again any documents that it shares with {related[0]!r}"
    if _shares(old, was) != _shares(new, now):
        yield f"the weights are now {_spelt(new, now)}, and were {_spelt(old, was)}"
    if was.rows != now.rows:
        yield f"the budget is now {now.rows:,} rows, and was {was.rows:,}"
    if was.carries_over != now.carries_over:
        yield f"carry_over is now {now.carries_over}"


def _shares(history: History, blend: Blend) -> dict[int, str]:
    """Each source's share of the tokens, as it is printed."""
    sources = [history.sources[number] for number in blend.sources]
    fills = [it.tokens / it.sizes[-1].rows if it.sizes[-1].rows else None for it in sources]
    # Where a size is not known, the shares of rows are the nearest thing.
    tokens = [
        part * (1 if None in fills else fill or 0)
        for part, fill in zip(blend.weights, fills, strict=True)
    ]
    return {
        it: f"{100 * own / sum(tokens):.4g}%" for it, own in zip(blend.sources, tokens, strict=True)
    }


def _spelt(history: History, blend: Blend) -> str:
    shares = _shares(history, blend)
    return ", ".join(f"{history.sources[number].name} {share}" for number, share in shares.items())
