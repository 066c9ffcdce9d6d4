"""A model's loss on held-out rows, the same on any number of ranks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from tokbale.data.rows import Rows
from tokbale.data.servable import servable_of
from tokbale.data.text_bytes import targets_per_byte
from tokbale.errors import ArgumentError, DataError
from tokbale.torch import ranks
from tokbale.torch.batch import IGNORED, Batch
from tokbale.torch.loader import Loader
from tokbale.torch.models import BOUNDARY_FIELDS, Model, logits_of
from tokbale.torch.text_dataset import TextDataset


class Evaluation(NamedTuple):
    # The mean over all targets, in nats.
    loss: float
    # None for arrays and a `TextDataset`, and where there is a mask.
    bits_per_byte: float | None
    targets: int


@torch.no_grad()
def evaluate(
    model: Model,
    rows: Rows | TextDataset,
    batch_size: int,
    *,
    group: Any = None,
    flash_attention: bool = False,
    seq_idx: bool = False,
) -> Evaluation:
    """Runs `model` on every row once. All ranks must call it, and all get the same result.

    `model` is a `transformers` causal model, or a function from a `Batch` to its logits.
    `group` is as for `Loader`, and the last two are as for `Batch.for_transformers`.
    """
    if not isinstance(rows, Rows | TextDataset):
        raise ArgumentError(
            f'evaluate takes rows, such as bale["validation"].rows(2048), not {rows!r:.60}'
        )
    sums, fields = [], (*servable_of(rows).fields(None), "attention_mask", *BOUNDARY_FIELDS)
    with _evaluating(model):
        # Fillers give every rank the same number of steps, which a sharded model needs.
        for batch in Loader(rows, batch_size, shuffle=False, fields=fields, group=group):
            logits = logits_of(model, batch, flash_attention=flash_attention, seq_idx=seq_idx)
            sums.append(_loss_and_count(logits, batch))
    totals = torch.tensor(sums, dtype=torch.float64).sum(0)
    nats, targets = ranks.added_up(totals, group, logits.device).tolist()
    if not targets:
        raise DataError(f"{rows!r} has nothing to predict")
    loss, ratio = nats / targets, targets_per_byte(servable_of(rows))
    return Evaluation(loss, None if ratio is None else loss * ratio / math.log(2), int(targets))


def _loss_and_count(logits: torch.Tensor, batch: Batch) -> tuple[float, int]:
    if "targets" in batch:
        targets = batch["targets"]
    else:
        targets = torch.nn.functional.pad(batch["labels"][:, 1:], (0, 1), value=IGNORED)
    if (largest := int(targets.max())) >= logits.shape[-1]:
        raise ArgumentError(
            f"the rows have the id {largest}, and the model {logits.shape[-1]} logits"
        )
    losses = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1).float(), targets.flatten().to(logits.device), reduction="none"
    )
    # A sum in 64 bits does not depend on how the rows are divided.
    return float(losses.cpu().double().sum()), int((targets != IGNORED).sum())


@contextmanager
def _evaluating(model: Model) -> Iterator[None]:
    modules = list(model.modules()) if isinstance(model, torch.nn.Module) else []
    modes = [module.training for module in modules]
    try:
        if isinstance(model, torch.nn.Module):
            model.eval()
        yield
    finally:
        for module, was_training in zip(modules, modes, strict=True):
            module.training = was_training
