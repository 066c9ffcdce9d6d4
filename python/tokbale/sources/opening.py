"""Opens for the extension the sources that only Python can read."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from tokbale import _native
from tokbale.sources.base import Fields, Source
from tokbale.sources.footers import Footers
from tokbale.support.supervisor import Supervisor

T = TypeVar("T")
Tick = Callable[[int, int], None]


class SourceOpener:
    """One run's sources. The extension's threads call its methods."""

    def __init__(
        self,
        sources: Sequence[Source] | Mapping[int, Source],
        fields: Fields,
        block_bytes: int,
        nested_fields: Collection[int] = (),
    ) -> None:
        """The last three are for tables, as `arrow.batches` takes them."""
        self._sources, self._block_bytes = sources, block_bytes
        self._fields, self._nested_fields = fields, nested_fields
        self._supervisor, self._footers = Supervisor(), Footers()
        self._open: set[Generator[Any, None, None]] = set()

    @property
    def control(self) -> _native.Control:
        return self._supervisor.control

    def supervised(self, work: Callable[[], T], tick: Tick | None = None) -> T:
        """Runs native `work` that reads the sources."""
        try:
            return self._supervisor.run(work, tick)
        finally:
            # Ends the downloads that a limit cut short. One that is mid-read ends when collected.
            while self._open:
                with suppress(ValueError):
                    self._open.pop().close()

    def on_calling_thread(self, function: Callable[[], T]) -> T:
        return self._supervisor.on_calling_thread(function)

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
            return partial(self.on_calling_thread, pull)
        return partial(self._supervisor.abandonably, pull)

    def open_stream(self, number: int) -> tuple[Callable[[], bytes | None], bool]:
        source = self._sources[number]
        return self._puller(source, source.chunks()), source.is_users_code

    def open_table(self, number: int, start: int, end: int | None) -> Callable[[], Any]:
        from tokbale.sources import arrow

        source, advance = self._sources[number], partial(self.control.advance, tokens=0)
        piece = None if end is None else arrow.Piece(range(start, end), self._footers)
        batches = arrow.batches(
            source, piece, self._fields, self._block_bytes, advance, self._nested_fields
        )
        return self._puller(source, batches)
