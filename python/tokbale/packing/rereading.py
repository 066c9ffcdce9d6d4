"""Finds out whether a bale's inputs, though they are the same, would be read differently today."""

import re

from tokbale import _native
from tokbale.errors import FileError, warn
from tokbale.format.manifest import Manifest
from tokbale.packing.host import Host
from tokbale.packing.job import Recount
from tokbale.packing.plan import Plan
from tokbale.sources import listing
from tokbale.sources.base import Source
from tokbale.storage import cache
from tokbale.support.terminal import plural, some
from tokbale.tokenizer.engine import Engine

_TOPIC = "reread"
# Reading these again would cost much and show nothing, unless records were skipped or tested.
_OF_RECORDS = re.compile(r"\.(jsonl?|ndjson|parquet|arrow|csv)(\.(gz|zst|xz|bz2))?$", re.IGNORECASE)
_EARLIER = "an earlier tokbale packed it"


def tokenizer_difference(manifest: Manifest, engine: Engine | None) -> str | None:
    if engine and manifest.tokenizer.sha256 == engine.given_sha256 != engine.sha256:
        return "it was packed without the tokens that the tokenizer's config declares"
    return None


def source_difference(manifest: Manifest, plan: Plan) -> str | None:
    """A source of the bale that is not among the plan's, if that is because it is no data."""
    if manifest.format_version > 1 or len(manifest.sources) == len(plan.sources):
        return None
    current = {source.name for source in plan.sources}
    gone = [source.name for source in manifest.sources if source.name not in current]
    for name in gone:
        if why := listing.why_not_data(name):
            return f"{_EARLIER} with {name}, which is now passed over as {why}"
    if not gone or len(gone) != len(manifest.sources) - len(plan.sources):
        return None
    return (
        f"there were {len(manifest.sources)} input files and are now {len(plan.sources)}, without "
        f"{some(gone)}. If the sources are the same, {_EARLIER} with files that are "
        "now passed over"
    )


def condition_difference(recipe: _native.Recipe) -> str | None:
    """A `--where` of a format 1 bale that is read differently today, if it has one."""
    for condition in recipe.conditions:
        if len(condition.fields) > 1:
            return f"{_EARLIER}, and read --where {condition.written!r} as a single comparison"
    return None


def reading_difference(manifest: Manifest, plan: Plan) -> str | None:
    """How a bale with the plan's inputs and settings was read otherwise than it would be now."""
    if manifest.format_version > 1:
        return None
    if found := condition_difference(plan.recipe):
        return found
    if not _may_be_read_differently(manifest, plan):
        return None
    key = [manifest.checksum, _native.version]
    if cache.recall(_TOPIC, key, bool):
        return None
    try:
        found = _count_difference(manifest, plan)
    except FileError as error:
        warn(f"an earlier tokbale packed this bale, and its sources cannot be checked: {error}")
        return None
    if found is None:
        cache.remember(_TOPIC, key, True)
    return found


def _may_be_read_differently(manifest: Manifest, plan: Plan) -> bool:
    """Spares most bales a second reading of their sources."""
    if any(source.is_one_shot for source in plan.sources):
        return False
    names = [source.name for source in plan.sources]
    has_new_fields = not all(map(str.isascii, plan.recipe.fields)) or any(
        value is not None for name in names for value in plan.recipe.partition_values(name)
    )
    return (
        # Broken records are as broken as ever, but a field may now be found.
        any("field" in error for error in manifest.skipped)
        or ("where" in manifest.dropped and has_new_fields)
        or any(map(_may_have_another_format, plan.sources))
    )


def _may_have_another_format(source: Source) -> bool:
    # A `.txt` file that is really WET is too rare to download every remote one for.
    is_remote_text = source.path is None and source.name.lower().endswith(".txt")
    return not (is_remote_text or _OF_RECORDS.search(source.name))


def _count_difference(manifest: Manifest, plan: Plan) -> str | None:
    """Reads as far as the bale's pack did, and compares the counts."""
    # Where a limit ended the pack, it may have done so within a segment's last block.
    has_limits = plan.recipe.has_limits
    segments = [
        (
            plan.segment_at(number, read.start, read.lines),
            # A last line without a line end is not among the lines.
            (read.lines + 1 if read.complete else read.lines) if has_limits else None,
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
    read = sum(count.read for count in counts)
    bad = sum(count.bad for count in counts)
    unmet = sum(count.unmet for count in counts)
    were_bad, were_unmet = manifest.dropped.get("error", 0), manifest.dropped.get("where", 0)
    # The recount cannot stop at the very record where a limit did, only at the end of its line.
    surplus = max(read - manifest.read, 0) if has_limits else 0
    # Nor does it encode, so it misses the records that the tokenizer failed on.
    has_unencodable = any("cannot be encoded" in error for error in manifest.skipped)

    def difference(earlier: str, now: int) -> str:
        return (
            f"{_EARLIER}, and {earlier} where there are now {now:,}: "
            "its sources are read differently"
        )

    if bad > were_bad + surplus or (bad < were_bad and not has_unencodable):
        return difference(f"found {plural(were_bad, 'record')} to be bad", bad)
    if not were_unmet <= unmet <= were_unmet + surplus:
        return difference(f"dropped {plural(were_unmet, 'record')} by --where", unmet)
    if read != manifest.read + surplus:
        return difference(f"read {plural(manifest.read, 'record')}", read)
    return None
