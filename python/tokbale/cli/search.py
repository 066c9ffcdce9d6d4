import sys
from collections.abc import Sequence
from functools import cache, partial
from itertools import islice

from tokbale import _native
from tokbale.data import searching
from tokbale.data.bale import Bale, stored_of
from tokbale.data.documents import store_of
from tokbale.data.matching import matching
from tokbale.data.stores import DocumentStore, Indices
from tokbale.errors import ArgumentError
from tokbale.format.settings import NGRAM
from tokbale.printable import inert
from tokbale.support import threads
from tokbale.support.terminal import plural, styled

_BATCH_HITS = 2048
_BATCHES_AT_ONCE = 16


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
        _print_hits(store, sought, found)
        counts.append(f"{len(found):,} of {plural(len(store), 'document')} in {store.split}")
    print(inert(f"found {', '.join(counts)}"))


def _print_hits(store: DocumentStore, sought: searching.Sought, indices: Indices) -> None:
    """A few batches at a time, so that the first hits show at once and memory stays small."""
    tasks = (
        partial(_described, store, sought, indices[start : start + _BATCH_HITS])
        for start in range(0, len(indices), _BATCH_HITS)
    )
    while batches := threads.run_all(islice(tasks, _BATCHES_AT_ONCE), _native.Control()):
        print(*batches, sep="\n")


def _described(store: DocumentStore, sought: searching.Sought, indices: Indices) -> str:
    """As in `show`, a document has its number in the whole split, and text is behind a bar."""
    numbers, origins = store.numbers(indices).tolist(), store.origins(indices)
    if isinstance(sought, _native.Phrase):
        findings, bar = sought.excerpts(store.native, indices, _marks("1;31")), "| "
    else:
        findings, bar = _shared_passages(store, sought, indices), ""
    (bold, plain), split, shown = _marks("1"), store.split, cache(inert)
    return "\n".join(
        f"{bold}-- {split} document {number:,}, from {shown(source)}:{line}{plain}\n{bar}{finding}"
        for number, (source, line), finding in zip(numbers, origins, findings, strict=True)
    )


def _marks(style: str) -> tuple[str, str]:
    """What goes before and after a text in that style."""
    before, _, after = styled(" ", style, sys.stdout).partition(" ")
    return before, after


def _shared_passages(store: DocumentStore, overlap: _native.Overlap, indices: Indices) -> list[str]:
    return [
        "\n".join(
            f"   shares with {inert(source)}:{line}\n| {inert(passage)}"
            for source, line, passage in passages
        )
        for passages in overlap.findings(store.native, indices)
    ]
