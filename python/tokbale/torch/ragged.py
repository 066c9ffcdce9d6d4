"""Variable-length sequences of feature vectors, with any columns beside them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tokbale import buffers, checks, kernels
from tokbale.errors import ArgumentError
from tokbale.torch.batch import Batch
from tokbale.torch.steps import FILLER

TOKENS, MASK, ROW_INDEX = "tokens", "token_mask", "row_index"

_HASHED_ROWS = 1 << 14
_INTEGER_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _tensor(array: Any) -> torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array
    return torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))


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


def _column(name: str, values: Any) -> Any:
    """Numbers as an array or tensor, a dict as a dict of columns, and anything else as a list."""
    if isinstance(values, Mapping):
        return {
            key: _column(f"{name}.{key}", inner)
            for key, inner in values.items()
            if inner is not None
        }
    if isinstance(values, torch.Tensor):
        return values
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        return values if values.dtype.kind in "biufc" else values.tolist()
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise ArgumentError(f"the column {name} needs a value for each sample")
    listed = list(values)
    missing = [value is None for value in listed]
    if all(missing):
        return None
    if any(missing):
        raise ArgumentError(f"only some samples have {name}: sample {missing.index(True)} lacks it")
    if isinstance(listed[0], Mapping):
        return _column(name, _transposed(listed))
    if not isinstance(
        listed[0], int | float | list | tuple | np.number | np.bool_ | np.ndarray | torch.Tensor
    ):
        return listed
    try:
        stacked = torch.stack(listed) if isinstance(listed[0], torch.Tensor) else np.array(listed)
    except (ValueError, RuntimeError, TypeError):
        raise ArgumentError(f"{name} must have the same shape in every sample") from None
    if isinstance(stacked, torch.Tensor):
        return stacked
    # numpy makes floats of integers that no one integer type holds.
    kinds = "biu" if all(isinstance(value, int) for value in listed) else "biufc"
    return stacked if stacked.dtype.kind in kinds else listed


def _transposed(samples: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for sample in samples for name in sample)
    return {name: [sample.get(name) for sample in samples] for name in names}


def _columns(given: Mapping[str, Any], count: int) -> dict[str, Any]:
    def present(columns: Mapping[str, Any]) -> dict[str, Any]:
        for name, column in columns.items():
            if (
                column is not None
                and not isinstance(column, dict)
                and (getattr(column, "ndim", 1) == 0 or len(column) != count)
            ):
                raise ArgumentError(
                    f"the column {name} needs a value for each of the {count} samples"
                )
        return {
            name: present(column) if isinstance(column, dict) else column
            for name, column in columns.items()
            if column is not None
        }

    if taken := given.keys() & {TOKENS, MASK, ROW_INDEX}:
        raise ArgumentError(f"a column cannot be named {taken.pop()}")
    return present(
        {name: _column(name, values) for name, values in given.items() if values is not None}
    )


def _taken(column: Any, indices: NDArray[np.int64]) -> Any:
    """A filler has zeros, or None in a list."""
    if isinstance(column, dict):
        return Batch({name: _taken(inner, indices) for name, inner in column.items()})
    if isinstance(column, list):
        return [None if index == FILLER else column[index] for index in indices.tolist()]
    taken = column[indices]
    if FILLER in indices:
        taken[indices == FILLER] = 0
    return _tensor(taken)


class RaggedDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Samples packed as `values[offsets[i]:offsets[i + 1]]`, each `[objects, features]`.

    Each keyword is a column with a value for each sample. A `Loader` serves `tokens`, zero-padded
    to the longest sample of the batch, a boolean `token_mask`, and the columns.
    """

    def __init__(self, values: Any, offsets: Any, **columns: Any) -> None:
        self._values = _features("values", values)
        # An empty sample after the last one serves as the filler.
        bounds = buffers.offsets_into(offsets, len(self._values))
        self._offsets = np.append(bounds, bounds[-1])
        self._columns = _columns(columns, len(self))

    def __len__(self) -> int:
        return len(self._offsets) - 2

    def __repr__(self) -> str:
        return f"<RaggedDataset: {len(self):,} samples>"

    def __getitem__(self, index: int) -> dict[str, Any]:
        """One sample, as `collate_padded` takes it."""
        index = checks.position("sample", index, len(self))

        def own(columns: dict[str, Any]) -> dict[str, Any]:
            return {
                name: own(column) if isinstance(column, dict) else column[index]
                for name, column in columns.items()
            }

        return {
            TOKENS: self._values[self._offsets[index] : self._offsets[index + 1]],
            **own(self._columns),
        }

    def batch(self, indices: Any) -> Batch:
        """The samples at `indices`, in that order."""
        chosen = buffers.batch_indices(indices)
        for extreme in (chosen.min(), chosen.max()):
            checks.integer("a sample's index", extreme, 0, len(self) - 1)
        return Batch(self._serve(chosen, self._fields(None)))

    _is_packed = False

    # A real sample may be empty too, so only this tells a filler.
    _filler_fields = (ROW_INDEX,)

    def _fields(self, fields: Sequence[str] | None) -> tuple[str, ...]:
        usual = (TOKENS, MASK, *self._columns)
        return (
            usual
            if fields is None
            else tuple(
                checks.choice("a field", name, (*usual, ROW_INDEX))
                for name in checks.several(fields)
            )
        )

    def _serve(self, indices: NDArray[np.int64], fields: tuple[str, ...]) -> dict[str, Any]:
        found = _padded(
            self._values, self._offsets, np.where(indices == FILLER, len(self), indices)
        )
        found[ROW_INDEX] = torch.from_numpy(indices)
        return {
            name: found[name] if name in found else _taken(self._columns[name], indices)
            for name in fields
        }

    @cached_property
    def _identity(self) -> dict[str, Any]:
        hasher = hashlib.sha256(self._offsets.data)
        _hash_into(hasher, {TOKENS: self._values, **self._columns})
        return {"samples": len(self), "fingerprint": hasher.hexdigest()}


def _hash_into(hasher: Any, column: Any) -> None:
    if isinstance(column, dict):
        for name in sorted(column):
            hasher.update(name.encode())
            _hash_into(hasher, column[name])
    elif isinstance(column, list):
        # Other objects have no spelling that is the same in every process.
        hasher.update(
            ascii([str(value) for value in column if isinstance(value, str | int)]).encode()
        )
    else:
        for start in range(0, len(column), _HASHED_ROWS):
            piece = _tensor(column[start : start + _HASHED_ROWS]).detach().cpu().contiguous()
            hasher.update(piece.flatten().view(torch.uint8).numpy().data)


def collate_padded(samples: Sequence[Any]) -> Batch:
    """A `collate_fn` for dicts of `tokens` and columns, or bare `[objects, features]` arrays."""
    if not len(samples):
        raise ArgumentError("a batch needs at least one sample")
    columns = _transposed(
        [sample if isinstance(sample, Mapping) else {TOKENS: sample} for sample in samples]
    )
    given = columns.pop(TOKENS, [None])
    all_tokens = [
        _features(f"the {TOKENS} of sample {number}", tokens) for number, tokens in enumerate(given)
    ]
    if any(isinstance(tokens, torch.Tensor) for tokens in all_tokens):
        all_tokens = [_tensor(tokens) for tokens in all_tokens]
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
    data = RaggedDataset(values, np.cumsum([0, *map(len, all_tokens)]))
    data._columns = _columns(columns, len(data))
    return data.batch(np.arange(len(data)))
