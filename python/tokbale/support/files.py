"""Small helpers for local files, and the hash of a JSON value."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokbale import _native
from tokbale.errors import ArgumentError
from tokbale.support.redaction import redacted

StrPath = str | os.PathLike[str]

# One letter would be a drive. `Path` keeps only one of a URL's two slashes.
_URL_START = re.compile(r"(?P<scheme>[A-Za-z][\w+.:-]+):(?P<slashes>//?)", re.ASCII)


def local_path(given: StrPath) -> Path:
    """A path as a user spelled it, with `~` or `file://`. Any other URL is refused."""
    name = os.fspath(given)
    start = _URL_START.match(name)
    if start and start["scheme"].lower() == "file":
        name = name[start.end() :] if start["slashes"] == "//" else name[start.end() - 1 :]
    elif start and (start["slashes"] == "//" or _is_protocol(start["scheme"])):
        url = f"{start['scheme']}://{name[start.end() :]}"
        raise ArgumentError(
            f"{redacted(url)}: it is a URL, and only sources can be. "
            "Use a local folder, and copy that to or from there"
        )
    return Path(os.path.expanduser(name))


def _is_protocol(scheme: str) -> bool:
    import fsspec

    return scheme.lower() in fsspec.available_protocols()


def is_system_file(name: str) -> bool:
    """Whether a desktop or file system puts it into folders by itself."""
    return bool(re.fullmatch(r"\.DS_Store|\.nfs\w+|lost\+found", name))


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
