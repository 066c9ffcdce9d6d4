"""The types that everything saved is made of."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct, field

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[int, Meta(ge=1, le=2**63 - 1)]
TokenId = Annotated[int, Meta(ge=0, lt=2**32)]
VocabSize = Annotated[int, Meta(ge=1, le=2**32)]
Hash128 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Hash256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]

Dtype = Literal["uint16", "uint32"]
ID_BYTES = {"uint16": 2, "uint32": 4}

ColumnType = Literal["bool", "int64", "uint64", "float64", "text"]

Json: TypeAlias = "str | int | float | bool | list[Json] | dict[str, Json] | None"


class Strict(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """A struct that is never changed, and that refuses a key it does not know.

    None is part of a cycle, so the garbage collector is spared a large manifest's many entries.
    """


class IdFormat(Strict, frozen=True):
    """How a set of documents is stored, and what fills the rest of a row."""

    dtype: Dtype
    bos: int | None
    eos: int | None
    pad: int

    @property
    def marker_count(self) -> int:
        """How many tokens of each document are markers."""
        return (self.bos is not None) + (self.eos is not None)


class ListedFile(Strict, frozen=True):
    """A file with what vouches for it, as the extension writes and checks it."""

    name: str
    bytes: Count
    algorithm: Literal["blake3", "sha256"]
    hash: str


class ListedColumn(Strict, frozen=True):
    """A column's section of a shard's file."""

    name: str
    # Those that all of its values fit, the preferred one first.
    types: Annotated[list[ColumnType], Meta(min_length=1)]
    # How many documents have one.
    values: Positive
    bytes: Positive


class ListedShard(Strict, frozen=True):
    """A shard as the extension writes, opens and checks it. `files` has one of each kind."""

    documents: Count
    tokens: Count
    documents_hash: str
    files: dict[str, ListedFile]
    columns: list[ListedColumn] = field(default_factory=list)
    source_offset: Count = 0
