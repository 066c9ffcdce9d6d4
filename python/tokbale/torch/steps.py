"""Which rows a rank gets in each step: pure arithmetic over positions in an epoch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Sized
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokbale import _native
from tokbale.data.servable import FILLER, servable_of
from tokbale.torch.batch import Batch, batch_of


class Step(NamedTuple):
    """The positions `start` to `stop` of one leg, which all ranks share."""

    epoch: int
    leg: int
    start: int
    stop: int


class Steps:
    """An epoch is its legs in turn: the stages of a curriculum, or else just one."""

    def __init__(
        self,
        legs: Sequence[Sized],
        fields: Sequence[str] | None,
        batch_size: int,
        rank: int,
        world_size: int,
        drop_last: bool,
        seed: int | None,
        shuffle_block: int | None,
    ) -> None:
        """`legs` are public objects, such as `Rows`. Without a seed, rows keep their order."""
        self.legs, self.batch_size, self.rank, self.world_size = legs, batch_size, rank, world_size
        self._drop_last, self._seed, self._shuffle_block = drop_last, seed, shuffle_block
        servables = [servable_of(leg) for leg in legs]
        self._fields = [servable.fields(fields) for servable in servables]
        if fields is None and world_size > 1 and not drop_last:
            self._fields[0] += servables[0].filler_fields
        self.starts = list(accumulate(map(len, legs), initial=0))

    def _step_starts(self, leg: int, position: int) -> range:
        size, length = self.batch_size * self.world_size, len(self.legs[leg])
        first = max(position - self.starts[leg], 0)
        last = length - size if self._drop_last else length - 1
        return range(first, last + 1, size)

    def count(self) -> int:
        return sum(len(self._step_starts(leg, 0)) for leg in range(len(self.legs)))

    def _step(self, epoch: int, leg: int, start: int) -> Step:
        return Step(
            epoch, leg, start, min(start + self.batch_size * self.world_size, len(self.legs[leg]))
        )

    def following(self, epoch: int, position: int) -> Iterator[Step]:
        return (
            self._step(epoch, leg, start)
            for leg in range(len(self.legs))
            for start in self._step_starts(leg, position)
        )

    def numbered(self, epoch: int, number: int) -> Step:
        """`number` is below `count`."""
        leg = 0
        while number >= len(starts := self._step_starts(leg, 0)):
            number, leg = number - len(starts), leg + 1
        return self._step(epoch, leg, starts[number])

    def indices(self, step: Step, rank: int) -> NDArray[np.int64]:
        leg = servable_of(self.legs[step.leg])
        start = min(step.start + rank * self.batch_size, step.stop)
        stop = min(start + self.batch_size, step.stop)
        if self._seed is None or leg.is_in_final_order:
            return np.arange(start, stop, dtype=np.int64)
        return _native.shuffled(
            len(leg), [self._seed, step.epoch], self._shuffle_block, start, stop
        )

    def __getitem__(self, step: Step) -> Batch:
        indices = self.indices(step, self.rank)
        if self.world_size > 1 and len(indices) < self.batch_size:
            indices = np.append(indices, [FILLER] * (self.batch_size - len(indices)))
        leg = servable_of(self.legs[step.leg])
        return batch_of(leg.serve(indices, self._fields[step.leg]), leg.is_packed)
