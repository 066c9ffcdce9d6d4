"""Adds up the receipts of a run, for the bale writer and for warnings."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tokbale import _native
from tokbale.errors import DataError
from tokbale.format import columns
from tokbale.format.columns import FittingTypes
from tokbale.format.manifest import Manifest, SegmentEntry, SourceEntry, SourceFormat, TokenFormat
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipt, Receipts, SegmentKey, SegmentRead, count_of, inputs_of
from tokbale.packing.writer import Account, BaleWriter
from tokbale.sources.base import Source


def assemble(plan: Plan, receipts: Receipts, writer: BaleWriter) -> Manifest:
    check_column_types(plan, list(receipts), {})
    add_shards(list(receipts), writer)
    add_keys(plan, list(receipts), writer, range(len(plan.sources)))
    return writer.manifest(account_of(plan, list(receipts)))


def line_offsets(receipts: Sequence[Receipt]) -> list[int]:
    """What is to be added to the lines of each part, to count from the start of their source."""
    lines_before = _lines_before(inputs_of(receipts))
    # Only a unit of one segment starts past a file's first line.
    firsts = (receipt.inputs[0] for receipt in receipts)
    return [lines_before[first.source, first.start] for first in firsts]


def add_shards(receipts: Sequence[Receipt], writer: BaleWriter, source_offset: int = 0) -> None:
    for receipt, line_offset in zip(receipts, line_offsets(receipts), strict=True):
        for split, shard in receipt.shards.items():
            writer.add_shard(split, replace(shard.listed, source_offset=source_offset), line_offset)
            writer.add_text_bytes(split, shard.text_bytes)


def add_keys(
    plan: Plan, receipts: Sequence[Receipt], writer: BaleWriter, numbers: Sequence[int]
) -> None:
    """`numbers` has the bale's number for each of the plan's sources."""
    for receipt, line_offset in zip(receipts, line_offsets(receipts), strict=True):
        if receipt.keys:
            holdout, source = plan.holdout_of(receipt.unit), receipt.inputs[0].source
            writer.add_keys(receipt.keys, holdout, line_offset, numbers[source] - source)


def check_column_types(plan: Plan, receipts: Sequence[Receipt], before: FittingTypes) -> None:
    """Names the first record whose value clashes with those `before`, or with another part's."""
    fitting = dict(before)
    examples = {name: f"a value of the type {types[0]}" for name, types in before.items()}
    for receipt in receipts:
        for each in receipt.narrowings:
            record, was = each.record, fitting.get(each.column)
            if not columns.narrow(fitting, each.column, each.types):
                cause = _native.clash(each.column, record.cause, examples[each.column])
                lines = _lines_before(inputs_of(receipts))[record.source, record.start]
                raise DataError(replace(record, cause=cause).described(plan.sources, lines))
            if fitting[each.column] != was:
                examples[each.column] = record.cause


def account_of(plan: Plan, receipts: Sequence[Receipt]) -> Account:
    inputs = inputs_of(receipts)
    reads: list[list[SegmentRead]] = [[] for _ in plan.sources]
    for _, read in sorted(inputs.items()):
        reads[read.source].append(read)

    lines_before = _lines_before(inputs)
    dropped: Counter[str] = Counter()
    skipped: list[str] = []
    for receipt in receipts:
        dropped.update(receipt.dropped)
        for record in receipt.skipped[: _native.SKIPPED_EXAMPLES - len(skipped)]:
            skipped.append(
                record.described(plan.sources, lines_before[record.source, record.start])
            )

    return Account(
        settings=plan.settings,
        sources=[
            source_entry(source, own, own[0].format if own else None)
            for source, own in zip(plan.sources, reads, strict=True)
        ],
        read=sum(receipt.read for receipt in receipts),
        dropped=dropped,
        skipped=skipped,
        text_bytes=sum(shard.text_bytes for each in receipts for shard in each.shards.values()),
        dropped_reasoning=count_of("dropped_reasoning", receipts),
        benchmarks=plan.benchmarks.entries if plan.benchmarks else (),
    )


def _lines_before(inputs: Mapping[SegmentKey, SegmentRead]) -> dict[SegmentKey, int]:
    found = {}
    lines: Counter[int] = Counter()
    for key, read in sorted(inputs.items()):
        # Rows that damage has cost an earlier segment still count.
        found[key] = read.start if read.format == "parquet" else lines[read.source]
        lines[read.source] += read.lines
    return found


def source_entry(
    source: Source, reads: Sequence[SegmentRead], format: SourceFormat | TokenFormat | None
) -> SourceEntry:
    segments = [
        SegmentEntry(
            start=read.start,
            lines=read.lines,
            blocks=read.extent.blocks,
            bytes=read.extent.bytes,
            xxh128=read.extent.xxh128,
            complete=read.extent.complete,
        )
        for read in reads
    ]
    entry = SourceEntry(
        name=source.name,
        size=source.size,
        holdout=source.holdout,
        format=format,
        segments=segments,
    )
    return replace(entry, **source.origin._asdict()) if source.origin else entry
