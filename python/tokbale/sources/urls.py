"""Any other URL, through fsspec and the credentials that its back ends find by themselves."""

import posixpath
from collections.abc import Mapping
from typing import Any

from tokbale.errors import ArgumentError, FileError
from tokbale.net import retrying, systems
from tokbale.sources import globs, listing, remote
from tokbale.sources.base import CHUNK_BYTES, Source
from tokbale.support import files
from tokbale.support.files import Url, is_glob
from tokbale.support.redaction import redacted
from tokbale.support.terminal import Notify

# What fsspec knows of a file. Each back end adds keys of its own.
Info = Mapping[str, Any]

_STAMP_KEYS = ("ETag", "etag", "md5Hash", "generation", "LastModified", "mtime")
# What tells one version of a file from another, the surest first.
_VERSION_KEYS = (
    "generation",
    "ETag",
    "etag",
    "md5Hash",
    "LastModified",
    "Last-Modified",
    "last_modified",
    "mtime",
    "modify",
)
_MOST_REQUEST_BYTES = 16 << 20


def _stamp(url: str, info: Info) -> str | None:
    """Hashed with the URL, because an ETag is only unique for one address."""
    version = [str(info[key]) for key in _STAMP_KEYS if info.get(key)]
    return files.digest([url, info.get("size"), version]) if version else None


class StoredFile(remote.RemoteFile):
    def __init__(self, name: str, system: Any, path: str, info: Info, notify: Notify) -> None:
        # Google Cloud Storage lists such an object's compressed size, and gives it decompressed.
        self._is_encoded = info.get("contentEncoding") == "gzip"
        self._listed_size = info.get("size")
        size = None if self._is_encoded else self._listed_size
        super().__init__(name, size, _stamp(name, info), notify)
        self._system, self._path = system, path
        self._versions = {key: info[key] for key in _VERSION_KEYS if info.get(key)}

    def request(self, start: int, stop: int | None) -> remote.Placed:
        if self._is_encoded:
            yield 0, self._decoded()
            return
        self._system.invalidate_cache(self._path)
        with self._system.open(self._path, "rb", cache_type="none") as file:
            # s3fs ties every read of an open file to the ETag that it opened. Others do not.
            is_tied = "s3" in self._system.protocol and "ETag" in getattr(file, "details", ())
            if is_tied:
                self._check(file.details)
            # Requests grow, so that a small limit fetches little and a whole file needs few.
            size = 4 * CHUNK_BYTES
            file.seek(start)
            while stop is None or start < stop:
                try:
                    chunk = file.read(size if stop is None else stop - start)
                finally:
                    if not is_tied:
                        self._check(self._current_info())
                if not chunk:
                    return
                yield start, chunk
                start, size = start + len(chunk), min(2 * size, _MOST_REQUEST_BYTES)
                if start == self.length:
                    return

    def _decoded(self) -> bytes:
        """The whole of an object that is stored compressed, since its ranges cannot be decoded."""
        content: bytes = self._system.cat_file(self._path)
        self._check(self._current_info())
        if len(content) == self._listed_size and not content.startswith(b"\x1f\x8b"):
            raise FileError(
                f"{self.name}: it is stored with Content-Encoding: gzip, and arrives cut to its "
                "compressed size. Download it first"
            )
        return content

    def _current_info(self) -> Info:
        self._system.invalidate_cache(self._path)
        info: Info = self._system.info(self._path)
        return info

    def _check(self, now: Info) -> None:
        if now.get("size") != self._listed_size:
            raise self.changed(f"it had {self._listed_size} bytes and has {now.get('size')}")
        key = next((key for key in self._versions if now.get(key)), None)
        if key and now[key] != self._versions[key]:
            raise self.changed(f"its {key} was {self._versions[key]} and is {now[key]}")


def find(
    url: str, notify: Notify, output: Url | None = None, is_benchmark: bool = False
) -> list[Source]:
    """It stays out of the folder `output`. A benchmark's files may be named for several splits."""
    name, scheme = redacted(url), systems.scheme_of(url)
    if scheme in ("http", "https"):
        from tokbale.sources import web

        return [web.find(url, notify)]
    try:
        system, path = systems.open_system(url)
        return retrying.retried(
            lambda: _stored(name, system, path, notify, output, is_benchmark), name, notify
        )
    except Exception as error:
        raise retrying.explained(name, error) from None


def _stored(
    name: str, system: Any, path: str, notify: Notify, output: Url | None, is_benchmark: bool
) -> list[Source]:
    def is_output(url: str) -> bool:
        return output is not None and f"{url}/".startswith(f"{redacted(output)}/")

    if is_output(name):
        raise ArgumentError(f"{name}: it lies in the output folder. Pack into another")
    if is_glob(path) and not system.exists(path):
        root, shown = listing.fixed_part(path), listing.fixed_part(name)
        found = _matched(system, path.rstrip("/"), only_folders=name.endswith("/"))
    elif (info := system.info(path))["type"] == "directory":
        root, shown = path.rstrip("/") + "/", name.rstrip("/") + "/"
        found = system.find(path, detail=True)
    else:
        return [StoredFile(name, system, path, info, notify)]
    relative = [
        key[len(root) :]
        for key, info in found.items()
        if info["type"] != "directory"
        and key[-1] != "/"
        and not is_output(shown + key[len(root) :])
    ]

    def located(key: str) -> str:
        return posixpath.normpath(root + key) if key.startswith("../") else root + key

    def names_in(folder: str) -> list[str]:
        listed = system.ls(located(folder).rstrip("/") or root, detail=False)
        return [posixpath.basename(each.rstrip("/")) for each in listed]

    chosen = listing.data_files(
        name,
        shown,
        relative,
        notify,
        lambda key: system.cat_file(located(key)),
        names_in,
        is_one_split=is_benchmark,
    )
    return [
        StoredFile(shown + key, system, root + key, found[root + key], notify) for key in chosen
    ]


def _matched(system: Any, pattern: str, only_folders: bool) -> dict[str, Info]:
    """The files that a glob names, and all below the folders that it names."""
    found: dict[str, Info] = {}
    listed: set[str] = set()
    for path, info in sorted(system.glob(globs.normalised(pattern), detail=True).items()):
        if info["type"] != "directory":
            if not only_folders:
                found[path] = info
        elif listed.isdisjoint(globs.folders_above(path)):
            listed.add(path.rstrip("/"))
            found |= system.find(path, detail=True)
    return found
