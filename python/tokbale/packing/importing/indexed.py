"""Reads the indexes of Megatron and datatrove, a piece at a time."""

import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tokbale import _native
from tokbale.errors import DataError
from tokbale.export.indexed import MEGATRON_HEADER, MEGATRON_MAGIC
from tokbale.packing.host import Host
from tokbale.packing.importing.pieces import (
    Incoming,
    TokenFile,
    document_cuts,
    inconsistent,
)
from tokbale.sources import base
from tokbale.sources.base import Source
from tokbale.support.buffers import Array

_MEGATRON_DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 8: "uint16"}
_DATATROVE_DTYPES = {2: "uint16", 4: "uint32"}
_MOST_METADATA_BYTES = 1 << 16

# Gives where documents `first` up to `stop` start, in tokens, and where the last ends.
_Bounds = Callable[[int, int], Array]


def _size_of(path: Path, belongs_to: Source) -> int:
    if not path.is_file():
        raise DataError(f"{path}: no such file, and {belongs_to.name} needs it for its documents")
    return path.stat().st_size


def _numbers(path: Path, dtype: str, start_byte: int, first: int, count: int) -> Array:
    offset = start_byte + first * np.dtype(dtype).itemsize
    found = np.fromfile(path, dtype, count, offset=offset)
    if len(found) < count:
        raise inconsistent(path, "it has shrunk while it was read")
    return found.astype(np.int64)


def _pieces(
    name: str,
    source: Source,
    file: TokenFile,
    documents: int,
    bounds: _Bounds,
    mask: Path | None,
    piece_bytes: int,
) -> list[Callable[[_native.Import, Host], object]]:
    files = _native.TokenFiles([name], [file])

    def piece(first: int, stop: int, into: _native.Import, host: Host) -> object:
        return into.indexed(files, bounds(first, stop).astype(np.uint64), mask)

    cuts = document_cuts(documents, source.size or 0, piece_bytes)
    return [partial(piece, *cut) for cut in cuts]


class _MegatronIndex(NamedTuple):
    """A document is one or more *sequences*, such as its sentences."""

    path: Path
    id_bytes: int
    sequences: int
    tokens: int

    def _lengths(self, first: int, count: int) -> Array:
        return _numbers(self.path, "<i4", MEGATRON_HEADER.size, first, count)

    def _starts(self, first: int, count: int) -> Array:
        """The byte at which each of those sequences starts."""
        return _numbers(self.path, "<i8", MEGATRON_HEADER.size + 4 * self.sequences, first, count)

    def first_sequences(self, first: int, count: int) -> Array:
        return _numbers(self.path, "<i8", MEGATRON_HEADER.size + 12 * self.sequences, first, count)

    def end(self) -> int:
        """The byte at which the last sequence ends."""
        if not self.sequences:
            return 0
        last = self.sequences - 1
        return int(self._starts(last, 1)[0] + self._lengths(last, 1)[0] * self.id_bytes)

    def bounds(self, first: int, stop: int) -> Array:
        firsts = self.first_sequences(first, stop - first + 1)
        low, high = int(firsts[0]), int(firsts[-1])
        if (np.diff(firsts) < 0).any() or not 0 <= low <= high <= self.sequences:
            raise inconsistent(self.path, f"documents {first} to {stop - 1} are out of order")
        # The sequence after them shows that they end where the next piece starts.
        starts = self._starts(low, min(high + 1, self.sequences) - low)
        if high == self.sequences:
            starts = np.append(starts, self.tokens * self.id_bytes)
        lengths = self._lengths(low, high - low)
        is_wrong = (np.diff(starts) != lengths * self.id_bytes) | (lengths < 0)
        if is_wrong.any() or not 0 <= starts[0] <= starts[-1] <= self.tokens * self.id_bytes:
            wrong = low + int(is_wrong.argmax()) if len(is_wrong) else low
            raise inconsistent(self.path, f"sequence {wrong} does not end where the next starts")
        bounds: Array = starts[firsts - low] // self.id_bytes
        if first == 0 and bounds[0]:
            raise inconsistent(self.path, "its first document does not start with the tokens")
        return bounds


def megatron(name: str, piece_bytes: int) -> Incoming:
    """`name` is that of the `.bin` file."""
    source, path = base.local(name), Path(name).with_suffix(".idx")
    size = _size_of(path, source)
    with path.open("rb") as file:
        header = file.read(MEGATRON_HEADER.size)
    try:
        magic, version, code, sequences, boundaries = MEGATRON_HEADER.unpack(header)
    except struct.error:
        raise inconsistent(path, "it has no whole header") from None
    if (magic, version) != (MEGATRON_MAGIC, 1):
        raise DataError(f"{path}: it is no Megatron index of version 1")
    if code not in _MEGATRON_DTYPES:
        raise DataError(f"{path}: its dtype, number {code}, is none that holds ids")
    expected = MEGATRON_HEADER.size + 12 * sequences + 8 * boundaries
    if size != expected or not boundaries:
        raise inconsistent(path, f"it has {size:,} bytes where its header needs {expected:,}")

    dtype = _MEGATRON_DTYPES[code]
    id_bytes = np.dtype(dtype).itemsize
    index = _MegatronIndex(path, id_bytes, sequences, (source.size or 0) // id_bytes)
    if index.end() != source.size:
        raise inconsistent(name, f"it has {source.size:,} bytes where {path} needs {index.end():,}")
    if index.first_sequences(boundaries - 1, 1)[0] != sequences:
        raise inconsistent(path, "its last sequences belong to no document")
    tokens = TokenFile(source.name, 0, index.tokens, dtype)
    pieces = _pieces(name, source, tokens, boundaries - 1, index.bounds, None, piece_bytes)
    return Incoming(source, "megatron", pieces)


def datatrove(name: str, piece_bytes: int) -> Incoming:
    """`name` is that of the `.ds` file. Any `.ds.loss` beside it is its mask."""
    source, path = base.local(name), Path(f"{name}.index")
    documents, rest = divmod(_size_of(path, source), 8)
    if rest:
        raise inconsistent(path, "it ends within a number")
    tokens = int(_numbers(path, "<u8", 0, documents - 1, 1)[0]) if documents else 0
    size = source.size or 0
    id_bytes = _stated_id_bytes(Path(f"{name}.metadata"), path, tokens) or size // (tokens or 1)
    if size != tokens * id_bytes or (tokens and id_bytes not in _DATATROVE_DTYPES):
        raise inconsistent(name, f"it has {size:,} bytes, but {path} ends at token {tokens:,}")
    loss = Path(f"{name}.loss")
    mask = loss if loss.exists() else None
    if mask and mask.stat().st_size != tokens:
        raise inconsistent(mask, f"it has {mask.stat().st_size:,} entries for {tokens:,} tokens")

    def bounds(first: int, stop: int) -> Array:
        # The index has only the ends.
        if first:
            found = _numbers(path, "<u8", 0, first - 1, stop - first + 1)
        else:
            found = np.append(0, _numbers(path, "<u8", 0, 0, stop))
        if (np.diff(found) < 0).any() or not 0 <= found[0] <= found[-1] <= tokens:
            raise inconsistent(path, f"documents {first} to {stop - 1} are out of order")
        return found

    file = TokenFile(source.name, 0, tokens, _DATATROVE_DTYPES.get(id_bytes, "uint16"))
    return Incoming(
        source, "datatrove", _pieces(name, source, file, documents, bounds, mask, piece_bytes)
    )


def _stated_id_bytes(metadata: Path, index: Path, tokens: int) -> int | None:
    """The metadata's first lines are `tokenizer|bytes for each token`, and the token count."""
    if not metadata.is_file():
        return None
    with metadata.open("rb") as file:
        first, count, *_ = [*file.read(_MOST_METADATA_BYTES).splitlines(), b"", b""]
    if count.isdigit() and int(count) != tokens:
        raise inconsistent(
            index, f"it ends at token {tokens:,}, where {metadata} counts {int(count):,}"
        )
    stated = first.rpartition(b"|")[2]
    return int(stated) if stated in (b"2", b"4") else None
