"""Turns what a user names into sources, in order."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from tokbale.errors import ArgumentError, DataError, file_errors
from tokbale.format.manifest import SourceEntry
from tokbale.format.settings import PackSettings
from tokbale.sources import base, listing, on_disk, surprises
from tokbale.sources.base import ALL_TEXTS, Fields, Source
from tokbale.sources.objects import DatasetItems, DatasetRows, Items, Texts
from tokbale.sources.walking import Walker
from tokbale.support.files import Url, local_name
from tokbale.support.redaction import redacted
from tokbale.support.terminal import Notify


class Finder:
    """`commits` pins Hub revisions, and gains those that are resolved here.

    `packed` gives the sources of the bale in the output folder, for when the Hub cannot be asked.
    With `takes_splits` the caller itself keeps apart local files that are named for splits.
    With `ALL_TEXTS` it finds benchmarks, each of which has all its splits and configs.
    """

    def __init__(
        self,
        fields: Fields,
        notify: Notify,
        output: Path | Url | None,
        commits: dict[str, str],
        packed: Callable[[], Sequence[SourceEntry]] = tuple,
        takes_splits: bool = False,
    ) -> None:
        self._packed = cache(packed)
        self._output_url = output if isinstance(output, Url) else None
        self._fields, self._notify, self.commits = fields, notify, commits
        self._is_benchmark = fields is ALL_TEXTS
        self._walker, self._takes_splits = Walker(output), takes_splits or self._is_benchmark
        # What each argument gave that gave several files.
        self._groups: list[tuple[str, list[Source]]] = []
        # Of each list of arguments, the local paths.
        self._named: list[list[str]] = []

    def find(self, given: Any) -> list[Source]:
        several = given if isinstance(given, list | tuple) else [given]
        if not several:
            raise ArgumentError("there are no sources")
        self._named.append([])
        found = []
        for each in several:
            sources = self._one(each)
            if len(sources) > 1:
                self._groups.append((redacted(os.fsdecode(each)), sources))
            found += sources
        return found

    def warn_of_surprises(self, sources: Sequence[Source], settings: PackSettings) -> None:
        """`sources` are all that was found, with the holdouts marked."""
        for paths in self._named:
            surprises.warn_of_shell_globs(paths)
        # With a format, every file is read alike whatever its name.
        if settings.format is None:
            for given, group in self._groups:
                surprises.warn_of_text_beside_records(given, [source.name for source in group])
        if not settings.dedup:
            surprises.warn_of_repeats(sources)

    def _one(self, given: Any) -> list[Source]:
        if isinstance(given, str | os.PathLike):
            name = os.fsdecode(given)
            if "\0" in name:
                raise ArgumentError(f"{name!r:.60} is no path. Wrap texts in tokbale.Texts(...)")
            if name == "-":
                return [base.Pipe()]
            if name.startswith("hf://"):
                from tokbale.sources.hub import finding as hub

                return hub.find(name, self.commits, self._packed, self._notify, self._is_benchmark)
            if "://" in name and not name.startswith("file://"):
                from tokbale.sources import urls

                return urls.find(name, self._notify, self._output_url, self._is_benchmark)
            with file_errors(name):
                return self._local(local_name(name))
        if isinstance(given, Texts):
            return [Items(given, self._fields)]
        # Whoever holds a data set has imported the library.
        datasets = sys.modules.get("datasets")
        if datasets and isinstance(given, datasets.Dataset) and given.format["type"] != "custom":
            return [DatasetRows(given)]
        if datasets and isinstance(given, datasets.Dataset | datasets.IterableDataset):
            return [DatasetItems(Texts(given, name="<dataset>"), self._fields)]
        if isinstance(given, Mapping):
            raise ArgumentError(
                f"a source cannot be a dict (with {list(given)[:5]}). Choose one split, "
                "or wrap records in tokbale.Texts"
            )
        raise ArgumentError(
            f"{given!r:.60} is no path, URL or data set. Wrap texts in tokbale.Texts(...)"
        )

    def _local(self, name: str) -> list[Source]:
        if os.path.lexists(name):
            self._named[-1].append(name)
        listed = self._walker.listed(name)
        if listed is None:
            if self._walker.is_output(name):
                raise ArgumentError(f"{name}: it lies in the output folder. Pack into another")
            return [base.local(name)]
        root, paths = listed
        read, names_in = partial(on_disk.read, root), partial(on_disk.names_in, root)
        found = listing.data_files(
            name, root, paths, self._notify, read, names_in, is_one_split=self._takes_splits
        )
        sources = [base.local(os.path.join(root, path)) for path in found]
        if odd := next((source for source in sources if source.is_one_shot), None):
            raise DataError(
                f"{odd.name}: it is not a regular file. Name a pipe by itself to read it"
            )
        return sources
