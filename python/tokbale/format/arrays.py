"""The manifest of an `npy` export, as types. `docs/export.md` says what each key means."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tokbale.format import consistency
from tokbale.format.values import Count, Dtype, Hash256, Positive, TokenId, VocabSize

FORMAT = "tokbale-arrays"
VERSION = 1


class ArrayRules(Struct, frozen=True):
    """What a reader may hold the ids to: the arguments of `kernels.validate`."""

    bos: TokenId | None
    pad: TokenId | None


class ArrayEntry(Struct, frozen=True):
    documents: Count
    windows: Count
    text_tokens: Count
    complete_story_windows: Count
    documents_fingerprint: Hash256
    array_sha256: Hash256
    checks: ArrayRules


class ArraysManifest(Struct, frozen=True, kw_only=True):
    format: str
    format_version: int
    checksum: Hash256
    dataset: str | None
    source: str | None
    revision: str | None
    license: str | None
    # The bale's settings, which here are only for people to read.
    selection: Any
    tokenizer_source: str
    tokenizer_sha256: Hash256
    tokenizer_train_documents: Count | None
    max_length: Positive
    layout: str
    shuffle_seed: int | None
    vocab_size: VocabSize
    dtype: Dtype
    bos: TokenId | None
    eos: TokenId | None
    pad: TokenId
    fingerprint: Hash256
    splits: dict[str, ArrayEntry]


def problems(manifest: ArraysManifest) -> Iterator[str]:
    yield from consistency.split_name_problems(manifest.splits)
    all_ids = [{"bos": manifest.bos, "eos": manifest.eos, "pad": manifest.pad}]
    for split in manifest.splits.values():
        all_ids.append({"bos": split.checks.bos, "pad": split.checks.pad})
    for ids in all_ids:
        yield from consistency.id_problems(manifest.dtype, manifest.vocab_size, ids)
