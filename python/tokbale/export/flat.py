"""Formats that are one run of tokens: nanoGPT's `bin`, and llm.c's shards."""

import json
import re
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from tokbale.errors import ArgumentError, DataError, warn
from tokbale.export.output import NewFolder, Span, cut, size_of
from tokbale.export.request import ExportRequest
from tokbale.format.values import ID_BYTES, IdFormat
from tokbale.support.buffers import Array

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
    tokens: Mapping[str, int],
    dtype: str,
    vocab_size: int,
    seq_len: int | None,
    documents: int | None,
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


def _why_uint32(vocab_size: int) -> str:
    if vocab_size > 2**16:
        return "because ids pass 65,535"
    return "because a member's arrays are wider than the uint16 that its ids would fit"


def warn_for_nanogpt(dtype: str, vocab_size: int) -> None:
    if dtype != "uint16":
        warn(
            f"these files are uint32, {_why_uint32(vocab_size)}. "
            "nanoGPT reads uint16 and would misread them"
        )
    elif vocab_size > NANOGPT_VOCAB_SIZE:
        warn(f"ids may pass what nanoGPT can embed. {nanogpt_advice(vocab_size)}")


def write_bin(request: ExportRequest, folder: NewFolder) -> None:
    manifest, stems = request.manifest, file_stems(request.splits)
    seq_len, val_tail = request.options.seq_len, request.options.val_tail
    warn_for_nanogpt(manifest.dtype, request.vocab_size)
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
            request.write_tokens(split, folder, f"{stem}.bin")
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
            tokens[name] = len(chosen) * rows.width
            size = tokens[name] * ID_BYTES[manifest.dtype]
            folder.write(f"{name}.bin", request.row_tokens(split, rows, chosen), size=size)
    documents = sum(len(request.splits[split]) for split in stems)
    meta = meta_text(tokens, manifest.dtype, request.vocab_size, seq_len, documents)
    folder.write(META, [meta])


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


def check_for_llmc(dtype: str, vocab_size: int, all_ids: Iterable[IdFormat]) -> None:
    """Refuses what its shards cannot hold, and warns of what its trainer does not expect."""
    if vocab_size > 2**31:
        raise ArgumentError(f"llm.c holds ids below 2^31, and this vocabulary has {vocab_size:,}")
    if dtype != "uint16":
        warn(
            f"these shards are uint32, {_why_uint32(vocab_size)}. "
            "llm.c's C trainer reads only uint16, and will refuse them"
        )
    if any(ids.bos is None or ids.eos is not None for ids in all_ids):
        warn("llm.c puts its delimiter before each document: pack with it as --bos, and --eos none")


def write_llmc_shards(
    folder: NewFolder, stem: str, dtype: str, pieces: Iterator[Array | Span], total: int
) -> None:
    """`pieces` hold `total` tokens."""
    rest = None
    for number, tokens in enumerate(_llmc_shard_sizes(total)):
        with folder.created(f"{stem}_{number:06}.bin") as output:
            output.write(LLMC_HEADER.pack(*LLMC_KINDS[dtype], tokens))
            room = tokens * ID_BYTES[dtype]
            while room:
                if rest is None or not size_of(rest):
                    rest = next(pieces)
                piece, rest = cut(rest, room)
                output.write(piece)
                room -= size_of(piece)


def first_of_several_shards(names: Collection[str]) -> list[str]:
    """Among an export's files, the first of each run of llm.c's shards that has a second."""
    seconds = [name for name in names if name.endswith("_000001.bin")]
    firsts = [name.removesuffix("1.bin") + "0.bin" for name in seconds]
    return [name for name in firsts if name in names]


def write_llmc(request: ExportRequest, folder: NewFolder) -> None:
    manifest, stems = request.manifest, file_stems(request.splits)
    check_for_llmc(manifest.dtype, request.vocab_size, [manifest.ids])
    path = request.folder.path
    # The name of a data set on the Hub has its commit after it.
    name = path.resolve().name if isinstance(path, Path) else path.name.partition("@")[0]
    name = re.sub(r"[^\w.-]", "-", name)
    for split in request.filled_splits():
        pieces, total = request.document_tokens(split), request.splits[split].tokens
        write_llmc_shards(folder, f"{name}_{stems[split]}", manifest.dtype, pieces, total)
