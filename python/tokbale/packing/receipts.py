"""The receipts of finished parts: what is done, and all that a resume or a manifest needs of it."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokbale import _native, files
from tokbale.errors import DataError, FileError, UnplacedRecordError
from tokbale.packing.plan import Plan

Receipt = dict[str, Any]


def _files_of(receipt: Receipt) -> Iterator[dict[str, Any]]:
    for shard in receipt["shards"].values():
        yield from shard["files"].values()
    if receipt["seen"]:
        yield receipt["seen"]


def _file_name(unit: int, part: int) -> str:
    return f"{unit:06}-{part:06}.receipt"


class Receipts:
    """For each unit, its parts from the first up to any that is missing or not whole."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.by_unit: dict[int, list[Receipt]] = {}
        with os.scandir(folder) as scan:
            sizes = {
                entry.name: entry.stat().st_size
                for entry in scan
                if not entry.name.endswith(".partial")
            }
        for name in sorted(name for name in sizes if name.endswith(".receipt")):
            receipt = files.read_json(folder / name)
            is_next = receipt and receipt["part"] == len(self.by_unit.get(receipt["unit"], []))
            if is_next and all(
                sizes.get(file["name"]) == file["bytes"] for file in _files_of(receipt)
            ):
                self.by_unit.setdefault(receipt["unit"], []).append(receipt)

    def __iter__(self) -> Iterator[Receipt]:
        return (receipt for unit in sorted(self.by_unit) for receipt in self.by_unit[unit])

    def is_finished(self, unit: int) -> bool:
        return unit in self.by_unit and bool(self.by_unit[unit][-1]["is_last"])

    def inputs(self) -> dict[tuple[int, int], dict[str, Any]]:
        """How far each segment was read, by its source and start."""
        return {
            (read["source"], read["start"]): read for receipt in self for read in receipt["inputs"]
        }

    def progress(self, plan: Plan) -> dict[str, Any]:
        """What the ordered step must know to go on from here."""
        documents: Counter[str] = Counter()
        tokens: Counter[str] = Counter()
        seen = []
        for receipt in self:
            for name, shard in receipt["shards"].items():
                documents[name] += shard["documents"]
                tokens[name] += shard["tokens"]
            if receipt["seen"]:
                holdout = plan.holdout_of(plan.units[receipt["unit"]])
                seen.append((holdout, receipt["seen"]["name"]))
        return {
            "kept": [(documents[name], tokens[name]) for name in plan.settings.split_names],
            "seen": seen,
        }

    def _first_gap(self, plan: Plan) -> int:
        """The first unit that is neither finished nor made needless by a limit."""
        selection = json.dumps(plan.settings.selection())
        limits = _native.Selector(
            selection, self.folder, json.dumps({**self.progress(plan), "seen": []})
        )
        closed = {
            holdout
            for holdout in (None, *range(len(plan.settings.holdout)))
            if limits.is_closed(holdout)
        }
        last_begun = {
            plan.holdout_of(plan.units[number]): number for number in sorted(self.by_unit)
        }
        for number, unit in enumerate(plan.units):
            holdout = plan.holdout_of(unit)
            is_needless = holdout in closed and number > last_begun.get(holdout, -1)
            if not self.is_finished(number) and not is_needless:
                return number
        return len(plan.units)

    def check_complete(self, plan: Plan) -> None:
        if (gap := self._first_gap(plan)) < len(plan.units):
            raise FileError(
                f"{self.folder}: the files of unit {gap} have gone missing. Run the same pack again"
            )

    def keep_only_sound(self, plan: Plan, whole_units: bool = False) -> None:
        """Remove the receipts that cannot be built on, from the disk too.

        Where selection is ordered, those are all after the first unit that is not finished.
        """
        if plan.settings.is_ordered:
            end = self._first_gap(plan) + (not whole_units)
            self.by_unit = {unit: parts for unit, parts in self.by_unit.items() if unit < end}
        kept = {_file_name(receipt["unit"], receipt["part"]) for receipt in self}
        for name in os.listdir(self.folder):
            if name.endswith((".receipt", ".partial")) and name not in kept:
                (self.folder / name).unlink(missing_ok=True)
        files.sync_folder(self.folder)


def line_offsets(inputs: dict[tuple[int, int], dict[str, Any]]) -> dict[tuple[int, int], int]:
    """How many lines of its source come before each segment."""
    lines: Counter[int] = Counter()
    offsets = {}
    for (source, start), read in sorted(inputs.items()):
        offsets[source, start] = lines[source]
        lines[source] += read["lines"]
    return offsets


def describe(record: dict[str, Any], plan: Plan, lines_before: int) -> str:
    place = f"{record['counted_in']} {record['number'] + lines_before}"
    return f"{plan.sources[record['source']].name}, {place}: {record['cause']}"


def placed(error: UnplacedRecordError, plan: Plan) -> DataError:
    """The error with its line in the whole file. It ends the run, so it may count afresh."""
    record = json.loads(str(error))
    lines, left, previous = 0, record["start"], b""
    if left:
        with plan.sources[record["source"]].seekable() as file:
            while chunk := file.read(min(left, 1 << 20)):
                lines += chunk.count(b"\n")
                if b"\r" in previous + chunk:
                    lines += chunk.count(b"\r") - (previous + chunk).count(b"\r\n")
                left, previous = left - len(chunk), chunk[-1:]
    return DataError(describe(record, plan, lines))
