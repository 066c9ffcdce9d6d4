"""Loads benchmarks: sources of which every text counts, to be sought in documents."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tokbale import _native
from tokbale.errors import ArgumentError, DataError
from tokbale.format.manifest import BenchmarkEntry
from tokbale.format.settings import NGRAM, checked_ngram
from tokbale.sources.base import ALL_TEXTS, Pipe, Source
from tokbale.sources.finding import Finder
from tokbale.sources.objects import DatasetRows, Items
from tokbale.sources.opening import SourceOpener
from tokbale.support.checks import encodable
from tokbale.support.redaction import redacted_url
from tokbale.support.terminal import Reporter, plural

_BATCH_BYTES = 1 << 20


class Benchmarks(NamedTuple):
    # In the order of their digests, which is how `native` numbers them.
    entries: list[BenchmarkEntry]
    native: _native.Benchmarks

    @property
    def digests(self) -> list[str]:
        return [entry.digest for entry in self.entries]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.entries, self.native.to_bytes())


def _unpickled(entries: list[BenchmarkEntry], texts: bytes) -> Benchmarks:
    return Benchmarks(entries, _index_of(texts))


# A worker gets the same benchmarks with task after task.
_index_of = lru_cache(maxsize=1)(_native.Benchmarks.from_bytes)


class _Benchmark(NamedTuple):
    name: str
    sources: list[Source]
    texts: _native.BenchmarkTexts


def load_benchmarks(
    given: Any,
    ngram: int = NGRAM,
    reporter: Reporter | None = None,
    *,
    corpus: Sequence[Source] = (),
    hub_commits: dict[str, str] | None = None,
) -> Benchmarks:
    """`given` is a source as `pack` takes one, or a list of them. Each is one benchmark.

    `corpus` has the sources of a pack, so that a holdout is exempt from a benchmark that fills it.
    `hub_commits` pins revisions, and gains those that are resolved here.
    """
    ngram, reporter = checked_ngram("ngram", ngram), reporter or Reporter(quiet=True)
    several = given if isinstance(given, list | tuple) else [given]
    if not several:
        raise ArgumentError("there are no benchmarks")
    commits = {} if hub_commits is None else hub_commits
    finder = Finder(ALL_TEXTS, reporter.say, None, commits)
    found = [_sources_of(each, finder) for each in several]
    _check_read_once([source for sources in found for source in sources], corpus)

    by_digest: dict[str, _Benchmark] = {}
    holdouts: dict[str, set[int]] = {}
    for each, sources in zip(several, found, strict=True):
        benchmark = _Benchmark(_name_of(each, sources), sources, _read(sources, reporter))
        digest = benchmark.texts.digest()
        by_digest.setdefault(digest, benchmark)
        holdouts.setdefault(digest, set()).update(_holdouts_filled(benchmark, corpus, reporter))

    # The order in which they are given then changes nothing.
    digests = sorted(by_digest)
    parts = [(by_digest[digest].texts, sorted(holdouts[digest])) for digest in digests]
    opener = SourceOpener((), ALL_TEXTS, _BATCH_BYTES)
    native = opener.supervised(lambda: _native.Benchmarks(parts, ngram, opener.control))
    entries = []
    for digest, checked in zip(digests, native.checked_counts(), strict=True):
        name, _, texts = by_digest[digest]
        if not checked:
            raise DataError(
                f"{name}: this benchmark has nothing to check. Of its "
                f"{plural(len(texts), 'text')}, none has {native.least_words} words or more"
            )
        _tell_of_plain_text(by_digest[digest], ngram, reporter)
        entries.append(BenchmarkEntry(name, digest, len(texts), len(texts) - checked))
    return Benchmarks(entries, native)


def _is_dataset_dict(given: Any) -> bool:
    # Whoever holds one has imported the library.
    datasets = sys.modules.get("datasets")
    if datasets is None:
        return False
    return isinstance(given, datasets.DatasetDict | datasets.IterableDatasetDict)


def _sources_of(given: Any, finder: Finder) -> list[Source]:
    if not _is_dataset_dict(given):
        return finder.find([given])
    sources = finder.find(list(given.values()))
    for split, source in zip(given, sources, strict=True):
        source.name = f"<dataset {split}>"
    return sources


def _name_of(given: Any, sources: Sequence[Source]) -> str:
    if _is_dataset_dict(given):
        return "<dataset>"
    if not isinstance(given, str | os.PathLike) or sources[0].is_one_shot:
        return sources[0].name
    name = encodable(os.fsdecode(given))
    return redacted_url(name) if "://" in name else name


def _read(sources: Sequence[Source], reporter: Reporter) -> _native.BenchmarkTexts:
    opener = SourceOpener(sources, ALL_TEXTS, _BATCH_BYTES)
    sizes = [source.size for source in sources]
    reporter.begin("reading a benchmark", None if None in sizes else sum(filter(None, sizes)))
    try:
        return opener.supervised(
            lambda: _native.BenchmarkTexts(sources, opener, opener.control), reporter.tick
        )
    finally:
        reporter.clear()


def _tell_of_plain_text(benchmark: _Benchmark, ngram: int, reporter: Reporter) -> None:
    formats = zip(benchmark.sources, benchmark.texts.formats, strict=True)
    if plain := next((source for source, format in formats if format == "text"), None):
        reporter.say(
            f"{plain.name} is plain text, which is checked as one text. To match lines of under "
            f"{ngram} words by themselves, save them as JSONL"
        )


def _check_read_once(own: Sequence[Source], corpus: Sequence[Source]) -> None:
    """What a benchmark has used up would be empty the second time."""
    streams = [source for source in (*own, *corpus) if source.is_one_shot]
    for number, source in enumerate(filter(lambda source: source.is_one_shot, own), 1):
        is_used_up = not isinstance(source, Items) or isinstance(source.items, Iterator)
        if is_used_up and any(_is_same_stream(source, other) for other in streams[number:]):
            raise ArgumentError(
                f"{source.name} is given twice, but can be read only once. Save it to a file first"
            )


def _is_same_stream(one: Source, other: Source) -> bool:
    if isinstance(one, Items) and isinstance(other, Items):
        return one.items is other.items
    return isinstance(one, Pipe) and isinstance(other, Pipe) and one.name == other.name


def _holdouts_filled(
    benchmark: _Benchmark, corpus: Sequence[Source], reporter: Reporter
) -> Iterator[int]:
    """Those that have one of its sources."""
    for holdout in {source.holdout for source in corpus if source.holdout is not None}:
        sources = (source for source in corpus if source.holdout == holdout)
        if any(_is_part_of(benchmark, source, reporter) for source in sources):
            yield holdout


def _is_part_of(benchmark: _Benchmark, source: Source, reporter: Reporter) -> bool:
    """A copy is too, since no bale may depend on where its inputs lie."""
    if source.is_one_shot:
        return any(_is_same_stream(source, own) for own in benchmark.sources)
    alike = {
        number: own
        for number, own in enumerate(benchmark.sources)
        if own.size == source.size
        and isinstance(own, DatasetRows) == isinstance(source, DatasetRows)
    }
    if not alike or source.size == 0:
        return False
    if source.stamp is not None and any(
        (own.name, own.stamp) == (source.name, source.stamp) for own in alike.values()
    ):
        return True
    try:
        digest = _read([source], reporter).digest()
    except DataError:
        # The benchmark's own were read so. Whatever is wrong with this one, the pack will say.
        return False
    return digest in map(benchmark.texts.digest_of_source, alike)
