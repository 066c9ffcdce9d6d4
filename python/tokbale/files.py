"""Writing so that a crash leaves the old file or the new one, and the cache of local facts."""

import hashlib
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from tokbale.errors import warn

StrPath = str | os.PathLike[str]


def replace(path: Path, content: bytes, *, sync: bool = True) -> None:
    partial = path.with_name(f"{os.urandom(8).hex()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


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


def sha256_of(path: Path) -> str:
    hasher = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 18):
            hasher.update(chunk)
    return hasher.hexdigest()


def digest(value: object) -> str:
    """The SHA-256 of `value` as compact JSON with sorted keys."""
    return hashlib.sha256(
        json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def cache_path(kind: str, key: object) -> Path | None:
    """A place for what can be worked out again. None if there is nowhere to keep it."""
    try:
        named = os.environ.get("TOKBALE_CACHE")
        root = named or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tokbale")
        folder = Path(root, kind)
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder / digest(key)


def recall(kind: str, key: object) -> Any:
    path = cache_path(kind, key)
    return read_json(path) if path else None


def remember(kind: str, key: object, value: object) -> None:
    if path := cache_path(kind, key):
        with suppress(OSError):
            replace(path, json.dumps(value).encode(), sync=False)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def try_lock(file: IO[bytes]) -> bool:
    """False if another process holds it. The lock ends when the file is closed."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError as error:
        warn(f"{file.name} cannot be locked ({error.strerror}): run only one job there at a time")
    return True
