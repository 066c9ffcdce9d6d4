"""Small helpers for local files, and the hash of a JSON value."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokbale import _native
from tokbale.errors import ArgumentError
from tokbale.support.redaction import redacted_url

StrPath = str | os.PathLike[str]

# One letter would be a drive. `Path` keeps only one of a URL's two slashes.
_URL_START = re.compile(r"(?P<scheme>[A-Za-z][\w+.:-]+):(?P<slashes>//?)", re.ASCII)


class Url(str):
    """A folder or file in a store, with no credential. It is joined to a name as a `Path` is."""

    @classmethod
    def shown(cls, address: str) -> "Url":
        return cls(redacted_url(address).rstrip("/"))

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self}/{name}") if name else self

    @property
    def parent(self) -> "Url":
        return Url(self.rpartition("/")[0])

    @property
    def name(self) -> str:
        return self.rpartition("/")[2]


def url_in(given: StrPath) -> str | None:
    """The URL that a user means, with any credential that it has. None for a local path."""
    name = os.fspath(given)
    start = _URL_START.match(name)
    if start is None or start["scheme"].lower() == "file":
        return None
    if start["slashes"] == "//" or _is_protocol(start["scheme"]):
        return f"{start['scheme']}://{name[start.end() :]}"
    return None


def local_path(given: StrPath) -> Path:
    """A path as a user spelled it, with `~` or `file://`. Any other URL is refused."""
    if url := url_in(given):
        raise ArgumentError(
            f"{redacted_url(url)}: it is a URL, and this takes only a local folder. "
            "Use one, and copy that to or from there"
        )
    return Path(local_name(os.fspath(given)))


def local_name(name: str) -> str:
    """A local path or glob with its `~` or `file://` spelled out, and nothing else changed."""
    start = _URL_START.match(name)
    if start and start["scheme"].lower() == "file":
        name = name[start.end() :] if start["slashes"] == "//" else name[start.end() - 1 :]
        # As in `file:///C:/data`.
        if name.startswith("/") and os.path.splitdrive(name[1:])[0]:
            name = name[1:]
    return os.path.expanduser(name)


def with_slashes(path: str) -> str:
    """A local path as every system spells it, so that names match and sort alike on all."""
    return path.replace(os.sep, "/")


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def _is_protocol(scheme: str) -> bool:
    import fsspec

    return scheme.lower() in fsspec.available_protocols()


def is_system_file(name: str) -> bool:
    """Whether a desktop or file system puts it into folders by itself."""
    return bool(
        re.fullmatch(r"\.DS_Store|\._.+|Thumbs\.db|desktop\.ini|\.nfs\w+|lost\+found", name)
    )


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


def digest(value: object) -> str:
    """The SHA-256 of `value` as compact JSON with sorted keys."""
    return _native.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())
