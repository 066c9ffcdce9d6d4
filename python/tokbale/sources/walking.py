"""Lists the files of a local folder or glob."""

import glob
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from tokbale.sources import listing
from tokbale.sources.folders import leftovers
from tokbale.support.files import Url, is_glob, local_name, with_slashes


def covers(name: str, path: Path) -> bool:
    """Whether `name` is a local folder or glob that has a file at `path`, or would if one came."""
    name = local_name(name)
    real = Path(os.path.realpath(path))
    if os.path.isdir(name):
        return real.is_relative_to(os.path.realpath(name))
    root = listing.fixed_part(with_slashes(name))
    if not is_glob(name) or os.path.lexists(name) or not os.path.isdir(root or os.curdir):
        return False
    if not real.is_relative_to(os.path.realpath(root)):
        return False
    inside = real.relative_to(os.path.realpath(root))
    pattern = with_slashes(name[len(root) :]).rstrip("/")
    return _matches(pattern.split("/"), inside.parts)


def _matches(patterns: Sequence[str], names: Sequence[str]) -> bool:
    """Whether the steps of a glob lead to that path, or to a folder above it."""
    if not patterns:
        return True
    if patterns[0] == "**":
        return any(_matches(patterns[1:], names[start:]) for start in range(len(names) + 1))
    return bool(names) and fnmatch(names[0], patterns[0]) and _matches(patterns[1:], names[1:])


class Walker:
    """Lists local folders, and stays out of the folder `output`."""

    def __init__(self, output: Path | Url | None) -> None:
        self._output = os.path.realpath(output) if isinstance(output, Path) else None

    def listed(self, name: str) -> tuple[str, list[str]] | None:
        """A root and the paths from it, as `Tree` takes them. None if `name` is one file's."""
        if os.path.isdir(name):
            return name, list(self._walk(name, "", ()))
        if not is_glob(name) or os.path.lexists(name):
            return None
        root = listing.fixed_part(with_slashes(name))
        matches = glob.glob(name[len(root) :], root_dir=root or None, recursive=True)
        return root, list({path for match in matches for path in self._matched(root, match)})

    def _matched(self, root: str, match: str) -> Iterator[str]:
        match, path = with_slashes(match).rstrip("/"), os.path.join(root, match)
        if not os.path.isdir(path):
            if not self.is_output(path):
                yield match
        elif leftovers.folder_reason(os.path.basename(match)):
            yield f"{match}/"
        else:
            yield from self._walk(path, f"{match}/", ())

    def _walk(self, folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in above or self.is_output(real):
            return
        with os.scandir(folder) as scan:
            entries = list(scan)
        for entry in entries:
            if entry.is_symlink() and self.is_output(entry.path):
                continue
            if not entry.is_dir():
                yield prefix + entry.name
            elif leftovers.folder_reason(entry.name):
                # It may be huge, closed to us, or changing under a running job.
                yield f"{prefix}{entry.name}/"
            else:
                yield from self._walk(entry.path, f"{prefix}{entry.name}/", (*above, real))

    def is_output(self, path: str) -> bool:
        return bool(self._output) and (os.path.realpath(path) + os.sep).startswith(
            f"{self._output}{os.sep}"
        )
