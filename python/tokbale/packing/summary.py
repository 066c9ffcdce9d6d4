"""What a finished pack or training has to say."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tokbale import _native
from tokbale.format import columns
from tokbale.format.manifest import Manifest, SourceEntry
from tokbale.format.names import TRAIN
from tokbale.packing import doubts
from tokbale.packing.doubts import Outcome
from tokbale.packing.receipts import count_of
from tokbale.packing.writer import Account
from tokbale.sources.benchmarks import Benchmarks
from tokbale.support.terminal import plural, short, table

_PASSAGES_SHOWN, _PASSAGE_CHARACTERS = 3, 120


def _counts(account: Account | Manifest) -> str:
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in sorted(account.dropped.items()))
    return f"read {plural(account.read, 'document')}, dropped {dropped or 'none'}"


def _speed(sources: Sequence[SourceEntry], seconds: float) -> str:
    bytes_read = sum(read.bytes for source in sources for read in source.segments)
    return f"{short(bytes_read, 'B')} in {seconds:.1f} s, {short(bytes_read / seconds, 'B/s')}"


def _nothing(lack: str, outcome: Outcome, recipe: _native.Recipe) -> str:
    account = outcome.account
    first = f". The first error: {account.skipped[0]}" if account.skipped else ""
    others = " and the other sources" if len(account.sources) > 1 else ""
    absent = doubts.of_absent_fields(recipe, outcome.receipts)
    counts = _counts(account) + (f". {absent}" if absent else "")
    return f"{account.sources[0].name}{others}: {lack}: {counts}{first}"


def nothing_packed(outcome: Outcome, recipe: _native.Recipe) -> str:
    return _nothing("no documents to pack", outcome, recipe)


def nothing_to_train_on(outcome: Outcome, recipe: _native.Recipe) -> str:
    return _nothing("no train documents to train a tokenizer on", outcome, recipe)


def splits_and_counts(manifest: Manifest) -> list[str]:
    return [*_splits_and_columns(manifest), f"  {_counts(manifest)}"]


def _splits_and_columns(manifest: Manifest) -> list[str]:
    splits = [
        (name, plural(split.documents, "document"), plural(split.tokens, "token"))
        for name, split in manifest.splits.items()
    ]
    lines = table(splits, "  ").split("\n")
    if types := columns.types_of(manifest):
        # One odd cell makes text of a CSV's numbers, which is best seen at once.
        lines.append("  columns: " + ", ".join(f"{name} ({type})" for name, type in types.items()))
    return lines


def closing(manifest: Manifest, out: str, seconds: float) -> list[str]:
    return [f"packed {out}: {_speed(manifest.sources, seconds)}", *splits_and_counts(manifest)]


def closing_of_append(
    old: Manifest, new: Manifest, account: Account, out: str, seconds: float
) -> list[str]:
    """`account` is of what was added."""
    added = plural(new.documents - old.documents, "document")
    return [
        f"appended {added} to {out}: {_speed(account.sources, seconds)}",
        f"  {_counts(account)}. Now it has:",
        *_splits_and_columns(new),
    ]


def of_typed_specials(outcome: Outcome) -> list[str]:
    count = count_of("typed_special", outcome.receipts)
    notice = (
        f"  special tokens that are typed in {plural(count, 'document')} stay text. "
        "To make them tokens, say --parse-special"
    )
    return [notice] if count else []


def of_benchmarks(benchmarks: Benchmarks | None, outcome: Outcome) -> Iterator[str]:
    """Each one's hits, and its commonest passages, among which any boilerplate will be."""
    if benchmarks is None:
        return
    documents_by_passage: list[Counter[int]] = [Counter() for _ in benchmarks.entries]
    for receipt in outcome.receipts:
        for hit in receipt.hits:
            documents_by_passage[hit.benchmark][hit.passage] += hit.documents
    for number, entry in sorted(enumerate(benchmarks.entries), key=lambda each: each[1].name):
        counts = documents_by_passage[number]
        short_ones = f" (under {benchmarks.native.least_words} words)" if entry.unchecked else ""
        yield (
            f"  benchmark {entry.name}: found in {plural(counts.total(), 'document')}; "
            f"{plural(entry.texts, 'text')}, {entry.unchecked:,} unchecked{short_ones}"
        )
        commonest = sorted(counts, key=lambda passage: (-counts[passage], passage))
        for passage in commonest[:_PASSAGES_SHOWN]:
            source, line, words = benchmarks.native.provenance(number, passage)
            shown = words[:_PASSAGE_CHARACTERS] + "..." * (len(words) > _PASSAGE_CHARACTERS)
            yield f'    {plural(counts[passage], "document")}: "{shown}" ({source}:{line})'


def closing_of_training(outcome: Outcome, vocab_size: int, out: str, seconds: float) -> list[str]:
    used = outcome.kept[TRAIN].documents
    held_out = sum(split.documents for split in outcome.kept.values()) - used
    return [
        f"trained {out}: {_speed(outcome.account.sources, seconds)}",
        f"  {plural(vocab_size, 'token')} from {plural(used, 'document')}",
        f"  {_counts(outcome.account)}" + (f", held out {held_out:,}" if held_out else ""),
    ]
