"""Formats that are one run of tokens: nanoGPT's `bin`, and llm.c's shards."""

import json
import re
import struct
from pathlib import Path

from tokbale import manifest
from tokbale.errors import ArgumentError, DataError, warn
from tokbale.export.output import created, cut, size_of, write_file
from tokbale.export.request import Request

LLMC_SHARD_TOKENS = 10**8
# The magic number and version for each dtype.
_LLMC_KINDS = {"uint16": (20240520, 1), "uint32": (20240801, 7)}


def _file_stems(splits: tuple[str, ...]) -> dict[str, str]:
    """These trainers say `val`."""
    return {
        split: "val" if split == "validation" and "val" not in splits else split for split in splits
    }


def write_bin(request: Request, folder: Path) -> None:
    bale, stems = request.bale, _file_stems(request.bale.splits)
    if bale.dtype != "uint16":
        warn(
            "these files are uint32, because ids pass 65,535. "
            "nanoGPT reads uint16 and would misread them"
        )
    if request.val_tail and (held_out := [split for split, stem in stems.items() if stem == "val"]):
        warn(
            "--val-tail takes val.bin from the end of train, "
            f"so the split {held_out[0]} is not exported"
        )
        del stems[held_out[0]]
    elif not request.val_tail and "val" not in stems.values():
        warn(
            "there is no val.bin: pack with --split validation=FRACTION, or export with --val-tail"
        )

    tokens = {"train": 0, "val": 0}
    for split, stem in stems.items():
        if request.seq_len is None:
            write_file(folder / f"{stem}.bin", request.document_tokens(split))
            tokens[stem] = bale[split].tokens
            continue
        rows = request.rows(split)
        parts = {stem: range(len(rows))}
        if split == "train" and request.val_tail:
            first = len(rows) - max(1, int(len(rows) * request.val_tail))
            parts = {stem: range(first), "val": range(first, len(rows))}
        if split == "train" and not parts[stem]:
            raise DataError(
                f"{bale.path}: {bale[split].tokens:,} train tokens are too few for sequences of "
                f"{rows.width}"
            )
        rows._warn_if_empty()
        for name, chosen in parts.items():
            write_file(folder / f"{name}.bin", request.row_tokens(split, rows, chosen))
            tokens[name] = len(chosen) * rows.width
    meta = {
        "vocab_size": bale.vocab_size,
        **{f"{stem}_tokens": count for stem, count in tokens.items()},
        "sequence_length": request.seq_len,
        "total_documents": sum(len(bale[split]) for split in stems),
        **({} if bale.dtype == "uint16" else {"dtype": bale.dtype}),
    }
    write_file(folder / "meta.json", [json.dumps(meta, indent=2).encode() + b"\n"])


def write_llmc(request: Request, folder: Path) -> None:
    bale = request.bale
    if bale.vocab_size > 2**31:
        raise ArgumentError(
            f"llm.c holds ids below 2^31, and this vocabulary has {bale.vocab_size:,}"
        )
    if bale.bos is None or bale.eos is not None:
        warn("llm.c puts its delimiter before each document: pack with it as --bos, and --eos none")
    name, size = re.sub(r"[^\w.-]", "-", bale.path.resolve().name), manifest.ID_BYTES[bale.dtype]
    for split, stem in _file_stems(bale.splits).items():
        pieces, total = request.document_tokens(split), bale[split].tokens
        rest = None
        for number, start in enumerate(range(0, total, LLMC_SHARD_TOKENS)):
            tokens = min(LLMC_SHARD_TOKENS, total - start)
            with created(folder / f"{name}_{stem}_{number:06}.bin") as output:
                output.write(struct.pack("<3i1012x", *_LLMC_KINDS[bale.dtype], tokens))
                room = tokens * size
                while room:
                    piece, rest = cut(
                        rest if rest is not None and size_of(rest) else next(pieces), room
                    )
                    output.write(piece)
                    room -= size_of(piece)
