"""`manifest.json` as types. `docs/format.md` says what each key means."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, Literal

from msgspec import UNSET, UnsetType, field

from tokbale.format.settings import PackSettings
from tokbale.format.values import (
    Count,
    Dtype,
    Hash128,
    Hash256,
    IdFormat,
    ListedColumn,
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
# Sources of ready ids that are no records.
TokenFormat = Literal["megatron", "datatrove", "llmc", "bin", "npy", "documents"]


class Markers(Strict, frozen=True):
    """Each token as its text. Without a pad token, id 0 pads."""

    bos: str | None
    eos: str | None
    pad: str | None

    def described(self, ids: IdFormat) -> str:
        def shown(token: str | None, id: int | None) -> str:
            if id is None:
                return "none"
            return f"{token} ({id})" if token else f"none (id {id} stands in)"

        bos, eos, pad = map(shown, (self.bos, self.eos, self.pad), (ids.bos, ids.eos, ids.pad))
        return f"BOS {bos}, EOS {eos}, pad {pad}"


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
    format: SourceFormat | TokenFormat | None
    # Only a file on the Hub has these five.
    dataset: str | UnsetType = UNSET
    url: str | UnsetType = UNSET
    revision: str | UnsetType = UNSET
    license: str | UnsetType | None = UNSET
    # The file, folder or glob of the data set that was asked for. Format 1 did not record it.
    selection: str | UnsetType = UNSET
    segments: Sequence[SegmentEntry]


class BenchmarkEntry(Strict, frozen=True):
    # The file, folder, glob or URL as it was given, by which an append finds it again.
    name: str
    digest: Hash256
    texts: Positive
    # Those of its texts that have too few words.
    unchecked: Count


class ShardEntry(Strict, frozen=True):
    documents: Positive
    tokens: Positive
    documents_hash: Hash128
    # The name of its file of each kind.
    files: dict[str, str]
    line_offset: Count
    # What is to be added to the sources' numbers in its origins, if anything.
    source_offset: Positive | UnsetType = UNSET
    # Those in which some document has a value, if there are any.
    columns: list[ListedColumn] | UnsetType = UNSET


class SplitEntry(Strict, frozen=True, kw_only=True):
    documents: Count
    tokens: Count
    # None if the bale did not record it.
    text_bytes: Count | None
    shards: Sequence[ShardEntry]

    @classmethod
    def of(cls, shards: Sequence[ShardEntry], text_bytes: int | None) -> SplitEntry:
        return cls(
            documents=sum(shard.documents for shard in shards),
            tokens=sum(shard.tokens for shard in shards),
            text_bytes=text_bytes,
            shards=shards,
        )


class KeysEntry(Strict, frozen=True):
    """A file of the keys that later documents are compared with."""

    name: str
    holdout: Count | None
    # These two are as a shard's.
    line_offset: Count
    source_offset: Positive | UnsetType = UNSET


class EarlierSplit(Strict, frozen=True):
    shards: Count
    text_bytes: Count | None


class Version(Strict, frozen=True, kw_only=True):
    """The manifest before an append, with each list as its length."""

    fingerprint: Hash256
    read: Count
    dropped: dict[str, Count]
    skipped: Count
    dropped_reasoning: Positive | UnsetType = UNSET
    text_bytes: Count | None
    sources: Positive
    splits: dict[str, EarlierSplit]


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
    # Only if `pack` did not make it.
    made_by: Literal["merge", "import"] | UnsetType = UNSET
    settings: PackSettings
    # Only if those are not how all of its documents were made.
    has_other_settings: bool | UnsetType = UNSET
    # One for each digest in `settings.decontaminate`, if there are any.
    benchmarks: list[BenchmarkEntry] | UnsetType = UNSET
    columns: list[str] | UnsetType = UNSET
    read: Count
    dropped: dict[str, Count]
    skipped: list[str]
    # How many supervised messages had reasoning that the chat template left out, if any had.
    dropped_reasoning: Positive | UnsetType = UNSET
    # None if some documents came as ids.
    text_bytes: Count | None
    # The oldest first.
    earlier: list[Version] | UnsetType = UNSET
    sources: Sequence[SourceEntry]
    splits: Mapping[str, SplitEntry]
    # Only with dedup or a holdout, and only if they cover all of its documents.
    keys: list[KeysEntry] | UnsetType = UNSET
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
    def shards(self) -> Iterator[ShardEntry]:
        return (shard for split in self.splits.values() for shard in split.shards)

    @property
    def side_kinds(self) -> tuple[str, ...]:
        """Which of `mask` and `pairs` every shard has. Format 1 gives neither a meaning."""
        first = next(self.shards, None)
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
        """The shard as the extension takes it, with its files of those kinds."""
        files = {kind: self.listed_file(shard.files[kind]) for kind in kinds}
        counts = shard.documents, shard.tokens, shard.documents_hash
        return ListedShard(*counts, files, shard.columns or [], shard.source_offset or 0)
