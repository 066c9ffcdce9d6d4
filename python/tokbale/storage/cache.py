"""This machine's cache of what can be worked out again. Failing to keep it is never an error."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tokbale.storage import sealed
from tokbale.support.files import digest

T = TypeVar("T")


def folder_for(topic: str) -> Path:
    """The cache's folder for `topic`, which may not exist yet."""
    try:
        named = os.environ.get("TOKBALE_CACHE")
        root = named or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tokbale")
    except RuntimeError:
        import tempfile

        # A container's user may have no home.
        root = Path(tempfile.gettempdir(), "tokbale-cache")
    return Path(os.path.expanduser(root), topic).absolute()


def path_for(topic: str, key: object) -> Path | None:
    """None if there is nowhere to keep it."""
    try:
        folder = folder_for(topic)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder / digest(key)


def recall(topic: str, key: object, kind: type[T]) -> T | None:
    if path := path_for(topic, key):
        with suppress(OSError):
            return sealed.read(path, kind)
    return None


def remember(topic: str, key: object, value: object) -> None:
    if path := path_for(topic, key):
        with suppress(OSError):
            sealed.write(path, value, sync=False)
