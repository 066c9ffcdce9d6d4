"""Formats that are one run of tokens: nanoGPT's `bin`, and llm.c's shards."""

import json
import re
import struct
from collections.abc import Collection, Mapping
from pathlib import Path

from tokbale.errors import ArgumentError, DataError, warn
from tokbale.export.output import created, cut, size_of, write_file
from tokbale.export.request import ExportRequest
from tokbale.format.values import ID_BYTES

META = "meta.json"
# What nanoGPT's `train.py` takes where it finds no `meta.pkl`.
NANOGPT_VOCAB_SIZE = 50_304

# The magic number, the version and the count of tokens.
LLMC_HEADER = struct.Struct("<3i1012x")
LLMC_HEADER_BYTES = LLMC_HEADER.size
LLMC_SHARD_TOKENS = 10**8
# The magic number and version for each dtype.
LLMC_KINDS = {"uint16": (20240520, 1), "uint32": (20240801, 7)}


def file_stems(splits: Collection[str]) -> dict[str, str]:
    """These trainers say `val`."""
    return {
        split: "val" if split == "validation" and "val" not in splits else split for split in splits
    }


def nanogpt_advice(vocab_size: int) -> str:
    """A `meta.pkl` would tell `train.py`, but without character tables it breaks `sample.py`."""
    return (
        f"nanoGPT needs a vocab_size of at least {vocab_size}. It reads no {META}, "
        f"and takes {NANOGPT_VOCAB_SIZE} unless you change that in its train.py"
    )


def meta_text(
    tokens: Mapping[str, int], dtype: str, vocab_size: int, seq_len: int | None, documents: int
) -> bytes:
    """`tokens` counts those of each file, by its stem."""
    meta = {
        "vocab_size": vocab_size,
        **{f"{stem}_tokens": count for stem, count in {"train": 0, "val": 0, **tokens}.items()},
        "sequence_length": seq_len,
        "total_documents": documents,
        **({} if dtype == "uint16" else {"dtype": dtype}),
    }
    return json.dumps(meta, indent=2).encode() + b"\n"


def write_bin(request: ExportRequest, folder: Path) -> None:
    manifest, stems = request.manifest, file_stems(request.splits)
    seq_len, val_tail = request.options.seq_len, request.options.val_tail
    if manifest.dtype != "uint16":
        warn(
            "these files are uint32, because ids pass 65,535. "
            "nanoGPT reads uint16 and would misread them"
        )
    elif request.vocab_size > NANOGPT_VOCAB_SIZE:
        warn(f"ids may pass what nanoGPT can embed. {nanogpt_advice(request.vocab_size)}")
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

    tokens = {}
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
    documents = sum(len(request.splits[split]) for split in stems)
    meta = meta_text(tokens, manifest.dtype, request.vocab_size, seq_len, documents)
    write_file(folder / META, [meta])


def _llmc_shard_sizes(total: int) -> list[int]:
    """llm.c stops at a shard of less than one batch, so the last two share a small remainder."""
    full, remainder = divmod(total, LLMC_SHARD_TOKENS)
    sizes = [LLMC_SHARD_TOKENS] * full
    if full and 0 < remainder < LLMC_SHARD_TOKENS / 10:
        shared = sizes.pop() + remainder
        sizes += [shared - shared // 2, shared // 2]
    elif remainder:
        sizes.append(remainder)
    return sizes


def write_llmc(request: ExportRequest, folder: Path) -> None:
    manifest = request.manifest
    if request.vocab_size > 2**31:
        raise ArgumentError(
            f"llm.c holds ids below 2^31, and this vocabulary has {request.vocab_size:,}"
        )
    if manifest.dtype != "uint16":
        warn(
            "these shards are uint32, because ids pass 65,535. "
            "llm.c's C trainer reads only uint16, and will refuse them"
        )
    if manifest.bos is None or manifest.eos is not None:
        warn("llm.c puts its delimiter before each document: pack with it as --bos, and --eos none")
    name = re.sub(r"[^\w.-]", "-", request.folder.path.resolve().name)
    size = ID_BYTES[manifest.dtype]
    stems = file_stems(request.splits)
    for split in request.filled_splits():
        pieces, rest = request.document_tokens(split), None
        for number, tokens in enumerate(_llmc_shard_sizes(request.splits[split].tokens)):
            with created(folder / f"{name}_{stems[split]}_{number:06}.bin") as output:
                output.write(LLMC_HEADER.pack(*LLMC_KINDS[manifest.dtype], tokens))
                room = tokens * size
                while room:
                    if rest is None or not size_of(rest):
                        rest = next(pieces)
                    piece, rest = cut(rest, room)
                    output.write(piece)
                    room -= size_of(piece)
