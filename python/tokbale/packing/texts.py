"""Reads documents as text, by the same rules as a pack."""

import os
from collections.abc import Sequence
from typing import Any

from tokbale import files
from tokbale.errors import DataError, UnplacedRecordError
from tokbale.packing import options
from tokbale.packing.host import Host
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import placed
from tokbale.packing.run import EVERYTHING
from tokbale.sources.finding import Finder
from tokbale.sources.objects import Texts
from tokbale.terminal import Reporter


def read_texts(
    given: Any,
    field: str | Sequence[str],
    separator: str | None,
    lines: bool,
    chunk_bytes: int | None,
) -> list[str]:
    """The documents that are not blank, of a path or an iterable."""
    settings = options.Settings(
        options.names("field", field),
        separator=separator,
        lines=lines,
        chunk_bytes=options.chunk_size(chunk_bytes),
    ).checked()
    finder = Finder(settings.fields_read, Reporter(quiet=False).say, None, {})
    plan = Plan(
        finder.find(given if isinstance(given, str | os.PathLike | Texts) else Texts(given)),
        settings,
    )
    job = plan.job(
        units=[plan.unit(unit) for unit in range(len(plan.units))], threads=files.usable_cores()
    )
    try:
        texts = list(
            Host(plan.sources, job["reading"]).run(job, lambda native: native.sample(EVERYTHING))
        )
    except UnplacedRecordError as error:
        raise placed(error, plan) from None
    if not texts:
        raise DataError(f"{plan.sources[0].name}: there are no texts that are not blank")
    return texts
