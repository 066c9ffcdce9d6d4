"""What a pickle keeps of a store. Only the one that starts a worker has any credential."""

from collections.abc import Mapping
from multiprocessing.context import get_spawning_popen
from typing import Any

from tokbale.storage.remote.store import Store
from tokbale.storage.remote.stores import store_at
from tokbale.support.redaction import redacted_url, redacted_working_url

# The options that say where a store is, or which of the machine's own credentials to take.
_HARMLESS = (
    *("anon", "endpoint_url", "endpoint", "region_name", "profile", "requester_pays"),
    *("project", "account_name", "client_kwargs"),
)

# By what their pickles keep, so that a pickle which comes back to this process has its access.
_pickled_here: dict[str, Store] = {}


def kept_of(store: Store) -> tuple[str, dict[str, Any]]:
    """The arguments for `restored`."""
    if get_spawning_popen() is not None:
        return store.address, store.options
    kept = redacted_working_url(store.address).rstrip("/"), _harmless(store.options)
    _pickled_here[repr(kept)] = store
    return kept


def restored(address: str, options: dict[str, Any]) -> Store:
    return _pickled_here.get(repr((address, options))) or store_at(address, options)


def _harmless(options: Mapping[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for name, value in options.items():
        if name not in _HARMLESS:
            continue
        if isinstance(value, Mapping):
            kept[name] = _harmless(value)
        else:
            kept[name] = redacted_url(value) if isinstance(value, str) else value
    return kept
