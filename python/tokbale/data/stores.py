"""What stands behind a `Documents`: a split of a bale, a caller's arrays, or a part of either."""

import hashlib
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale import _native
from tokbale.errors import ArgumentError
from tokbale.format.identities import Identity
from tokbale.format.values import Dtype, IdFormat
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import buffers, files
from tokbale.support.buffers import Array, as_bytes, plain


class DocumentStore(ABC):
    """Indices here are in range, and never negative."""

    is_masked = False
    # Whether each document is a chosen sequence and then a rejected one.
    is_paired = False
    # What messages call these documents.
    label = "<arrays>"

    def __init__(self, native: _native.Documents, ids: IdFormat, tokenizer: str | None) -> None:
        """`tokenizer` is its SHA-256, for documents that come from a bale."""
        self.native, self.ids, self.tokenizer = native, ids, tokenizer
        self._length, self.tokens = native.size()
        self.dtype = np.dtype(ids.dtype)

    def __len__(self) -> int:
        return self._length

    @property
    def is_stored(self) -> bool:
        """Whether other processes may open the same documents, and so share a plan."""
        return self.tokenizer is not None

    def lengths(self, indices: NDArray[np.int64]) -> NDArray[np.int64]:
        lengths = np.empty_like(indices)
        self.native.lengths(indices, lengths)
        return lengths

    def chosen_lengths(self, indices: NDArray[np.int64]) -> NDArray[np.int64]:
        """The token count of each pair's first side."""
        lengths = np.empty_like(indices)
        self.native.chosen_lengths(indices, lengths)
        return lengths

    def mask(self, index: int) -> NDArray[np.bool_]:
        return np.frombuffer(self.native.mask(index), np.bool_)

    def gather(self, indices: NDArray[np.int64]) -> Array:
        """The documents at `indices`, end to end."""
        return np.frombuffer(self.native.gather(indices), self.dtype)

    def number(self, index: int) -> int:
        """The number under which a user finds the document in its split."""
        return index

    @abstractmethod
    def origin(self, index: int) -> tuple[str, int]:
        """The document's source, and its line or row there, counted from 1."""

    @cached_property
    @abstractmethod
    def identity(self) -> Identity:
        """Equal for equal documents, wherever they are stored."""


class SplitStore(DocumentStore):
    def __init__(self, bale: StoredBale, split: str) -> None:
        manifest = bale.manifest
        super().__init__(bale.documents(split), manifest.ids, manifest.tokenizer.sha256)
        self.is_masked, self.is_paired = manifest.is_masked, manifest.is_paired
        self.label = f"the split {split} of {bale.folder.path}"
        self._bale, self._split = bale, split
        self._shards = manifest.splits[split].shards
        self._starts = list(accumulate((shard.documents for shard in self._shards), initial=0))

    def __reduce__(self) -> tuple[Any, ...]:
        folder, manifest = self._bale
        return reopen_split, (str(folder.path), manifest.fingerprint, self._split)

    def origin(self, index: int) -> tuple[str, int]:
        number = bisect_right(self._starts, index) - 1
        return self._bale.origin(self._shards[number], index - self._starts[number])

    @cached_property
    def identity(self) -> Identity:
        return {"fingerprint": self._bale.manifest.fingerprint, "split": self._split}


def reopen_split(path: str, fingerprint: str, split: str) -> SplitStore:
    return SplitStore(StoredBale.open(Path(path).absolute(), fingerprint), split)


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
        ids = IdFormat(dtype, bos, eos, pad)
        native = _native.Documents.from_arrays(as_bytes(stored), as_bytes(self._offsets), ids)
        super().__init__(native, ids, tokenizer=None)

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayStore, (self._tokens, self._offsets, self.ids.bos, self.ids.eos, self.ids.pad)

    def origin(self, index: int) -> tuple[str, int]:
        return "<arrays>", index + 1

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


class StoreWithout(DocumentStore):
    """`whole` but for the documents numbered in `excluded`, which rises."""

    def __init__(self, whole: DocumentStore, excluded: Sequence[int]) -> None:
        super().__init__(whole.native.without(list(excluded)), whole.ids, whole.tokenizer)
        self.is_masked, self.is_paired, self.label = whole.is_masked, whole.is_paired, whole.label
        self._whole, self._excluded = whole, excluded
        self._kept_before = [gone - count for count, gone in enumerate(excluded)]

    def __reduce__(self) -> tuple[Any, ...]:
        return StoreWithout, (self._whole, self._excluded)

    def origin(self, index: int) -> tuple[str, int]:
        return self._whole.origin(self.number(index))

    def number(self, index: int) -> int:
        return index + bisect_right(self._kept_before, index)

    @cached_property
    def identity(self) -> Identity:
        return {**self._whole.identity, "left_out": files.digest(list(self._excluded))}
