"""The receipts of finished parts: what is done, and all that a resume or a manifest needs of it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from tokbale import _native
from tokbale.errors import BaleError, FileError
from tokbale.format.manifest import SourceFormat
from tokbale.format.values import ColumnType, ListedFile, ListedShard, Strict
from tokbale.packing.bad_records import BadRecord
from tokbale.packing.job import Extent, Kept, Progress, Resume, SeenFile, Unit
from tokbale.packing.plan import Plan
from tokbale.storage import sealed
from tokbale.storage.work_folder import WorkFolder
from tokbale.support import threads

# A segment, by its source's number and the byte or row at which it starts.
SegmentKey = tuple[int, int]


class SegmentRead(Strict, frozen=True):
    """How much of one segment had been taken when a part ended."""

    source: int
    start: int
    lines: int
    format: SourceFormat | None
    extent: Extent


class WrittenShard(Strict, frozen=True):
    listed: ListedShard
    text_bytes: int


class Sighting(Strict, frozen=True):
    first_source: int
    count: int


class Narrowing(Strict, frozen=True):
    """A value that left its column only these types. The record's `cause` describes it."""

    column: str
    types: list[ColumnType]
    record: BadRecord


class Receipt(Strict, frozen=True):
    unit: int
    part: int
    is_last: bool
    inputs: list[SegmentRead]
    read: int
    dropped: dict[str, int]
    skipped: list[BadRecord]
    # What was seen that may deserve a warning, by the names of Rust's `Sign`.
    signs: dict[str, Sighting]
    # A bit for each field in which some record had a value that a condition can compare.
    valued_fields: int
    eos_texts: int
    documents_with_markers: int
    # By the name of their split.
    shards: dict[str, WrittenShard]
    # The hashes that the ordered step remembered.
    seen: ListedFile | None
    # A bit for each field that looks like a part of an example, and that one has left out.
    left_out_fields: int = 0
    narrowings: tuple[Narrowing, ...] = ()

    def files(self) -> Iterator[ListedFile]:
        for shard in self.shards.values():
            yield from shard.listed.files.values()
        if self.seen:
            yield self.seen


def files_listed_in(receipt_path: Path) -> Iterator[ListedFile]:
    """It reads the receipt only when the first is asked for."""
    receipt = sealed.read(receipt_path, Receipt)
    if receipt is None:
        raise FileError(f"{receipt_path}: it has gone missing. Run the same pack again")
    yield from receipt.files()


def inputs_of(receipts: Iterable[Receipt]) -> dict[SegmentKey, SegmentRead]:
    """How far each segment was read."""
    return {(read.source, read.start): read for receipt in receipts for read in receipt.inputs}


def count_of(sign: str, receipts: Iterable[Receipt]) -> int:
    return sum(receipt.signs[sign].count for receipt in receipts if sign in receipt.signs)


class Receipts:
    """For each unit, its parts from the first up to any that is missing or not whole."""

    def __init__(self, work: WorkFolder) -> None:
        self._folder = work
        self.by_unit: dict[int, list[Receipt]] = {}
        self._names: dict[tuple[int, int], str] = {}
        names = [name for name in work.records() if name.endswith(_native.RECEIPT_SUFFIX)]
        found = []
        for name, receipt in zip(names, work.read_all(names, Receipt), strict=True):
            if receipt:
                self._names[receipt.unit, receipt.part] = name
                found.append(receipt)
        for receipt in sorted(found, key=lambda receipt: receipt.part):
            is_next = receipt.part == len(self.by_unit.get(receipt.unit, ()))
            if is_next and all(map(work.has_whole, receipt.files())):
                self.by_unit.setdefault(receipt.unit, []).append(receipt)

    def __iter__(self) -> Iterator[Receipt]:
        return (receipt for unit in sorted(self.by_unit) for receipt in self.by_unit[unit])

    def is_finished(self, unit: int) -> bool:
        return unit in self.by_unit and self.by_unit[unit][-1].is_last

    def inputs(self) -> dict[SegmentKey, SegmentRead]:
        return inputs_of(self)

    def units_left(self, plan: Plan) -> list[Unit]:
        return [
            self._rest_of(unit, plan) for unit in range(len(plan)) if not self.is_finished(unit)
        ]

    def _rest_of(self, unit: int, plan: Plan) -> Unit:
        parts = self.by_unit.get(unit)
        if not parts:
            return plan.unit(unit)
        last = parts[-1].inputs[-1]
        if last.extent.complete:
            return plan.unit(unit, len(parts), first_source=last.source + 1)
        return plan.unit(unit, len(parts), last.source, Resume(last.extent, last.lines))

    def progress(self, plan: Plan) -> Progress:
        seen = [
            SeenFile(plan.holdout_of(receipt.unit), receipt.seen.name)
            for receipt in self
            if receipt.seen
        ]
        return Progress(self._kept(plan), (*plan.before.seen, *seen))

    def _kept(self, plan: Plan) -> tuple[Kept, ...]:
        documents: Counter[str] = Counter()
        tokens: Counter[str] = Counter()
        for split, kept in zip(plan.recipe.split_names, plan.before.kept, strict=False):
            documents[split], tokens[split] = kept.documents, kept.tokens
        for receipt in self:
            for split, shard in receipt.shards.items():
                documents[split] += shard.listed.documents
                tokens[split] += shard.listed.tokens
        return tuple(Kept(documents[split], tokens[split]) for split in plan.recipe.split_names)

    def _first_gap(self, plan: Plan) -> int:
        """The first unit that is neither finished nor made needless by a limit."""
        limits = _native.Selector(plan.recipe, self._folder.path, Progress(self._kept(plan)))
        last_begun = {plan.holdout_of(unit): unit for unit in sorted(self.by_unit)}
        for unit in range(len(plan)):
            if self.is_finished(unit):
                continue
            holdout = plan.holdout_of(unit)
            # A limit excuses only the units after the one in which it was reached.
            if not limits.is_closed(holdout) or unit <= last_begun.get(holdout, -1):
                return unit
        return len(plan)

    def check_complete(self, plan: Plan) -> None:
        if (gap := self._first_gap(plan)) < len(plan):
            raise FileError(
                f"{self._folder.shown}: the files of unit {gap} have gone missing. "
                "Run the same pack again"
            )

    def keep_units(self, units: set[int]) -> None:
        self.by_unit = {unit: parts for unit, parts in self.by_unit.items() if unit in units}

    def drop_damaged(self, control: _native.Control) -> int:
        """Forgets each unit from its first part whose files fail their hashes, and counts those."""

        def sound_parts(parts: list[Receipt]) -> list[Receipt]:
            for number, receipt in enumerate(parts):
                try:
                    for file in receipt.files():
                        self._folder.check(file, control)
                except BaleError:
                    return parts[:number]
            return parts

        before = list(self.by_unit.values())
        checks = [partial(sound_parts, parts) for parts in before]
        after = threads.run_all(checks, control, self._folder.files_at_once)
        self.by_unit = {parts[0].unit: parts for parts in after if parts}
        return sum(len(sound) < len(parts) for sound, parts in zip(after, before, strict=True))

    def drop_after_gap(self, plan: Plan, keeps_begun_unit: bool) -> None:
        """Where selection is ordered, nothing after an unfinished unit can be built on."""
        if not plan.recipe.is_ordered:
            return
        gap = self._first_gap(plan)
        self.keep_units(set(range(gap + 1 if keeps_begun_unit else gap)))

    def forgotten(self) -> list[str]:
        """The name of each receipt that has been dropped, and of each partial file."""
        kept = {self._names[receipt.unit, receipt.part] for receipt in self}
        suffixes = _native.RECEIPT_SUFFIX, _native.PARTIAL_SUFFIX
        return [it for it in self._folder.records() if it.endswith(suffixes) and it not in kept]
