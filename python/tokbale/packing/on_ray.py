"""Runs the units of a plan as Ray tasks. Tokens go from the workers straight to the work folder."""

from __future__ import annotations

import os
import pickle
import signal
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import ray
from msgspec.structs import replace
from ray import cloudpickle

from tokbale import _native
from tokbale.errors import ArgumentError, Error, FileError
from tokbale.format.values import IdFormat
from tokbale.packing.by_ranges.rounds import Rounds
from tokbale.packing.crew import Crew, Handle, Site, Task
from tokbale.packing.executor import Assignment, encoding_for, parts_kept
from tokbale.packing.host import Host, Tick, Transform
from tokbale.packing.job import Job, Progress, Unit
from tokbale.packing.ray_settings import DriverSettings
from tokbale.packing.receipts import Receipts
from tokbale.sources.base import LocalFile, Source
from tokbale.sources.benchmarks import Benchmarks
from tokbale.storage.work_folder import Opener
from tokbale.support.files import Url
from tokbale.support.terminal import Reporter
from tokbale.tokenizer.chat_template import ChatTemplate
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import TokenizerFile

_TASK_MEMORY = 1_000_000_000
_WAIT_SECONDS = 0.2


class _Shared(NamedTuple):
    """What every task of a run needs."""

    # Without its units.
    job: Job
    open_work: Opener
    out: Path | Url
    # One that the driver has just made, so a like-named folder on another disk lacks it.
    mark: str
    version: str


class _Encoder(NamedTuple):
    """What the tasks need that read sources."""

    tokenizer: bytes
    template: ChatTemplate | None
    ids: IdFormat
    transform: Transform | None
    benchmarks: Benchmarks | None


@lru_cache(maxsize=1)
def _engine(content: bytes, parse_special: bool) -> Engine:
    return Engine(TokenizerFile("the driver's tokenizer", content), parse_special)


def run_task(shared: _Shared, settings: DriverSettings | None, task: Task[object]) -> object:
    """An error is returned, so that it arrives as it is."""
    if shared.version != _native.version:
        return FileError(
            f"the Ray worker on {ray.util.get_node_ip_address()} has tokbale {_native.version}, "
            f"and the driver {shared.version}"
        )
    try:
        if settings:
            settings.adopt()
        with shared.open_work() as work:
            if not work.sees(shared.mark):
                raise _out_of_sight(shared.out, "The output")
            return task(Site(work, shared.job, _native.Control()))
    except Exception as error:
        return error


def _out_of_sight(name: object, role: str) -> FileError:
    return FileError(
        f"{name}: the Ray worker on {ray.util.get_node_ip_address()} cannot see it. "
        f"{role} must be in a store or on a file system that all nodes share"
    )


def _read_unit(unit: Unit, pickled_sources: bytes, encoder_ref: Any, site: Site) -> tuple[int, int]:
    """Packs it, or surveys it where selection is ordered. Gives the bytes read and the tokens.

    Its sources are unpickled only now that the driver's settings are in force, since that loads the
    libraries which read them.
    """
    sources: dict[int, Source] = pickle.loads(pickled_sources)
    for source in sources.values():
        if source.path and not os.path.exists(source.path):
            raise _out_of_sight(source.name, "An input")
    encoder: _Encoder = ray.get(encoder_ref)
    settings, work = site.job.settings, site.work
    recipe = _native.Recipe(settings)
    host = Host(sources, recipe, encoder.transform, encoder.benchmarks)

    def act(pipeline: _native.Pipeline) -> None:
        with parts_kept(host, work):
            if recipe.is_ordered:
                pipeline.survey(work.path)
            else:
                pipeline.pack(work.path, Progress(()), [], None)

    engine = _engine(encoder.tokenizer, settings.parses_special)
    encoding = encoding_for(settings, engine, encoder.template, encoder.ids)
    host.run(replace(site.job, units=[unit]), encoding, act)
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
    def __init__(self, threads: int | None, memory: int | None) -> None:
        self._threads, self._memory = threads or 1, memory or _TASK_MEMORY

    def run(self, assignment: Assignment, receipts: Receipts, reporter: Reporter) -> None:
        plan = assignment.plan
        with _cluster():
            cpus = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
            if 0 < max(cpus) < self._threads:
                raise ArgumentError(
                    f"--threads {self._threads} is each Ray task's CPUs, "
                    f"but no node has more than {max(cpus):g}"
                )
            crew = RayRun(assignment, self._threads, self._memory)
            try:
                if plan.recipe.is_ordered:
                    Rounds(assignment, receipts, crew, reporter).pack()
                else:
                    units = receipts.units_left(plan)
                    reporter.begin("packing", plan.bytes_of(unit.index for unit in units))
                    crew.read(units, reporter.tick)
            finally:
                crew.stop()


def _shared_by_tasks(assignment: Assignment, threads: int) -> _Shared:
    work, mark = assignment.work, f"{os.urandom(8).hex()}{_native.PARTIAL_SUFFIX}"
    work.mark(mark)
    return _Shared(
        job=assignment.job(threads),
        open_work=work.for_workers(),
        out=work.shown.parent,
        mark=mark,
        version=_native.version,
    )


def _settings_for(assignment: Assignment) -> DriverSettings | None:
    """None where everything is on a file system."""
    has_local_sources = all(isinstance(source, LocalFile) for source in assignment.plan.sources)
    is_all_local = has_local_sources and isinstance(assignment.work.shown, Path)
    return None if is_all_local else DriverSettings.here()


class RayRun(Crew):
    """The tasks of one assignment, on a cluster that is running."""

    def __init__(self, assignment: Assignment, threads: int, memory: int) -> None:
        self._sources, self._threads, self.memory = assignment.plan.sources, threads, memory
        settings = _settings_for(assignment)
        own_workers = {"runtime_env": settings.runtime_env()} if settings else {}
        self._task = ray.remote(num_cpus=threads, **own_workers)(run_task)
        self._settings = settings and ray.put(settings)
        self._shared = ray.put(_shared_by_tasks(assignment, threads))
        tokenizer, template = assignment.engine.file.content, assignment.template
        self._encoder = ray.put(
            _Encoder(
                tokenizer,
                template,
                assignment.ids,
                assignment.transform,
                assignment.plan.benchmarks,
            )
        )
        self._running: set[Handle] = set()

    @property
    def width(self) -> int:
        """Twice what the cluster can run, so it is never idle and an autoscaler sees demand."""
        return max(2 * int(ray.cluster_resources().get("CPU", 0)) // self._threads, 2)

    def read(self, units: Sequence[Unit], tick: Tick) -> None:
        def task_for(unit: Unit) -> Task[tuple[int, int]]:
            sources = {segment.source: self._sources[segment.source] for segment in unit.segments}
            return partial(_read_unit, unit, cloudpickle.dumps(sources), self._encoder)

        bytes_read = tokens = 0

        def report() -> None:
            tick(bytes_read, tokens)

        for _, (more_bytes, more_tokens) in self.results(map(task_for, units), report):
            bytes_read, tokens = bytes_read + more_bytes, tokens + more_tokens

    def _submit(self, task: Task[Any]) -> Handle:
        return self._task.remote(self._shared, self._settings, task)

    def _start(self, task: Task[Any]) -> Handle:
        handle = self._submit(task)
        self._running.add(handle)
        return handle

    def _first_ended(self, handles: Collection[Handle]) -> Handle | None:
        return next(iter(ray.wait(list(handles), timeout=_WAIT_SECONDS)[0]), None)

    def _outcome(self, handle: Handle) -> Any:
        self._running.remove(handle)
        try:
            return ray.get(handle)
        except ray.exceptions.RayError as error:
            return Error(f"Ray could not run a task: {str(error).strip().splitlines()[-1]}")

    def stop(self) -> None:
        """None may go on writing into a work folder that the next run has taken over."""
        tasks, self._running = list(self._running), set()
        with suppress(ray.exceptions.RayError):
            for task in tasks:
                ray.cancel(task, force=True)
            if tasks:
                ray.wait(tasks, num_returns=len(tasks), timeout=10)
