"""Runs the units of a plan in this process: in one pass while their keys fit in memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from tokbale import _native
from tokbale.errors import warn
from tokbale.packing.crew import Crew, Site, Task
from tokbale.packing.executor import Assignment, encoding_for, parts_kept
from tokbale.packing.host import Host, Tick
from tokbale.packing.job import KeyFile, Unit
from tokbale.packing.receipts import Receipts
from tokbale.support.terminal import Reporter, short

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

# A smaller share of the memory is not worth another thread.
_LEAST_SHARE = 32_000_000
_LEAST_WRITERS = 3
_WAIT_SECONDS = 0.1


def _run_pipeline(
    assignment: Assignment,
    units: Sequence[Unit],
    threads: int,
    action: Callable[[_native.Pipeline], T],
    tick: Tick,
) -> T:
    plan = assignment.plan
    host = Host(plan.sources, plan.recipe, assignment.transform, plan.benchmarks)

    def act(pipeline: _native.Pipeline) -> T:
        with parts_kept(host, assignment.work):
            return action(pipeline)

    encoding = encoding_for(plan.settings, assignment.engine, assignment.template, assignment.ids)
    return host.run(replace(assignment.job(threads), units=list(units)), encoding, act, tick)


class LocalExecutor:
    def __init__(self, threads: int | None, memory: int | None) -> None:
        self._threads, self._memory = threads or _native.usable_cores(), memory

    def run(self, assignment: Assignment, receipts: Receipts, reporter: Reporter) -> None:
        plan = assignment.plan
        memory = self._memory or (_native.default_memory() if plan.settings.needs_keys else None)
        stream = next((source for source in plan.sources if source.is_one_shot), None)
        # One pass that outgrows the memory reads its last part again, which a stream forbids.
        is_by_ranges = bool(stream and self._memory and plan.settings.needs_keys)
        if stream and is_by_ranges and plan.recipe.has_limits:
            warn(
                f"--memory has no effect here: {stream.name} can be read only once, and a limit "
                "needs each document decided as it comes. Save it to files first"
            )
            is_by_ranges = False
        if not (is_by_ranges or receipts.surveys):
            if self._in_one_pass(assignment, receipts, None if stream else memory, reporter):
                return
            reporter.say(f"the keys need more than {short(memory or 0, 'B')}, so they go to disk")
            receipts = Receipts(assignment.work)
            receipts.drop_after_gap(plan)
            assignment.work.remove(receipts.forgotten())

        from tokbale.packing.by_ranges.rounds import Rounds

        crew = LocalCrew(assignment, self._threads, memory or _LEAST_SHARE)
        try:
            Rounds(assignment, receipts, crew, reporter).pack()
        finally:
            crew.stop()

    def _in_one_pass(
        self, assignment: Assignment, receipts: Receipts, memory: int | None, reporter: Reporter
    ) -> bool:
        """False if the keys outgrow `memory`. The parts that were finished by then stand."""
        plan, work = assignment.plan, assignment.work
        earlier, units = receipts.keys(plan), receipts.units_left(plan)
        documents = sum(keys.file.bytes for keys in earlier) // plan.recipe.key_record_bytes
        if memory and plan.recipe.key_memory(documents) > memory:
            return False
        with work.fetched([keys.file for keys in earlier], _native.Control()) as names:
            files = [KeyFile(it.holdout, name) for it, name in zip(earlier, names, strict=True)]
            progress = receipts.progress(plan)

            def pack(pipeline: _native.Pipeline) -> bool:
                return pipeline.pack(work.path, progress, files, memory)

            reporter.begin("packing", plan.bytes_of(unit.index for unit in units))
            return _run_pipeline(assignment, units, self._threads, pack, reporter.tick)


class LocalCrew(Crew):
    def __init__(self, assignment: Assignment, threads: int, memory: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._assignment, self._threads = assignment, threads
        # How many tasks may hold keys at once.
        self._sharers = max(min(threads, memory // _LEAST_SHARE), 1)
        self.memory = memory // self._sharers
        self._pool = ThreadPoolExecutor(self.width)
        self._running: dict[Future[Any], _native.Control] = {}

    @property
    def width(self) -> int:
        # One more than the cores, so that they work while a task waits for the disk.
        return self._threads + 1

    @property
    def width_with_keys(self) -> int:
        return self._sharers

    @property
    def width_with_shards(self) -> int:
        # No keys are held meanwhile, so their memory is free for the shards' buffers.
        by_memory = max(self._sharers + 1, _LEAST_WRITERS)
        by_open_files = self._assignment.plan.recipe.most_open_units(self._threads)
        return min(self.width, by_memory, by_open_files)

    def read(self, units: Sequence[Unit], tick: Tick) -> None:
        folder = self._assignment.work.path
        _run_pipeline(self._assignment, units, self._threads, lambda it: it.survey(folder), tick)

    def stop(self) -> None:
        for control in self._running.values():
            control.cancel()
        self._pool.shutdown()

    def _start(self, task: Task[Any]) -> Future[Any]:
        site = Site(self._assignment.work, self._assignment.job(1), _native.Control())
        future = self._pool.submit(task, site)
        self._running[future] = site.control
        return future

    def _first_ended(self, handles: Collection[Future[Any]]) -> Future[Any] | None:
        from concurrent.futures import FIRST_COMPLETED, wait

        return next(iter(wait(handles, _WAIT_SECONDS, FIRST_COMPLETED).done), None)

    def _outcome(self, handle: Future[Any]) -> Any:
        del self._running[handle]
        error = handle.exception()
        return error if isinstance(error, Exception) else handle.result()
