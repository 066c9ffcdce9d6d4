"""Batches in an order that is a pure function of the seed, the epoch and the position."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple, cast

import torch
from torch import distributed

from tokbale.data.curriculum import Curriculum
from tokbale.data.pairs import Pairs
from tokbale.data.rows import Rows
from tokbale.data.servable import servable_of
from tokbale.data.servable_rows import ServableRows
from tokbale.errors import ArgumentError, warn
from tokbale.format.identities import Identity
from tokbale.support import checks
from tokbale.torch.batch import Batch
from tokbale.torch.steps import Step, Steps

_STATE_VERSION = 1


class Location(NamedTuple):
    """A piece of a document in a step. `stage` and `member` are None where there are none."""

    rank: int
    # The row's place in that rank's batch, and its number among the rows served.
    # A pair has one location, with the place of its chosen row.
    batch_row: int
    row: int
    stage: str | None
    member: str | None
    document: int
    tokens: int
    source: str
    line: int


class Loader:
    """Serves rows, pairs, a mixture, a curriculum, a `TextDataset` or a `RaggedDataset`.

    `batch_size` is per rank, and `rank` and `world_size` default to `torch.distributed`'s.
    Batches are made when asked for, `prefetch` of them ahead on a thread, or in `num_workers`
    processes. The order and the state are the same each way.
    """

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
    ) -> None:
        self.batch_size = checks.integer("batch_size", batch_size, 1)
        self.rank, self.world_size = _place(rank, world_size)
        seed = checks.integer("seed", seed, 0, 2**64 - 1)
        if shuffle_block is not None:
            shuffle_block = checks.integer("shuffle_block", shuffle_block, 1)
        self._order: Identity = {
            "shuffle": bool(shuffle),
            "seed": seed,
            "shuffle_block": shuffle_block,
        }
        drop_last = bool(shuffle and self.world_size > 1 if drop_last is None else drop_last)
        self._steps = Steps(
            _legs(data),
            fields,
            self.batch_size,
            self.rank,
            self.world_size,
            drop_last,
            seed if shuffle else None,
            shuffle_block,
        )
        self._num_workers, self._prefetch = (
            checks.integer("num_workers", num_workers),
            checks.integer("prefetch", prefetch),
        )
        self._pin_memory, self._context = pin_memory, multiprocessing_context
        self._stages = (
            [stage.name for stage in data.stages] if isinstance(data, Curriculum) else [None]
        )
        self._move_to(0, 0)
        self._last: Step | None = None
        if shuffle_block and servable_of(self._steps.legs[0]).is_in_final_order:
            warn("a mixture is already in its final order. Give shuffle_block to mix or Curriculum")
        for stage, rows in zip(self._stages, map(len, self._steps.legs), strict=True):
            if drop_last and rows < (size := self.batch_size * self.world_size):
                what = "the loader" if stage is None else f"the stage {stage!r}"
                warn(
                    f"{what} has no steps: {rows} rows do not fill a step of {size}. "
                    "Use drop_last=False"
                )

    def _move_to(self, epoch: int, position: int, is_loaded: bool = False) -> None:
        self._epoch, self._position, self._is_loaded = epoch, position, is_loaded

    @property
    def stage(self) -> str | None:
        """The curriculum's stage that the last batch came from."""
        return self._stages[self._last.leg if self._last else 0]

    @property
    def epoch(self) -> int:
        return self._epoch

    def __len__(self) -> int:
        """The steps in a whole epoch, the same on every rank."""
        return self._steps.count()

    def __iter__(self) -> Iterator[Batch]:
        """The state is always that of the batch handed out last, whichever iterator gave it."""
        if not self._is_loaded:
            # `zip` and `islice` take a pass's last batch, and never ask for more.
            is_finished = self._position > 0 and self._is_at_end()
            self._move_to(self._epoch + 1 if is_finished else self._epoch, 0)
        self._is_loaded, start = False, (self._epoch, self._position)
        batches = self._batches(self._steps.following(*start))
        for step, batch in zip(self._steps.following(*start), batches, strict=True):
            self._move_to(step.epoch, self._steps.starts[step.leg] + step.stop)
            self._last = step
            yield batch
        if self._epoch == start[0] and not self._is_loaded and self._is_at_end():
            self._move_to(self._epoch + 1, 0)

    def _is_at_end(self) -> bool:
        return next(self._steps.following(self._epoch, self._position), None) is None

    def _batches(self, steps: Iterator[Step]) -> Iterator[Batch]:
        if self._num_workers:
            loader = torch.utils.data.DataLoader(
                cast(Any, self._steps),
                batch_size=None,
                sampler=steps,
                collate_fn=_as_it_is,
                num_workers=self._num_workers,
                pin_memory=self._pin_memory,
                prefetch_factor=self._prefetch or None,
                multiprocessing_context=self._context,
                # Else it would draw from the global generator, and a resume would shift dropout.
                generator=torch.Generator(),
            )
            return iter(loader)

        def make(step: Step) -> Batch:
            return self._steps[step].pin_memory() if self._pin_memory else self._steps[step]

        return _ahead(make, steps, self._prefetch) if self._prefetch else map(make, steps)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of `epoch`, or stay where a state just loaded is in it."""
        epoch = checks.integer("epoch", epoch)
        if not (self._is_loaded and epoch == self._epoch):
            self._move_to(epoch, 0)

    def _identity(self) -> Identity:
        legs = [servable_of(leg).identity for leg in self._steps.legs]
        data: Identity = (
            legs[0]
            if len(legs) == 1
            else {f"stage {number}": leg for number, leg in enumerate(legs)}
        )
        return {**self._order, "data": data}

    def state_dict(self) -> dict[str, Any]:
        """The epoch and the rows handed out in it, in plain JSON types. All ranks have the same."""
        return {
            "version": _STATE_VERSION,
            "epoch": self._epoch,
            "position": self._position,
            **self._identity(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state` at the next iteration, on any number of ranks and workers."""
        identity = self._identity()
        if not isinstance(state, Mapping) or "version" not in state:
            raise ArgumentError("this is not the state of a tokbale Loader")
        checks.integer(
            "the state's version, for this tokbale to read it,", state["version"], 1, _STATE_VERSION
        )
        if found := checks.differences({key: state.get(key) for key in identity}, identity):
            advice = ""
            if any("fingerprint was" in each for each in found):
                advice = ". If the bale has been appended to, open it with that fingerprint="
            raise ArgumentError(f"the state is of another loader: {'; '.join(found[:3])}{advice}")
        position = checks.integer(
            "the state's position", state.get("position"), 0, self._steps.starts[-1]
        )
        self._last = None
        self._move_to(
            checks.integer("the state's epoch", state.get("epoch")), position, is_loaded=True
        )

    def locate(self, step: int, epoch: int | None = None) -> list[Location]:
        """The documents that all ranks get in `step` of `epoch`, by default the one served last."""
        epoch = (
            (self._last.epoch if self._last else self._epoch)
            if epoch is None
            else checks.integer("epoch", epoch)
        )
        found = self._steps.numbered(epoch, checks.position("step", step, len(self)))
        rows = servable_of(self._steps.legs[found.leg])
        if not isinstance(rows, ServableRows):
            raise ArgumentError(
                "only rows, pairs, mixtures and curricula know their documents' origins"
            )
        return [
            Location(
                rank,
                batch_row,
                row,
                self._stages[found.leg],
                "/".join(members) or None,
                documents.number(document),
                tokens,
                *documents.origin(document),
            )
            for rank in range(self.world_size)
            for batch_row, row in enumerate(self._steps.indices(found, rank).tolist())
            for members, documents, document, _, tokens in rows.pieces(row)
        ]


def _place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    is_distributed = distributed.is_available() and distributed.is_initialized()
    if world_size is None and not is_distributed and os.environ.get("WORLD_SIZE", "1") != "1":
        warn(
            "every rank will get the same rows: call init_process_group first, "
            "or give rank and world_size"
        )
    if world_size is None:
        world_size = distributed.get_world_size() if is_distributed else 1
    world_size = checks.integer("world_size", world_size, 1)
    if rank is None and world_size > 1 and not is_distributed:
        raise ArgumentError("with world_size and no torch.distributed group, give rank too")
    if rank is None:
        rank = distributed.get_rank() if world_size > 1 else 0
    return checks.integer("rank", rank, 0, world_size - 1), world_size


def _legs(data: Any) -> list[Sized]:
    if isinstance(data, Curriculum):
        return [data.rows(stage.name) for stage in data.stages]
    if not len(servable_of(data)):
        raise ArgumentError(f"{data!r:.60} has no rows to serve")
    return [data]


def _as_it_is(batch: Any) -> Any:
    return batch


def _ahead(make: Callable[[Step], Batch], steps: Iterator[Step], count: int) -> Iterator[Batch]:
    pool = ThreadPoolExecutor(1, "tokbale-prefetch")
    try:
        pending = deque(pool.submit(make, step) for step in islice(steps, count))
        while pending:
            pending.extend(pool.submit(make, step) for step in islice(steps, 1))
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
