"""The ways in which a view takes documents from another. A view pickles as its choice."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale import _native
from tokbale.data.stores import Indices
from tokbale.errors import ArgumentError, OutOfRangeError
from tokbale.support import buffers
from tokbale.support.buffers import Array


class Choice(Protocol):
    """Which of its parent's documents a view has, and in what order."""

    def length(self, available: int) -> int:
        """How many it takes of so many documents."""

    def key(self) -> list[object]:
        """Choices with equal keys take the same indices."""

    def take(self, documents: _native.Documents, cache: Path | None) -> _native.Documents:
        """The chosen documents. Their table is kept in the file `cache`, or else in memory."""


class Stepped(NamedTuple):
    indices: range

    def length(self, available: int) -> int:
        return len(self.indices)

    def key(self) -> list[object]:
        return ["stepped", *self._steps()]

    def take(self, documents: _native.Documents, cache: Path | None) -> _native.Documents:
        return documents.stepped(*self._steps(), cache)

    def _steps(self) -> tuple[int, int, int]:
        indices = self.indices
        # With fewer than two, the step means nothing and may be of any size.
        return indices.start, indices.step if len(indices) > 1 else 1, len(indices)


class Listed(NamedTuple):
    # In the narrowest type that holds them.
    indices: Array

    def length(self, available: int) -> int:
        return len(self.indices)

    def key(self) -> list[object]:
        return ["listed", *_hashed(self.indices)]

    def take(self, documents: _native.Documents, cache: Path | None) -> _native.Documents:
        return documents.listed(self.indices.astype(np.int64), cache)


class Without(NamedTuple):
    # They rise, and are in the narrowest type that holds them.
    indices: Array

    def length(self, available: int) -> int:
        return available - len(self.indices)

    def key(self) -> list[object]:
        return ["without", *_hashed(self.indices)]

    def take(self, documents: _native.Documents, cache: Path | None) -> _native.Documents:
        return documents.without(self.indices.astype(np.int64), cache)


class Flagged(NamedTuple):
    # One for each document, from the lowest of each byte up.
    bits: bytes

    @classmethod
    def of(cls, flags: NDArray[np.bool_]) -> Flagged:
        return cls(np.packbits(flags, bitorder="little").tobytes())

    def flags(self) -> NDArray[np.bool_]:
        return np.unpackbits(np.frombuffer(self.bits, np.uint8), bitorder="little").view(np.bool_)

    def length(self, available: int) -> int:
        return int.from_bytes(self.bits, "little").bit_count()

    def key(self) -> list[object]:
        return ["flagged", _native.blake3(self.bits)]

    def take(self, documents: _native.Documents, cache: Path | None) -> _native.Documents:
        return documents.flagged(self.bits, cache)


class Shuffled(NamedTuple):
    seed: int

    def length(self, available: int) -> int:
        return available

    def key(self) -> list[object]:
        return ["shuffled", self.seed]

    def take(self, documents: _native.Documents, cache: Path | None) -> _native.Documents:
        return documents.shuffled(self.seed, cache)


def _hashed(indices: Array) -> tuple[str, str]:
    return indices.dtype.str, _native.blake3(indices.tobytes())


def selecting(chosen: ArrayLike, available: int) -> Choice:
    """From indices in any order, or from a boolean for each of so many documents."""
    if isinstance(chosen, range) and all(
        0 <= end < available for end in (*chosen[:1], *chosen[-1:])
    ):
        return Stepped(chosen)
    array = _flags_or_indices(chosen, available)
    return Flagged.of(array) if array.dtype == bool else Listed(_narrowest(array, available))


def leaving_out(chosen: ArrayLike, available: int) -> Choice:
    array = _flags_or_indices(chosen, available)
    if array.dtype == bool:
        return Flagged.of(~array)
    return Without(_narrowest(np.unique(array), available))


def _narrowest(indices: Indices, available: int) -> Array:
    return indices.astype(np.min_scalar_type(available))


def _flags_or_indices(chosen: Any, available: int) -> Array:
    if isinstance(chosen, set | frozenset):
        chosen = sorted(chosen)
    # Arrow's booleans, such as a comparison on `to_arrow` gives, may have nulls.
    if hasattr(chosen, "fill_null") and str(getattr(chosen, "type", "")) == "bool":
        chosen = chosen.fill_null(False)
    array = buffers.as_array("the choice of documents", chosen)
    if array.dtype == bool:
        if array.shape != (available,):
            raise ArgumentError(
                f"booleans must have one for each of the {available:,} documents, "
                f"not the shape {array.shape}"
            )
        # A comparison on a missing value is false, as in `where`.
        return np.where(np.ma.getmaskarray(chosen), False, array)
    if np.ma.getmaskarray(chosen).any():
        raise ArgumentError("some of the indices of documents are masked, and so name none")
    indices = buffers.integers("the indices of documents", chosen)
    outside = indices[(indices < -available) | (indices >= available)]
    if len(outside):
        raise OutOfRangeError(f"document {outside[0]} is out of range: there are {available}")
    return indices.astype(np.int64) % max(available, 1)
