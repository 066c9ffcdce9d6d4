"""How an epoch is divided into steps: pure arithmetic over its positions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tokbale.steering.history import Change, History, Place


class Step(NamedTuple):
    """The positions `start` to `stop` of one leg, which all ranks share."""

    epoch: int
    leg: int
    start: int
    stop: int
    # Within the epoch. The steps in the pickles of release 0.1 have none.
    number: int | None = None


class Grid:
    """The steps from one change to the end of its epoch, were there no other."""

    def __init__(self, history: History, change: Change, drop_last: bool) -> None:
        self._epoch, self._first, self._size = change.place.epoch, change.step, change.size
        self._lengths = [blend.rows for blend in history.blends_of(change)]
        self._bounds = history.bounds_of(change)
        # For each leg, where its steps start within it.
        self._starts = []
        for bound, length in zip(self._bounds, self._lengths, strict=False):
            last = length - self._size if drop_last else length - 1
            self._starts.append(range(max(change.place.position - bound, 0), last + 1, self._size))
        # The number after that of the last step.
        self.count = self._first + sum(map(len, self._starts))

    def _step(self, leg: int, start: int, number: int) -> Step:
        return Step(self._epoch, leg, start, min(start + self._size, self._lengths[leg]), number)

    def steps_from(self, number: int) -> Iterator[Step]:
        first = self._first
        for leg, starts in enumerate(self._starts):
            passed = max(number - first, 0)
            for own, start in enumerate(starts[passed:], first + passed):
                yield self._step(leg, start, own)
            first += len(starts)

    def numbered(self, number: int) -> Step:
        """`number` is below `count`."""
        return next(self.steps_from(number))

    def steps_before(self, position: int) -> int:
        """How many of the epoch's steps start before `position`."""
        count = self._first
        for bound, starts in zip(self._bounds, self._starts, strict=False):
            count += len(range(starts.start, min(starts.stop, position - bound), self._size))
        return count

    def place_before(self, step: Step) -> Place:
        return Place(step.epoch, self._bounds[step.leg] + step.start)

    def place_after(self, step: Step) -> Place:
        return Place(step.epoch, self._bounds[step.leg] + step.stop)

    def lies_between_steps(self, position: int) -> bool:
        count = self.steps_before(position)
        if count == self._first:
            return True
        return self.place_after(self.numbered(count - 1)).position <= position
