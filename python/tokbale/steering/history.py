"""What a loader's state keeps of a run. `docs/format.md` says what each field means.

A *place* is an epoch and a position in it. An epoch is its *legs* in turn: the stages of a
curriculum, or else just one. A leg's *members* are the rows that it draws from now, by name.
A *source* is what the history knows of a member, through appends and after it has gone. Its number
is its index in `History.sources`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace

from tokbale.format.values import Count, Positive, Strict


class Place(NamedTuple):
    epoch: Count
    position: Count


class Size(NamedTuple):
    """One version of a source. Each append makes another."""

    documents: Count
    rows: Count
    # The rows of the documents that this version added, laid out by themselves.
    rows_apart: Count = 0


class Source(Strict, frozen=True, omit_defaults=True):
    name: str
    sizes: tuple[Size, ...]
    # The real tokens in the rows of its last version.
    tokens: Count
    # The rows that it has served in earlier epochs.
    served: Count = 0
    # Only while it is no member: the members' identities are in the state already.
    identity: dict[str, Any] | None = None


class Track(Strict, frozen=True, omit_defaults=True):
    """What stays the same about a leg under every change."""

    name: str | None
    # The number of each source that has been in it, by name.
    members: dict[str, Count]
    seed: int | None
    block: Positive | None
    is_mixture: bool
    # It comes last, so that a pickle can leave it out.
    window: Positive | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Track, astuple(self) if self.window else astuple(self)[:-1]


class Start(NamedTuple):
    """Where a stage that is served by itself takes up a source."""

    source: Count
    seed: int | None
    number: Count | None
    drawn: Count


class Blend(Strict, frozen=True, array_like=True):
    """What a leg is made of for a time."""

    rows: Positive
    sources: tuple[Count, ...]
    # Their shares of the rows, in any unit.
    weights: tuple[Count, ...]
    # Whether its sources go on from the earlier legs.
    carries_over: bool = False
    starts: tuple[Start, ...] = ()


class Change(Strict, frozen=True, array_like=True):
    """How a run goes on from a place, in that epoch and in the later ones."""

    place: Place
    # The number of the first step from there.
    step: Count
    # The rows in a step of all ranks together.
    size: Positive
    # For each leg, its index in `History.blends`.
    blends: tuple[Count, ...]
    # Whether a leg's short last step is dropped, and another leg follows.
    drops: bool = False
    # The sources that have their next version from here on.
    grown: tuple[Count, ...] = ()
    # For rows that are no mixture, in an epoch with an append: those of all its parts.
    epoch_rows: Positive | None = None

    def at(self, place: Place, step: int, grown: tuple[int, ...] = ()) -> Change:
        """The same, from another place on."""
        epoch_rows = self.epoch_rows if place.position else None
        return replace(self, place=place, step=step, grown=grown, epoch_rows=epoch_rows)


class Skip(NamedTuple):
    """The positions `start` to `stop` of an epoch, which were passed over."""

    epoch: Count
    start: Count
    stop: Count


class Exclusion(Strict, frozen=True):
    """Some documents of one split, or of one set of arrays, that are padding from a place on."""

    place: Place
    fingerprint: str
    split: str | None
    documents: tuple[Count, ...]


class History(Strict, frozen=True, omit_defaults=True):
    sources: tuple[Source, ...]
    tracks: tuple[Track, ...]
    blends: tuple[Blend, ...]
    # Their places rise, and the first is the start of the run.
    changes: tuple[Change, ...]
    skips: tuple[Skip, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()
    # Where the last epoch that served anything was left.
    ended: Place | None = None
    # Up to here the batch size is a guess, and not the only one that the run has had.
    unsure_until: Place | None = None

    def blends_of(self, change: Change) -> list[Blend]:
        blends = [self.blends[number] for number in change.blends]
        return [replace(blends[0], rows=change.epoch_rows)] if change.epoch_rows else blends

    def bounds_of(self, change: Change) -> list[int]:
        """The position at which each leg starts, and the last ends."""
        return list(accumulate((blend.rows for blend in self.blends_of(change)), initial=0))

    def changes_in(self, epoch: int) -> list[Change]:
        """Those that hold in `epoch`. The first is at its start, with every append up to there."""
        start = Place(epoch, 0)
        earlier = [change for change in self.changes if change.place <= start]
        later = [it for it in self.changes[len(earlier) :] if it.place.epoch == epoch]
        return [earlier[-1].at(start, 0, _grown(earlier)), *later]

    def changed(self, change: Change) -> History:
        """With `change` in place of any from its place on. Their appends are kept in it."""
        kept = [each for each in self.changes if each.place < change.place]
        grown = _grown([*self.changes[len(kept) :], change])
        return replace(self, changes=(*kept, replace(change, grown=grown)))

    def rewound(self, place: Place, step: int) -> History:
        """For serving again from `place`, with all that holds now."""
        history, last = self, self.changes[-1]
        if last.place > place:
            history = self.changed(last.at(place, step))
        stays_unsure = self.unsure_until is not None and self.unsure_until <= place
        return replace(
            history,
            skips=tuple(skip for skip in self.skips if (skip.epoch, skip.start) < place),
            exclusions=tuple(replace(it, place=min(it.place, place)) for it in self.exclusions),
            unsure_until=self.unsure_until if stays_unsure else None,
        )


def _grown(changes: Sequence[Change]) -> tuple[int, ...]:
    return tuple(source for change in changes for source in change.grown)
