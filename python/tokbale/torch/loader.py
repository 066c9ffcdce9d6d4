"""Batches in an order that is a pure function of the seed and the saved state."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import islice
from typing import Any, cast

import torch
from msgspec.structs import replace

from tokbale.data.curriculum import Curriculum
from tokbale.data.mixing import Summary
from tokbale.data.pairs import Pairs
from tokbale.data.rows import Rows
from tokbale.errors import warn
from tokbale.steering import exclusions, locality, reports, states, version_1
from tokbale.steering.course import Course, paced
from tokbale.steering.grid import Step
from tokbale.steering.history import Place
from tokbale.steering.legs import Leg, Ordering, first_history, legs_of, warn_of_unused_ordering
from tokbale.steering.reports import Location
from tokbale.support import checks
from tokbale.support.spelling import suggests_keywords
from tokbale.torch import ranks
from tokbale.torch.batch import Batch, can_pin
from tokbale.torch.fetching import fetched_ahead
from tokbale.torch.lightning import EpochSetter, Progress
from tokbale.torch.steps import Steps

# The pickles of release 0.1 look for both here.
__all__ = ["Loader", "Location"]


class Loader:
    """Batches of rows, pairs, a mixture, a curriculum, a `TextDataset` or a `RaggedDataset`.

    One loop over it is one epoch. After a loop that is left early, the next starts that epoch
    again: to take an epoch in parts, keep one `iter(loader)`.

    `batch_size` is per rank. `rank` and `world_size` default to those in `group`, a process group
    or device mesh, and else to `torch.distributed`'s. `drop_last` drops a last step that is short
    of rows, by default only when shuffling on several ranks. `fields` names the batches' tensors.

    Batches are made when asked for, `prefetch` of them ahead on a thread, or in `num_workers`
    processes. The order and the state are the same each way.

    `shuffle_block` keeps reads within runs of that many rows, and `shuffle_window` of those runs
    give a row each in turn. A mixture or a curriculum has its own order: give these two, and
    `seed`, to `mix` or `Curriculum`.

    With `on_change="continue"`, a state loads over other weights, budget, members or stages, and
    after an append.
    """

    # Lightning asks whatever has a `sampler` for this too.
    batch_sampler = None
    # The pickles of release 0.1 have none of these.
    _may_change = _is_made_before_group = False
    # How often the course has been steered, by which a running iterator knows to follow.
    _turns = 0

    @suggests_keywords
    def __init__(
        self,
        data: Rows | Pairs | Curriculum | torch.utils.data.Dataset[Any],
        batch_size: int,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool | None = None,
        shuffle_block: int | None = None,
        fields: Sequence[str] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        *,
        prefetch: int = 0,
        multiprocessing_context: Any = None,
        group: Any = None,
        on_change: str = "refuse",
        shuffle_window: int | None = None,
    ) -> None:
        batch_size = checks.integer("batch_size", batch_size, 1)
        self._rank, self._world_size = ranks.rank_and_size(rank, world_size, group)
        self._is_made_before_group = world_size is None and not ranks.is_distributed()
        self._may_change = checks.choice("on_change", on_change, ("refuse", "continue")) != "refuse"
        seed = checks.integer("seed", seed, 0, 2**64 - 1)
        shuffle_block, shuffle_window = checks.block_and_window(shuffle_block, shuffle_window)
        self._ordering = Ordering(bool(shuffle), seed, shuffle_block, shuffle_window)
        self._num_workers = checks.integer("num_workers", num_workers)
        self._prefetch = checks.integer("prefetch", prefetch)
        self._pin_memory, self._context = pin_memory, multiprocessing_context

        legs = legs_of(data)
        drop_last = bool(shuffle and self.world_size > 1 if drop_last is None else drop_last)
        self._fields = [leg.servable.fields(fields) for leg in legs]
        if fields is None and self.world_size > 1 and not drop_last:
            self._fields[0] += legs[0].servable.filler_fields
        self._move_to(self._first_course(legs, batch_size, drop_last), Place(0, 0))
        self._last: Step | None = None
        warn_of_unused_ordering(legs[0], self._ordering)
        self._warn_of_empty_legs()
        locality.warn_of_repeated_downloads(self._course, self.world_size)

    def _first_course(self, legs: Sequence[Leg], batch_size: int, drop_last: bool) -> Course:
        history = first_history(legs, self._ordering, batch_size * self.world_size, drop_last)
        return Course(legs, history, drop_last)

    def __setstate__(self, state: MutableMapping[str, Any]) -> None:
        if "_course" in state:
            vars(self).update(state)
            return
        # Release 0.1 kept a position, and no history.
        steps = vars(state.pop("_steps"))
        legs = list(map(Leg, steps["legs"], state.pop("_stages")))
        place, is_held = Place(state.pop("_epoch"), state.pop("_position")), state.pop("_is_loaded")
        self._rank, self._world_size = steps["rank"], steps["world_size"]
        self._ordering, self._fields = Ordering(**state.pop("_order")), steps["_fields"]
        vars(self).update({name: state[name] for name in state if name.startswith("_")})
        course = self._first_course(legs, steps["batch_size"], steps["_drop_last"])
        history = version_1.served_up_to(course.history, place, course.drop_last)
        history = paced(history, place, history.changes[0].size, course.drop_last)
        self._move_to(course.with_history(history), place, is_held)

    def _warn_of_empty_legs(self) -> None:
        size = self.batch_size * self.world_size
        for leg in self._course.legs:
            if self._course.drop_last and len(leg.data) < size:
                what = "the loader" if leg.stage is None else f"the stage {leg.stage!r}"
                warn(
                    f"{what} has no steps: {len(leg.data)} rows do not fill a step of {size}. "
                    "Use drop_last=False"
                )

    def _move_to(self, course: Course, place: Place, is_held: bool = False) -> None:
        """A place that is held outlasts both a new iteration and `set_epoch` with its epoch."""
        self._course, self._place, self._is_held = course, place, is_held
        self._is_steered = False

    def _steer(self, course: Course, place: Place, is_held: bool) -> None:
        """Moves there, and has any running iterator follow."""
        self._move_to(course, place, is_held)
        self._turns += 1
        # Until the next batch, a new iteration goes on from here too.
        self._is_steered = True

    def _begin_epoch(self, epoch: int) -> None:
        if self._place != (epoch, 0):
            self._course = self._course.leaving(self._place, epoch)
        self._move_to(self._course, Place(epoch, 0))

    @property
    def rank(self) -> int:
        """Which share of each step this loader serves, counted from 0."""
        return self._rank

    @property
    def world_size(self) -> int:
        """How many ranks share each step."""
        return self._world_size

    @property
    def batch_size(self) -> int:
        """The rows in a batch of one rank. Setting it takes effect at the next batch."""
        return self._course.history.changes[-1].size // self.world_size

    @batch_size.setter
    def batch_size(self, batch_size: int) -> None:
        course, batch_size = self._course, checks.integer("batch_size", batch_size, 1)
        if batch_size == self.batch_size:
            # A schedule may set it at every step, which must not restart any workers.
            self._is_steered = True
            return
        history = paced(course.history, self._place, batch_size * self.world_size, course.drop_last)
        self._steer(course.with_history(history), self._place, self._is_held)
        self._warn_of_empty_legs()

    @property
    def stage(self) -> str | None:
        """The curriculum's stage that the last batch came from."""
        return self._course.legs[self._last.leg if self._last else 0].stage

    @property
    def epoch(self) -> int:
        """The epoch that the loader is in, counted from 0."""
        return self._place.epoch

    @property
    def step(self) -> int | None:
        """The number of the last batch in its epoch, as `locate` takes it.

        It is None before the first batch, and from `load_state_dict` until the next.
        """
        return self._last.number if self._last else None

    @cached_property
    def sampler(self) -> EpochSetter:
        """For trainers that call `loader.sampler.set_epoch`, as Lightning does."""
        return self._epoch_setter

    @cached_property
    def _epoch_setter(self) -> EpochSetter:
        # Apart from `sampler`, which a program may replace.
        return EpochSetter(self, self._progress)

    def _progress(self) -> Progress:
        steps_left = self._course.steps_left(self._place)
        return Progress(self._place.position > 0, steps_left, self._is_held, self._repeats)

    @property
    def _repeats(self) -> bool:
        """Whether it is shuffled, and yet every epoch has the same order."""
        return self._ordering.shuffle and self._course.legs[0].mixture is not None

    def __len__(self) -> int:
        """The steps in the whole of this epoch, the same on every rank."""
        return self._course.grid(self.epoch).count

    def __repr__(self) -> str:
        done = self._course.grid(self.epoch).steps_before(self._place.position)
        return (
            f"<Loader: batches of {self.batch_size:,}, rank {self.rank} of {self.world_size}, "
            f"epoch {self.epoch}, {done:,} of {len(self):,} steps passed>"
        )

    def __iter__(self) -> Iterator[Batch]:
        """An epoch's batches: from its start, or from where a load or a steering call left it.

        The state is always that of the batch handed out last, whichever iterator gave it.
        """
        return self._epoch_setter.watched(self._rest_of_epoch())

    def _rest_of_epoch(self) -> Iterator[Batch]:
        if self._is_made_before_group and ranks.world_size() > 1:
            warn(f"{ranks.SAME_ROWS}: make the Loader after init_process_group")
        if not self._is_held:
            # `zip` and `islice` take a pass's last batch, and never ask for more.
            if self._place.position and not self._course.steps_left(self._place):
                self._begin_epoch(self.epoch + 1)
            elif not self._is_steered:
                self._begin_epoch(self.epoch)
        epoch, turns = self.epoch, None
        while turns != self._turns and self.epoch == epoch:
            turns, self._is_held = self._turns, False
            yield from self._until_steered()
        if self.epoch == epoch and not self._course.steps_left(self._place):
            self._begin_epoch(epoch + 1)

    def _until_steered(self) -> Iterator[Batch]:
        course, turns, grid = self._course, self._turns, self._course.grid(self.epoch)
        first = grid.steps_before(self._place.position)
        batches = self._batches(course, partial(grid.steps_from, first))
        for step, batch in zip(grid.steps_from(first), batches, strict=True):
            self._move_to(course, grid.place_after(step))
            self._last = step
            yield batch
            if self._turns != turns:
                return

    def _batches(self, course: Course, list_steps: Callable[[], Iterator[Step]]) -> Iterator[Batch]:
        batches = Steps(course, self._fields, self.rank, self.world_size)
        in_the_making = self._num_workers * (self._prefetch or 2) or self._prefetch
        steps = fetched_ahead(course.legs, batches, list_steps, in_the_making)
        if self._num_workers:
            loader = torch.utils.data.DataLoader(
                cast(Any, batches),
                batch_size=None,
                sampler=steps,
                collate_fn=_as_it_is,
                num_workers=self._num_workers,
                pin_memory=self._pin_memory and can_pin(),
                prefetch_factor=self._prefetch or None,
                multiprocessing_context=self._context,
                # Else it would draw from the global generator, and a resume would shift dropout.
                generator=torch.Generator(),
            )
            return iter(loader)

        def make(step: Step) -> Batch:
            return batches[step].pin_memory() if self._pin_memory else batches[step]

        return _prefetched(make, steps, self._prefetch) if self._prefetch else map(make, steps)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of `epoch`, or stay where a state just loaded or a skip is in it."""
        epoch = checks.integer("epoch", epoch)
        if not (self._is_held and epoch == self.epoch):
            self._begin_epoch(epoch)

    def skip(self, steps: int) -> None:
        """Pass over the next `steps` steps, which keep their numbers. Call it on every rank."""
        course, place = self._course.skipping(self._place, checks.integer("steps", steps))
        if place.epoch > self.epoch and self._repeats:
            warn("this skips past the end of the mixture, which starts again with the same rows")
        self._steer(course, place, is_held=True)

    def exclude(self, locations: Location | Iterable[Location]) -> None:
        """From the next batch on, serve as padding the documents that `locate` has named.

        Call it on every rank.
        """
        if isinstance(locations, Location) or not isinstance(locations, Iterable):
            locations = [locations]
        numbers = reports.documents_at(self._course, locations)
        history = self._course.history
        excluded = exclusions.with_documents(history.exclusions, numbers, self._place)
        course = self._course.with_history(replace(history, exclusions=excluded))
        self._steer(course, self._place, self._is_held)

    def state_dict(self) -> dict[str, Any]:
        """Where the run stands and how it got there, as plain JSON. All ranks have the same."""
        return states.state_of(self._course, self._place, self._ordering)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state` at the next batch, on any number of ranks and workers."""
        course, place = states.resumed(state, self._course, self._ordering, self._may_change)
        self._steer(course, place, is_held=True)
        self._last = None

    def locate(self, step: int, epoch: int | None = None) -> list[Location]:
        """The documents that all ranks get in `step` of `epoch`, by default the one served last."""
        if epoch is None:
            epoch = self._last.epoch if self._last else self.epoch
        return reports.locate(self._course, checks.integer("epoch", epoch), step, self.world_size)

    def summary(self) -> Summary:
        """What each source has served so far, on all ranks together."""
        return reports.summary(self._course, self._place)


def _as_it_is(batch: Any) -> Any:
    return batch


def _prefetched(
    make: Callable[[Step], Batch], steps: Iterator[Step], count: int
) -> Iterator[Batch]:
    """The batch of each step, made on a thread that keeps `count` ahead."""
    pool = ThreadPoolExecutor(1, "tokbale-prefetch")
    try:
        pending = deque(pool.submit(make, step) for step in islice(steps, count))
        while pending:
            pending.extend(pool.submit(make, step) for step in islice(steps, 1))
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
