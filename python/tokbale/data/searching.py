"""Finds the documents that hold a string, or a passage of a benchmark."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tokbale import _native
from tokbale.data.stores import DocumentStore, Indices
from tokbale.errors import warn
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import checks, threads
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter
from tokbale.tokenizer.decoding import decoding_of

T = TypeVar("T")


def phrase(bale: StoredBale, text: str) -> _native.Phrase:
    """`text`, and also what the bale's tokenizer would have made of it."""
    text = checks.text("search", text)
    spellings, read_back = _spellings(bale), decoding_of(bale).read_back(text)
    if read_back == text:
        return _native.Phrase([text], spellings)
    if not read_back:
        warn(
            f"the bale's tokenizer has no tokens for some or all of {text!r:.80}, "
            "so a document that had this text may have lost it, and is then not found"
        )
        return _native.Phrase([text], spellings)
    warn(
        f"the bale's tokenizer turns {text!r:.80} into {read_back!r:.80}, "
        "so documents with either are found"
    )
    return _native.Phrase([text, read_back], spellings)


def _spellings(bale: StoredBale) -> _native.Spellings:
    spellings = decoding_of(bale).spellings
    if steps := spellings.unfollowed():
        warn(
            f"a search leaves out the step {', '.join(steps)} of the tokenizer's decoder, "
            "so the text that it sees may differ from that of docs.text"
        )
    return spellings


def matches(store: DocumentStore, sought: _native.Phrase) -> Indices:
    """The indices of the documents that hold it, rising."""
    documents = store.native

    def search_all(control: _native.Control) -> Indices:
        search = _native.Search(documents)
        workers = min(threads.usual_count(), search.shares())
        threads.run_all([partial(sought.work_on, search, control)] * workers, control)
        return search.take_found()

    return _with_progress("searching", store.tokens * store.dtype.itemsize, search_all)


def _with_progress(label: str, total_bytes: int | None, work: Callable[[_native.Control], T]) -> T:
    supervisor, reporter = Supervisor(), Reporter(quiet=False)
    reporter.begin(label, total_bytes)
    try:
        tick = reporter.tick if reporter.is_terminal else None
        return supervisor.run(partial(work, supervisor.control), tick)
    finally:
        reporter.clear()
