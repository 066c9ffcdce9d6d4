"""Packs in rounds: surveys some units, matches their keys with all earlier ones, and replays them.

Each holdout has rounds of its own, since only its documents up to a limit count for later ones.
Where no limit can end the reading, one round takes all.
"""

from itertools import groupby

from msgspec.structs import replace

from tokbale.errors import FileError
from tokbale.packing.by_ranges.matching import match
from tokbale.packing.by_ranges.replaying import Replays
from tokbale.packing.crew import Crew
from tokbale.packing.executor import Assignment
from tokbale.packing.job import Kept, Progress, Unit
from tokbale.packing.receipts import Receipts, Surveyed
from tokbale.support.terminal import Reporter

# Each round matches all keys again, so it takes at least an eighth as many units as came before.
_LEAST_GROWTH = 8
_ENDLESS = Kept(2**63, 2**63)


class Rounds:
    def __init__(
        self, assignment: Assignment, receipts: Receipts, crew: Crew, reporter: Reporter
    ) -> None:
        self._plan, self._work = assignment.plan, assignment.work
        self._receipts, self._crew, self._reporter = receipts, crew, reporter

    def pack(self) -> None:
        for holdout, group in groupby(range(len(self._plan)), self._plan.holdout_of):
            units = list(group)
            while self._has_work(holdout, units):
                error = self._survey(holdout, units)
                if surveys := self._receipts.surveys_in_a_row(units, self._plan):
                    self._decide(holdout, surveys)
                if error and self._has_work(holdout, units):
                    raise error

    def _has_work(self, holdout: int | None, units: list[int]) -> bool:
        is_closed = self._plan.recipe.is_closed(self._receipts.progress(self._plan), holdout)
        return not is_closed and not all(map(self._receipts.is_finished, units))

    def _decide(self, holdout: int | None, surveys: list[Surveyed]) -> None:
        plan, work = self._plan, self._work
        # Without dedup a holdout may repeat itself.
        earlier = [
            keys.file
            for keys in self._receipts.keys(plan)
            if plan.settings.dedup or keys.holdout != holdout
        ]
        is_compared = plan.settings.dedup or bool(earlier)
        own = [work.located(it.keys) if it.keys and is_compared else None for it in surveys]
        matching = match(earlier, own, plan.recipe, work, self._crew, self._reporter)
        written = Replays(surveys, matching, self._receipts, plan, work).run(
            self._crew, self._reporter
        )
        work.remove(matching.joined())
        parts_before, self._receipts = len(list(self._receipts)), Receipts(work)
        self._check(len(list(self._receipts)) >= parts_before + written)

    def _check(self, has_all: bool) -> None:
        """Going on without work that a task has reported would only repeat it without end."""
        if not has_all:
            raise FileError(
                f"{self._work.shown}: some files have gone missing. Run the same pack again"
            )

    def _survey(self, holdout: int | None, units: list[int]) -> Exception | None:
        """Until the surveys may reach the limits. Gives an error that those may yet excuse."""
        plan, recipe = self._plan, self._plan.recipe
        can_close = recipe.is_closed(Progress((_ENDLESS,) * len(recipe.split_names)), holdout)
        while left := self._receipts.units_to_survey(units, plan):
            if can_close:
                if self._may_close(holdout, self._receipts.surveys_in_a_row(units, plan)):
                    break
                left = self._next_few(left, before=len(units) - len(left))
            self._reporter.begin("packing", plan.bytes_of(unit.index for unit in left))
            try:
                self._crew.read(left, self._reporter.tick)
            except Exception as error:
                if not can_close:
                    raise
                self._receipts = Receipts(self._work, with_failed_surveys=True)
                return error
            self._receipts = Receipts(self._work)
            rest = self._receipts.units_to_survey([unit.index for unit in left], plan)
            pause_at = left[-1].pause_at
            self._check(not rest or (pause_at is not None and rest[0].first_part >= pause_at))
        return None

    def _next_few(self, left: list[Unit], before: int) -> list[Unit]:
        """A limit may be near, so surveys run ahead only as the run proves to be long."""
        if before:
            return left[: max(min(before + 1, self._crew.width), before // _LEAST_GROWTH)]
        # An archive is one unit at any size. Going on in it takes reading up to there again, so
        # each step doubles what has been surveyed.
        return [replace(left[0], pause_at=2 * left[0].first_part + 1)]

    def _may_close(self, holdout: int | None, surveys: list[Surveyed]) -> bool:
        most = self._receipts.progress(self._plan)
        for survey in surveys:
            # A holdout deals its documents later, so any of its splits may get them.
            anywhere = [sum(survey.candidates, Kept(0, 0))] * len(survey.candidates)
            most = most.plus(survey.candidates if holdout is None else anywhere)
        return self._plan.recipe.is_closed(most, holdout)
