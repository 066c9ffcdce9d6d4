"""Finds the documents that hold a string, or a passage of a benchmark."""

from functools import partial
from typing import Any

from tokbale import _native
from tokbale.data.stores import DocumentStore, Indices
from tokbale.errors import warn
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import checks, threads
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter, plural
from tokbale.tokenizer.decoding import decoding_of

Sought = _native.Phrase | _native.Overlap

# A tokenizer that loses or divides any words is likely to do so with these.
_HARD_WORDS = "It's well-known that 3.14 isn't naïve, Привет, 日本語"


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


def overlap(bale: StoredBale, benchmarks: Any, ngram: int) -> _native.Overlap:
    """`benchmarks` is a source, or a list of them."""
    from tokbale.sources.benchmarks import load_benchmarks

    reporter = Reporter(quiet=False)
    loaded = load_benchmarks(benchmarks, ngram, reporter)
    for entry in loaded.entries:
        if entry.unchecked:
            reporter.say(
                f"{entry.name}: {entry.unchecked:,} of {plural(entry.texts, 'text')} unchecked, "
                f"with under {loaded.native.least_words} words"
            )
    words_of, read_back = _native.Overlap.words_of, decoding_of(bale).read_back(_HARD_WORDS)
    if words_of(read_back or "") != words_of(_HARD_WORDS):
        warn(
            "the bale's tokenizer does not give every word back as it was, and a passage with "
            "such a word is missed. pack --decontaminate checks the text before it is tokenized"
        )
    return _native.Overlap(loaded.native, _spellings(bale))


def _spellings(bale: StoredBale) -> _native.Spellings:
    spellings = decoding_of(bale).spellings
    if steps := spellings.unfollowed():
        warn(
            f"a search leaves out the step {', '.join(steps)} of the tokenizer's decoder, "
            "so the text that it sees may differ from that of docs.text"
        )
    return spellings


def matches(store: DocumentStore, sought: Sought) -> Indices:
    """The indices of the documents that hold it, rising."""
    documents, supervisor, reporter = store.native, Supervisor(), Reporter(quiet=False)

    def search_all() -> Indices:
        search, control = _native.Search(documents), supervisor.control
        workers = min(threads.usual_count(), search.shares())
        threads.run_all([partial(sought.work_on, search, control)] * workers, control)
        return search.take_found()

    reporter.begin("searching", store.tokens * store.dtype.itemsize)
    try:
        return supervisor.run(search_all, reporter.tick if reporter.is_terminal else None)
    finally:
        reporter.clear()
