"""Variable-length sequences of feature vectors, with any columns beside them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, MutableMapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tokbale import kernels
from tokbale.data.servable import FILLER, Servable, servable_of
from tokbale.errors import ArgumentError
from tokbale.format.identities import Identity
from tokbale.support import buffers, checks, mapped
from tokbale.torch import columns as sample_columns
from tokbale.torch.batch import Batch
from tokbale.torch.columns import MASK, ROW_INDEX, TOKENS, Columns, as_tensor

_INTEGER_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _features(name: str, values: Any) -> Any:
    values = values if isinstance(values, torch.Tensor) else buffers.as_array(name, values)
    if values.ndim != 2 or (isinstance(values, np.ndarray) and values.dtype.kind not in "biufc"):
        raise ArgumentError(
            f"{name} must be numbers of shape [objects, features], "
            f"not {values.dtype} {tuple(values.shape)}"
        )
    return values


def _padded(values: Any, offsets: Any, indices: Any) -> dict[str, torch.Tensor]:
    if isinstance(values, np.ndarray):
        tokens, mask = kernels.collate(values, offsets, indices)
        return {TOKENS: torch.from_numpy(buffers.plain(tokens)), MASK: torch.from_numpy(mask)}
    if (
        values.device.type == "cpu"
        and not values.requires_grad
        and values.element_size() in _INTEGER_OF_SIZE
    ):
        # numpy has no bfloat16, but padding with zeros needs only the bits.
        found = _padded(
            values.view(_INTEGER_OF_SIZE[values.element_size()]).numpy(), offsets, indices
        )
        return {**found, TOKENS: found[TOKENS].view(values.dtype)}
    # The kernel lays out the mask, and torch moves the values where they are.
    _, mask = kernels.collate(np.empty((len(values), 0), np.uint8), offsets, indices)
    rows = (offsets[indices, None] + np.arange(mask.shape[1]))[mask]
    on_device = torch.from_numpy(mask).to(values.device)
    padded = values.new_zeros((*mask.shape, values.shape[1]))
    places = tuple(torch.from_numpy(axis).to(values.device) for axis in mask.nonzero())
    return {
        TOKENS: padded.index_put(places, values[torch.from_numpy(rows).to(values.device)]),
        MASK: on_device,
    }


class ServableSamples(Servable):
    """What stands behind a `RaggedDataset`."""

    # A real sample may be empty too, so only this tells a filler.
    filler_fields = (ROW_INDEX,)

    def __init__(self, values: Any, offsets: NDArray[np.int64], columns: Columns) -> None:
        """`offsets` end with an empty sample, which serves as the filler."""
        self.values, self.offsets, self.columns = values, offsets, columns

    @classmethod
    def checked(cls, values: Any, offsets: Any, columns: Columns) -> ServableSamples:
        values = _features("values", values)
        bounds = buffers.offsets_into(offsets, len(values))
        columns = sample_columns.checked(columns, len(bounds) - 1)
        return cls(values, np.append(bounds, bounds[-1]), columns)

    def __deepcopy__(self, memo: dict[int, Any]) -> ServableSamples:
        # By way of a pickle it would share a mapped file, which may be written to.
        return ServableSamples(*deepcopy((self.values, self.offsets, self.columns), memo))

    def __getstate__(self) -> dict[str, Any]:
        # The identity is left out, so that it is always that of what the files hold when reopened.
        return {
            "values": mapped.for_pickling(self.values),
            "offsets": self.offsets,
            "columns": sample_columns.for_pickling(self.columns),
        }

    def __len__(self) -> int:
        return len(self.offsets) - 2

    def fields(self, wanted: Sequence[str] | None) -> tuple[str, ...]:
        usual = (TOKENS, MASK, *self.columns)
        if wanted is None:
            return usual
        known = (*usual, ROW_INDEX)
        return tuple(checks.choice("a field", name, known) for name in checks.several(wanted))

    def serve(self, indices: NDArray[np.int64], fields: tuple[str, ...]) -> dict[str, Any]:
        found = _padded(self.values, self.offsets, np.where(indices == FILLER, len(self), indices))
        found[ROW_INDEX] = torch.from_numpy(indices)
        return {
            name: found[name]
            if name in found
            else sample_columns.taken(self.columns[name], indices)
            for name in fields
        }

    @cached_property
    def identity(self) -> Identity:
        hasher = hashlib.sha256(self.offsets.data)
        sample_columns.hash_into(hasher, {TOKENS: self.values, **self.columns})
        return {"samples": len(self), "fingerprint": hasher.hexdigest()}


class RaggedDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Samples packed as `values[offsets[i]:offsets[i + 1]]`, each `[objects, features]`.

    Each keyword is a column with a value for each sample. A `Loader` serves `tokens`, zero-padded
    to the longest sample of the batch, a boolean `token_mask`, and the columns.
    A pickle holds only the path of a numpy array that is mapped from a file.
    """

    def __init__(self, values: Any, offsets: Any, **columns: Any) -> None:
        self._servable = ServableSamples.checked(values, offsets, columns)

    def __setstate__(self, state: MutableMapping[str, Any]) -> None:
        # Release 0.1 kept these on the data set itself.
        if "_servable" not in state:
            parts = [state.pop(name) for name in ("_values", "_offsets", "_columns")]
            state["_servable"] = ServableSamples(*parts)
        vars(self).update(state)

    def __len__(self) -> int:
        return len(self._servable)

    def __repr__(self) -> str:
        return f"<RaggedDataset: {len(self):,} samples>"

    def __getitem__(self, index: int) -> dict[str, Any]:
        """One sample, as `collate_padded` takes it."""
        index = checks.position("sample", index, len(self))

        def own(columns: Columns) -> Columns:
            return {
                name: own(column) if isinstance(column, dict) else column[index]
                for name, column in columns.items()
            }

        samples = self._servable
        start, stop = samples.offsets[index : index + 2]
        return {TOKENS: samples.values[start:stop], **own(samples.columns)}

    def batch(self, indices: Any) -> Batch:
        """The samples at `indices`, in that order."""
        chosen = buffers.batch_indices(indices)
        for extreme in (chosen.min(), chosen.max()):
            checks.integer("a sample's index", extreme, 0, len(self) - 1)
        return Batch(self._servable.serve(chosen, self._servable.fields(None)))


servable_of.register(RaggedDataset, lambda dataset: dataset._servable)


def collate_padded(samples: Sequence[Any]) -> Batch:
    """A `collate_fn` for dicts of `tokens` and columns, or bare `[objects, features]` arrays."""
    if not len(samples):
        raise ArgumentError("a batch needs at least one sample")
    columns = sample_columns.transposed(
        [sample if isinstance(sample, Mapping) else {TOKENS: sample} for sample in samples]
    )
    given = columns.pop(TOKENS, [None])
    all_tokens = [
        _features(f"the {TOKENS} of sample {number}", tokens) for number, tokens in enumerate(given)
    ]
    if any(isinstance(tokens, torch.Tensor) for tokens in all_tokens):
        all_tokens = [as_tensor(tokens) for tokens in all_tokens]
    first = all_tokens[0]
    for number, tokens in enumerate(all_tokens):
        if (tokens.shape[1], tokens.dtype) != (first.shape[1], first.dtype):
            raise ArgumentError(
                f"sample {number} has {tokens.shape[1]} features of {tokens.dtype} where sample 0 "
                f"has {first.shape[1]} of {first.dtype}"
            )
    values = (
        torch.cat(all_tokens) if isinstance(first, torch.Tensor) else np.concatenate(all_tokens)
    )
    data = ServableSamples.checked(values, np.cumsum([0, *map(len, all_tokens)]), columns)
    return Batch(data.serve(np.arange(len(data), dtype=np.int64), data.fields(None)))
