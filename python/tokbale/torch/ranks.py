"""Which share of each step a process takes."""

from __future__ import annotations

import os
from math import prod
from typing import Any

import torch
from torch import distributed

from tokbale.errors import ArgumentError, warn
from tokbale.support import checks

SAME_ROWS = "every rank will get the same rows"
# The usual names of the dimensions along which ranks share their rows.
_OF_ONE_MODEL = {"tp", "pp", "cp", "sp", "tensor_parallel"}


def is_distributed() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def world_size() -> int:
    return distributed.get_world_size() if is_distributed() else 1


def rank_and_size(rank: int | None, size: int | None, group: Any) -> tuple[int, int]:
    if group is not None:
        if rank is not None or size is not None:
            raise ArgumentError("give group, or rank and world_size, but not both")
        return _within(_groups_of(group))
    if size is None and not is_distributed() and os.environ.get("WORLD_SIZE", "1") != "1":
        warn(f"{SAME_ROWS}: call init_process_group first, or give rank and world_size")
    size = checks.integer("world_size", world_size() if size is None else size, 1)
    if rank is None and size > 1 and not is_distributed():
        raise ArgumentError("with world_size and no torch.distributed group, give rank too")
    if rank is None:
        rank = distributed.get_rank() if size > 1 else 0
    return checks.integer("rank", rank, 0, size - 1), size


def _groups_of(group: Any) -> list[Any]:
    """A process group itself, or one for each dimension of a device mesh."""
    if is_distributed() and isinstance(group, distributed.ProcessGroup):
        return [group]
    if not hasattr(group, "mesh_dim_names"):
        raise ArgumentError(
            f"group takes a process group or device mesh that this rank is in, not {group!r:.60}"
        )
    names = group.mesh_dim_names or ()
    # A whole mesh would give other rows to ranks that hold parts of one model.
    is_all_data = bool(names) and all(name.startswith("dp") for name in names)
    if (group.ndim > 1 and not is_all_data) or _OF_ONE_MODEL & set(names):
        raise ArgumentError(
            f"give the mesh's data-parallel dimension, as in mesh['dp'], not {group!r}. "
            "Several are taken together if each one's name starts with dp"
        )
    return [group.get_group(dimension) for dimension in range(group.ndim)]


def _within(groups: list[Any]) -> tuple[int, int]:
    rank = 0
    for group in groups:
        rank = rank * group.size() + group.rank()
    return rank, prod(group.size() for group in groups)


def added_up(totals: torch.Tensor, group: Any, device: torch.device) -> torch.Tensor:
    """The sum over the ranks that a loader with this `group` divides its rows among."""
    if not is_distributed():
        return totals
    for each in [None] if group is None else _groups_of(group):
        # NCCL and its like take only what is on their device.
        is_on_host = "gloo" in distributed.get_backend(each)
        totals = totals.to("cpu" if is_on_host else device)
        distributed.all_reduce(totals, group=each)
    return totals
