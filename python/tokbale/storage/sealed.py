"""Typed values in files that carry their own hash: work files, and facts kept in the cache."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from tokbale import _native

T = TypeVar("T")


def write(path: Path, value: object, *, sync: bool = True) -> None:
    _native.write_sealed(path, _content_of(value), sync)


def read(path: Path, kind: type[T]) -> T | None:
    """None if the file is absent, torn, damaged or not of that kind."""
    return _value_in(_native.read_sealed(path), kind)


def encode(value: object) -> bytes:
    """The bytes that `write` gives a file."""
    content = _content_of(value)
    return _native.seal_of(content) + content


def decode(file: bytes, kind: type[T]) -> T | None:
    return _value_in(_native.unsealed(file), kind)


def is_sound(file: bytes) -> bool:
    return _native.unsealed(file) is not None


def _content_of(value: object) -> bytes:
    # msgspec's own JSON has no place for the lone surrogates that a file's name may hold.
    return json.dumps(msgspec.to_builtins(value)).encode()


def _value_in(content: bytes | None, kind: type[T]) -> T | None:
    if content is None:
        return None
    try:
        return msgspec.convert(json.loads(content), kind)
    except (ValueError, msgspec.ValidationError):
        return None
