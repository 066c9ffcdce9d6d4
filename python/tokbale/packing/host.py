"""Runs jobs in this process, and does for the extension what only Python can."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from tokbale import _native
from tokbale.errors import DataError
from tokbale.packing.job import Extent, Job, Recount, Segment
from tokbale.sources.base import Source
from tokbale.sources.footers import Footers
from tokbale.support.supervisor import Supervisor

T = TypeVar("T")
Outcome = TypeVar("Outcome")
Transform = Callable[[str], str | None]
Tick = Callable[[int, int], None]


class Host:
    """One run's sources and `transform`. The extension's threads call its methods."""

    def __init__(
        self,
        sources: Sequence[Source] | Mapping[int, Source],
        recipe: _native.Recipe,
        transform: Transform | None = None,
    ) -> None:
        self._sources, self._recipe, self._transform = sources, recipe, transform
        self._supervisor, self._footers = Supervisor(), Footers()
        self._open: set[Generator[Any, None, None]] = set()
        # It is told each receipt's name once that is written, and the pack waits for it.
        self.take_part: Callable[[str], None] = lambda receipt: None

    def run(
        self,
        job: Job,
        encoding: _native.Encoding | None,
        action: Callable[[_native.Pipeline], T],
        tick: Tick | None = None,
    ) -> T:
        """Without an encoding, documents stay text."""
        pipeline = _native.Pipeline(job, self, encoding, self._supervisor.control)
        return self._supervised(partial(action, pipeline), tick)

    def progress(self) -> tuple[int, int]:
        return self._supervisor.control.progress()

    @property
    def control(self) -> _native.Control:
        return self._supervisor.control

    def extent_of(self, segment: Segment, blocks: int) -> Extent:
        """What `segment` holds now, within its first so many blocks. It is for `on_each`."""
        return msgspec.convert(self._recipe.extent_of(segment, blocks, self, self.control), Extent)

    def first_changed(self, known: Sequence[tuple[Segment, Extent]]) -> int | None:
        """Of segments, each with what was once read of it: the first source that differs now."""

        def changed_source(segment: Segment, extent: Extent) -> int | None:
            return None if self.extent_of(segment, extent.blocks) == extent else segment.source

        def first(outcomes: Iterator[int | None]) -> int | None:
            return next((source for source in outcomes if source is not None), None)

        return self.on_each([partial(changed_source, *each) for each in known], first)

    def recount(self, segments: Sequence[tuple[Segment, int | None]]) -> list[Recount]:
        """The records of each segment, within so many of its lines or else all."""

        def count(segment: Segment, lines: int | None) -> Recount:
            found = self._recipe.recount(segment, lines, self, self.control)
            return msgspec.convert(found, Recount)

        return self.on_each([partial(count, *each) for each in segments], list)

    def on_each(
        self,
        readings: Sequence[Callable[[], Outcome]],
        gather: Callable[[Iterator[Outcome]], T],
        threads: int = 4,
        tick: Tick | None = None,
    ) -> T:
        """Runs a few readings at a time, until `gather` has what it wants."""
        from concurrent.futures import ThreadPoolExecutor

        def work() -> T:
            with ThreadPoolExecutor(threads) as pool:
                try:
                    return gather(pool.map(lambda reading: reading(), readings))
                finally:
                    self.control.cancel()

        return self._supervised(work, tick)

    def _supervised(self, work: Callable[[], T], tick: Tick | None) -> T:
        try:
            return self._supervisor.run(work, tick)
        finally:
            # Ends the downloads that a limit cut short. One that is mid-read ends when collected.
            while self._open:
                with suppress(ValueError):
                    self._open.pop().close()

    def _puller(self, source: Source, items: Generator[T, None, None]) -> Callable[[], T | None]:
        def pull() -> T | None:
            item = next(items, None)
            if item is None:
                self._open.discard(items)
            return item

        self._open.add(items)
        if source.path:
            return pull
        if source.is_users_code:
            return partial(self._supervisor.on_calling_thread, pull)
        return partial(self._supervisor.abandonably, pull)

    def open_stream(self, number: int) -> tuple[Callable[[], bytes | None], bool]:
        source = self._sources[number]
        return self._puller(source, source.chunks()), source.is_users_code

    def open_table(self, number: int, start: int, end: int | None) -> Callable[[], Any]:
        from tokbale.sources import arrow

        source, advance = self._sources[number], partial(self._supervisor.control.advance, tokens=0)
        piece = None if end is None else arrow.Piece(range(start, end), self._footers)
        recipe = self._recipe
        batches = arrow.batches(
            source, piece, recipe.fields, recipe.block_bytes, advance, recipe.nested_fields
        )
        return self._puller(source, batches)

    def transform(self, texts: list[str]) -> tuple[list[str | None], Exception | None]:
        """The results up to the first text that fails, and its error."""

        def transform_all() -> tuple[list[str | None], Exception | None]:
            results = []
            try:
                for text in texts:
                    results.append(transformed(self._transform, text))
            except Exception as error:
                return results, error
            return results, None

        return self._supervisor.on_calling_thread(transform_all)


def transformed(transform: Transform | None, text: str) -> str | None:
    result = transform(text) if transform else text
    try:
        if result is not None and not str.isascii(result):
            result.encode()
    except (TypeError, UnicodeEncodeError):
        raise DataError(
            f"transform must return valid text or None, but made {result!r:.60} of {text!r:.60}"
        ) from None
    return result
