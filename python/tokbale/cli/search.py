import sys
from collections.abc import Sequence

from tokbale import _native
from tokbale.data import searching
from tokbale.data.bale import Bale, stored_of
from tokbale.data.documents import store_of
from tokbale.data.matching import matching
from tokbale.data.stores import DocumentStore, Indices
from tokbale.printable import inert
from tokbale.support.terminal import plural, styled

# Hits are described so many at a time, so the first are printed at once and memory stays small.
_HITS_AT_ONCE = 4096


def run(folder: str, text: str, split: str | None = None, where: Sequence[str] = ()) -> None:
    bale = Bale(folder)
    splits = bale.splits if split is None else [split]
    stores = matching([store_of(bale[name]) for name in splits], where)
    sought = searching.phrase(stored_of(bale), text)
    counts = []
    for store in stores:
        found = searching.matches(store, sought)
        for start in range(0, len(found), _HITS_AT_ONCE):
            _print_hits(store, sought, found[start : start + _HITS_AT_ONCE])
        counts.append(f"{len(found):,} of {plural(len(store), 'document')} in {store.split}")
    print(inert(f"found in {', '.join(counts)}"))


def _print_hits(store: DocumentStore, sought: _native.Phrase, indices: Indices) -> None:
    """As in `show`, a document has its number in the whole split, and its text is behind a bar."""
    heading, marked = (styled("{}", code, sys.stdout) for code in ("1", "1;31"))
    findings = sought.findings(store.native, indices, _native.Control())
    lines = []
    for number, (source, line), (before, matched, after) in zip(
        store.numbers(indices).tolist(), store.origins(indices), findings, strict=True
    ):
        lines += [
            heading.format(inert(f"-- {store.split} document {number:,}, from {source}:{line}")),
            f"| {_on_one_line(before)}{marked.format(_on_one_line(matched))}{_on_one_line(after)}",
        ]
    print("\n".join(lines))


def _on_one_line(text: str) -> str:
    # `inert` would spell the newlines out too, but it is slow for a text that needs any change.
    return inert(text.replace("\n", "\\n"))
