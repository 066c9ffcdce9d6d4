"""What an import is made of: sources, each cut into pieces that give a shard."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from tokbale import _native
from tokbale.errors import DataError
from tokbale.format.manifest import SourceEntry, SourceFormat, TokenFormat
from tokbale.format.values import ListedShard, Strict
from tokbale.packing import assembly
from tokbale.packing.host import Host
from tokbale.sources.base import Source

# A piece holds the bounds of its documents in memory.
_MOST_PIECE_DOCUMENTS = 1 << 21


class Imported(Strict, frozen=True):
    """The account of one piece. Rust's type of this name says what each count means."""

    shard: ListedShard | None
    read: int
    dropped: dict[str, int]
    lines: int
    with_inner_marker: int
    markers: int
    starts_open: bool
    ends_open: bool


class TokenFile(Strict, frozen=True):
    """Bare ids after a header."""

    name: str
    header_bytes: int
    tokens: int
    dtype: str


# It is given what writes its shard, and what opens the sources that only Python can.
Piece = Callable[[_native.Import, Host], object]


class Incoming(NamedTuple):
    source: Source
    format: SourceFormat | TokenFormat | None
    pieces: Sequence[Piece]
    # Whether its tokens go on from those of the source before it.
    continues: bool = False

    @property
    def entry(self) -> SourceEntry:
        return assembly.source_entry(self.source, [], self.format)


def even_cuts(count: int, size: int, piece_bytes: int) -> list[tuple[int, int]]:
    """`count` things that take `size` bytes in all, as runs of about `piece_bytes`."""
    pieces = min(-(-size // piece_bytes) or 1, count)
    return list(pairwise(count * number // (pieces or 1) for number in range(pieces + 1)))


def document_cuts(count: int, size: int, piece_bytes: int) -> list[tuple[int, int]]:
    least = -(-count // _MOST_PIECE_DOCUMENTS)
    return even_cuts(count, max(size, least * piece_bytes), piece_bytes)


def inconsistent(name: object, problem: str) -> DataError:
    return DataError(f"{name}: {problem}. The file is cut or damaged, or is not what its name says")
