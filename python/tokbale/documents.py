"""Tokenized documents, from a split of a bale or from a caller's arrays."""

from __future__ import annotations

import hashlib
import struct
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale import _native, buffers, checks, files, manifest, verification
from tokbale.bale import reopen
from tokbale.buffers import Array, as_bytes, plain
from tokbale.errors import ArgumentError, BaleError, file_errors
from tokbale.rows import LaidOutRows, Rows, RowSettings


class Documents(ABC):
    """A sequence of documents, each an array of ids with its markers."""

    def __init__(
        self, native: _native.Documents, dtype: str, bos: int | None, eos: int | None, pad: int
    ) -> None:
        self._native = native
        self._length, self.tokens = native.size()
        self.dtype = np.dtype(dtype)
        self.bos, self.eos, self.pad = bos, eos, pad
        # The SHA-256 of the tokenizer, where it is known.
        self._tokenizer: str | None = None

    @staticmethod
    def from_arrays(
        tokens: ArrayLike,
        offsets: ArrayLike,
        bos: int | None = None,
        eos: int | None = None,
        pad: int | None = None,
    ) -> Documents:
        """Documents over `tokens`, which already hold the markers that `bos` and `eos` name.

        Contiguous 16- and 32-bit ids are used in place. `pad` defaults to `eos`, else 0.
        """
        return ArrayDocuments(tokens, offsets, bos, eos, pad)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Array:
        return self._gather(np.array([checks.position("document", index, len(self))], np.int64))

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Documents: {len(self):,} documents, {self.tokens:,} tokens>"

    def origin(self, index: int) -> tuple[str, int]:
        """The document's source, and its line or row there, counted from 1."""
        return "<arrays>", checks.position("document", index, len(self)) + 1

    def lengths(self, indices: ArrayLike | None = None) -> NDArray[np.int64]:
        """The token count, markers included, of the documents at `indices` or of all."""
        chosen = buffers.int64s("indices", np.arange(len(self)) if indices is None else indices)
        lengths = np.empty_like(chosen)
        self._native.lengths(chosen, lengths)
        return lengths

    def rows(
        self,
        seq_len: int,
        layout: str = "stream",
        *,
        shift: bool = False,
        isolate: bool = True,
        overflow: str = "split",
        stride: int | None = None,
        tail: str = "drop",
    ) -> Rows:
        """A view of the documents as rows of `seq_len` tokens, or one more with `shift`."""
        rows = LaidOutRows(
            self, RowSettings.checked(seq_len, layout, shift, isolate, overflow, stride, tail)
        )
        rows._warn_if_empty()
        return rows

    def _gather(self, indices: NDArray[np.int64]) -> Array:
        """The documents at `indices`, end to end."""
        return np.frombuffer(self._native.gather(indices), self.dtype)

    def _number(self, index: int) -> int:
        """The number under which a user finds the document in its split."""
        return index

    @cached_property
    @abstractmethod
    def _identity(self) -> dict[str, Any]:
        """Equal for equal documents, wherever they are stored."""

    @property
    def _is_stored(self) -> bool:
        """Whether other processes may open the same documents, and so share a plan."""
        return self._tokenizer is not None


class BaleDocuments(Documents):
    def __init__(self, folder: Path, content: manifest.Manifest, split: str) -> None:
        shards = list(manifest.shards(folder, content["splits"][split]))
        native = _native.Documents.from_files(shards, manifest.ids(content), content["pad"])
        super().__init__(native, content["dtype"], content["bos"], content["eos"], content["pad"])
        self._folder, self._manifest, self._split = folder, content, split
        self._tokenizer = content["files"][manifest.TOKENIZER]["sha256"]
        self._starts = list(accumulate((shard[2] for shard in shards), initial=0))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen_split, (str(self._folder), self._manifest["fingerprint"], self._split)

    def origin(self, index: int) -> tuple[str, int]:
        index = checks.position("document", index, len(self))
        number = bisect_right(self._starts, index) - 1
        shard = self._manifest["splits"][self._split]["shards"][number]
        path = self._folder / shard["files"]["origins"]
        verification.check_sizes(self._folder, self._manifest["files"], [path.name])
        with file_errors(path), path.open("rb") as file:
            file.seek((index - self._starts[number]) * 16)
            source, line = struct.unpack("<QQ", file.read(16))
        if source >= len(self._manifest["sources"]):
            raise BaleError(f"{path}: document {index} names a source that the bale does not have")
        return self._manifest["sources"][source]["name"], line + shard["line_offset"]

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return {"fingerprint": self._manifest["fingerprint"], "split": self._split}


def _reopen_split(path: str, fingerprint: str, split: str) -> Documents:
    return reopen(path, fingerprint)[split]


class ArrayDocuments(Documents):
    def __init__(
        self,
        tokens: ArrayLike,
        offsets: ArrayLike,
        bos: int | None,
        eos: int | None,
        pad: int | None,
    ) -> None:
        ids = buffers.integers("tokens", tokens)
        self._offsets = buffers.offsets_into(offsets, len(ids))
        self._ids = ids = _unsigned(ids[: self._offsets[-1]])
        bos, eos = buffers.id_for("bos", bos, ids.dtype), buffers.id_for("eos", eos, ids.dtype)
        pad = buffers.id_for("pad", eos if pad is None else pad, ids.dtype) or 0
        native = _native.Documents.from_arrays(
            as_bytes(ids), as_bytes(self._offsets), (ids.itemsize, bos, eos), pad
        )
        super().__init__(native, ids.dtype.name, bos, eos, pad)

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayDocuments, (self._ids, self._offsets, self.bos, self.eos, self.pad)

    @cached_property
    def _identity(self) -> dict[str, Any]:
        hasher = hashlib.sha256(f"{self.dtype} {self.bos} {self.eos} {len(self)}".encode())
        hasher.update(self._offsets.data)
        hasher.update(self._ids.data)
        return {"fingerprint": hasher.hexdigest()}


def _unsigned(ids: Array) -> Array:
    stored = np.dtype(np.uint16 if ids.itemsize <= 2 else np.uint32)
    if ids.size and not np.can_cast(ids.dtype, stored):
        for extreme in (int(ids.min()), int(ids.max())):
            if not 0 <= extreme < 2**32:
                raise ArgumentError(f"the id {extreme} does not fit {stored}")
    return plain(ids).view(stored) if ids.itemsize == stored.itemsize else ids.astype(stored)


class DocumentsWithout(Documents):
    """`whole` but for the documents numbered in `excluded`, which rises."""

    def __init__(self, whole: Documents, excluded: Sequence[int]) -> None:
        super().__init__(
            whole._native.without(list(excluded)), whole.dtype.name, whole.bos, whole.eos, whole.pad
        )
        self._whole, self._excluded, self._tokenizer = whole, excluded, whole._tokenizer
        self._kept_before = [gone - count for count, gone in enumerate(excluded)]

    def __reduce__(self) -> tuple[Any, ...]:
        return DocumentsWithout, (self._whole, self._excluded)

    def origin(self, index: int) -> tuple[str, int]:
        return self._whole.origin(self._number(checks.position("document", index, len(self))))

    def _number(self, index: int) -> int:
        return index + bisect_right(self._kept_before, index)

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return {**self._whole._identity, "left_out": files.digest(list(self._excluded))}
