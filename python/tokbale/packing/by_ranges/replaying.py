"""Makes parts of surveys whose repeats are known, as many at once as limits and dealing allow."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from tokbale.format.values import ListedFile
from tokbale.packing.by_ranges.matching import Matching
from tokbale.packing.crew import Crew, Site, Task
from tokbale.packing.job import Progress, Unit
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipt, Receipts, Surveyed, receipt_at
from tokbale.storage.work_folder import WorkFolder
from tokbale.support.terminal import Reporter


class Replays:
    """The replays of consecutive surveys, all of one holdout or all of the main sources."""

    def __init__(
        self,
        surveys: Sequence[Surveyed],
        matching: Matching,
        receipts: Receipts,
        plan: Plan,
        work: WorkFolder,
    ) -> None:
        self._surveys, self._matching, self._plan, self._work = surveys, matching, plan, work
        self._holdout = plan.holdout_of(surveys[0].unit.index)
        self._progress = receipts.progress(plan)
        self._running: set[int] = set()

    def run(self, crew: Crew, reporter: Reporter) -> int:
        """Counts the parts. A survey that an error cut short gives one only at a limit."""
        done: set[int] = set()
        cleared = 0
        reporter.begin("writing", len(self._surveys), counted="part")
        results = crew.results(
            self._tasks(), lambda: reporter.tick(len(done), 0), crew.width_with_shards
        )
        for number, receipt in results:
            self._running.remove(number)
            if receipt is None:
                continue
            self._progress = receipt.added_to(self._progress, self._plan)
            done.add(number)
            # A resume keeps no part that follows a missing one, and needs its survey then.
            while cleared in done:
                survey = self._surveys[cleared]
                self._work.remove([survey.record], [survey.spool])
                cleared += 1
        return len(done)

    def _tasks(self) -> Iterator[Task[Receipt | None] | None]:
        for number, survey in enumerate(self._surveys):
            while self._running and self._depends_on_running(survey):
                yield None
            if self._plan.recipe.is_closed(self._progress, self._holdout):
                return
            self._running.add(number)
            spool = self._work.located(survey.spool)
            yield partial(_replay, survey.unit, spool, self._matching, number, self._progress)

    def _depends_on_running(self, survey: Surveyed) -> bool:
        """The exact counts before a part matter only to dealing, and where a split may fill."""
        recipe = self._plan.recipe
        if self._holdout is not None or not recipe.has_limits:
            return self._holdout is not None
        most = self._progress.plus(survey.candidates)
        for number in self._running:
            most = most.plus(self._surveys[number].candidates)
        return recipe.full_splits(most) != recipe.full_splits(self._progress)


def _replay(
    unit: Unit, spool: ListedFile, matching: Matching, survey: int, progress: Progress, site: Site
) -> Receipt | None:
    work, job, control = site.work, replace(site.job, units=[unit], threads=1), site.control
    repeats = matching.repeats_of(survey, site)
    with work.fetched([spool], control) as [name]:
        record = repeats.replay(job, work.path, name, progress, control)
    if record is None:
        return None
    receipt = receipt_at(work.path / record)
    with work.keeping(control) as keep:
        keep(receipt.files(), record)
    return receipt
