"""From a path or URL, as a user gives it, to the folder that it names."""

from collections.abc import Mapping
from typing import Any

from tokbale.storage.folder import Folder
from tokbale.storage.readable import ReadableFolder
from tokbale.support.files import StrPath, local_path, url_in

DEFAULT_CACHE_BYTES = 20 * 10**9


def folder_at(
    given: StrPath,
    storage_options: Mapping[str, Any] | None = None,
    cache_bytes: int = DEFAULT_CACHE_BYTES,
    checks_reads: bool = False,
) -> ReadableFolder:
    """`storage_options` and `cache_bytes` are only for a URL, whose reads are always checked."""
    url = url_in(given)
    if url is None:
        return Folder(local_path(given), checks_reads)
    from tokbale.storage.remote.folder import RemoteFolder
    from tokbale.storage.remote.stores import store_at

    return RemoteFolder(store_at(url, storage_options), cache_bytes)
