"""Formats with an index of documents: Megatron's and datatrove's."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tokbale.errors import ArgumentError, warn
from tokbale.export.output import write_file
from tokbale.export.request import ExportRequest
from tokbale.format.names import TOKENIZER
from tokbale.format.values import ID_BYTES
from tokbale.support.buffers import Array
from tokbale.support.terminal import short

# Megatron has no uint32. Below 2^31 its int32 has the same bytes.
_MEGATRON_CODES = {"uint16": 8, "uint32": 4}


def _filled_splits(request: ExportRequest) -> Iterator[str]:
    for split in request.splits:
        if len(request.splits[split]):
            yield split
        else:
            warn(f"the split {split} is empty, and is not exported")


def _ends(request: ExportRequest, split: str) -> Iterator[Array]:
    total = 0
    for lengths in request.lengths(split):
        ends = total + np.cumsum(lengths)
        total = int(ends[-1])
        yield ends


def _int32(lengths: Array) -> Array:
    if lengths.max() >= 2**31:
        raise ArgumentError("Megatron holds documents of under 2^31 tokens")
    return lengths.astype(np.int32)


def write_megatron(request: ExportRequest, folder: Path) -> None:
    manifest, size = request.manifest, ID_BYTES[request.manifest.dtype]
    if request.vocab_size > 2**31:
        raise ArgumentError(
            f"Megatron holds ids below 2^31, and this vocabulary has {request.vocab_size:,}"
        )
    for split in _filled_splits(request):
        count = len(request.splits[split])
        write_file(folder / f"{split}.bin", request.document_tokens(split))
        write_file(
            folder / f"{split}.idx",
            [
                b"MMIDIDX\0\0"
                + struct.pack("<QBQQ", 1, _MEGATRON_CODES[manifest.dtype], count, count + 1)
            ],
            map(_int32, request.lengths(split)),
            (
                (ends - lengths) * size
                for ends, lengths in zip(_ends(request, split), request.lengths(split), strict=True)
            ),
            (
                np.arange(start, min(start + 2**16, count + 1), dtype=np.int64)
                for start in range(0, count + 1, 2**16)
            ),
        )


def write_datatrove(request: ExportRequest, folder: Path) -> None:
    manifest = request.manifest
    source = manifest.tokenizer.source
    # nanotron loads this name, so a tokenizer that is not on the Hub is named by its path.
    name = source if "/" in source and "@" not in source else request.folder.path / TOKENIZER
    for split in _filled_splits(request):
        tokens = request.splits[split].tokens
        write_file(folder / f"{split}.ds", request.document_tokens(split))
        write_file(folder / f"{split}.ds.index", _ends(request, split))
        metadata = f"{name}|{ID_BYTES[manifest.dtype]}\n{tokens}\n{short(tokens, 'T')}"
        write_file(folder / f"{split}.ds.metadata", [metadata.encode(errors="surrogateescape")])
