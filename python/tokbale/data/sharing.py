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
    """What `make` gives for the table's path, or for None where it is to stay in memory."""
    if documents.bale and len(documents) >= _SHARED_FROM_DOCUMENTS:
        try:
            return make(cache.path_for(topic, [_native.version, *key()]))
        except FileError as error:
            warn(f"{_NAMES[topic]} is kept in memory, not shared ({error}). Set TOKBALE_CACHE")
    return make(None)
