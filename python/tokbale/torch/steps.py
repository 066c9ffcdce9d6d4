"""One rank's batch of each step. Workers get this, and are then sent only the steps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokbale.data.servable import FILLER, Servable
from tokbale.steering.course import Course
from tokbale.steering.grid import Step
from tokbale.torch.batch import Batch, batch_of

# The pickles of release 0.1 look for both here.
__all__ = ["Step", "Steps"]


class Steps:
    """Makes the batch of a `Step`. It is the data set of the workers' `DataLoader`."""

    def __init__(
        self, course: Course, fields: Sequence[tuple[str, ...]], rank: int, world_size: int
    ) -> None:
        """`fields` are those of each leg."""
        self._course, self._fields, self._rank, self._world_size = course, fields, rank, world_size
        self._batch_size = course.history.changes[-1].size // world_size

    def __getitem__(self, step: Step) -> Batch:
        rows, indices = self.chosen(step)
        return batch_of(rows.serve(indices, self._fields[step.leg]), rows.is_packed)

    def chosen(self, step: Step) -> tuple[Servable, NDArray[np.int64]]:
        """What serves this rank's rows, and their indices there."""
        span = self._course.span(step)
        start = min(step.start + self._rank * self._batch_size, step.stop)
        indices = span.order.at_each(start, min(start + self._batch_size, step.stop))
        if self._world_size > 1 and len(indices) < self._batch_size:
            indices = np.append(indices, [FILLER] * (self._batch_size - len(indices)))
        return self._course.servable(span), indices
