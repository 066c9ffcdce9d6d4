"""Decides whether earlier work, finished or not, is what this pack would do again."""

import json
import posixpath
from typing import Any, NamedTuple

from tokbale import _native, checks, files, manifest
from tokbale.manifest import Manifest
from tokbale.packing.host import Host
from tokbale.packing.plan import Plan, Segment
from tokbale.packing.receipts import Receipts

Inputs = dict[tuple[int, int], dict[str, Any]]


class Request(NamedTuple):
    """All that a pack's result depends on, in plain JSON types."""

    # The settings, the markers as text, and the tokenizer's hash unless it is trained.
    recipe: dict[str, Any]
    # The file name, size and holdout of each source.
    sources: list[list[Any]]
    stamps: list[str | None]
    # What, if anything, can never be taken as unchanged.
    unrepeatable: str | None

    @classmethod
    def of(
        cls, plan: Plan, markers: dict[str, str | None], tokenizer_sha256: str | None
    ) -> "Request":
        settings = plan.settings
        recipe = json.loads(
            json.dumps({**settings._asdict(), **markers, "tokenizer": tokenizer_sha256})
        )
        opaque = [source.name for source in plan.sources if source.is_one_shot] + [
            "transform"
        ] * settings.transform
        return cls(
            recipe,
            [[_file_name(source.name), source.size, source.holdout] for source in plan.sources],
            [settings.cache_key if source.is_one_shot else source.stamp for source in plan.sources],
            opaque[0] if opaque and settings.cache_key is None else None,
        )

    @classmethod
    def behind(cls, content: Manifest) -> "Request":
        """The request that made a bale. Only a machine that has seen its inputs has stamps."""
        settings, sources = content["settings"], content["sources"]
        sha256 = (
            None if settings["train_tokenizer"] else content["files"][manifest.TOKENIZER]["sha256"]
        )
        return cls(
            {**settings, **content["tokenizer"]["markers"], "tokenizer": sha256},
            [[_file_name(source["name"]), source["size"], source["holdout"]] for source in sources],
            files.recall("inputs", content["checksum"]) or [None] * len(sources),
            None,
        )


def _file_name(name: str) -> str:
    """Inputs may move, or be named from another folder, and still be the same."""
    return posixpath.basename(name.replace("\\", "/"))


def _recipe_difference(old: Request, new: Request) -> str | None:
    if new.unrepeatable:
        return f"{new.unrepeatable} may have changed, and no cache_key vouches for it"
    recipe = {key: old.recipe.get(key) for key in new.recipe}
    if recipe["tokenizer"] != new.recipe["tokenizer"]:
        return "the tokenizer differs"
    return "; ".join(checks.differences(recipe, new.recipe)[:3]) or None


def _changed_source(old: Request, new: Request, plan: Plan, inputs: Inputs) -> int | None:
    """Reads again what was read of each source whose stamp does not vouch for it."""
    ends = {(source, start): end for unit in plan.units for source, start, end in unit}
    doubtful = [
        (plan.segment(Segment(source, start, ends.get((source, start)))), read)
        for (source, start), read in inputs.items()
        if not plan.sources[source].is_one_shot
        and (new.stamps[source] is None or new.stamps[source] != old.stamps[source])
    ]
    return Host(plan.sources, plan.settings.reading()).first_changed(doubtful) if doubtful else None


def difference(old: Request, new: Request, plan: Plan, inputs: Inputs) -> str | None:
    """What differs, given how far the old run read each segment. None if nothing does."""
    if found := _recipe_difference(old, new):
        return found
    if len(old.sources) != len(new.sources):
        return f"there were {len(old.sources)} input files and are now {len(new.sources)}"
    for source, (name, size, holdout), now in zip(
        plan.sources, old.sources, new.sources, strict=True
    ):
        if [name, holdout] != now[::2]:
            return f"the input {source.name} stands where {name} stood"
        if size != source.size:
            return f"the input {source.name} has changed: it had {size} bytes and has {source.size}"
    changed = _changed_source(old, new, plan, inputs)
    return None if changed is None else f"the input {plan.sources[changed].name} has changed"


def _changed_since_training(old: Request, new: Request, plan: Plan) -> str | None:
    """For where training has read further than packing, whose digests are all there are."""
    if not plan.settings.train_tokenizer:
        return None
    stamps = zip(plan.sources, old.stamps, new.stamps, strict=True)
    doubtful = (source for source, was, now in stamps if was != now and not source.is_one_shot)
    return next(
        (f"the input {source.name} may have changed since training" for source in doubtful), None
    )


def bale_difference(content: Manifest, new: Request, plan: Plan) -> str | None:
    old = Request.behind(content)
    inputs = {
        (number, read["start"]): read
        for number, source in enumerate(content["sources"])
        for read in source["segments"]
    }
    found = difference(old, new, plan, inputs)
    if plan.settings.max_tokens:
        found = found or _changed_since_training(old, new, plan)
    if found is None and old.stamps != new.stamps:
        files.remember("inputs", content["checksum"], new.stamps)
    return found


def work_record(request: Request, plan: Plan, commits: dict[str, str]) -> dict[str, Any]:
    """What an unfinished pack keeps, to be compared with the run that would resume it."""
    units = json.loads(json.dumps(plan.units))
    return {
        "version": _native.version,
        **request._asdict(),
        "units": units,
        "unit_bytes": plan.unit_bytes,
        "commits": commits,
    }


def work_difference(
    record: dict[str, Any], new: Request, plan: Plan, receipts: Receipts
) -> str | None:
    if record["version"] != _native.version:
        return f"it was begun by tokbale {record['version']}"
    old = Request(*(record[field] for field in Request._fields))
    found = difference(old, new, plan, receipts.inputs()) or _changed_since_training(old, new, plan)
    if found is None and record["units"] != work_record(new, plan, {})["units"]:
        found = "the lines of an input have moved"
    return found


def units_still_sound(
    record: dict[str, Any], new: Request, plan: Plan, receipts: Receipts
) -> set[int] | None:
    """After bad data stopped a run: the units that mending or skipping it leaves as they are.

    None if the new run is not just the old one, mended or skipping.
    """
    old = Request(*(record[field] for field in Request._fields))
    old.recipe["on_error"] = new.recipe["on_error"] if old.recipe["on_error"] == "fail" else "skip"
    if _recipe_difference(old, new) or [source[::2] for source in old.sources] != [
        source[::2] for source in new.sources
    ]:
        return None
    now = work_record(new, plan, {})
    if (
        any(record[key] != now[key] for key in ("version", "unit_bytes"))
        or plan.settings.train_tokenizer
    ):
        return set()

    def is_untouched(source: int) -> bool:
        return (
            old.sources[source] == new.sources[source]
            and old.stamps[source] == new.stamps[source] is not None
        )

    return {
        unit
        for unit in receipts.by_unit
        if record["units"][unit : unit + 1] == now["units"][unit : unit + 1]
        and all(is_untouched(segment.source) for segment in plan.units[unit])
    }
