"""The manifest of an `npy` export, as types. `docs/export.md` says what each key means."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from tokbale.format import consistency
from tokbale.format.values import Count, Dtype, Hash256, Positive, TokenId, VocabSize

FORMAT = "tokbale-arrays"
# Only an export with masks has version 2, so that an older reader cannot overlook them.
PLAIN_VERSION, VERSION = 1, 2
# A split's name with this is the name of its mask's array. No split has a dot in its name.
MASK_SUFFIX = ".mask"
# The `layout` of a mixture. Its rows do not follow one another, whatever its members' layouts are.
MIXTURE_LAYOUT = "mixture"


class ArrayRules(Struct, frozen=True):
    """What a reader may hold the ids to: the arguments of `kernels.validate`."""

    bos: TokenId | None
    pad: TokenId | None


class ArrayEntry(Struct, frozen=True):
    """Only a mixture has None for what describes documents."""

    documents: Count | None
    windows: Count
    text_tokens: Count | None
    complete_story_windows: Count | None
    documents_fingerprint: Hash256 | None
    array_sha256: Hash256
    checks: ArrayRules
    mask_sha256: Hash256 | UnsetType = UNSET


class MemberEntry(Struct, frozen=True):
    """Documents that a mixture draws on. Arrays have only their count and their layout."""

    dataset: str | None
    source: str | None
    revision: str | None
    license: str | None
    fingerprint: Hash256 | None
    split: str | None
    documents: Count
    layout: str


class ArraysManifest(Struct, frozen=True, kw_only=True):
    format: str
    format_version: int
    checksum: Hash256
    dataset: str | None
    source: str | None
    revision: str | None
    license: str | None
    # The bale's settings or the mixture's, which here are only for people to read.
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
    # None only for a mixture whose members differ in it.
    pad: TokenId | None
    fingerprint: Hash256
    # Only for a mixture.
    members: list[MemberEntry] | UnsetType = UNSET
    splits: dict[str, ArrayEntry]

    @property
    def hashes(self) -> dict[str, str]:
        """The SHA-256 of each array's file, by the array's name."""
        hashes = {}
        for name, split in self.splits.items():
            hashes[name] = split.array_sha256
            if split.mask_sha256 is not UNSET:
                hashes[name + MASK_SUFFIX] = split.mask_sha256
        return hashes


def problems(manifest: ArraysManifest) -> Iterator[str]:
    yield from consistency.split_name_problems(manifest.splits)
    for name, split in manifest.splits.items():
        if manifest.format_version > PLAIN_VERSION and split.mask_sha256 is UNSET:
            yield f"the split {name} has no mask"
    all_ids = [{"bos": manifest.bos, "eos": manifest.eos, "pad": manifest.pad}]
    for split in manifest.splits.values():
        all_ids.append({"bos": split.checks.bos, "pad": split.checks.pad})
    for ids in all_ids:
        yield from consistency.id_problems(manifest.dtype, manifest.vocab_size, ids)
