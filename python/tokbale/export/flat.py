"""Formats that are one run of tokens: nanoGPT's `bin`, and llm.c's shards."""

import json
import re
import struct
from collections.abc import Collection
from pathlib import Path

from tokbale.errors import ArgumentError, DataError, warn
from tokbale.export.output import created, cut, size_of, write_file
from tokbale.export.request import ExportRequest
from tokbale.format.values import ID_BYTES

LLMC_SHARD_TOKENS = 10**8
# The magic number and version for each dtype.
_LLMC_KINDS = {"uint16": (20240520, 1), "uint32": (20240801, 7)}


def _file_stems(splits: Collection[str]) -> dict[str, str]:
    """These trainers say `val`."""
    return {
        split: "val" if split == "validation" and "val" not in splits else split for split in splits
    }


def write_bin(request: ExportRequest, folder: Path) -> None:
    manifest, stems = request.manifest, _file_stems(request.splits)
    seq_len, val_tail = request.options.seq_len, request.options.val_tail
    if manifest.dtype != "uint16":
        warn(
            "these files are uint32, because ids pass 65,535. "
            "nanoGPT reads uint16 and would misread them"
        )
    held_out = next((split for split, stem in stems.items() if stem == "val"), None)
    if val_tail and held_out:
        warn(
            "--val-tail takes val.bin from the end of train, "
            f"so the split {held_out} is not exported"
        )
        del stems[held_out]
    elif not val_tail and not held_out:
        warn(
            "there is no val.bin: pack with --split validation=FRACTION, or export with --val-tail"
        )

    tokens = {"train": 0, "val": 0}
    for split, stem in stems.items():
        if seq_len is None:
            write_file(folder / f"{stem}.bin", request.document_tokens(split))
            tokens[stem] = request.splits[split].tokens
            continue
        rows = request.rows(split)
        parts = {stem: range(len(rows))}
        if split == "train" and val_tail:
            first = len(rows) - max(1, int(len(rows) * val_tail))
            parts = {stem: range(first), "val": range(first, len(rows))}
        if split == "train" and not parts[stem]:
            raise DataError(
                f"{request.folder.path}: {request.splits[split].tokens:,} train tokens "
                f"are too few for sequences of {rows.width}"
            )
        rows.warn_if_empty()
        for name, chosen in parts.items():
            write_file(folder / f"{name}.bin", request.row_tokens(split, rows, chosen))
            tokens[name] = len(chosen) * rows.width
    meta = {
        "vocab_size": request.vocab_size,
        **{f"{stem}_tokens": count for stem, count in tokens.items()},
        "sequence_length": seq_len,
        "total_documents": sum(len(request.splits[split]) for split in stems),
        **({} if manifest.dtype == "uint16" else {"dtype": manifest.dtype}),
    }
    write_file(folder / "meta.json", [json.dumps(meta, indent=2).encode() + b"\n"])


def write_llmc(request: ExportRequest, folder: Path) -> None:
    manifest = request.manifest
    if request.vocab_size > 2**31:
        raise ArgumentError(
            f"llm.c holds ids below 2^31, and this vocabulary has {request.vocab_size:,}"
        )
    if manifest.bos is None or manifest.eos is not None:
        warn("llm.c puts its delimiter before each document: pack with it as --bos, and --eos none")
    name = re.sub(r"[^\w.-]", "-", request.folder.path.resolve().name)
    size = ID_BYTES[manifest.dtype]
    for split, stem in _file_stems(request.splits).items():
        pieces, total = request.document_tokens(split), request.splits[split].tokens
        rest = None
        for number, start in enumerate(range(0, total, LLMC_SHARD_TOKENS)):
            tokens = min(LLMC_SHARD_TOKENS, total - start)
            with created(folder / f"{name}_{stem}_{number:06}.bin") as output:
                output.write(struct.pack("<3i1012x", *_LLMC_KINDS[manifest.dtype], tokens))
                room = tokens * size
                while room:
                    if rest is None or not size_of(rest):
                        rest = next(pieces)
                    piece, rest = cut(rest, room)
                    output.write(piece)
                    room -= size_of(piece)
