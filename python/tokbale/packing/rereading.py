"""Finds out whether a bale's inputs, though they are the same, would be read differently today."""

import re

from tokbale import _native
from tokbale.format.manifest import Manifest
from tokbale.packing.host import Host
from tokbale.packing.job import Recount
from tokbale.packing.plan import Cut, Plan
from tokbale.sources import listing
from tokbale.storage import cache
from tokbale.support.terminal import plural

_TOPIC = "reread"
# Files that the first release read as they are read today, unless it skipped or tested records.
_READ_ALIKE = re.compile(
    r"\.(jsonl?|ndjson|parquet|arrow|csv|txt)(\.(gz|zst|xz|bz2))?$", re.IGNORECASE
)
_EARLIER = "an earlier tokbale packed it"


def source_difference(manifest: Manifest, plan: Plan) -> str | None:
    """A source of the bale that is not among the plan's, if that is because it is no data."""
    if manifest.format_version > 1 or len(manifest.sources) == len(plan.sources):
        return None
    current = {source.name for source in plan.sources}
    for source in manifest.sources:
        if source.name not in current and (why := listing.why_not_data(source.name)):
            return f"{_EARLIER} with {source.name}, which is now passed over as {why}"
    return None


def reading_difference(manifest: Manifest, plan: Plan) -> str | None:
    """For a bale with the plan's inputs and settings."""
    if manifest.settings.where and (found := _partition_difference(manifest, plan)):
        return found
    if manifest.format_version > 1:
        return None
    for condition in plan.recipe.conditions:
        if len(condition.fields) > 1:
            return f"{_EARLIER}, and read --where {condition.written!r} as a single comparison"
    if not _may_be_read_differently(manifest, plan):
        return None
    key = [manifest.checksum, _native.version]
    if cache.recall(_TOPIC, key, bool):
        return None
    found = _count_difference(manifest, plan)
    if found is None:
        cache.remember(_TOPIC, key, True)
    return found


def _partition_difference(manifest: Manifest, plan: Plan) -> str | None:
    """Inputs may move, but not into a folder that gives them other fields."""
    values = plan.recipe.partition_values
    for was, now in zip(manifest.sources, plan.sources, strict=True):
        if was.name != now.name and values(was.name) != values(now.name):
            return f"the input {now.name} was in other partition folders, as {was.name}"
    return None


def _may_be_read_differently(manifest: Manifest, plan: Plan) -> bool:
    """Spares most bales a second reading of their sources."""
    if any(source.is_one_shot for source in plan.sources):
        return False
    names = [source.name for source in plan.sources]
    has_new_fields = not all(map(str.isascii, plan.recipe.fields)) or any(
        value is not None for name in names for value in plan.recipe.partition_values(name)
    )
    return (
        "error" in manifest.dropped
        or ("where" in manifest.dropped and has_new_fields)
        or not all(map(_READ_ALIKE.search, names))
    )


def _count_difference(manifest: Manifest, plan: Plan) -> str | None:
    """Reads as far as the bale's pack did, and compares the counts."""
    # Where a limit ended the pack, it may have done so within a segment's last block.
    has_limits = plan.recipe.has_limits
    ends = {(cut.source, cut.start): cut.end for cuts in plan.cuts for cut in cuts}
    segments = [
        (
            plan.segment(Cut(number, read.start, ends.get((number, read.start)))),
            # A last line without a line end is not among the lines.
            read.lines + read.complete if has_limits else None,
        )
        for number, source in enumerate(manifest.sources)
        for read in source.segments
    ]
    counts = Host(plan.sources, plan.recipe).recount(segments)
    for (segment, _), count in zip(segments, counts, strict=True):
        if count.format == "wet":
            return f"{_EARLIER}, and read the WET file {segment.name} as plain text"
    return _total_difference(manifest, counts, has_limits)


def _total_difference(manifest: Manifest, counts: list[Recount], has_limits: bool) -> str | None:
    totals = {
        "found {} to be bad": (manifest.dropped.get("error", 0), sum(each.bad for each in counts)),
        "dropped {} by --where": (
            manifest.dropped.get("where", 0),
            sum(each.unmet for each in counts),
        ),
        "read {}": (manifest.read, sum(each.read for each in counts)),
    }
    # The recount cannot stop at the very record where a limit did, only at the end of its line.
    surplus = max(totals["read {}"][1] - manifest.read, 0) if has_limits else 0
    for what, (was, now) in totals.items():
        if not was <= now <= was + surplus:
            return (
                f"{_EARLIER}, and {what.format(plural(was, 'record'))} where there are now "
                f"{now:,}: its sources are read differently"
            )
    return None
