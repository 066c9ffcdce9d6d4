"""Writes exported files, leaving the copying to the kernel where the bytes are a shard's own."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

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


class Output:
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
            # This shares the blocks, on the file systems that can. Others may refuse it outright.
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
            raise BaleError(f"{span.path}: the file is shorter than the manifest says")


@contextmanager
def created(path: Path) -> Iterator[Output]:
    with path.open("xb") as file:
        yield Output(file)
        file.flush()
        os.fsync(file.fileno())


def write_file(path: Path, *parts: Iterable[Piece]) -> None:
    with created(path) as output:
        for pieces in parts:
            for piece in pieces:
                output.write(piece)
