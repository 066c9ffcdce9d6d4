import sys
from collections.abc import Sequence

from tokbale import _native
from tokbale.data import searching
from tokbale.data.bale import Bale, stored_of
from tokbale.data.documents import store_of
from tokbale.data.matching import matching
from tokbale.data.stores import DocumentStore, Indices
from tokbale.errors import ArgumentError
from tokbale.format.settings import NGRAM
from tokbale.printable import inert
from tokbale.support.terminal import plural, styled

# Hits are described so many at a time, so that the first show at once and memory stays small.
_HITS_AT_ONCE = 4096


def run(
    folder: str,
    text: str | None = None,
    benchmarks: Sequence[str] = (),
    ngram: int | None = None,
    split: str | None = None,
    where: Sequence[str] = (),
) -> None:
    if (text is None) == (not benchmarks):
        raise ArgumentError("search takes either a TEXT or --from SOURCE")
    if ngram is not None and not benchmarks:
        raise ArgumentError("--ngram is for --from")
    bale = Bale(folder)
    splits = bale.splits if split is None else [split]
    stores = matching([store_of(bale[name]) for name in splits], where)
    sought = (
        searching.overlap(stored_of(bale), benchmarks, NGRAM if ngram is None else ngram)
        if text is None
        else searching.phrase(stored_of(bale), text)
    )
    counts = []
    for store in stores:
        found = searching.matches(store, sought)
        for start in range(0, len(found), _HITS_AT_ONCE):
            _print_hits(store, sought, found[start : start + _HITS_AT_ONCE])
        counts.append(f"{len(found):,} of {plural(len(store), 'document')} in {store.split}")
    print(inert(f"found {', '.join(counts)}"))


def _print_hits(store: DocumentStore, sought: searching.Sought, indices: Indices) -> None:
    """As in `show`, a document has its number in the whole split, and text is behind a bar."""
    heading = styled("-- {} document {:,}, from {}:{}", "1", sys.stdout)
    numbers, origins = store.numbers(indices).tolist(), store.origins(indices)
    findings = (
        _excerpts(store, sought, indices)
        if isinstance(sought, _native.Phrase)
        else _shared_passages(store, sought, indices)
    )
    hits = (
        f"{heading.format(store.split, number, inert(source), line)}\n{finding}"
        for number, (source, line), finding in zip(numbers, origins, findings, strict=True)
    )
    print("\n".join(hits))


def _excerpts(store: DocumentStore, phrase: _native.Phrase, indices: Indices) -> list[str]:
    line = "| {}" + styled("{}", "1;31", sys.stdout) + "{}"
    return [line.format(*map(inert, parts)) for parts in phrase.findings(store.native, indices)]


def _shared_passages(store: DocumentStore, overlap: _native.Overlap, indices: Indices) -> list[str]:
    return [
        "\n".join(
            f"   shares with {inert(source)}:{line}\n| {inert(passage)}"
            for source, line, passage in passages
        )
        for passages in overlap.findings(store.native, indices)
    ]
