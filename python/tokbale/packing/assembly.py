"""Adds up the receipts of a run, for the bale writer and for warnings."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tokbale import _native
from tokbale.format.manifest import Manifest, SegmentEntry, SourceEntry
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipt, Receipts, SegmentKey, SegmentRead, count_of, inputs_of
from tokbale.packing.writer import Account, BaleWriter
from tokbale.sources.base import Source


def assemble(plan: Plan, receipts: Receipts, writer: BaleWriter) -> Manifest:
    lines_before = _lines_before(receipts.inputs())
    for receipt in receipts:
        # Only a unit of one segment starts past a file's first line.
        first = receipt.inputs[0]
        line_offset = lines_before[first.source, first.start]
        for split, shard in receipt.shards.items():
            writer.add_shard(split, shard.listed, shard.text_bytes, line_offset)
    return writer.manifest(account_of(plan, list(receipts)))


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
            skipped.append(record.described(plan, lines_before[record.source, record.start]))

    return Account(
        settings=plan.settings,
        sources=list(map(_source_entry, plan.sources, reads)),
        read=sum(receipt.read for receipt in receipts),
        dropped=dropped,
        skipped=skipped,
        dropped_reasoning=count_of("dropped_reasoning", receipts),
    )


def _lines_before(inputs: Mapping[SegmentKey, SegmentRead]) -> dict[SegmentKey, int]:
    found = {}
    lines: Counter[int] = Counter()
    for key, read in sorted(inputs.items()):
        # Rows that damage has cost an earlier segment still count.
        found[key] = read.start if read.format == "parquet" else lines[read.source]
        lines[read.source] += read.lines
    return found


def _source_entry(source: Source, reads: Sequence[SegmentRead]) -> SourceEntry:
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
        format=reads[0].format if reads else None,
        segments=segments,
    )
    return replace(entry, **source.origin._asdict()) if source.origin else entry
