"""The file of `--drop-log`: where it may lie, writing it, and whose it is."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tokbale import _native
from tokbale.errors import ArgumentError, FolderError, file_errors
from tokbale.format.manifest import Manifest
from tokbale.format.values import ListedFile, Strict
from tokbale.packing import assembly
from tokbale.packing.job import DropLog, OffsetFile
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import REPEATS, Receipt
from tokbale.sources import walking
from tokbale.storage import cache
from tokbale.storage.staging import Move
from tokbale.storage.work_folder import WorkFolder
from tokbale.support.files import Url
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter

_TOPIC = "drop-logs"
_MOST_LINE_BYTES = 1 << 20
_USUAL_MEMORY = 1_000_000_000


class _Owner(Strict, frozen=True):
    """By the checksums of manifests."""

    bale: str
    # For an append, the bale before it.
    appended_to: str | None


class _Match(Strict, frozen=True):
    source: str
    line: int
    passage: str = ""


class _Line(Strict, frozen=True):
    """As Rust's `LoggedDrop` writes it."""

    source: str
    line: int
    reason: str
    match: _Match | None = None
    cause: str = ""


def _stamp(path: Path) -> list[object]:
    status = path.stat()
    return [os.fsencode(path.resolve()).hex(), status.st_size, status.st_mtime_ns]


def _owner(path: Path) -> _Owner | None:
    """As far as this machine remembers."""
    return cache.recall(_TOPIC, _stamp(path), _Owner) if path.is_file() else None


def is_of(path: Path, manifest: Manifest) -> bool:
    owner = _owner(path)
    return owner is not None and owner.bale == manifest.checksum


def is_whole_log_of(path: Path, manifest: Manifest) -> bool:
    """An append's log lacks what the packs before it dropped."""
    return _owner(path) == _Owner(manifest.checksum, appended_to=None)


def check_apart_from_inputs(path: Path | None, keywords: Mapping[str, Any]) -> None:
    """Refuses a log that the next pack with these `keywords` would find, and take for data."""
    if path is None:
        return
    holdouts = keywords.get("holdout")
    inputs = [keywords["sources"], keywords.get("decontaminate")]
    inputs += holdouts.values() if isinstance(holdouts, Mapping) else ()
    for given in inputs:
        for each in given if isinstance(given, list | tuple) else [given]:
            if isinstance(each, str | os.PathLike) and walking.covers(os.fsdecode(each), path):
                raise ArgumentError(
                    f"{path}: --drop-log is among the sources of {os.fsdecode(each)}, and the next "
                    "pack would read it. Put it elsewhere"
                )


def check_place(path: Path, out: Path | Url, plan: Plan, appends_to: str | None) -> None:
    """Refuses, before any work, a place where the log could not be written or would do harm."""
    if isinstance(out, Path) and path.resolve().is_relative_to(out.resolve()):
        raise ArgumentError(
            f"{path}: a bale's folder holds only the bale. Put --drop-log elsewhere"
        )
    with file_errors(path):
        _check_can_write(path)
        if not path.exists():
            return
        if any(source.path and path.samefile(source.path) for source in plan.sources):
            raise ArgumentError(f"{path}: --drop-log is among the sources. Put it elsewhere")
        if path.is_file() and not path.stat().st_size:
            return
        if not _is_log(path):
            raise FolderError(f"{path}: it is there already, and is no drop log. Name another file")
        owner = _owner(path)
    if appends_to and not (owner and owner.appended_to == appends_to):
        raise FolderError(
            f"{path}: it holds an earlier log, and an append logs only what it drops itself. "
            "Name another file"
        )


def _check_can_write(path: Path) -> None:
    """The log is written last, and a pack of a stream that fails there has lost all its work."""
    folder = path.resolve().parent
    folder.mkdir(parents=True, exist_ok=True)
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        # The trial file's name would mean nothing to the user.
        error.filename = os.fspath(path)
        raise


def _is_log(path: Path) -> bool:
    if path.is_file():
        with path.open("rb") as file, suppress(ValueError, msgspec.DecodeError):
            msgspec.json.decode(file.readline(_MOST_LINE_BYTES), type=_Line)
            return True
    return False


def write(
    path: Path,
    manifest: Manifest,
    moves: Sequence[Move],
    receipts: Sequence[Receipt],
    plan: Plan,
    work: WorkFolder,
    memory: int | None,
    reporter: Reporter,
) -> None:
    """It lists the drops of `receipts`, whose sources are the last of the manifest's.

    That bale is not committed yet: `moves` name those of its files that lie among the work.
    """
    supervisor = Supervisor()
    source_offset = len(manifest.sources) - len(plan.sources)
    drops = [
        (work.located(receipt.drops), source_offset, line_offset)
        for receipt, line_offset in zip(receipts, assembly.line_offsets(receipts), strict=True)
        if receipt.drops
    ]
    staged = {move.name: move.staged for move in moves}

    def located(name: str) -> ListedFile:
        """An earlier pack's file is in the bale's folder, and this one's among the work."""
        file = manifest.listed_file(name)
        return work.located(replace(file, name=staged[name])) if name in staged else file

    keys = [
        (located(entry.name), entry.source_offset or 0, entry.line_offset)
        for entry in manifest.keys or ()
    ]
    has_repeats = any(REPEATS & receipt.dropped.keys() for receipt in receipts)
    files = [*drops, *keys] if has_repeats else drops
    benchmarks = plan.benchmarks.native if plan.benchmarks else None

    def fetch_and_write() -> None:
        with work.fetched([file for file, _, _ in files], supervisor.control) as names:
            placed = [OffsetFile(name, *each[1:]) for name, each in zip(names, files, strict=True)]
            log = DropLog(
                sources=[source.name for source in manifest.sources],
                drops=placed[: len(drops)],
                keys=placed[len(drops) :],
                memory=memory or _native.default_memory() or _USUAL_MEMORY,
            )
            _native.write_drop_log(
                path.resolve(), work.path, log, plan.recipe, benchmarks, supervisor.control
            )

    lines = sum(sum(receipt.dropped.values()) for receipt in receipts)
    reporter.begin("logging", lines, counted="drop")
    supervisor.run(fetch_and_write, reporter.tick)


def remember(path: Path | None, manifest: Manifest, appended_to: str | None = None) -> None:
    """Notes whose log has just been written, if one has."""
    if path:
        with file_errors(path):
            cache.remember(_TOPIC, _stamp(path), _Owner(manifest.checksum, appended_to))
