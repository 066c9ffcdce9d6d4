"""Keeps a loader's epochs right under Lightning, without importing it.

Lightning calls `sampler.set_epoch` with its own count of epochs, which is not enough to resume by:

- It counts an epoch that `max_steps` or `max_time` cut short as done, exactly as one that
  `limit_train_batches` ended. Only the first must go on where it stopped.
- Under `max_epochs` it does not load the loader's state from a checkpoint of an epoch's end, so
  exclusions and the history of changes would be lost.
- Under `max_steps` it does, and then runs one more epoch with room for a single batch.
- It ends an epoch by its own count of batches, which a new batch size puts out of step.

It offers a loader no hook for these, so this looks at the loop that is calling. Any other caller
gets a plain `set_epoch`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from traceback import walk_stack
from typing import Any, NamedTuple, Protocol

from tokbale.errors import ArgumentError, warn
from tokbale.torch.batch import Batch

# Lightning's loop is a few calls away from the loader.
_MOST_FRAMES = 10


class Progress(NamedTuple):
    """How far a loader has come in its epoch."""

    has_begun: bool
    steps_left: int
    # Whether it is to go on from there, as after loading a state.
    is_held: bool
    # Whether it is shuffled, and yet every epoch has the same order.
    repeats: bool


class _Loader(Protocol):
    @property
    def epoch(self) -> int: ...

    def set_epoch(self, epoch: int) -> None: ...

    def skip(self, steps: int) -> None: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


class _Loop(NamedTuple):
    """All that is read of Lightning's fit loop. What not every release has is taken as absent."""

    inner: Any

    @classmethod
    def calling(cls, method: str) -> _Loop | None:
        for frame, _ in islice(walk_stack(sys._getframe()), _MOST_FRAMES):
            if frame.f_code.co_name == method:
                caller = frame.f_locals.get("self")
                return cls(caller) if hasattr(caller, "epoch_progress") else None
        return None

    @property
    def trainer(self) -> Any:
        return self.inner.trainer

    @property
    def room(self) -> float:
        """How many more batches it would take, by the count of the epoch that it had last."""
        taken = self.inner.epoch_loop.batch_progress.current.ready
        return float(self.trainer.num_training_batches - taken)

    @property
    def keeps_its_count(self) -> bool:
        """Whether the first epoch after a resume goes on with that count."""
        is_after_a_batch = getattr(self.inner.epoch_loop, "restarted_on_train_batch_end", False)
        return bool(self.inner.restarting and not (is_after_a_batch and self.room <= 0))

    @property
    def loaders(self) -> list[Any]:
        combined = getattr(self.inner, "_combined_loader", None)
        return [] if combined is None else list(combined.flattened)

    @property
    def sets_epoch_length(self) -> bool:
        """Whether an epoch is meant to end at its count, wherever the loader then is."""
        limit = self.trainer.limit_train_batches
        return isinstance(limit, int) or limit < 1 or len(self.loaders) > 1

    def withheld_state(self, loader: _Loader) -> Mapping[str, Any] | None:
        """The loader's state in the checkpoint, if Lightning has read it and not loaded it."""
        states = getattr(self.inner, "_combined_loader_states_to_load", [])
        stateful = [each for each in self.loaders if hasattr(each, "load_state_dict")]
        # They stay there, also while later epochs get new loaders.
        if len(states) != len(stateful) or not getattr(self.inner, "is_resuming", True):
            return None
        state: Mapping[str, Any] = states[stateful.index(loader)]
        return state


class EpochSetter:
    """What a loader has as its `sampler`. It samples nothing, and only takes `set_epoch`."""

    def __init__(self, loader: _Loader, progress: Callable[[], Progress]) -> None:
        self._loader, self._progress = loader, progress
        # Whether Lightning has set the loader up, and not yet begun an epoch with it.
        self._is_set_up = False
        # Whether the epoch that it has begun has no room.
        self._is_empty = False

    def watched(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """For a new iteration. It gives `batches` back, unless Lightning is setting up."""
        loop = _Loop.calling("setup_data")
        if loop is None or self._loader not in loop.loaders:
            return batches
        self._is_set_up, self._is_empty = True, False
        if state := loop.withheld_state(self._loader):
            self._load(state, loop)
        return self._unless_empty(batches)

    def _unless_empty(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        if not self._is_empty:
            yield from batches

    def _load(self, state: Mapping[str, Any], loop: _Loop) -> None:
        try:
            self._loader.load_state_dict(state)
        except ArgumentError as error:
            # Lightning lets a new epoch have new data.
            if not loop.trainer.reload_dataloaders_every_n_epochs:
                warn(f"the loader starts afresh, and not from the checkpoint, since {error}")
            return
        if self._progress().has_begun:
            self._warn_of_short_run(loop, room=0)

    def _warn_of_short_run(self, loop: _Loop, room: float) -> None:
        missing = self._progress().steps_left - max(room, 0)
        if missing > 0 and not loop.sets_epoch_length and loop.trainer.max_epochs not in (None, -1):
            warn(
                f"Lightning counts this epoch as done with {missing:,.0f} steps left. They take "
                "the next of its max_epochs, if there is one. End the run by max_steps instead"
            )

    def set_epoch(self, epoch: int) -> None:
        loop = _Loop.calling("on_advance_start")
        if loop is None:
            self._loader.set_epoch(epoch)
            return
        progress = self._progress()
        is_first, was_empty = self._is_set_up, self._is_empty
        self._is_set_up = self._is_empty = False
        if loop.trainer.overfit_batches:
            # Each epoch is meant to start the same order again.
            return
        if is_first and not progress.is_held:
            if epoch > self._loader.epoch:
                self._begin(epoch, progress)
        elif is_first and loop.keeps_its_count:
            self._is_empty = loop.room <= 0
            self._warn_of_short_run(loop, loop.room)
        elif progress.has_begun:
            if _is_over(progress, loop, is_first, was_empty):
                self._begin(self._loader.epoch + 1, progress)
            else:
                # This holds the place, where a new iteration would start the epoch again.
                self._loader.skip(0)

    def _begin(self, epoch: int, progress: Progress) -> None:
        if progress.repeats and progress.has_begun and progress.steps_left:
            warn(
                f"the epoch has ended with {progress.steps_left:,} steps left, and a mixture "
                "starts each epoch with the same rows. To validate more often, use "
                "val_check_interval"
            )
        self._loader.set_epoch(epoch)


def _is_over(progress: Progress, loop: _Loop, is_first: bool, was_empty: bool) -> bool:
    """Whether the loader's epoch has ended with Lightning's last one."""
    if not progress.steps_left:
        return True
    if progress.is_held and not (is_first or was_empty):
        # It has been steered to there since the last batch.
        return False
    if loop.room <= 0:
        return loop.sets_epoch_length
    # With room left, a hook has ended the epoch, or else the run was stopped.
    return not is_first
