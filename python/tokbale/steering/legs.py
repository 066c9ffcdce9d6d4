"""What a loader is given to serve, as legs with members."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized
from typing import Any, NamedTuple

from tokbale.data.curriculum import Curriculum, carries_over, stage_seed
from tokbale.data.cursors import SourceKey, source_keys
from tokbale.data.layout import ServableLayout
from tokbale.data.mixing import ServableMixture
from tokbale.data.servable import Servable, servable_of
from tokbale.data.servable_rows import ServableRows
from tokbale.errors import ArgumentError, warn
from tokbale.format.identities import Identity
from tokbale.steering.history import Blend, Change, History, Place, Size, Source, Start, Track

# What the only member of a leg that is no mixture is called.
ONLY_MEMBER = "data"


class Leg(NamedTuple):
    """One stage of a curriculum, or else all of a loader's data."""

    # A public object such as `Rows`, since those pickle.
    data: Sized
    stage: str | None = None
    carries_over: bool = False

    @property
    def servable(self) -> Servable:
        return servable_of(self.data)

    @property
    def mixture(self) -> ServableMixture | None:
        servable = self.servable
        return servable if isinstance(servable, ServableMixture) else None

    @property
    def members(self) -> Mapping[str, Servable]:
        return self.mixture.members if self.mixture else {ONLY_MEMBER: self.servable}


class Ordering(NamedTuple):
    """A loader's own arguments that decide the order of whatever is no mixture."""

    shuffle: bool
    seed: int
    shuffle_block: int | None
    # It comes last, so that a pickle can leave it out.
    shuffle_window: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Ordering, tuple(self) if self.shuffle_window else self[:-1]


# The arguments of `Ordering` that a mixture has itself, and so does not take from a loader.
MIXTURES_OWN = ("seed", "shuffle_block", "shuffle_window")


def warn_of_unused_ordering(first: Leg, ordering: Ordering) -> None:
    """About what was given to a loader, and would have made another order if given to the data."""
    if not (mixture := first.mixture):
        return
    seed = ordering.seed if first.stage is None else stage_seed(ordering.seed, 0)
    unused = []
    # With shuffle=False, nobody expects the seed to matter.
    if ordering.shuffle and ordering.seed and seed != mixture.seed:
        unused.append("seed")
    if ordering.shuffle_block not in (None, mixture.block):
        unused.append("shuffle_block")
    if ordering.shuffle_window not in (None, mixture.window):
        unused.append("shuffle_window")
    if unused:
        names = " and ".join(unused)
        what, maker = ("mixture", "mix") if first.stage is None else ("curriculum", "Curriculum")
        warn(
            f"a {what} is already in its final order, so the Loader ignores its {names}. "
            f"For a new run, give {names} to {maker}. A run that is under way keeps its order and "
            f"its state if you just leave out {names}"
        )


def legs_of(data: Any) -> list[Leg]:
    if isinstance(data, Curriculum):
        return [Leg(data.rows(it.name), it.name, carries_over(data)) for it in data.stages]
    if not len(servable_of(data)):
        raise ArgumentError(f"{data!r:.60} has no rows to serve")
    return [Leg(data)]


def identity_of(legs: Sequence[Leg]) -> Identity:
    if len(legs) == 1:
        return legs[0].servable.identity
    return {f"stage {number}": leg.servable.identity for number, leg in enumerate(legs)}


def leg_identities(data: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The reverse of `identity_of`."""
    if "stage 0" not in data:
        return [dict(data)]
    return [data[f"stage {number}"] for number in range(len(data))]


def member_identities(leg: dict[str, Any]) -> list[Identity]:
    if "members" not in leg:
        return [leg]
    return [leg["members"][str(number)] for number in range(len(leg["members"]))]


def size_of(member: Servable) -> Size:
    documents = len(member.leaves[0].documents) if isinstance(member, ServableLayout) else 0
    return Size(documents, len(member))


def tokens_of(member: Servable) -> int:
    return round(member.fill * len(member)) if isinstance(member, ServableRows) else 0


def source_of(name: str, member: Servable) -> Source:
    return Source(name, (size_of(member),), tokens_of(member))


def track_of(leg: Leg, members: dict[str, int], ordering: Ordering) -> Track:
    if mixture := leg.mixture:
        block, window = mixture.block, mixture.window
        return Track(leg.stage, members, mixture.seed, block, is_mixture=True, window=window)
    seed = ordering.seed if ordering.shuffle else None
    block, window = ordering.shuffle_block, ordering.shuffle_window
    return Track(leg.stage, members, seed, block, is_mixture=False, window=window)


def blend_of(leg: Leg, members: Mapping[str, int]) -> Blend:
    """`members` has the number of each member's source, by name."""
    sources, mixture = tuple(members[name] for name in leg.members), leg.mixture
    if not mixture:
        return Blend(len(leg.data), sources, (1,))
    # Within a whole curriculum, where a source goes on depends on how the run has gone.
    given = {} if leg.carries_over else mixture.carried
    starts = tuple(Start(members[name], it.seed, it.number, it.drawn) for name, it in given.items())
    return Blend(len(mixture), sources, tuple(mixture.parts), leg.carries_over, starts)


def first_history(legs: Sequence[Leg], ordering: Ordering, size: int, drop_last: bool) -> History:
    """The history of a run that has had no change. `size` is the rows in a step of all ranks."""
    numbers: dict[SourceKey, int] = {}
    sources, tracks, blends = list[Source](), [], []
    for leg in legs:
        # An identity may take reading all the data, and one leg can do without.
        keys = source_keys(
            {name: it.identity if len(legs) > 1 else {} for name, it in leg.members.items()}
        )
        for name, key in keys.items():
            if key not in numbers:
                numbers[key] = len(sources)
                sources.append(source_of(name, leg.members[name]))
        members = {name: numbers[key] for name, key in keys.items()}
        tracks.append(track_of(leg, members, ordering))
        blends.append(blend_of(leg, members))
    start = Change(Place(0, 0), 0, size, tuple(range(len(legs))), drop_last and len(legs) > 1)
    return History(tuple(sources), tuple(tracks), tuple(blends), (start,))
