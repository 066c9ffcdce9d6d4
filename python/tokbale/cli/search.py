import sys
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice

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
# No text that Rust gives holds a surrogate.
_BETWEEN_PARTS = "\ud800"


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
    hit = styled(f"-- {store.split} document {{:,}}, from {{}}:{{}}", "1", sys.stdout) + "\n{}"
    numbers, origins = store.numbers(indices).tolist(), store.origins(indices)
    findings = (
        _excerpts(store, sought, indices)
        if isinstance(sought, _native.Phrase)
        else _shared_passages(store, sought, indices)
    )
    hits = (
        hit.format(number, inert(source), line, finding)
        for number, (source, line), finding in zip(numbers, origins, findings, strict=True)
    )
    return "\n".join(hits)


def _excerpts(store: DocumentStore, phrase: _native.Phrase, indices: Indices) -> list[str]:
    # Joined, the texts are made inert several times as fast as one by one.
    parts = _BETWEEN_PARTS.join(chain.from_iterable(phrase.findings(store.native, indices)))
    shown = inert(parts, keep=_BETWEEN_PARTS).split(_BETWEEN_PARTS)
    line = "| {}" + styled("{}", "1;31", sys.stdout) + "{}"
    return list(map(line.format, shown[0::3], shown[1::3], shown[2::3]))


def _shared_passages(store: DocumentStore, overlap: _native.Overlap, indices: Indices) -> list[str]:
    return [
        "\n".join(
            f"   shares with {inert(source)}:{line}\n| {inert(passage)}"
            for source, line, passage in passages
        )
        for passages in overlap.findings(store.native, indices)
    ]
