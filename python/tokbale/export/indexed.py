"""Formats with an index of documents: Megatron's and datatrove's."""

import struct
from collections.abc import Iterator

import numpy as np

from tokbale.errors import ArgumentError, warn
from tokbale.export.output import NewFolder
from tokbale.export.request import ExportRequest
from tokbale.format.names import TOKENIZER
from tokbale.format.values import ID_BYTES
from tokbale.support.buffers import Array
from tokbale.support.terminal import short

MEGATRON_MAGIC = b"MMIDIDX\0\0"
# The magic, the version, the dtype's code, and the counts of sequences and of documents plus one.
MEGATRON_HEADER = struct.Struct("<9sQBQQ")
# Megatron has no uint32. Below 2^31 its int32 has the same bytes.
_MEGATRON_CODES = {"uint16": 8, "uint32": 4}


def megatron_files(split: str) -> tuple[str, str]:
    return f"{split}.bin", f"{split}.idx"


def datatrove_files(split: str) -> tuple[str, str, str]:
    return f"{split}.ds", f"{split}.ds.index", f"{split}.ds.metadata"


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


def write_megatron(request: ExportRequest, folder: NewFolder) -> None:
    manifest, size = request.manifest, ID_BYTES[request.manifest.dtype]
    if request.vocab_size > 2**31:
        raise ArgumentError(
            f"Megatron holds ids below 2^31, and this vocabulary has {request.vocab_size:,}"
        )
    for split in request.filled_splits():
        count, (tokens_file, index_file) = len(request.splits[split]), megatron_files(split)
        request.write_tokens(split, folder, tokens_file)
        folder.write(
            index_file,
            [
                MEGATRON_HEADER.pack(
                    MEGATRON_MAGIC, 1, _MEGATRON_CODES[manifest.dtype], count, count + 1
                )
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
            size=MEGATRON_HEADER.size + count * 4 + count * 8 + (count + 1) * 8,
        )


def hub_name(request: ExportRequest) -> str | None:
    """The tokenizer's, unless it is pinned to a revision, which the metadata has no place for."""
    source = request.manifest.tokenizer.source
    return source if "/" in source and "@" not in source else None


def write_datatrove(request: ExportRequest, folder: NewFolder) -> None:
    splits = request.filled_splits()
    if len(splits) > 1:
        warn(
            "nanotron reads every .ds file in a folder, and so by default does datatrove: they "
            f"would train on {' and '.join(splits)} alike. Export with --format nanotron, "
            "or give datatrove a filename_pattern"
        )
    tokenizer_name = hub_name(request) or str(request.folder.path / TOKENIZER)
    for split in splits:
        write_datatrove_split(request, split, folder, tokenizer_name)


def write_datatrove_split(
    request: ExportRequest, split: str, folder: NewFolder, tokenizer_name: str, within: str = ""
) -> None:
    """`within` is put before the files' names."""
    tokens_file, index_file, metadata_file = (within + name for name in datatrove_files(split))
    tokens, size = request.splits[split].tokens, ID_BYTES[request.manifest.dtype]
    request.write_tokens(split, folder, tokens_file)
    folder.write(index_file, _ends(request, split), size=len(request.splits[split]) * 8)
    metadata = f"{tokenizer_name}|{size}\n{tokens}\n{short(tokens, 'T')}"
    folder.write(metadata_file, [metadata.encode(errors="surrogateescape")])
