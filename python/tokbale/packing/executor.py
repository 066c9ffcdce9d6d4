"""The contract of whatever runs a pack's units, and the executor that does so in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from tokbale import _native
from tokbale.format.settings import PackSettings
from tokbale.format.values import IdFormat
from tokbale.packing.host import Host, Tick, Transform
from tokbale.packing.job import Job, Progress, Unit
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import files_listed_in
from tokbale.storage.work_folder import WorkFolder
from tokbale.tokenizer.chat_template import ChatTemplate
from tokbale.tokenizer.engine import Engine


class Assignment(NamedTuple):
    """What is left of a pack."""

    plan: Plan
    units: list[Unit]
    progress: Progress
    work: WorkFolder
    engine: Engine
    template: ChatTemplate | None
    ids: IdFormat
    transform: Transform | None
    eos_text: str | None

    def job(self, threads: int) -> Job:
        return Job(
            settings=self.plan.settings,
            units=self.units,
            unit_bytes=self.plan.unit_bytes,
            threads=threads,
            eos_text=self.eos_text,
        )


def encoding_for(
    settings: PackSettings, engine: Engine, template: ChatTemplate | None, ids: IdFormat
) -> _native.Encoding:
    """How a pack is to encode its documents."""
    tokenizer = engine.native or engine.encode_slowly
    if not settings.is_masked:
        return _native.Encoding(tokenizer, ids)
    templates = template.compiled() if template else None
    return _native.Encoding.masked(tokenizer, ids, engine.vocabulary, templates)


@contextmanager
def parts_kept(host: Host, work: WorkFolder) -> Iterator[None]:
    """Has `work` keep each part as soon as the host's pipeline has written it."""
    with work.keeping(host.control) as keep:
        host.take_part = lambda receipt: keep(files_listed_in(work.path / receipt), receipt)
        yield


class Executor(Protocol):
    # Whether it can go on from the middle of a unit where selection is ordered.
    resumes_ordered_units: bool

    def run(self, assignment: Assignment, tick: Tick) -> None:
        """Leaves the shards and receipts of every unit that no limit makes needless.

        Every executor writes the same bytes, and raises the first error in source order. Nothing
        goes on writing after it has returned or raised.
        """


class LocalExecutor:
    resumes_ordered_units = True

    def __init__(self, threads: int | None) -> None:
        self._threads = threads or _native.usable_cores()

    def run(self, assignment: Assignment, tick: Tick) -> None:
        plan, work = assignment.plan, assignment.work
        host = Host(plan.sources, plan.recipe, assignment.transform)

        def pack(pipeline: _native.Pipeline) -> None:
            with parts_kept(host, work):
                pipeline.pack(work.path, assignment.progress)

        engine, template, ids = assignment.engine, assignment.template, assignment.ids
        encoding = encoding_for(plan.settings, engine, template, ids)
        host.run(assignment.job(self._threads), encoding, pack, tick)
