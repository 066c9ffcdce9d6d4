"""Runs the units of a plan as Ray tasks. Tokens go from the workers straight to the work folder."""

from __future__ import annotations

import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import ray
from msgspec.structs import replace
from ray import cloudpickle

from tokbale import _native
from tokbale.errors import ArgumentError, Error, FileError
from tokbale.format.values import IdFormat
from tokbale.packing.executor import Assignment, encoding_for, parts_kept
from tokbale.packing.host import Host, Tick, Transform
from tokbale.packing.job import Job, Progress, Unit
from tokbale.packing.ray_settings import DriverSettings
from tokbale.sources.base import LocalFile, Source
from tokbale.storage.work_folder import Opener, WorkFolder
from tokbale.support.files import Url
from tokbale.tokenizer.chat_template import ChatTemplate
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import TokenizerFile

# Where selection is ordered, a unit is surveyed and then packed as decided. Else it is just packed.
Step = Literal["survey", "decided", "pack"]
# Bytes read and tokens written.
Done = tuple[int, int]


class _Shared(NamedTuple):
    """What every task of a run needs."""

    # Without its units.
    job: Job
    open_work: Opener
    out: Path | Url
    # One that the driver has just made, so a like-named folder on another disk lacks it.
    mark: str
    tokenizer: bytes
    template: ChatTemplate | None
    ids: IdFormat
    transform: Transform | None
    version: str


def _survey_of(unit: Unit) -> str:
    return f"{unit.index:06}.survey"


def _verdicts_of(unit: Unit) -> str:
    return f"{unit.index:06}.verdicts"


@lru_cache(maxsize=1)
def _engine(content: bytes, parse_special: bool) -> Engine:
    return Engine(TokenizerFile("the driver's tokenizer", content), parse_special)


def run_unit(
    shared: _Shared, settings: DriverSettings | None, step: Step, unit: Unit, sources: bytes
) -> Done | Exception:
    """An error is returned, so that it arrives as it is. `sources` are unpickled only once the
    settings are in force, since that loads the libraries which read them.

    Ray may run a task twice, even at once: each attempt writes the same files, and each whole.
    """
    node = ray.util.get_node_ip_address()
    if shared.version != _native.version:
        return FileError(
            f"the Ray worker on {node} has tokbale {_native.version}, "
            f"and the driver {shared.version}"
        )
    try:
        if settings:
            settings.adopt()
        with shared.open_work() as work:
            if not work.sees(shared.mark):
                raise _out_of_sight(shared.out, "The output", node)
            own_sources: dict[int, Source] = pickle.loads(sources)
            for source in own_sources.values():
                if source.path and not os.path.exists(source.path):
                    raise _out_of_sight(source.name, "An input", node)
            return _run_step(shared, step, unit, own_sources, work)
    except Exception as error:
        return error


def _out_of_sight(name: object, role: str, node: str) -> FileError:
    return FileError(
        f"{name}: the Ray worker on {node} cannot see it. "
        f"{role} must be in a store or on a file system that all nodes share"
    )


def _run_step(
    shared: _Shared, step: Step, unit: Unit, sources: dict[int, Source], work: WorkFolder
) -> Done:
    settings, survey = shared.job.settings, _survey_of(unit)
    host = Host(sources, _native.Recipe(settings), shared.transform)

    def act(pipeline: _native.Pipeline) -> None:
        if step == "survey":
            pipeline.survey(work.path / survey)
            work.share(survey)
        elif step == "decided":
            with work.borrowed(survey, _verdicts_of(unit)), parts_kept(host, work):
                pipeline.pack_decided(work.path, work.path / survey)
        else:
            with parts_kept(host, work):
                pipeline.pack(work.path, Progress())

    engine = _engine(shared.tokenizer, settings.parses_special)
    encoding = encoding_for(settings, engine, shared.template, shared.ids)
    host.run(replace(shared.job, units=[unit]), encoding, act)
    return host.progress()


@contextmanager
def _cluster() -> Iterator[None]:
    if ray.is_initialized():
        yield
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    address = os.environ.get("RAY_ADDRESS")
    own = {} if address else {"include_dashboard": False}
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address or "local", logging_level="error", **own)
    except (ConnectionError, ValueError) as error:
        raise FileError(f"Ray at {address or 'this machine'} cannot be reached ({error})") from None
    # Ray sets a handler of its own, and would leave it there.
    if on_termination is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_termination)
    try:
        yield
    finally:
        ray.shutdown()


class RayExecutor:
    # A survey covers a whole unit.
    resumes_ordered_units = False

    def __init__(self, threads: int | None) -> None:
        self._threads = threads or 1

    def run(self, assignment: Assignment, tick: Tick) -> None:
        with _cluster():
            cpus = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
            if 0 < max(cpus) < self._threads:
                raise ArgumentError(
                    f"--threads {self._threads} is each Ray task's CPUs, "
                    f"but no node has more than {max(cpus):g}"
                )
            RayRun(assignment, self._threads, tick).pack()


def _shared_by_tasks(assignment: Assignment, threads: int) -> _Shared:
    work, mark = assignment.work, f"{os.urandom(8).hex()}{_native.PARTIAL_SUFFIX}"
    work.mark(mark)
    return _Shared(
        job=replace(assignment.job(threads), units=[]),
        open_work=work.for_workers(),
        out=work.shown.parent,
        mark=mark,
        tokenizer=assignment.engine.file.content,
        template=assignment.template,
        ids=assignment.ids,
        transform=assignment.transform,
        version=_native.version,
    )


def _settings_for(assignment: Assignment) -> DriverSettings | None:
    """None where everything is on a file system."""
    has_local_sources = all(isinstance(source, LocalFile) for source in assignment.plan.sources)
    is_all_local = has_local_sources and isinstance(assignment.work.shown, Path)
    return None if is_all_local else DriverSettings.here()


class RayRun:
    """The tasks of one assignment, on a cluster that is running."""

    def __init__(self, assignment: Assignment, threads: int, tick: Tick) -> None:
        self._assignment, self._threads, self._tick = assignment, threads, tick
        settings = _settings_for(assignment)
        own_workers = {"runtime_env": settings.runtime_env()} if settings else {}
        self._task = ray.remote(num_cpus=threads, **own_workers)(run_unit)
        self._settings = settings and ray.put(settings)
        self._shared = ray.put(_shared_by_tasks(assignment, threads))
        self._surveys: deque[tuple[Unit, Any]] = deque()
        # Each task that is packing, with its unit's index.
        self._packing: dict[Any, int] = {}
        self._errors: dict[int, Exception] = {}
        self._bytes_read = self._tokens_written = 0

    def pack(self) -> None:
        is_ordered = self._assignment.plan.recipe.is_ordered
        try:
            for unit in self._decided_units() if is_ordered else self._assignment.units:
                self._collect(until=self._window() - 1)
                if self._errors:
                    break
                self._packing[self._submit("decided" if is_ordered else "pack", unit)] = unit.index
            self._collect(until=0)
        finally:
            self._stop([*self._packing, *(task for _, task in self._surveys)])
        if self._errors:
            raise self._errors[min(self._errors)]

    def _window(self) -> int:
        """Twice what the cluster can run, so it is never idle and an autoscaler sees demand."""
        return max(2 * int(ray.cluster_resources().get("CPU", 0)) // self._threads, 2)

    def _submit(self, step: Step, unit: Unit) -> Any:
        all_sources = self._assignment.plan.sources
        sources = {segment.source: all_sources[segment.source] for segment in unit.segments}
        return self._task.remote(
            self._shared, self._settings, step, unit, cloudpickle.dumps(sources)
        )

    def _decided_units(self) -> Iterator[Unit]:
        """Survey units ahead, and take the ordered step for each in turn."""
        work, recipe = self._assignment.work, self._assignment.plan.recipe
        selector = _native.Selector(recipe, work.path, self._assignment.progress)
        waiting, decided = deque(self._assignment.units), 0
        while waiting or self._surveys:
            # A limit may be near, so surveys run ahead only as the run proves to be long.
            ahead = min(self._window(), decided + 1) if recipe.has_limits else self._window()
            while waiting and len(self._surveys) < ahead:
                unit = waiting.popleft()
                if not selector.is_closed(unit.holdout):
                    self._surveys.append((unit, self._submit("survey", unit)))
            if not self._surveys:
                return
            unit, task = self._surveys[0]
            if selector.is_closed(unit.holdout):
                self._stop([task])
            elif self._outcome(self._wait([task]), unit.index):
                with work.borrowed(_survey_of(unit)):
                    selector.decide(unit.holdout, work.path / _survey_of(unit))
                work.share(_verdicts_of(unit))
                decided += 1
                yield unit
            else:
                return
            self._surveys.popleft()

    def _wait(self, tasks: list[Any]) -> Any:
        while not (ready := ray.wait(tasks, timeout=0.2)[0]):
            self._tick(self._bytes_read, self._tokens_written)
        return ready[0]

    def _outcome(self, task: Any, index: int) -> Done | None:
        try:
            outcome: Done | Exception = ray.get(task)
        except ray.exceptions.RayError as error:
            outcome = Error(
                f"Ray could not run unit {index}: {str(error).strip().splitlines()[-1]}"
            )
        if isinstance(outcome, FileError):
            raise outcome
        if isinstance(outcome, Exception):
            self._errors[index] = outcome
            return None
        return outcome

    def _collect(self, until: int) -> None:
        """Wait until no more than so many of the tasks that matter are packing."""
        while len(awaited := self._tasks_that_matter()) > until:
            task = self._wait(awaited)
            if done := self._outcome(task, self._packing.pop(task)):
                self._bytes_read += done[0]
                self._tokens_written += done[1]

    def _tasks_that_matter(self) -> list[Any]:
        """After bad data, only an earlier unit can still change which error is reported."""
        if not self._errors:
            return list(self._packing)
        first_failed = min(self._errors)
        return [task for task, index in self._packing.items() if index < first_failed]

    def _stop(self, tasks: list[Any]) -> None:
        """None may go on writing into a work folder that the next run has taken over."""
        with suppress(ray.exceptions.RayError):
            for task in tasks:
                ray.cancel(task, force=True)
            if tasks:
                ray.wait(tasks, num_returns=len(tasks), timeout=10)
