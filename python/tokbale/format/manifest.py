"""`manifest.json` as types. `docs/format.md` says what each key means."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Literal

from msgspec import UNSET, UnsetType, field

from tokbale.format.settings import PackSettings
from tokbale.format.values import (
    Count,
    Dtype,
    Hash128,
    Hash256,
    IdFormat,
    ListedFile,
    ListedShard,
    Positive,
    Strict,
    TokenId,
    VocabSize,
)

FORMAT = "tokbale"
VERSION = 2

# The kinds of file that all of a bale's shards have, or none.
SIDE_KINDS = ("mask", "pairs")

SourceFormat = Literal["jsonl", "json", "csv", "tsv", "wet", "text", "parquet", "arrow"]


class Markers(Strict, frozen=True):
    """Each token as its text. Without a pad token, id 0 pads."""

    bos: str | None
    eos: str | None
    pad: str | None

    def described(self, ids: IdFormat) -> str:
        roles = (("BOS", self.bos, ids.bos), ("EOS", self.eos, ids.eos), ("pad", self.pad, ids.pad))
        return ", ".join(
            f"{label} none" if id is None else f"{label} {token or 'id'} ({id})"
            for label, token, id in roles
        )


class TokenizerEntry(Strict, frozen=True):
    source: str
    trained_on: Count | None
    markers: Markers
    # Of `tokenizer.json`. The fingerprint covers this, whatever hash the list of files has.
    sha256: Hash256


class SegmentEntry(Strict, frozen=True):
    """What was read of a source from the byte `start` on, or in Parquet from that row."""

    start: Count
    lines: Count
    blocks: Count
    bytes: Count
    xxh128: Hash128
    complete: bool


class SourceEntry(Strict, frozen=True, kw_only=True):
    name: str
    size: Count | None
    holdout: Count | None
    # None if it was never read, or the bale did not record it.
    format: SourceFormat | None
    # Only a file on the Hub has these five.
    dataset: str | UnsetType = UNSET
    url: str | UnsetType = UNSET
    revision: str | UnsetType = UNSET
    license: str | UnsetType | None = UNSET
    # The file, folder or glob of the data set that was asked for. Format 1 did not record it.
    selection: str | UnsetType = UNSET
    segments: Sequence[SegmentEntry]


class ShardEntry(Strict, frozen=True):
    documents: Positive
    tokens: Positive
    documents_hash: Hash128
    # The name of its file of each kind.
    files: dict[str, str]
    line_offset: Count


class SplitEntry(Strict, frozen=True, kw_only=True):
    documents: Count
    tokens: Count
    # None if the bale did not record it.
    text_bytes: Count | None
    shards: Sequence[ShardEntry]


class FileEntry(Strict, frozen=True):
    algorithm: ClassVar[Literal["blake3", "sha256"]] = "blake3"

    bytes: Count
    hash: Hash256 = field(name="blake3")


class Manifest(Strict, frozen=True, kw_only=True):
    format: str
    format_version: int
    checksum: Hash256
    fingerprint: Hash256
    dtype: Dtype
    vocab_size: VocabSize
    bos: TokenId | None
    eos: TokenId | None
    pad: TokenId
    tokenizer: TokenizerEntry
    settings: PackSettings
    read: Count
    dropped: dict[str, Count]
    skipped: list[str]
    text_bytes: Count
    sources: Sequence[SourceEntry]
    splits: Mapping[str, SplitEntry]
    files: Mapping[str, FileEntry]

    @property
    def ids(self) -> IdFormat:
        return IdFormat(self.dtype, self.bos, self.eos, self.pad)

    @property
    def documents(self) -> int:
        return sum(split.documents for split in self.splits.values())

    @property
    def tokens(self) -> int:
        return sum(split.tokens for split in self.splits.values())

    @property
    def side_kinds(self) -> tuple[str, ...]:
        """Which of `mask` and `pairs` every shard has. Format 1 gives neither a meaning."""
        shards = (shard for split in self.splits.values() for shard in split.shards)
        first = next(shards, None)
        if first is None or self.format_version == 1:
            return ()
        return tuple(kind for kind in SIDE_KINDS if kind in first.files)

    @property
    def is_masked(self) -> bool:
        return "mask" in self.side_kinds

    @property
    def is_paired(self) -> bool:
        return "pairs" in self.side_kinds

    def listed_file(self, name: str) -> ListedFile:
        file = self.files[name]
        return ListedFile(name, file.bytes, file.algorithm, file.hash)

    def listed_shard(self, shard: ShardEntry, kinds: Iterable[str]) -> ListedShard:
        """With its files of those kinds."""
        files = {kind: self.listed_file(shard.files[kind]) for kind in kinds}
        return ListedShard(shard.documents, shard.tokens, shard.documents_hash, files)
