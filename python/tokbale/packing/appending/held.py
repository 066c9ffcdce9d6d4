"""Finds out which sources a bale holds already, wherever they now lie and whatever their names."""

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

_ALL = 2**62


class HeldSources:
    def __init__(self, bale: StoredBale, settings: PackSettings) -> None:
        self._bale, self._settings, self._entries = bale, settings, bale.manifest.sources
        self._recipe = _native.Recipe(settings)
        self._recalled = stamps.recall(bale.manifest.checksum, len(self._entries))
        # One for each of the bale's sources. Those that are found here get today's.
        self.stamps = list(self._recalled)
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._by_size: dict[int | None, list[int]] = defaultdict(list)
        for number, entry in enumerate(self._entries):
            self._by_name[entry.name].append(number)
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
            if number is not None and self._entries[number].name == sources[index].name:
                self.stamps[number] = sources[index].stamp
        return found

    def remember(self) -> None:
        if self.stamps != self._recalled:
            stamps.remember(self._bale.manifest.checksum, self.stamps)

    def _vouched_for(self, source: Source) -> int | None:
        stamp = self._settings.cache_key if source.is_one_shot else source.stamp
        for number in self._by_name.get(source.name, ()):
            entry, known = self._entries[number], [self._recalled[number]]
            if source.is_one_shot:
                known.append(self._bale.manifest.settings.cache_key)
            is_same_commit = source.origin and source.origin.revision == entry.revision
            if is_same_commit or (stamp is not None and stamp in known):
                return number
        return None

    def _by_content(self, source: Source, index: int, host: Host) -> int | None:
        # All data sets have one name, which therefore says nothing.
        named = [] if isinstance(source, DatasetRows) else self._by_name.get(source.name, [])
        own = Input.of(source, self._recipe)

        @cache
        def extent_of(cut: Cut, blocks: int) -> Extent:
            return host.extent_of(cut.segment_of(source, self._settings), blocks)

        def holds(cut: Cut, read: SegmentEntry) -> bool:
            return extent_of(cut, _ALL if read.complete else read.blocks) == Extent.of(read)

        for number in named or self._by_size.get(source.size, []):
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
