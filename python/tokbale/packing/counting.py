"""Counts the words of a whole corpus, which is read and chosen from by a pack's rules."""

import msgspec

from tokbale import _native
from tokbale.format.names import EOS
from tokbale.format.values import Strict
from tokbale.packing import assembly, bad_records, doubts, texts
from tokbale.packing.doubts import Outcome
from tokbale.packing.host import Host, Transform
from tokbale.packing.job import Kept
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipt
from tokbale.support.terminal import Reporter
from tokbale.tokenizer.word_pattern import word_finder


class CountedUnit(Strict, frozen=True):
    # It lists no files.
    receipt: Receipt
    # How many were kept, for each split.
    documents: list[int]
    text_bytes: int


def count_words(
    plan: Plan, transform: Transform | None, threads: int | None, reporter: Reporter
) -> tuple[_native.WordCounts, Outcome]:
    """Counts the words of the train documents that are kept, and accounts for all records."""
    finder = word_finder(plan.settings.pattern)
    eos_text = doubts.likely_separator(plan.settings, EOS)
    job = texts.whole_job(plan, plan.settings, threads, eos_text)
    host = Host(plan.sources, plan.recipe, transform, plan.benchmarks)
    reporter.begin("counting", plan.bytes_of(range(len(plan))))
    with bad_records.placed_in(plan.sources):
        counts, accounts = host.run(
            job, None, lambda pipeline: pipeline.count_words(finder), reporter.tick
        )
    units = msgspec.convert(accounts, list[CountedUnit])
    receipts = [unit.receipt for unit in units]
    kept = {
        split: Kept(sum(unit.documents[number] for unit in units), tokens=0)
        for number, split in enumerate(plan.recipe.split_names)
    }
    return counts, Outcome(
        account=assembly.account_of(plan, receipts),
        kept=kept,
        text_bytes=sum(unit.text_bytes for unit in units),
        eos=EOS,
        receipts=receipts,
    )
