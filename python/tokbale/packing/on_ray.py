"""Runs the units of a plan as Ray tasks. Tokens go from the workers straight to the work folder."""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import ray

from tokbale import _native, manifest
from tokbale.errors import ArgumentError, Error, FileError
from tokbale.packing.host import Host, Tick, Transform
from tokbale.packing.plan import Plan
from tokbale.sources.base import Source
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import TokenizerFile


class _Shared(NamedTuple):
    """What every task of a run needs."""

    job: dict[str, Any]
    work: Path
    # A file that the driver has just made: a folder of the same name on another disk lacks it.
    proof: str
    tokenizer_sha256: str
    parse_special: bool
    transform: Transform | None
    version: str


def _survey_path(work: Path, unit: dict[str, Any]) -> Path:
    return work / f"{unit['index']:06}.survey"


@lru_cache(maxsize=1)
def _engine(work: Path, sha256: str, parse_special: bool) -> Engine:
    return Engine(TokenizerFile(sha256, (work / manifest.TOKENIZER).read_bytes()), parse_special)


def run_unit(
    shared: _Shared, step: str, unit: dict[str, Any], sources: dict[int, Source]
) -> tuple[int, int] | Exception:
    """The bytes read and tokens written. An error is returned, so that it arrives as it is.

    Ray may run a task twice, even at once: each attempt writes the same files beside and renames.
    """
    work, node = shared.work, ray.util.get_node_ip_address()
    if not (work / shared.proof).exists():
        return FileError(
            f"{work.parent}: the Ray worker on {node} cannot see it. "
            "The output must be on a file system that all nodes share"
        )
    if shared.version != _native.version:
        return FileError(
            f"the Ray worker on {node} has tokbale {_native.version}, "
            f"and the driver {shared.version}"
        )
    actions = {
        "survey": lambda job: job.survey(_survey_path(work, unit)),
        "decided": lambda job: job.pack_decided(work, _survey_path(work, unit)),
        "pack": lambda job: job.pack(work, json.dumps({"kept": [], "seen": []})),
    }
    try:
        host = Host(
            sources,
            shared.job["reading"],
            shared.transform,
            _engine(work, shared.tokenizer_sha256, shared.parse_special),
        )
        host.run({**shared.job, "units": [unit]}, actions[step])
    except Exception as error:
        return error
    return host.progress()


@contextmanager
def _cluster() -> Iterator[None]:
    if ray.is_initialized():
        yield
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    address = os.environ.get("RAY_ADDRESS")
    own = {} if address else {"include_dashboard": False}
    try:
        ray.init(address=address or "local", logging_level="error", **own)
    except (ConnectionError, ValueError) as error:
        raise FileError(f"Ray at {address or 'this machine'} cannot be reached ({error})") from None
    try:
        yield
    finally:
        ray.shutdown()


class RayRun:
    def __init__(
        self,
        plan: Plan,
        job: dict[str, Any],
        work: Path,
        engine: Engine,
        transform: Transform | None,
        threads: int,
    ) -> None:
        self._plan, self._threads = plan, threads
        proof = f"{os.urandom(8).hex()}.partial"
        (work / proof).touch()
        self._shared = _Shared(
            {**job, "threads": threads},
            work.absolute(),
            proof,
            engine.sha256,
            engine.parse_special,
            transform,
            _native.version,
        )
        self._surveys: deque[tuple[dict[str, Any], Any]] = deque()
        # Each task that is packing, with its unit's index.
        self._packing: dict[Any, int] = {}
        self._errors: dict[int, Exception] = {}
        self._done = [0, 0]

    def pack(self, units: list[dict[str, Any]], progress: str, tick: Tick) -> None:
        self._tick = tick
        with _cluster():
            nodes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
            if 0 < max(nodes) < self._threads:
                raise ArgumentError(
                    f"--threads {self._threads} is each Ray task's CPUs, "
                    f"but no node has more than {max(nodes):g}"
                )
            self._task, self._shared_ref = (
                ray.remote(num_cpus=self._threads)(run_unit),
                ray.put(self._shared),
            )
            try:
                ordered = self._plan.settings.is_ordered
                for step, unit in (
                    self._decided(units, progress)
                    if ordered
                    else (("pack", unit) for unit in units)
                ):
                    self._collect(until=self._window() - 1)
                    if self._errors:
                        break
                    self._packing[self._submit(step, unit)] = unit["index"]
                self._collect(until=0)
            finally:
                self._stop([*self._packing, *(task for _, task in self._surveys)])
        if self._errors:
            raise self._errors[min(self._errors)]

    def _window(self) -> int:
        """Twice what the cluster can run, so it is never idle and an autoscaler sees demand."""
        return max(2 * int(ray.cluster_resources().get("CPU", 0)) // self._threads, 2)

    def _submit(self, step: str, unit: dict[str, Any]) -> Any:
        sources = {
            segment["source"]: self._plan.sources[segment["source"]] for segment in unit["segments"]
        }
        return self._task.remote(self._shared_ref, step, unit, sources)

    def _decided(
        self, units: list[dict[str, Any]], progress: str
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """Survey units ahead, and take the ordered step for each in turn."""
        work = self._shared.work
        selector = _native.Selector(json.dumps(self._shared.job["selection"]), work, progress)
        waiting, decided = deque(units), 0
        while waiting or self._surveys:
            # A limit may be near, so surveys run ahead only as the run proves to be long.
            ahead = (
                min(self._window(), decided + 1)
                if self._plan.settings.has_limits
                else self._window()
            )
            while waiting and len(self._surveys) < ahead:
                unit = waiting.popleft()
                if not selector.is_closed(unit["holdout"]):
                    self._surveys.append((unit, self._submit("survey", unit)))
            if not self._surveys:
                return
            unit, task = self._surveys[0]
            if selector.is_closed(unit["holdout"]):
                self._stop([task])
            elif self._outcome(self._wait([task]), unit["index"]):
                selector.decide(unit["holdout"], _survey_path(work, unit))
                decided += 1
                yield "decided", unit
            else:
                return
            self._surveys.popleft()

    def _wait(self, tasks: list[Any]) -> Any:
        while not (ready := ray.wait(tasks, timeout=0.2)[0]):
            self._tick(*self._done)
        return ready[0]

    def _outcome(self, task: Any, index: int) -> tuple[int, int] | None:
        try:
            outcome: tuple[int, int] | Exception = ray.get(task)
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
        """Wait until so many are packing. After bad data only the earlier units are waited for."""
        while (
            len(
                awaited := [
                    task
                    for task, index in self._packing.items()
                    if index < min(self._errors, default=index + 1)
                ]
            )
            > until
        ):
            task = self._wait(awaited)
            if done := self._outcome(task, self._packing.pop(task)):
                self._done = [total + more for total, more in zip(self._done, done, strict=True)]

    def _stop(self, tasks: list[Any]) -> None:
        """None may go on writing into a work folder that the next run has taken over."""
        with suppress(ray.exceptions.RayError):
            for task in tasks:
                ray.cancel(task, force=True)
            if tasks:
                ray.wait(tasks, num_returns=len(tasks), timeout=10)
