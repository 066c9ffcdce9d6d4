"""Turns what a user names into sources, in order."""

import glob
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tokbale.errors import ArgumentError, DataError, file_errors
from tokbale.sources import base, listing
from tokbale.sources.base import Source
from tokbale.sources.objects import DatasetRows, Items, Texts


class Finder:
    """`commits` pins Hub revisions, and gains those that are resolved here."""

    def __init__(
        self,
        fields: list[str],
        notify: listing.Notify,
        output: Path | None,
        commits: dict[str, str],
    ) -> None:
        self._fields, self._notify, self.commits = fields, notify, commits
        self._output = output and os.path.realpath(output)

    def find(self, given: Any) -> list[Source]:
        several = given if isinstance(given, list | tuple) else [given]
        if not several:
            raise ArgumentError("there are no sources")
        return [source for each in several for source in self._one(each)]

    def _one(self, given: Any) -> list[Source]:
        if isinstance(given, str | os.PathLike):
            name = os.fsdecode(given)
            if "\0" in name:
                raise ArgumentError(f"{name!r:.60} is no path. Wrap texts in tokbale.Texts(...)")
            if name == "-":
                return [base.Pipe()]
            if name.startswith("hf://"):
                from tokbale.sources import hub

                return hub.find(name, self.commits, self._notify)
            if "://" in name and not name.startswith("file://"):
                from tokbale.sources import urls

                return urls.find(name, self._notify)
            with file_errors(name):
                return self._local(os.path.expanduser(name.removeprefix("file://")))
        if isinstance(given, Texts):
            return [Items(given, self._fields)]
        # Whoever holds a data set has imported the library.
        datasets = sys.modules.get("datasets")
        if datasets and isinstance(given, datasets.Dataset) and given.format["type"] != "custom":
            return [DatasetRows(given)]
        if datasets and isinstance(given, datasets.Dataset | datasets.IterableDataset):
            return [Items(Texts(given, name="<dataset>"), self._fields)]
        if isinstance(given, Mapping):
            raise ArgumentError(
                f"a source cannot be a dict (with {list(given)[:5]}). Choose one split, "
                "or wrap records in tokbale.Texts"
            )
        raise ArgumentError(
            f"{given!r:.60} is no path, URL or data set. Wrap texts in tokbale.Texts(...)"
        )

    def _local(self, name: str) -> list[Source]:
        if os.path.isdir(name):
            root, paths = name, list(self._walk(name, "", ()))
        elif listing.is_glob(name) and not os.path.lexists(name):
            root = listing.fixed_part(name.replace(os.sep, "/"))
            matches = glob.glob(name[len(root) :], root_dir=root or None, recursive=True)
            paths = list({path for match in matches for path in self._matched(root, match)})
        elif self._is_output(name):
            raise ArgumentError(f"{name}: it lies in the output folder. Pack into another")
        else:
            return [base.local(name)]
        found = listing.data_files(name, root, paths, self._notify)
        sources = [base.local(os.path.join(root, path)) for path in found]
        if odd := next((source for source in sources if source.is_one_shot), None):
            raise DataError(
                f"{odd.name}: it is not a regular file. Name a pipe by itself to read it"
            )
        return sources

    def _matched(self, root: str, match: str) -> Iterator[str]:
        match, path = match.replace(os.sep, "/").rstrip("/"), os.path.join(root, match)
        if os.path.isdir(path):
            yield from self._walk(path, f"{match}/", ())
        elif not self._is_output(path):
            yield match

    def _walk(self, folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in above or self._is_output(real):
            return
        with os.scandir(folder) as scan:
            entries = list(scan)
        for entry in entries:
            if entry.is_dir() and not listing.is_hidden(entry.name):
                yield from self._walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
            elif not (entry.is_symlink() and self._is_output(entry.path)):
                yield prefix + entry.name

    def _is_output(self, path: str) -> bool:
        return bool(self._output) and (os.path.realpath(path) + os.sep).startswith(
            f"{self._output}{os.sep}"
        )
