"""Finds what the documents of some surveys repeat, with each range of keys as a task.

Each *scatter* task divides a batch of keys among the ranges. Each *join* task then takes one range
of every batch in order, and leaves its answers as a slice for each survey.
"""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from math import isqrt
from typing import NamedTuple

from tokbale import _native
from tokbale.format.values import ListedFile
from tokbale.packing.crew import Crew, Site, Task
from tokbale.packing.job import KeyRun
from tokbale.storage import sliced
from tokbale.storage.work_folder import WorkFolder
from tokbale.support.terminal import Reporter

# Every batch has a slice for every range, so smaller tasks would spend their time on those.
LEAST_TASK_BYTES = 1_000_000
_LEAST_SLICE_BYTES = 250_000


class _Piece(NamedTuple):
    """The records from `start` to `end` of a file of keys."""

    file: ListedFile
    start: int
    end: int
    survey: int | None


class Matching(NamedTuple):
    """The files that the tasks hand one another."""

    # No late task of an earlier matching can then be taken for one of this.
    tag: int
    batches: int
    ranges: int
    surveys: int

    def scattered(self) -> list[str]:
        return [self.record(0, batch) for batch in range(self.batches)]

    def joined(self) -> list[str]:
        return [self.record(1, number) for number in range(self.ranges)]

    def record(self, stage: int, number: int) -> str:
        return f"{self.tag:012}-{number:06}-{stage}{sliced.SUFFIX}"

    def repeats_of(self, survey: int, site: Site) -> _native.Repeats:
        repeats = _native.Repeats()
        for answers in sliced.read_each(site.work, self.joined(), survey, site.control):
            repeats.take(answers)
        return repeats


def match(
    earlier: Sequence[ListedFile],
    surveyed: Sequence[ListedFile | None],
    recipe: _native.Recipe,
    work: WorkFolder,
    crew: Crew,
    reporter: Reporter,
) -> Matching:
    """Both are located files of keys in the order read. `surveyed` has an entry for each survey."""
    if not any(surveyed):
        return Matching(tag=0, batches=0, ranges=0, surveys=len(surveyed))
    files = [*((file, None) for file in earlier), *zip(surveyed, range(len(surveyed)), strict=True)]
    whole = [
        _Piece(file, 0, file.bytes // recipe.key_record_bytes, survey)
        for file, survey in files
        if file
    ]
    documents = sum(piece.end for piece in whole)
    batch_count = _task_count(documents * recipe.scattered_bytes, crew)
    batches = list(_batches(whole, -(-documents // batch_count)))
    ranges = _task_count(recipe.key_memory(documents), crew)
    matching = Matching(
        random.SystemRandom().randrange(10**12), len(batches), ranges, len(surveyed)
    )

    def run(label: str, tasks: Sequence[Task[None]]) -> None:
        reporter.begin(label, len(tasks), counted="task")
        done = 0

        def tick() -> None:
            reporter.tick(done, 0)

        for _ in crew.results(tasks, tick, crew.width_with_keys):
            done += 1

    run("dividing keys", [partial(_scatter, matching, *each) for each in enumerate(batches)])
    joins = [partial(_join, matching, number, documents // ranges) for number in range(ranges)]
    run("matching keys", joins)
    work.remove(matching.scattered())
    return matching


def _task_count(total_bytes: int, crew: Crew) -> int:
    """Enough that each fits the memory, and that the crew has work where there is plenty."""
    to_fit = -(-total_bytes // max(crew.memory, LEAST_TASK_BYTES))
    # The slices are the square of the tasks, and each is a request to a store or a file system.
    worth_having = isqrt(total_bytes // _LEAST_SLICE_BYTES)
    return max(to_fit, min(crew.width_with_keys, worth_having))


def _batches(pieces: Sequence[_Piece], size: int) -> Iterator[list[_Piece]]:
    """Batches of `size` records each, but for the last."""
    batch: list[_Piece] = []
    room = size
    for piece in pieces:
        start = piece.start
        while start < piece.end:
            taken = min(room, piece.end - start)
            batch.append(piece._replace(start=start, end=start + taken))
            start, room = start + taken, room - taken
            if not room:
                yield batch
                batch, room = [], size
    if batch:
        yield batch


def _scatter(matching: Matching, batch: int, pieces: list[_Piece], site: Site) -> None:
    work, recipe = site.work, _native.Recipe(site.job.settings)
    with work.fetched([piece.file for piece in pieces], site.control) as names:
        runs = [
            KeyRun(name, piece.start, piece.end, piece.survey)
            for name, piece in zip(names, pieces, strict=True)
        ]
        slices = _native.Scattered(recipe, work.path, runs, matching.ranges, site.control)
    sliced.share(work, matching.record(0, batch), matching.ranges, slices)


def _join(matching: Matching, number: int, documents: int, site: Site) -> None:
    join = _native.RangeJoin(_native.Recipe(site.job.settings), documents)

    def answers_by_survey() -> Iterator[bytes]:
        current = 0
        gathered: list[bytes] = []
        for questions in sliced.read_each(site.work, matching.scattered(), number, site.control):
            for survey, answers in join.take(questions):
                while current < survey:
                    yield b"".join(gathered)
                    current, gathered = current + 1, []
                gathered.append(answers)
        yield b"".join(gathered)
        yield from [b""] * (matching.surveys - current - 1)

    sliced.share(site.work, matching.record(1, number), matching.surveys, answers_by_survey())
