"""Finds out whether a model lets the documents of a packed row see each other."""

import numpy as np
import torch

from tokbale.data.documents import Documents
from tokbale.errors import ArgumentError
from tokbale.torch.batch import batch_of
from tokbale.torch.models import BOUNDARY_FIELDS, Model, device_of, logits_of

_DOCUMENT_TOKENS, _DOCUMENTS_IN_A_ROW = 8, 3
_FIELDS = ("input_ids", "labels", "attention_mask", *BOUNDARY_FIELDS)
# Every vocabulary has these ids. The lowest are left out, since they are often special.
_IDS = range(4, 20)
# Rounding in 32 bits moves logits by less than this share of their size.
_ROUNDING = 2e-6


@torch.no_grad()
def leaks(model: Model, *, flash_attention: bool = False, seq_idx: bool = False) -> bool:
    """Whether what `model` predicts in a packed row depends on an earlier document of that row.

    `model` is a `transformers` causal model, or a function from a `Batch` to its logits.
    The others are as for `Batch.for_transformers`. Check the model as you will train it: on its
    device, and in training mode.
    """
    ids = np.random.default_rng(0).choice(_IDS, (2, _DOCUMENTS_IN_A_ROW, _DOCUMENT_TOKENS))

    def first_row(changed: tuple[int, int] | None = None) -> torch.Tensor:
        """Its logits for each document, with other tokens in that document of that row."""
        own = ids.copy()
        if changed:
            own[changed] = _IDS[0] + _IDS[-1] - own[changed]
        logits = _logits(model, own, flash_attention=flash_attention, seq_idx=seq_idx)
        return logits[0].float().reshape(_DOCUMENTS_IN_A_ROW, _DOCUMENT_TOKENS, -1)

    usual = first_row()
    moved = (first_row(changed=(0, 0)) - usual).abs()
    if not (moved.isfinite().all() and moved[0].any()):
        raise ArgumentError("the model's logits are not finite, or do not depend on its input")
    # Experts batch their tokens, so even another row can change how a result is rounded.
    noise = (first_row(changed=(1, 0)) - usual).abs().max()
    return bool(moved[1:].max() > 4 * noise + _ROUNDING * usual.abs().max())


def _logits(model: Model, ids: np.ndarray, **options: bool) -> torch.Tensor:
    documents = Documents.from_arrays(ids.reshape(-1), range(0, ids.size + 1, _DOCUMENT_TOKENS))
    batch = batch_of(documents.rows(ids[0].size).batch([0, 1], _FIELDS), is_packed=True)
    device = device_of(model)
    gpus = [device] if device and device.type == "cuda" else []
    # Each run gets the same dropout, and the user's random numbers stay where they were.
    with torch.random.fork_rng(gpus):
        return logits_of(model, batch, **options)
