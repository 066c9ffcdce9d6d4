"""The contract of whatever runs a pack's units."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from tokbale import _native
from tokbale.format.settings import PackSettings
from tokbale.format.values import IdFormat
from tokbale.packing.host import Host, Transform
from tokbale.packing.job import Job
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipts, files_listed_in
from tokbale.storage.work_folder import WorkFolder
from tokbale.support.terminal import Reporter
from tokbale.tokenizer.chat_template import ChatTemplate
from tokbale.tokenizer.engine import Engine


class Assignment(NamedTuple):
    """A pack, with all that running it takes."""

    plan: Plan
    work: WorkFolder
    engine: Engine
    template: ChatTemplate | None
    ids: IdFormat
    transform: Transform | None
    eos_text: str | None
    logs_drops: bool

    def job(self, threads: int) -> Job:
        """The job for the extension, to which the caller adds its units."""
        return Job(
            settings=self.plan.settings,
            units=[],
            unit_bytes=self.plan.unit_bytes,
            threads=threads,
            eos_text=self.eos_text,
            logs_drops=self.logs_drops,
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
    def run(self, assignment: Assignment, receipts: Receipts, reporter: Reporter) -> None:
        """Leaves the shards and receipts of every unit that no limit makes needless.

        Every executor writes the same bytes, and raises the first error in source order, though
        one in reading may come before a clash of column types. Nothing goes on writing after it has
        returned or raised.
        """
