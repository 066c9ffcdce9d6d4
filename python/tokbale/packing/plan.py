"""Cuts the sources into units of work, which never depend on the threads or the machine."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from tokbale import _native
from tokbale.errors import file_errors
from tokbale.format.settings import PackSettings
from tokbale.format.values import ListedFile
from tokbale.packing.job import Kept, Resume, Segment, Unit
from tokbale.sources.base import LocalFile, Source
from tokbale.sources.benchmarks import Benchmarks

_LEAST_UNIT_BYTES = 64 << 20
_MOST_UNIT_BYTES = 4 << 30
# Units grow with the corpus until there are about this many, to keep the manifest small.
_UNITS = 1024
# What opening a file costs, as if it were bytes.
_LEAST_LOCAL_BYTES, _LEAST_REMOTE_BYTES = 16 << 10, 1 << 20
_COMPRESSED = (".gz", ".zst", ".zstd", ".xz", ".bz2", ".parquet")
_USUAL_COMPRESSION = 4
_PARQUET_MAGIC = b"PAR1"


class StoredKeys(NamedTuple):
    # Its name is taken from the bale's folder.
    file: ListedFile
    holdout: int | None


class Before(NamedTuple):
    """What the bale has that an append goes on from."""

    # One for each split.
    kept: tuple[Kept, ...] = ()
    keys: tuple[StoredKeys, ...] = ()


_NO_APPEND = Before()


class Cut(NamedTuple):
    """Where a segment lies: a whole source, or with `end` a part of a JSONL or Parquet file."""

    source: int
    start: int = 0
    end: int | None = None
    # Only for Parquet, where `start` and `end` count rows and not bytes: those of the whole file.
    all_rows: int | None = None

    def size_in(self, source: Source) -> int | None:
        if self.end is None or source.size is None:
            return source.size
        length = self.end - self.start
        return length * source.size // self.all_rows if self.all_rows else length

    def segment_of(self, source: Source, settings: PackSettings) -> Segment:
        # Parquet and Arrow files are known by their content, whatever `--format` says of the rest.
        format = source.format or settings.format
        if self.end is not None:
            format = "parquet" if self.all_rows else "jsonl"
        return Segment(
            source=self.source,
            name=source.name,
            path=source.path,
            format=format,
            is_decoded=source.is_users_code,
            start=self.start,
            end=self.end,
        )


def unit_bytes_for(total_bytes: int) -> int:
    return min(max(1 << (total_bytes // _UNITS).bit_length(), _LEAST_UNIT_BYTES), _MOST_UNIT_BYTES)


class Plan:
    def __init__(
        self,
        sources: Sequence[Source],
        settings: PackSettings,
        before: Before = _NO_APPEND,
        first_new: int = 0,
        benchmarks: Benchmarks | None = None,
    ) -> None:
        """An append starts from what came `before`. The sources up to `first_new` are the bale's
        own, and are read again only for their keys.
        """
        self.sources, self.settings, self.benchmarks = sources, settings, benchmarks
        self.before, self.first_new = before, first_new
        self.recipe = _native.Recipe(settings)
        total = sum(source.size or 0 for source in sources)
        self.unit_bytes = settings.unit_bytes or unit_bytes_for(total)
        self.cuts = list(self._cut_into_units())

    def cut_again(self) -> "Plan":
        """The plan that the sources would give as they are now."""
        return self.with_settings(self.settings)

    def with_settings(self, settings: PackSettings) -> "Plan":
        return Plan(self.sources, settings, self.before, self.first_new, self.benchmarks)

    def __len__(self) -> int:
        """The number of units."""
        return len(self.cuts)

    def _weight(self, source: Source) -> int:
        """About how much text it holds. One of unknown size gets a unit to itself."""
        if source.size is None:
            return self.unit_bytes + 1
        size = source.size
        if source.name.lower().endswith(_COMPRESSED):
            size *= _USUAL_COMPRESSION
        least = _LEAST_LOCAL_BYTES if isinstance(source, LocalFile) else _LEAST_REMOTE_BYTES
        return max(size, least)

    def _cut_into_units(self) -> Iterator[list[Cut]]:
        group: list[Cut] = []
        filled = 0
        for number, source in enumerate(self.sources):
            weight = self._weight(source)
            is_full = filled + weight > self.unit_bytes
            is_other_holdout = source.holdout != self.sources[number - 1].holdout
            if group and (is_full or is_other_holdout or number == self.first_new):
                yield group
                group, filled = [], 0
            if len(cuts := self._cuts_within(number)) > 1:
                yield from ([cut] for cut in cuts)
            else:
                group.append(Cut(number))
                filled += weight
        if group:
            yield group

    def _cuts_within(self, number: int) -> list[Cut]:
        """Divides a file that is larger than a unit. It gives fewer than two if it cannot."""
        source = self.sources[number]
        if not source.path or source.size is None or source.size <= self.unit_bytes:
            return []
        with file_errors(source.name), source.seekable() as file:
            is_parquet = file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC
        if is_parquet:
            from tokbale.sources import arrow

            runs = arrow.row_runs(source.path, -(-self._weight(source) // self.unit_bytes))
            return [Cut(number, run.start, run.stop, runs[-1].stop) for run in runs]
        count = -(-source.size // self.unit_bytes)
        starts = self.recipe.line_starts(self.segment(Cut(number)), count)
        return [Cut(number, start, end) for start, end in pairwise([0, *starts, source.size])]

    def holdout_of(self, unit: int) -> int | None:
        return self.sources[self.cuts[unit][0].source].holdout

    def bytes_of(self, units: Iterable[int]) -> int | None:
        """None if the size of any of their sources is unknown."""
        total = 0
        for unit in units:
            for cut in self.cuts[unit]:
                size = cut.size_in(self.sources[cut.source])
                if size is None:
                    return None
                total += size
        return total

    def segment(self, cut: Cut) -> Segment:
        return cut.segment_of(self.sources[cut.source], self.settings)

    def segment_at(self, source: int, start: int, lines: int) -> Segment:
        """The one that an earlier run began at `start`, and took so many lines or rows of."""
        cut = self._cuts_by_start.get((source, start), Cut(source, start))
        # Earlier releases read every Parquet file whole.
        if cut.all_rows and cut.end is not None and start == 0 and lines > cut.end:
            cut = Cut(source)
        return self.segment(cut)

    @cached_property
    def _cuts_by_start(self) -> dict[tuple[int, int], Cut]:
        return {(cut.source, cut.start): cut for cuts in self.cuts for cut in cuts}

    def unit(
        self, index: int, first_part: int = 0, first_source: int = 0, resume: Resume | None = None
    ) -> Unit:
        """A whole unit, or what is left of it from `first_source` on."""
        return Unit(
            index=index,
            holdout=self.holdout_of(index),
            segments=[self.segment(cut) for cut in self.cuts[index] if cut.source >= first_source],
            first_part=first_part,
            resume=resume,
        )
