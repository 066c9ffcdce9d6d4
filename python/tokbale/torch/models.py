"""Runs a user's model on a batch."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from tokbale.errors import ArgumentError
from tokbale.torch.batch import Batch

# A module that takes the arguments of `Batch.for_transformers`, or a function of the batch.
Model = torch.nn.Module | Callable[[Batch], Any]
# What any model may need to keep documents apart.
BOUNDARY_FIELDS = ("position_ids", "segment_ids", "cu_seqlens", "max_seqlen")

_FUNCTION = 'a function of the batch, such as lambda batch: net(batch["input_ids"])'


def device_of(model: Model) -> torch.device | None:
    """A function moves the batch itself."""
    if not isinstance(model, torch.nn.Module):
        return None
    return next((parameter.device for parameter in model.parameters()), None)


def logits_of(model: Model, batch: Batch, **options: bool) -> torch.Tensor:
    """`options` are those of `for_transformers`."""
    if isinstance(model, torch.nn.Module):
        arguments = batch.to(device_of(model) or "cpu").for_transformers(**options)
        # Given labels, a model would work out a loss too, and might then keep its logits back.
        arguments = {name: it for name, it in arguments.items() if "labels" not in name}
        try:
            inspect.signature(model.forward).bind(**arguments)
        except TypeError as error:
            why = f"the model is not called as those of transformers are ({error})"
            raise ArgumentError(f"{why}. Give {_FUNCTION}") from None
        output = model(**arguments)
    elif callable(model):
        output = model(batch)
    else:
        raise ArgumentError(f"give a transformers model or {_FUNCTION}, not {model!r:.60}")
    logits = getattr(output, "logits", output)
    shape = batch["input_ids"].shape
    if not isinstance(logits, torch.Tensor) or logits.shape[:-1] != shape:
        found = tuple(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
        raise ArgumentError(
            f"the model must give logits of the shape ({shape[0]}, {shape[1]}, vocabulary), "
            f"not {found}"
        )
    return logits
