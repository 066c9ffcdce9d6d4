"""The columns of a `RaggedDataset`: one value for each sample, beside its tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tokbale.data.servable import FILLER
from tokbale.errors import ArgumentError
from tokbale.support import mapped
from tokbale.torch.batch import Batch

# The fields that a batch has besides its columns.
TOKENS, MASK, ROW_INDEX = "tokens", "token_mask", "row_index"

# Each is an array, a tensor, a list, or again a dict of columns.
Columns = Mapping[str, Any]

_HASHED_ROWS = 1 << 14


def as_tensor(array: Any) -> torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array
    return torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))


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
        return _column(name, transposed(listed))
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


def transposed(samples: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """A list of values for each key, with None where a sample lacks it."""
    names = dict.fromkeys(name for sample in samples for name in sample)
    return {name: [sample.get(name) for sample in samples] for name in names}


def checked(given: Mapping[str, Any], count: int) -> Columns:
    """A user's columns, each with `count` values. Those that are None throughout are left out."""

    def present(columns: Mapping[str, Any]) -> Columns:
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

    if reserved := given.keys() & {TOKENS, MASK, ROW_INDEX}:
        raise ArgumentError(f"a column cannot be named {reserved.pop()}")
    return present(
        {name: _column(name, values) for name, values in given.items() if values is not None}
    )


def taken(column: Any, indices: NDArray[np.int64]) -> Any:
    """The values at `indices`. A filler has zeros, or None in a list."""
    if isinstance(column, dict):
        return Batch({name: taken(inner, indices) for name, inner in column.items()})
    if isinstance(column, list):
        return [None if index == FILLER else column[index] for index in indices.tolist()]
    values = column[indices]
    if FILLER in indices:
        values[indices == FILLER] = 0
    return as_tensor(values)


def for_pickling(column: Any) -> Any:
    if isinstance(column, dict):
        return {name: for_pickling(inner) for name, inner in column.items()}
    return mapped.for_pickling(column)


def hash_into(hasher: Any, column: Any) -> None:
    if isinstance(column, dict):
        for name in sorted(column):
            hasher.update(name.encode())
            hash_into(hasher, column[name])
    elif isinstance(column, list):
        # Other objects have no spelling that is the same in every process.
        hasher.update(
            ascii([str(value) for value in column if isinstance(value, str | int)]).encode()
        )
    else:
        for start in range(0, len(column), _HASHED_ROWS):
            piece = as_tensor(column[start : start + _HASHED_ROWS]).detach().cpu().contiguous()
            hasher.update(piece.flatten().view(torch.uint8).numpy().data)
