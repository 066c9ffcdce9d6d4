"""Keeps a loader's epochs right under Lightning, without importing it.

Lightning calls `sampler.set_epoch` with its own count of epochs, which is not enough to resume by:

- It counts an epoch that `max_steps` or `max_time` cut short as done, exactly as one that
  `limit_train_batches` ended. Only the first must go on where it stopped.
- It does not load the loader's state from a checkpoint of an epoch's end, so exclusions and the
  history of changes would be lost.
- Under `max_steps` it does, and then runs one more epoch with room for a single batch.

It offers a loader no hook for these, so this looks at the loop that is calling. Any other caller
gets a plain `set_epoch`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from tokbale.errors import ArgumentError, warn


class Progress(NamedTuple):
    # How many steps of its epoch lie behind the loader.
    steps: int
    # Whether it is to go on from there, as after loading a state.
    is_held: bool
    # Whether it has neither served nor loaded anything.
    is_new: bool
    # Whether it is shuffled, and yet every epoch has the same order.
    repeats: bool


class _Loader(Protocol):
    @property
    def epoch(self) -> int: ...

    def __len__(self) -> int: ...

    def set_epoch(self, epoch: int) -> None: ...

    def skip(self, steps: int) -> None: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


class EpochSetter:
    def __init__(self, loader: _Loader, progress: Callable[[], Progress]) -> None:
        self._loader, self._progress = loader, progress

    def set_epoch(self, epoch: int) -> None:
        loader, loop = self._loader, _calling_fit_loop()
        if loop is not None and self._progress().is_new:
            _load_withheld_state(loader, loop)
        progress = self._progress()
        if loop is None or progress.is_new:
            loader.set_epoch(epoch)
            return
        has_more = progress.steps < min(len(loader), loop.trainer.num_training_batches)
        if not progress.steps or (progress.is_held and has_more):
            return
        if loop.restarting and _has_no_room(loop):
            # That epoch is to be empty. The next call then finds the loader at a new one.
            loader.skip(len(loader) - progress.steps)
            return
        if progress.repeats and progress.steps < len(loader):
            warn(
                f"the epoch ended after {progress.steps:,} of {len(loader):,} steps, and a mixture "
                "starts each epoch with the same rows. Use val_check_interval, and no "
                "limit_train_batches"
            )
        loader.set_epoch(loader.epoch + 1)


def _calling_fit_loop() -> Any:
    """The loop calls a helper of Lightning's, which calls `set_epoch`."""
    helper = sys._getframe(2)
    caller = helper.f_back.f_locals.get("self") if helper.f_back else None
    return caller if type(caller).__name__ == "_FitLoop" else None


def _has_no_room(loop: Any) -> bool:
    completed: int = loop.epoch_loop.batch_progress.current.completed
    return bool(completed >= loop.trainer.num_training_batches)


def _load_withheld_state(loader: _Loader, loop: Any) -> None:
    states = getattr(loop, "_combined_loader_states_to_load", None)
    if not states or loop.trainer.reload_dataloaders_every_n_epochs:
        return
    stateful = [
        each for each in loop._combined_loader.flattened if hasattr(each, "load_state_dict")
    ]
    if len(stateful) != len(states):
        return
    try:
        loader.load_state_dict(states[stateful.index(loader)])
    except ArgumentError as error:
        # Lightning lets a new epoch have new data.
        warn(f"the loader starts afresh, and not from the checkpoint, since {error}")
