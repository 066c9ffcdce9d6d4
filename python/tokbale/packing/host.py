"""Runs jobs in this process, and does for the extension what only Python can."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import msgspec

from tokbale import _native
from tokbale.errors import DataError
from tokbale.packing.job import Extent, Job, Recount, Segment
from tokbale.sources.base import Source
from tokbale.sources.benchmarks import Benchmarks
from tokbale.sources.opening import SourceOpener
from tokbale.sources.opening import Tick as Tick

T = TypeVar("T")
Finding = TypeVar("Finding")
Transform = Callable[[str], str | None]


class Host(SourceOpener):
    """One run's sources, `transform` and benchmarks. The extension's threads call its methods."""

    def __init__(
        self,
        sources: Sequence[Source] | Mapping[int, Source],
        recipe: _native.Recipe,
        transform: Transform | None = None,
        benchmarks: Benchmarks | None = None,
    ) -> None:
        super().__init__(sources, recipe.fields, recipe.block_bytes, recipe.nested_fields)
        self._recipe, self._transform = recipe, transform
        self._benchmarks = benchmarks.native if benchmarks else None
        # It is told each receipt's name once that is written, and the pack waits for it.
        self.take_part: Callable[[str], None] = lambda receipt: None

    def run(
        self,
        job: Job,
        encoding: _native.Encoding | None,
        action: Callable[[_native.Pipeline], T],
        tick: Tick | None = None,
    ) -> T:
        """Calls `action` with the job's pipeline. Without an encoding, documents stay text."""
        pipeline = _native.Pipeline(job, self, encoding, self.control, self._benchmarks)
        return self.supervised(partial(action, pipeline), tick)

    def progress(self) -> tuple[int, int]:
        return self.control.progress()

    def extent_of(self, segment: Segment, blocks: int) -> Extent:
        """What `segment` holds now, within its first so many blocks. It is for `on_each`."""
        return msgspec.convert(self._recipe.extent_of(segment, blocks, self, self.control), Extent)

    def first_changed(self, known: Sequence[tuple[Segment, Extent]]) -> int | None:
        """Of segments, each with what was once read of it: the first source that differs now."""

        def changed_source(segment: Segment, extent: Extent) -> int | None:
            return None if self.extent_of(segment, extent.blocks) == extent else segment.source

        def first(findings: Iterator[int | None]) -> int | None:
            return next((source for source in findings if source is not None), None)

        return self.on_each([partial(changed_source, *each) for each in known], first)

    def recount(self, segments: Sequence[tuple[Segment, int | None]]) -> list[Recount]:
        """The records of each segment, within so many of its lines or else all."""

        def count(segment: Segment, lines: int | None) -> Recount:
            found = self._recipe.recount(segment, lines, self, self.control)
            return msgspec.convert(found, Recount)

        return self.on_each([partial(count, *each) for each in segments], list)

    def on_each(
        self,
        readings: Sequence[Callable[[], Finding]],
        gather: Callable[[Iterator[Finding]], T],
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

        return self.supervised(work, tick)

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

        return self.on_calling_thread(transform_all)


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
