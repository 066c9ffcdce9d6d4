"""Tables that one process works out for many documents, and that the others on its machine map."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tokbale import _native
from tokbale.data.stores import DocumentStore
from tokbale.errors import FileError, warn
from tokbale.storage import cache

T = TypeVar("T")

# A table for fewer documents takes milliseconds, and is not worth a file.
_SHARED_FROM_DOCUMENTS = 50_000
_NAMES = {"plans": "the layout's plan", "views": "the view's table"}


def shared(
    topic: str,
    documents: DocumentStore,
    key: Callable[[], list[object]],
    make: Callable[[Path | None], T],
) -> T:
    """Calls `make` with the table's path in the cache, or with None to keep it in memory.

    `topic` is the cache's folder. `key` is called only if a path is needed, since it may be slow.
    """
    if documents.bale and len(documents) >= _SHARED_FROM_DOCUMENTS:
        try:
            return make(cache.path_for(topic, [_native.version, *key()]))
        except FileError as error:
            warn(f"{_NAMES[topic]} is kept in memory, not shared ({error}). Set TOKBALE_CACHE")
    return make(None)
