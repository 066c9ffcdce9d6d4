"""Works out from a history where each source stands. It needs none of the data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from tokbale import _native
from tokbale.data.cursors import Cursor
from tokbale.steering.history import Blend, Change, History, Place, Track


class Stretch(NamedTuple):
    """The positions `start` to `stop` of a leg, between which nothing changes."""

    change: Change
    leg: int
    blend: Blend
    # The position in the epoch at which the leg starts.
    bound: int
    start: int
    stop: int


class Standing(NamedTuple):
    """One source at the start of a stretch."""

    cursor: Cursor
    # Which of its sizes it has. The parts of its pass end with that version's.
    version: int


def stretches(history: History, epoch: int) -> Iterator[Stretch]:
    """An epoch, cut at each change and at the end of each leg."""
    changes = history.changes_in(epoch)
    ends = [*(change.place.position for change in changes[1:]), 2**64]
    for change, end in zip(changes, ends, strict=True):
        bound = 0
        for leg, blend in enumerate(history.blends_of(change)):
            start, stop = max(change.place.position - bound, 0), min(end - bound, blend.rows)
            if start < stop:
                yield Stretch(change, leg, blend, bound, start, stop)
            bound += blend.rows


def replayed(history: History, epoch: int) -> Iterator[tuple[Stretch, list[Standing]]]:
    """Each stretch of an epoch, with the standings of its blend's sources."""
    versions, cursors = Counter[int](), dict[int, Cursor]()
    # The sources that the leg has had so far.
    met: set[int] = set()
    last = None
    for stretch in stretches(history, epoch):
        if last is None or stretch.change is not last.change:
            for source in stretch.change.grown:
                versions[source] += 1
                if source in cursors:
                    size = history.sources[source].sizes[versions[source]]
                    cursors[source] = cursors[source].grown(size.rows_apart, size.rows)
        if last is None or stretch.leg != last.leg:
            met.clear()
        last, blend = stretch, stretch.blend
        for source in blend.sources:
            if source not in met and not (blend.carries_over and source in cursors):
                # A state of version 1 does not tell the size of a member that has since gone.
                rows = max(history.sources[source].sizes[versions[source]].rows, 1)
                track = history.tracks[stretch.leg]
                cursors[source] = _first_cursor(track, blend, source, rows, len(met), epoch)
            met.add(source)
        yield stretch, [Standing(cursors[source], versions[source]) for source in blend.sources]
        draws = _native.draws(blend.weights, stretch.start, stretch.stop)
        for source, count in zip(blend.sources, draws, strict=True):
            cursors[source] = cursors[source].advanced(count)


def _first_cursor(
    track: Track, blend: Blend, source: int, rows: int, number: int, epoch: int
) -> Cursor:
    if not track.is_mixture:
        return Cursor.at_start(rows, track.seed, None, track.block, track.window, passes=epoch)
    for start in blend.starts:
        if start.source == source:
            cursor = Cursor.at_start(rows, start.seed, start.number, track.block, track.window)
            return cursor.advanced(start.drawn)
    return Cursor.at_start(rows, track.seed, number, track.block, track.window)


def rows_served(history: History, place: Place) -> Counter[int]:
    """Each source's rows in the epoch of `place` up to there, less skipped and dropped ones."""
    served = Counter[int]()
    skips = [skip for skip in history.skips if skip.epoch == place.epoch]
    for change, _, blend, bound, start, stop in stretches(history, place.epoch):
        if change.drops:
            stop -= (stop - start) % change.size
        stop = min(stop, place.position - bound)
        served.update(_draws(blend, start, stop))
        for skip in skips:
            served.subtract(
                _draws(blend, max(start, skip.start - bound), min(stop, skip.stop - bound))
            )
    return served


def with_served(history: History, rows: Mapping[int, int]) -> History:
    """With `rows` added to what each source has served in earlier epochs."""
    sources = (
        replace(source, served=source.served + rows.get(number, 0))
        for number, source in enumerate(history.sources)
    )
    return replace(history, sources=tuple(sources))


def _draws(blend: Blend, start: int, stop: int) -> dict[int, int]:
    if start >= stop:
        return {}
    return dict(zip(blend.sources, _native.draws(blend.weights, start, stop), strict=True))
