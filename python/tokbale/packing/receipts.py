"""The receipts of finished parts: what is done, and all that a resume or a manifest needs of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from tokbale import _native
from tokbale.errors import BaleError, FileError
from tokbale.format.manifest import SourceFormat
from tokbale.format.values import ColumnType, ListedFile, ListedShard, Strict
from tokbale.packing.bad_records import BadRecord
from tokbale.packing.job import Dealing, Extent, Kept, Progress, Resume, Unit
from tokbale.packing.plan import Plan, StoredKeys
from tokbale.storage import sealed, sliced
from tokbale.storage.work_folder import WorkFolder
from tokbale.support import threads

# A segment, by its source's number and the byte or row at which it starts.
SegmentKey = tuple[int, int]

RECEIPT_SUFFIXES = _native.RECEIPT_SUFFIX, _native.SURVEY_SUFFIX
# The reasons for which a document is dropped because of an earlier one's keys.
REPEATS = frozenset({"duplicate", "near_duplicate", "holdout"})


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


class HitCount(Strict, frozen=True):
    """How many documents a passage of a benchmark has dropped."""

    benchmark: int
    passage: int
    documents: int


class Survey(Strict, frozen=True):
    # The most that each split can get of the part.
    candidates: list[Kept]
    # An error has cut it short.
    has_failed: bool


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
    # Those that later documents are compared with. A survey has those of all that it may keep.
    keys: ListedFile | None
    # A bit for each field that looks like a part of an example, and that one has left out.
    left_out_fields: int = 0
    narrowings: tuple[Narrowing, ...] = ()
    hits: tuple[HitCount, ...] = ()
    dealing: Dealing | None = None
    drops: ListedFile | None = None
    # Only the receipt of a survey has these two, and it has no shards.
    survey: Survey | None = None
    spool: ListedFile | None = None

    def files(self) -> Iterator[ListedFile]:
        for shard in self.shards.values():
            yield from shard.listed.files.values()
        yield from filter(None, (self.keys, self.drops, self.spool))

    def added_to(self, progress: Progress, plan: Plan) -> Progress:
        written = {
            name: Kept(it.listed.documents, it.listed.tokens) for name, it in self.shards.items()
        }
        kept = progress.plus(
            [written.get(name, Kept(0, 0)) for name in plan.recipe.split_names]
        ).kept
        dealing, holdout = list(progress.dealing), plan.holdout_of(self.unit)
        if self.dealing and holdout is not None:
            dealing[holdout] = self.dealing
        return Progress(kept, tuple(dealing))


class Surveyed(NamedTuple):
    """A part that is yet to be decided."""

    # What is left of its unit, from this part on.
    unit: Unit
    record: str
    spool: ListedFile
    keys: ListedFile | None
    candidates: list[Kept]


def receipt_at(path: Path) -> Receipt:
    receipt = sealed.read(path, Receipt)
    if receipt is None:
        raise FileError(f"{path}: it has gone missing. Run the same pack again")
    return receipt


def files_listed_in(receipt_path: Path) -> Iterator[ListedFile]:
    """It reads the receipt only when the first is asked for."""
    yield from receipt_at(receipt_path).files()


def inputs_of(receipts: Iterable[Receipt]) -> dict[SegmentKey, SegmentRead]:
    """How far each segment was read."""
    return {(read.source, read.start): read for receipt in receipts for read in receipt.inputs}


def count_of(sign: str, receipts: Iterable[Receipt]) -> int:
    return sum(receipt.signs[sign].count for receipt in receipts if sign in receipt.signs)


def _rest_of(unit: int, plan: Plan, last_part: Receipt | None) -> Unit:
    if last_part is None:
        return plan.unit(unit)
    part, last = last_part.part + 1, last_part.inputs[-1]
    if last.extent.complete:
        return plan.unit(unit, part, first_source=last.source + 1)
    return plan.unit(unit, part, last.source, Resume(last.extent, last.lines))


class Receipts:
    """For each unit, its parts from the first up to any that is missing or not whole.

    Beside those it has the surveys, which depend on no other part.
    """

    def __init__(self, work: WorkFolder, with_failed_surveys: bool = False) -> None:
        self._work = work
        self.by_unit: dict[int, list[Receipt]] = {}
        # By their unit and part.
        self.surveys: dict[tuple[int, int], Receipt] = {}
        self._names: dict[tuple[int, int, bool], str] = {}
        names = [name for name in work.records() if name.endswith(RECEIPT_SUFFIXES)]
        found = []
        for name, receipt in zip(names, work.read_all(names, Receipt), strict=True):
            if receipt and all(map(work.has_whole, receipt.files())):
                self._names[receipt.unit, receipt.part, bool(receipt.survey)] = name
                found.append(receipt)
        for receipt in sorted(found, key=lambda receipt: receipt.part):
            if receipt.survey:
                if with_failed_surveys or not receipt.survey.has_failed:
                    self.surveys[receipt.unit, receipt.part] = receipt
            elif receipt.part == len(self.by_unit.get(receipt.unit, ())):
                self.by_unit.setdefault(receipt.unit, []).append(receipt)

    def __iter__(self) -> Iterator[Receipt]:
        return (receipt for unit in sorted(self.by_unit) for receipt in self.by_unit[unit])

    def with_surveys(self) -> list[Receipt]:
        return sorted([*self, *self.surveys.values()], key=lambda it: (it.unit, it.part))

    def _name_of(self, receipt: Receipt) -> str:
        return self._names[receipt.unit, receipt.part, bool(receipt.survey)]

    def is_finished(self, unit: int) -> bool:
        return unit in self.by_unit and self.by_unit[unit][-1].is_last

    def inputs(self) -> dict[SegmentKey, SegmentRead]:
        return inputs_of(self.with_surveys())

    def units_left(self, plan: Plan) -> list[Unit]:
        return [
            _rest_of(unit, plan, self.by_unit.get(unit, [None])[-1])
            for unit in range(len(plan))
            if not self.is_finished(unit)
        ]

    def _read_parts(self, unit: int) -> list[Receipt]:
        """Its finished parts, and then the surveys that follow them without a gap."""
        parts = list(self.by_unit.get(unit, ()))
        while not _is_whole(parts) and (survey := self.surveys.get((unit, len(parts)))):
            parts.append(survey)
        return parts

    def units_to_survey(self, units: Sequence[int], plan: Plan) -> list[Unit]:
        return [
            _rest_of(unit, plan, parts[-1] if parts else None)
            for unit, parts in zip(units, map(self._read_parts, units), strict=True)
            if not _is_whole(parts)
        ]

    def surveys_in_a_row(self, units: Sequence[int], plan: Plan) -> list[Surveyed]:
        """The surveys that follow the finished parts of `units`, up to any that is missing."""
        found = []
        for unit in units:
            parts = self._read_parts(unit)
            for before, part in zip([None, *parts], parts, strict=False):
                if part.survey and part.spool:
                    rest, record = _rest_of(unit, plan, before), self._name_of(part)
                    found.append(
                        Surveyed(rest, record, part.spool, part.keys, part.survey.candidates)
                    )
            if not _is_whole(parts):
                break
        return found

    def progress(self, plan: Plan) -> Progress:
        kept = plan.before.kept or (Kept(0, 0),) * len(plan.recipe.split_names)
        progress = Progress(kept, (Dealing(),) * len(plan.settings.holdout))
        for receipt in self:
            progress = receipt.added_to(progress, plan)
        return progress

    def keys(self, plan: Plan) -> list[StoredKeys]:
        """All that later documents are compared with, in the order read."""
        own = [
            StoredKeys(self._work.located(receipt.keys), plan.holdout_of(receipt.unit))
            for receipt in self
            if receipt.keys
        ]
        return [*plan.before.keys, *own]

    def _first_gap(self, plan: Plan) -> int:
        """The first unit that is neither finished nor made needless by a limit."""
        progress = self.progress(plan)
        holdouts = [*range(len(plan.settings.holdout)), None]
        closed = {holdout for holdout in holdouts if plan.recipe.is_closed(progress, holdout)}
        last_begun = {plan.holdout_of(unit): unit for unit in sorted(self.by_unit)}
        for unit in range(len(plan)):
            if self.is_finished(unit):
                continue
            holdout = plan.holdout_of(unit)
            # A limit excuses only the units after the one in which it was reached.
            if holdout not in closed or unit <= last_begun.get(holdout, -1):
                return unit
        return len(plan)

    def check_complete(self, plan: Plan) -> None:
        if (gap := self._first_gap(plan)) < len(plan):
            raise FileError(
                f"{self._work.shown}: the files of unit {gap} have gone missing. "
                "Run the same pack again"
            )

    def keep_units(self, units: set[int]) -> None:
        self.by_unit = {unit: parts for unit, parts in self.by_unit.items() if unit in units}
        self.surveys = {key: it for key, it in self.surveys.items() if it.unit in units}

    def _keep_parts(self, is_wanted: Callable[[Receipt], bool]) -> None:
        """Keeps each unit's parts up to the first that is not wanted."""
        kept = (list(takewhile(is_wanted, parts)) for parts in self.by_unit.values())
        self.by_unit = {parts[0].unit: parts for parts in kept if parts}

    def drop_damaged(self, control: _native.Control) -> int:
        """Forgets the parts whose files fail their hashes, and counts the units that had any."""

        def is_sound(receipt: Receipt) -> bool:
            try:
                for file in receipt.files():
                    self._work.check(file, control)
            except BaleError:
                return False
            return True

        receipts = self.with_surveys()
        checks = [partial(is_sound, receipt) for receipt in receipts]
        verdicts = threads.run_all(checks, control, self._work.files_at_once)
        damaged = [it for it, sound in zip(receipts, verdicts, strict=True) if not sound]
        names = set(map(self._name_of, damaged))
        self._keep_parts(lambda part: self._name_of(part) not in names)
        self.surveys = {
            key: it for key, it in self.surveys.items() if self._name_of(it) not in names
        }
        return len({receipt.unit for receipt in damaged})

    def drop_unlogged(self) -> None:
        """Forgets the parts that have not listed what they dropped."""
        self._keep_parts(lambda part: bool(part.drops or not part.dropped))

    def drop_after_gap(self, plan: Plan) -> None:
        """Where selection is ordered, no part after an unfinished unit can be built on."""
        if plan.recipe.is_ordered:
            gap = self._first_gap(plan)
            self._keep_parts(lambda part: part.unit <= gap)

    def forgotten(self) -> list[str]:
        """The name of each receipt that has been dropped, and of each file that no run reuses."""
        kept = set(map(self._name_of, self.with_surveys()))
        suffixes = *RECEIPT_SUFFIXES, _native.PARTIAL_SUFFIX, sliced.SUFFIX
        return [it for it in self._work.records() if it.endswith(suffixes) and it not in kept]


def _is_whole(parts: Sequence[Receipt]) -> bool:
    return bool(parts) and parts[-1].is_last
