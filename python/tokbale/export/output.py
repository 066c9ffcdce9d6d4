"""Writes exported files, leaving the copying to the kernel where the bytes are a shard's own."""

from __future__ import annotations

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from tokbale.errors import BaleError
from tokbale.support.buffers import Array, as_bytes

_STEP_BYTES = 1 << 24


class Span(NamedTuple):
    """Bytes `start` to `stop` of a file."""

    path: Path
    start: int
    stop: int


Piece = bytes | Array | Span


def size_of(piece: Array | Span) -> int:
    return piece.stop - piece.start if isinstance(piece, Span) else piece.nbytes


def cut(piece: Array | Span, size: int) -> tuple[Array | Span, Array | Span]:
    """The first `size` bytes, and the rest."""
    if isinstance(piece, Span):
        middle = min(piece.start + size, piece.stop)
        return piece._replace(stop=middle), piece._replace(start=middle)
    return as_bytes(piece)[:size], as_bytes(piece)[size:]


def chunks(pieces: Iterable[Array | Span]) -> Iterator[bytes]:
    """Their bytes, cut at the same places however they were divided into pieces."""
    held = bytearray()
    for piece in pieces:
        rest = piece
        while size_of(rest) > 0:
            taken, rest = cut(rest, _STEP_BYTES - len(held))
            held += _bytes_of(taken)
            if len(held) == _STEP_BYTES:
                yield bytes(held)
                held.clear()
    yield bytes(held)


def _bytes_of(piece: Array | Span) -> bytes:
    if not isinstance(piece, Span):
        return piece.tobytes()
    with open(piece.path, "rb") as file:
        file.seek(piece.start)
        return file.read(size_of(piece))


def contents(piece: Piece) -> Iterator[memoryview]:
    """Its bytes, with a shard's read a step at a time."""
    if not isinstance(piece, Span):
        yield memoryview(piece) if isinstance(piece, bytes) else as_bytes(piece).data
        return
    for start in range(piece.start, piece.stop, _STEP_BYTES):
        step = Span(piece.path, start, min(start + _STEP_BYTES, piece.stop))
        content = _bytes_of(step)
        if len(content) != size_of(step):
            raise _too_short(piece)
        yield memoryview(content)


def _too_short(span: Span) -> BaleError:
    return BaleError(f"{span.path}: the file is shorter than the manifest says")


class Output(Protocol):
    """A file that is written once, from its start to its end."""

    def write(self, piece: Piece) -> None: ...


class NewFolder(ABC):
    """Where the writers put an export's files, on a disk or in a store. A name may have a slash."""

    @abstractmethod
    def created(self, name: str, size: int = 0) -> AbstractContextManager[Output]:
        """Give the `size` of a file that may be huge, since a store takes only so many parts."""

    @abstractmethod
    def write_record(self) -> None:
        """Adds the file that proves the others tokbale's."""

    def fill(self, write: Callable[[NewFolder], None]) -> None:
        """`write` makes the files. It may be called again, and must then make the same."""
        write(self)

    def write(self, name: str, *parts: Iterable[Piece], size: int = 0) -> None:
        with self.created(name, size) as output:
            for pieces in parts:
                for piece in pieces:
                    output.write(piece)


class _LocalFile:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, piece: Piece) -> None:
        if isinstance(piece, Span):
            self._copy(piece)
        else:
            self._file.write(piece if isinstance(piece, bytes) else as_bytes(piece).data)

    def _copy(self, span: Span) -> None:
        self._file.flush()
        position = span.start
        with open(span.path, "rb") as source:
            if sys.platform == "linux":
                # This shares the blocks, on the file systems that can. Others may refuse it.
                with suppress(AttributeError, OSError):
                    while copied := os.copy_file_range(
                        source.fileno(),
                        self._file.fileno(),
                        min(span.stop - position, _STEP_BYTES),
                        position,
                    ):
                        position += copied
            source.seek(position)
            while chunk := source.read(min(span.stop - position, _STEP_BYTES)):
                position += self._file.write(chunk)
        if position != span.stop:
            raise _too_short(span)


@contextmanager
def created(path: Path) -> Iterator[Output]:
    with path.open("xb") as file:
        yield _LocalFile(file)
        file.flush()
        os.fsync(file.fileno())


def write_file(path: Path, *parts: Iterable[Piece]) -> None:
    with created(path) as output:
        for pieces in parts:
            for piece in pieces:
                output.write(piece)
