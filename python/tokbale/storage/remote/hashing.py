"""Checks a stored file that no bale lists, with no local disk."""

import hashlib

from tokbale.storage.remote.downloads import TRIES_FOR_SOUND_BYTES
from tokbale.storage.remote.folder import RemoteFolder
from tokbale.storage.remote.store import Store


def has_sha256(store: Store, name: str, size: int, sha256: str) -> bool:
    """`size` may be a little too low."""
    for _ in range(TRIES_FOR_SOUND_BYTES):
        hasher = hashlib.sha256()
        for piece in RemoteFolder(store, cache_bytes=0).pieces(name, size):
            hasher.update(piece)
        if hasher.hexdigest() == sha256:
            return True
    return False
