"""Runs jobs in this process, and does for the extension what only Python can."""

from __future__ import annotations

import json
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from tokbale import _native
from tokbale.errors import DataError
from tokbale.sources.base import Source
from tokbale.supervisor import Supervisor
from tokbale.tokenizer.engine import Engine

T = TypeVar("T")
Transform = Callable[[str], str | None]
Tick = Callable[[int, int], None]


class Host:
    """One run's sources, `transform` and tokenizer. The extension's threads call its methods."""

    def __init__(
        self,
        sources: Sequence[Source] | Mapping[int, Source],
        reading: dict[str, Any],
        transform: Transform | None = None,
        engine: Engine | None = None,
    ) -> None:
        self._sources, self._reading, self._transform, self._engine = (
            sources,
            reading,
            transform,
            engine,
        )
        self._supervisor = Supervisor()
        self._open: set[Generator[Any, None, None]] = set()

    def run(
        self, job: dict[str, Any], action: Callable[[_native.Job], T], tick: Tick | None = None
    ) -> T:
        tokenizer = self._engine.native if self._engine else None
        native = _native.Job(json.dumps(job), self, tokenizer, self._supervisor.control)
        return self._supervised(partial(action, native), tick)

    def progress(self) -> tuple[int, int]:
        return self._supervisor.control.progress()

    def first_changed(self, known: Sequence[tuple[dict[str, Any], dict[str, Any]]]) -> int | None:
        """Of segments, each with what was once read of it: the first source that differs now."""
        from concurrent.futures import ThreadPoolExecutor

        def is_unchanged(segment: dict[str, Any], extent: dict[str, Any]) -> bool:
            texts = json.dumps(segment), json.dumps(self._reading), json.dumps(extent)
            return _native.is_unchanged(*texts, self, self._supervisor.control)

        def search() -> int | None:
            with ThreadPoolExecutor(4) as pool:
                outcomes = zip(
                    known, pool.map(lambda pair: is_unchanged(*pair), known), strict=True
                )
                try:
                    return next(
                        (segment["source"] for (segment, _), same in outcomes if not same), None
                    )
                finally:
                    self._supervisor.control.cancel()

        return self._supervised(search, None)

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
        return partial(
            self._supervisor.on_calling_thread
            if source.is_users_code
            else self._supervisor.abandonably,
            pull,
        )

    def open_stream(self, number: int) -> tuple[Callable[[], bytes | None], bool]:
        source = self._sources[number]
        return self._puller(source, source.chunks()), source.is_users_code

    def open_table(self, number: int) -> Callable[[], Any]:
        from tokbale.sources import arrow

        source, advance = self._sources[number], partial(self._supervisor.control.advance, tokens=0)
        return self._puller(
            source,
            arrow.batches(source, self._reading["fields"], self._reading["block_bytes"], advance),
        )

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

    def encode(self, texts: list[str]) -> list[list[int] | str]:
        assert self._engine
        return self._engine.encode_slowly(texts)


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
