"""Globs over a remote listing, with the meaning that they have on a local disk."""

import re
from collections.abc import Iterable, Iterator

from tokbale.sources import listing


def normalised(pattern: str) -> str:
    """`**` crosses folders only as a whole part of a path. fsspec refuses it anywhere else."""
    parts = pattern.split("/")
    return "/".join(part if part == "**" else re.sub(r"\*+", "*", part) for part in parts)


def folders_above(path: str) -> Iterator[str]:
    return (path[: slash.start()] for slash in re.finditer("/", path))


def matching(pattern: str, paths: Iterable[str]) -> list[str]:
    """The files that `pattern` names, and all below the folders that it names.

    With a last slash it names only folders.
    """
    matches = listing.matcher(normalised(pattern.rstrip("/"))).match
    names_files = not pattern.endswith("/")
    return [
        path
        for path in paths
        if (names_files and matches(path)) or any(map(matches, folders_above(path)))
    ]
