"""Typed values in files that carry their own hash: work files, and facts kept in the cache."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from tokbale import _native

T = TypeVar("T")


def write(path: Path, value: object, *, sync: bool = True) -> None:
    # msgspec's own JSON has no place for the lone surrogates that a file's name may hold.
    _native.write_sealed(path, json.dumps(msgspec.to_builtins(value)).encode(), sync)


def read(path: Path, kind: type[T]) -> T | None:
    """None if the file is absent, torn, damaged or not of that kind."""
    content = _native.read_sealed(path)
    if content is None:
        return None
    try:
        return msgspec.convert(json.loads(content), kind)
    except (ValueError, msgspec.ValidationError):
        return None
