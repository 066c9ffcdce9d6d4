"""Finds out which sources a bale holds already, wherever they now lie and whatever their names."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import pairwise

from tokbale import _native
from tokbale.format.manifest import SegmentEntry, SourceEntry
from tokbale.format.settings import PackSettings
from tokbale.packing import stamps
from tokbale.packing.appending.recipe import refusal
from tokbale.packing.host import Host
from tokbale.packing.job import Extent
from tokbale.packing.plan import Cut
from tokbale.packing.reuse import Input
from tokbale.sources.base import Source
from tokbale.sources.objects import DatasetRows
from tokbale.storage.stored_bale import StoredBale

# More blocks or rows than any source has.
_ALL = 2**62


def _whole_name(source: Source | SourceEntry) -> str:
    """The same for `data/a`, `./data/a` and its absolute path."""
    return source.name if "://" in source.name else os.path.abspath(source.name)


class HeldSources:
    """Knows a source by its revision, stamp or `cache_key` where it can, and else by reading it."""

    def __init__(self, bale: StoredBale, settings: PackSettings) -> None:
        self._bale, self._settings, self._entries = bale, settings, bale.manifest.sources
        self._recipe = _native.Recipe(settings)
        self._recalled = stamps.recall(bale.manifest.checksum, len(self._entries))
        # One for each of the bale's sources. Those that are found here get today's.
        self.stamps = list(self._recalled)
        # A key vouches for all the streams of a run, but each of the bale's is only one of them.
        self._matched_streams: set[int] = set()
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._by_size: dict[int | None, list[int]] = defaultdict(list)
        for number, entry in enumerate(self._entries):
            self._by_name[_whole_name(entry)].append(number)
            if entry.segments:
                self._by_size[entry.size].append(number)

    def match(self, sources: Sequence[Source]) -> list[int | None]:
        """For each, the number of the bale's source with its content. Refuses a changed one."""
        found = [self._vouched_for(source) for source in sources]
        doubtful = [
            index
            for index, source in enumerate(sources)
            if found[index] is None and not source.is_one_shot
        ]
        host = Host(sources, self._recipe)
        readings = [partial(self._by_content, sources[index], index, host) for index in doubtful]
        for index, number in zip(doubtful, host.on_each(readings, list), strict=True):
            found[index] = number
            if number is not None and number in self._namesakes(sources[index]):
                self.stamps[number] = sources[index].stamp
        return found

    def remember(self) -> None:
        if self.stamps != self._recalled:
            stamps.remember(self._bale.manifest.checksum, self.stamps)

    def _used_as(self, source: Source, numbers: Sequence[int]) -> list[int]:
        """Those of the bale's sources that had the use that `source` has: corpus or a holdout."""
        uses = {source.holdout}
        if source.holdout is None and not self._recipe.has_limits:
            # All of a holdout is then held out, so it has nothing to add.
            uses.update(range(len(self._settings.holdout)))
        return [number for number in numbers if self._entries[number].holdout in uses]

    def _namesakes(self, source: Source) -> list[int]:
        return self._used_as(source, self._by_name.get(_whole_name(source), []))

    def _vouched_for(self, source: Source) -> int | None:
        """The number of the bale's source that this one is known to be, without reading it."""
        if source.is_one_shot:
            return self._stream_with_key(source)
        for number in self._namesakes(source):
            if source.origin and source.origin.revision == self._entries[number].revision:
                return number
            if source.stamp is not None and source.stamp == self._recalled[number]:
                return number
        return None

    def _stream_with_key(self, source: Source) -> int | None:
        key, manifest = self._settings.cache_key, self._bale.manifest
        if key is None:
            return None
        first_packed = manifest.earlier[0].sources if manifest.earlier else len(self._entries)
        for number in self._namesakes(source):
            is_first_key = number < first_packed and key == manifest.settings.cache_key
            has_key = is_first_key or key == self._recalled[number]
            if has_key and number not in self._matched_streams:
                self._matched_streams.add(number)
                return number
        return None

    def _by_content(self, source: Source, index: int, host: Host) -> int | None:
        # All data sets have one name, which therefore says nothing.
        named = [] if isinstance(source, DatasetRows) else self._namesakes(source)
        own = Input.of(source, self._recipe)

        @cache
        def extent_of(cut: Cut, blocks: int) -> Extent:
            return host.extent_of(cut.segment_of(source, self._settings), blocks)

        def holds(cut: Cut, read: SegmentEntry) -> bool:
            return extent_of(cut, _ALL if read.complete else read.blocks) == Extent.of(read)

        for number in named or self._used_as(source, self._by_size.get(source.size, [])):
            entry = self._entries[number]
            if (
                entry.size != source.size
                or Input.of(entry, self._recipe).partition != own.partition
            ):
                continue
            if len(entry.segments) > 1 and not source.path:
                raise refusal(
                    self._bale,
                    f"{source.name} may be its source {entry.name}, and can be compared with that "
                    "only as a local file. Leave it out, or download it",
                )
            if any(
                all(map(holds, cuts, entry.segments)) for cuts in self._cuts(entry, source, index)
            ):
                return number
        if named:
            size = self._entries[named[-1]].size
            sizes = f": it had {size} bytes and has {source.size}" if size != source.size else ""
            raise refusal(
                self._bale,
                f"its source {source.name} has changed{sizes}. Put new documents into a new file, "
                "or pack it all again with --overwrite",
            )
        return None

    def _cuts(self, entry: SourceEntry, source: Source, index: int) -> Iterator[list[Cut]]:
        """The ways in which `entry` may have been cut. It has only the starts of its segments."""
        reads = entry.segments
        if len(reads) <= 1:
            yield [Cut(index)]
            # A limit may have ended the pack with the first of several cuts.
            if not (reads and source.path and self._recipe.has_limits):
                return
        last = reads[-1]
        # Format 1 does not say how it read a source, and cut only JSONL.
        is_parquet = entry.format == "parquet"
        end = last.start + (last.lines if is_parquet else last.bytes)
        if not last.complete:
            end = _ALL if is_parquet else entry.size or 0
        bounds = pairwise([*(read.start for read in reads), end])
        yield [Cut(index, start, stop, _ALL if is_parquet else None) for start, stop in bounds]
