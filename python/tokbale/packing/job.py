"""What the extension is asked to do. Rust has a type of the same name and keys for each."""

from collections.abc import Sequence

from tokbale.format.manifest import SegmentEntry
from tokbale.format.settings import PackSettings
from tokbale.format.values import Strict


class Segment(Strict, frozen=True, kw_only=True):
    """A source, a run of whole lines of a JSONL file, or a run of row groups of a Parquet file."""

    source: int
    name: str
    # Without a path, Python opens the source.
    path: str | None
    # Without a format, name and content decide.
    format: str | None
    # It is made of Python's text, so `--encoding` is not about it.
    is_decoded: bool
    # In bytes, or for Parquet in rows.
    start: int
    end: int | None


class Extent(Strict, frozen=True):
    """How far a segment has been read, and the hash of the decompressed bytes so far."""

    blocks: int
    bytes: int
    xxh128: str
    complete: bool

    @classmethod
    def of(cls, read: SegmentEntry) -> "Extent":
        return cls(read.blocks, read.bytes, read.xxh128, read.complete)


class Recount(Strict, frozen=True):
    """What a segment holds, as it is read today."""

    format: str | None
    read: int
    bad: int
    # The records that fail a condition.
    unmet: int


class Resume(Strict, frozen=True):
    """How much of a segment the finished parts hold."""

    extent: Extent
    lines: int


class Unit(Strict, frozen=True, kw_only=True):
    index: int
    holdout: int | None
    segments: list[Segment]
    first_part: int
    resume: Resume | None
    # The number of the part before which a survey pauses. Only a job's last unit may have one.
    pause_at: int | None = None


class Job(Strict, frozen=True, kw_only=True):
    settings: PackSettings
    units: list[Unit]
    unit_bytes: int
    threads: int
    # Plain text that is full of this was meant to be divided at it.
    eos_text: str | None = None
    logs_drops: bool = False


class Kept(Strict, frozen=True):
    documents: int
    tokens: int

    def __add__(self, other: "Kept") -> "Kept":
        return Kept(self.documents + other.documents, self.tokens + other.tokens)


class Dealing(Strict, frozen=True):
    """How far a holdout has come."""

    records: int = 0
    last_hash: str = "0" * 32


class Progress(Strict, frozen=True):
    """What dealing and limits must know to go on after the finished parts."""

    # One for each split.
    kept: tuple[Kept, ...]
    # One for each holdout, if any has begun.
    dealing: tuple[Dealing, ...] = ()

    def plus(self, more: Sequence[Kept]) -> "Progress":
        return Progress(tuple(map(Kept.__add__, self.kept, more)), self.dealing)


# The names in these are taken from the work folder's path.


class KeyFile(Strict, frozen=True):
    holdout: int | None
    name: str


class KeyRun(Strict, frozen=True):
    """The records from `start` to `end` of a file of keys."""

    name: str
    start: int
    end: int
    # The number of the survey that the file is of. Without one, its documents are decided.
    survey: int | None


class OffsetFile(Strict, frozen=True):
    """A file of drops or of keys, with what is to be added to its origins."""

    name: str
    source_offset: int
    line_offset: int


class DropLog(Strict, frozen=True, kw_only=True):
    sources: list[str]
    drops: list[OffsetFile]
    keys: list[OffsetFile]
    memory: int
