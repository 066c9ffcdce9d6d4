"""What stands behind a `Documents`: a split of a bale, or a caller's arrays.

`views.py` has the stores that are made of other stores.
"""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale import _native
from tokbale.errors import ArgumentError
from tokbale.format import columns
from tokbale.format.fingerprint import documents_hash
from tokbale.format.identities import Identity
from tokbale.format.values import ColumnType, Dtype, IdFormat
from tokbale.storage.readable import ReadableFolder
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import buffers
from tokbale.support.buffers import Array, as_bytes, plain

Indices = NDArray[np.int64]


class DocumentStore(ABC):
    """Some documents. A document's *index* is its place here, and its *number* that in `whole`.

    Callers check indices first: they are in range, and never negative.
    """

    # What messages call these documents.
    label = "<arrays>"
    # The split that they are, or are of. Arrays have none.
    bale: StoredBale | None = None
    split: str | None = None

    def __init__(self, ids: IdFormat, length: int) -> None:
        self.ids, self._length, self.dtype = ids, length, np.dtype(ids.dtype)

    def __len__(self) -> int:
        return self._length

    @cached_property
    @abstractmethod
    def native(self) -> _native.Documents: ...

    @property
    def whole(self) -> DocumentStore:
        """The split or arrays that a view takes its documents from."""
        return self

    @property
    def is_whole(self) -> bool:
        return self.whole is self

    @cached_property
    def tokens(self) -> int:
        return self.native.size()[1]

    @cached_property
    def is_masked(self) -> bool:
        return self.bale is not None and self.bale.manifest.is_masked

    @cached_property
    def is_paired(self) -> bool:
        """Whether each document is a chosen sequence and then a rejected one."""
        return self.bale is not None and self.bale.manifest.is_paired

    @cached_property
    def column_types(self) -> dict[str, ColumnType]:
        return columns.types_of(self.bale.manifest) if self.bale else {}

    @cached_property
    def native_columns(self) -> _native.Columns | None:
        """The reader of a split's columns and origins. Views use that of `whole`."""
        return None

    def lengths(self, indices: Indices) -> Indices:
        return self.native.lengths(indices)

    def chosen_lengths(self, indices: Indices) -> Indices:
        """The token count of each pair's first side."""
        return self.native.chosen_lengths(indices)

    def mask(self, index: int) -> NDArray[np.bool_]:
        return np.frombuffer(self.native.mask(index), np.bool_)

    def gather(self, indices: Indices) -> Array:
        """The documents at `indices`, end to end."""
        return np.frombuffer(self.native.gather(indices), self.dtype)

    def numbers(self, indices: Indices) -> Indices:
        """The indices that these documents have in `whole`."""
        return indices

    def number(self, index: int) -> int:
        return int(self.numbers(np.array([index], np.int64))[0])

    def documents_hash(self) -> str:
        """The hash of their tokens that a fingerprint would have, if they were a split."""
        return self.native.documents_hash()

    @property
    def fingerprint(self) -> str:
        """The fingerprint of its bale or arrays."""
        return str(self.whole.identity["fingerprint"])

    @cached_property
    def fingerprints(self) -> frozenset[str]:
        """`fingerprint`, and those from before any appends."""
        earlier = (self.bale and self.bale.manifest.earlier) or []
        return frozenset([self.fingerprint, *(version.fingerprint for version in earlier)])

    def is_of_same_split(self, other: DocumentStore) -> bool:
        """Of one bale, in any version, since an append leaves old documents their numbers."""
        return self.split == other.split and not self.fingerprints.isdisjoint(other.fingerprints)

    def as_of(self, earlier: DocumentStore) -> tuple[int, Identity]:
        """How many documents it had, and its identity, when `whole` was still `earlier`."""
        return len(earlier), earlier.identity

    @abstractmethod
    def origins(self, indices: Indices) -> list[tuple[str, int]]:
        """Each document's source, and its line or row there, counted from 1."""

    def origin(self, index: int) -> tuple[str, int]:
        return self.origins(np.array([index], np.int64))[0]

    @cached_property
    @abstractmethod
    def identity(self) -> Identity:
        """Equal for equal documents, wherever they are stored."""


class SplitStore(DocumentStore):
    bale: StoredBale
    split: str

    def __init__(self, bale: StoredBale, split: str) -> None:
        self._entry = bale.manifest.splits[split]
        super().__init__(bale.manifest.ids, self._entry.documents)
        self.bale, self.split = bale, split
        self.label = f"the split {split} of {bale.folder.path}"
        self._starts = list(accumulate((it.documents for it in self._entry.shards), initial=0))

    def __reduce__(self) -> tuple[Any, ...]:
        folder, manifest = self.bale
        return reopen_split, (folder, manifest.fingerprint, self.split)

    @cached_property
    def native(self) -> _native.Documents:
        return self.bale.documents(self.split)

    @cached_property
    def native_columns(self) -> _native.Columns:
        return self.bale.columns(self.split)

    def documents_hash(self) -> str:
        return documents_hash(self._entry)

    def origins(self, indices: Indices) -> list[tuple[str, int]]:
        sources, shards, numbers = self.bale.manifest.sources, self._entry.shards, indices.tolist()
        stored = self.native_columns.origins(len(sources), numbers)
        offsets = (shards[bisect_right(self._starts, each) - 1].line_offset for each in numbers)
        return [
            (sources[source].name, line + offset)
            for (source, line), offset in zip(stored, offsets, strict=True)
        ]

    @cached_property
    def identity(self) -> Identity:
        return {"fingerprint": self.bale.manifest.fingerprint, "split": self.split}


def reopen_split(folder: ReadableFolder | str, fingerprint: str, split: str) -> SplitStore:
    """What a split's pickle calls."""
    return SplitStore(StoredBale.reopen(folder, fingerprint), split)


class ArrayStore(DocumentStore):
    def __init__(
        self,
        tokens: ArrayLike,
        offsets: ArrayLike,
        bos: int | None,
        eos: int | None,
        pad: int | None,
    ) -> None:
        given = buffers.integers("tokens", tokens)
        self._offsets = buffers.offsets_into(offsets, len(given))
        dtype: Dtype = "uint16" if given.itemsize <= 2 else "uint32"
        self._tokens = stored = _unsigned(given[: self._offsets[-1]], np.dtype(dtype))
        bos, eos = (
            buffers.id_for("bos", bos, stored.dtype),
            buffers.id_for("eos", eos, stored.dtype),
        )
        pad = buffers.id_for("pad", eos if pad is None else pad, stored.dtype) or 0
        super().__init__(IdFormat(dtype, bos, eos, pad), len(self._offsets) - 1)

    @cached_property
    def native(self) -> _native.Documents:
        tokens, offsets = as_bytes(self._tokens), as_bytes(self._offsets)
        return _native.Documents.from_arrays(tokens, offsets, self.ids)

    @cached_property
    def largest_id(self) -> int:
        return int(self._tokens.max(initial=0))

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayStore, (self._tokens, self._offsets, self.ids.bos, self.ids.eos, self.ids.pad)

    def origins(self, indices: Indices) -> list[tuple[str, int]]:
        return [("<arrays>", index + 1) for index in indices.tolist()]

    @cached_property
    def identity(self) -> Identity:
        hasher = hashlib.sha256(f"{self.dtype} {self.ids.bos} {self.ids.eos} {len(self)}".encode())
        hasher.update(self._offsets.data)
        hasher.update(self._tokens.data)
        return {"fingerprint": hasher.hexdigest()}


def _unsigned(ids: Array, stored: np.dtype[Any]) -> Array:
    if ids.size and not np.can_cast(ids.dtype, stored):
        for extreme in (int(ids.min()), int(ids.max())):
            if not 0 <= extreme < 2**32:
                raise ArgumentError(f"the id {extreme} does not fit {stored}")
    return plain(ids).view(stored) if ids.itemsize == stored.itemsize else ids.astype(stored)
