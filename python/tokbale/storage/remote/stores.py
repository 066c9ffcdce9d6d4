"""The kind of store that a URL needs."""

from collections.abc import Mapping
from typing import Any

from tokbale.errors import ArgumentError
from tokbale.net.systems import scheme_of
from tokbale.storage.remote.store import Store


def store_at(url: str, options: Mapping[str, Any] | None = None) -> Store:
    """Each kind is imported only when needed, since its libraries take a while to load."""
    if not isinstance(options, Mapping | None):
        raise ArgumentError(f"storage_options must be a dict, not a {type(options).__name__}")
    scheme, options = scheme_of(url), options or {}
    if scheme in ("http", "https"):
        from tokbale.storage.remote.web import WebStore

        return WebStore(url, options)
    if scheme == "hf":
        from tokbale.storage.remote.hub import HubStore

        return HubStore.pinned(url, options)
    from tokbale.storage.remote.bucket import Bucket

    return Bucket(url, options)
