"""Any other URL, through fsspec and the credentials that its back ends find by themselves."""

from collections.abc import Generator, Mapping
from typing import Any

import fsspec

from tokbale.errors import ArgumentError, DataError, MissingExtraError, require
from tokbale.sources import listing, remote
from tokbale.sources.base import CHUNK_BYTES, Source
from tokbale.support import files
from tokbale.support.redaction import redacted

_VERSION_KEYS = ("ETag", "etag", "md5Hash", "generation", "LastModified", "mtime")
_PACKAGES = {
    "s3": "s3fs",
    "s3a": "s3fs",
    "gs": "gcsfs",
    "gcs": "gcsfs",
    "az": "adlfs",
    "abfs": "adlfs",
}


def _stamp(url: str, info: Mapping[str, Any]) -> str | None:
    """Hashed with the URL, because an ETag is only unique for one address."""
    version = [str(info[key]) for key in _VERSION_KEYS if info.get(key)]
    return files.digest([url, info.get("size"), version]) if version else None


class StoredFile(remote.RemoteFile):
    def __init__(self, name: str, system: Any, path: str, info: Mapping[str, Any]) -> None:
        super().__init__(name, info.get("size"), _stamp(name, info))
        self._system, self._path, self._etag = system, path, info.get("ETag")

    def request(self, start: int, stop: int | None) -> Generator[tuple[int, bytes], None, None]:
        self._system.invalidate_cache(self._path)
        with self._system.open(self._path, "rb", cache_type="none") as file:
            _refuse_change(self.name, self._etag, getattr(file, "details", {}).get("ETag"))
            # Requests grow, so that a small limit fetches little and a whole file needs few.
            size = 4 * CHUNK_BYTES
            file.seek(start)
            while chunk := file.read(size if stop is None else stop - start):
                yield start, chunk
                start, size = start + len(chunk), min(2 * size, 1 << 24)


class HttpFile(remote.RemoteFile):
    def __init__(self, url: str, info: Mapping[str, Any]) -> None:
        super().__init__(redacted(url), info.get("size"), _stamp(url, info))
        self._url, self._etag = url, info.get("ETag")

    def request(self, start: int, stop: int | None) -> Generator[tuple[int, bytes], None, None]:
        from fsspec.implementations.http import HTTPStreamFile

        system = _http()
        session = fsspec.asyn.sync(system.loop, system.set_session)
        headers = remote.range_header(start, stop)
        with HTTPStreamFile(
            system, self._url, loop=system.loop, session=session, headers=headers
        ) as file:
            _refuse_change(self.name, self._etag, file.r.headers.get("ETag"))
            yield from remote.positioned(
                start if file.r.status == 206 else 0, iter(lambda: file.read(CHUNK_BYTES), b"")
            )


def _refuse_change(name: str, known: str | None, found: str | None) -> None:
    if known and found and known != found:
        raise DataError(f"{name}: it changed while it was being read. Pack again with --overwrite")


def _http() -> Any:
    # aiohttp would otherwise end every download after five minutes.
    timeout = require("aiohttp", "reading http URLs").ClientTimeout(sock_connect=60, sock_read=60)
    return fsspec.filesystem("http", client_kwargs={"timeout": timeout, "trust_env": True})


def find(url: str, notify: listing.Notify) -> list[Source]:
    name, scheme = redacted(url), url.partition("://")[0].lower()
    try:
        if scheme in ("http", "https"):
            return [HttpFile(url, remote.retried(lambda: _http().info(url)))]
        if scheme in _PACKAGES:
            require(_PACKAGES[scheme], f"reading {scheme} URLs")
        system, path = _open_system(url, name)
        return remote.retried(lambda: _stored(name, system, path, notify))
    except Exception as error:
        raise remote.explained(name, error) from None


def _open_system(url: str, name: str) -> tuple[Any, str]:
    try:
        system, path = fsspec.core.url_to_fs(url)
    except ImportError as error:
        raise MissingExtraError(f"{name}: {error}") from None
    except ValueError as error:
        raise ArgumentError(f"{name}: {redacted(str(error))}") from None
    system.invalidate_cache()
    return system, path


def _stored(name: str, system: Any, path: str, notify: listing.Notify) -> list[Source]:
    if listing.is_glob(path):
        root, found = listing.fixed_part(path), system.glob(path, detail=True)
    elif (info := system.info(path))["type"] == "directory":
        root, found = path.rstrip("/") + "/", system.find(path, detail=True)
    else:
        return [StoredFile(name, system, path, info)]
    shown = listing.fixed_part(name).rstrip("/") + "/"
    relative = [
        key[len(root) :]
        for key, info in found.items()
        if info["type"] != "directory" and key[-1] != "/"
    ]
    chosen = listing.data_files(name, shown, relative, notify)
    return [StoredFile(shown + key, system, root + key, found[root + key]) for key in chosen]
