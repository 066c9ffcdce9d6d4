"""Reads documents as text, by the same rules as a pack."""

import os
from collections.abc import Mapping
from typing import Any

from tokbale import _native
from tokbale.errors import DataError
from tokbale.format.settings import PackSettings
from tokbale.packing import bad_records
from tokbale.packing.host import Host, Tick, Transform
from tokbale.packing.job import Job
from tokbale.packing.options import checked_settings
from tokbale.packing.plan import Plan
from tokbale.sources.finding import Finder
from tokbale.sources.objects import Texts
from tokbale.support.terminal import Reporter

# A limit that leaves out nothing.
EVERYTHING = 2**63


def whole_job(
    plan: Plan, settings: PackSettings, threads: int | None, eos_text: str | None = None
) -> Job:
    return Job(
        settings=settings,
        units=[plan.unit(unit) for unit in range(len(plan))],
        unit_bytes=plan.unit_bytes,
        threads=threads or _native.usable_cores(),
        eos_text=eos_text,
    )


def sample(
    plan: Plan,
    settings: PackSettings,
    most_bytes: int,
    transform: Transform | None = None,
    threads: int | None = None,
    tick: Tick | None = None,
) -> _native.Sample:
    """The train texts that `settings` keep, in order, or as even a sample of them as fits."""
    job = whole_job(plan, settings, threads)
    host = Host(plan.sources, plan.recipe, transform, plan.benchmarks)
    return host.run(job, None, lambda pipeline: pipeline.sample(most_bytes), tick)


def read_texts(given: Any, keywords: Mapping[str, object]) -> list[str]:
    """The documents that are not blank, of a path or an iterable. `keywords` are `pack`'s."""
    settings = checked_settings(keywords)
    finder = Finder(_native.Recipe(settings).fields, Reporter(quiet=False).say, None, {})
    sources = finder.find(given if isinstance(given, str | os.PathLike | Texts) else Texts(given))
    finder.warn_of_surprises(sources, settings)
    plan = Plan(sources, settings)
    with bad_records.placed_in(plan.sources):
        texts = list(sample(plan, settings, EVERYTHING))
    if not texts:
        raise DataError(f"{sources[0].name}: there are no texts that are not blank")
    return texts
