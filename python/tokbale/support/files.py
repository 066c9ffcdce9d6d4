"""Small helpers for local files, and the hash of a JSON value."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokbale import _native

StrPath = str | os.PathLike[str]


def sync_folder(folder: Path) -> None:
    """Make renames in `folder` last, where the platform and file system have a way to."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_json(path: Path) -> Any:
    """None if the file is absent or torn."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def digest(value: object) -> str:
    """The SHA-256 of `value` as compact JSON with sorted keys."""
    return _native.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
