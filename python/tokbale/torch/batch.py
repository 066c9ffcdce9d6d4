"""A batch of tensors that moves as a whole."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from tokbale.errors import ArgumentError, warn

IGNORED = -100


def can_pin() -> bool:
    """An Apple GPU shares the processor's memory, and torch's own loader never pins for it."""
    accelerator = getattr(torch, "accelerator", torch.cuda)
    return accelerator.is_available() and not torch.backends.mps.is_available()


class Batch(dict[str, Any]):
    """Fields by name. Tensors move together; numbers and lists of strings stay where they are."""

    # Whether a row may hold several documents, which a model must then keep apart.
    _is_packed = False

    def _mapped(self, change: Callable[[torch.Tensor], torch.Tensor]) -> Batch:
        def changed(value: Any) -> Any:
            if isinstance(value, Batch):
                return value._mapped(change)
            return change(value) if isinstance(value, torch.Tensor) else value

        return batch_of({name: changed(value) for name, value in self.items()}, self._is_packed)

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Batch:
        if isinstance(device, torch.dtype) or not isinstance(non_blocking, bool):
            raise ArgumentError("a batch moves to a device, and keeps its dtypes")
        return self._mapped(lambda tensor: tensor.to(device=device, non_blocking=non_blocking))

    def pin_memory(self) -> Batch:
        """In page-locked memory, if there is an accelerator to lock it for."""
        if not can_pin():
            return self
        return self._mapped(
            lambda tensor: tensor.pin_memory() if tensor.device.type == "cpu" else tensor
        )

    def for_transformers(
        self, *, flash_attention: bool = False, seq_idx: bool = False
    ) -> dict[str, Any]:
        """The arguments with which a `transformers` causal model keeps documents apart.

        `flash_attention` adds the sequence bounds that it needs above batch size 1, and `seq_idx`
        the segment numbers that state-space models read.
        """
        # An attention mask or a cache would each make the model disregard `position_ids`.
        arguments = {"input_ids": _needed(self, "input_ids"), "use_cache": False}
        if self._is_packed or "position_ids" in self:
            arguments["position_ids"] = _needed(self, "position_ids")
        elif "attention_mask" in self:
            arguments["attention_mask"] = self["attention_mask"]
        if "labels" in self:
            arguments["labels"] = self["labels"]
        elif "targets" in self:
            # A model that ignores `shift_labels` shifts `labels`, so those must be right too.
            arguments["shift_labels"] = self["targets"]
            arguments["labels"] = torch.nn.functional.pad(
                self["targets"][:, :-1], (1, 0), value=IGNORED
            )
        elif "label" in self:
            # A classifier's column, which transformers' own collators rename too.
            arguments["labels"] = self["label"]
        if self._is_packed and not flash_attention:
            _warn_if_positions_are_disregarded()
        if flash_attention:
            bounds, longest = derived(self, "cu_seqlens"), derived(self, "max_seqlen")
            arguments |= {
                "cu_seq_lens_q": bounds,
                "cu_seq_lens_k": bounds,
                "max_length_q": longest,
                "max_length_k": longest,
            }
        if seq_idx:
            arguments["seq_idx"] = derived(self, "segment_ids").to(torch.int32)
        return arguments


def batch_of(fields: Mapping[str, Any], is_packed: bool) -> Batch:
    """numpy arrays become tensors over the same memory."""
    batch = Batch(
        {
            name: torch.from_numpy(value) if type(value) is np.ndarray else value
            for name, value in fields.items()
        }
    )
    batch._is_packed = is_packed
    return batch


def _warn_if_positions_are_disregarded() -> None:
    # Whoever holds such a model has imported the library.
    version = getattr(sys.modules.get("transformers"), "__version__", "")
    if version.startswith("4.") and torch.__version__ < "2.6":
        warn(
            "with torch before 2.6, transformers 4 lets the documents of a packed row see each "
            'other, unless it uses flash attention. Upgrade torch, or use the layout "padded"'
        )


def _needed(batch: Batch, name: str) -> Any:
    if name not in batch:
        raise ArgumentError(
            f"this needs the field {name}, and the batch has {', '.join(batch)}. Add it to fields="
        )
    return batch[name]


def derived(batch: Batch, name: str) -> Any:
    """A field that the batch has, or that follows from its positions or targets."""
    if name in batch:
        return batch[name]
    if name == "num_targets":
        targets = _needed(batch, "targets" if "targets" in batch else "labels")
        return int((targets != IGNORED).sum())
    if name == "max_seqlen":
        return int(derived(batch, "cu_seqlens").diff().max())
    starts = _needed(batch, "position_ids") == 0
    if name == "segment_ids":
        return starts.cumsum(1) - 1
    bounds = torch.nn.functional.pad(starts.flatten().nonzero()[:, 0], (0, 1), value=starts.numel())
    return bounds.to(torch.int32)
