"""Decides whether earlier work, finished or not, is what this pack would do again."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping

from msgspec.structs import replace

from tokbale import _native
from tokbale.format import identities
from tokbale.format.manifest import Manifest, Markers
from tokbale.format.settings import PackSettings
from tokbale.format.values import Strict
from tokbale.packing import stamps
from tokbale.packing.host import Host
from tokbale.packing.job import Extent
from tokbale.packing.plan import Cut, Plan
from tokbale.packing.receipts import Receipts, SegmentKey
from tokbale.support import checks


class Input(Strict, frozen=True, array_like=True):
    """A source as it is known wherever it lies: inputs may move, and still be the same."""

    file_name: str
    size: int | None
    holdout: int | None

    @classmethod
    def of(cls, name: str, size: int | None, holdout: int | None) -> Input:
        return cls(posixpath.basename(name.replace("\\", "/")), size, holdout)

    def stands_for(self, other: Input) -> bool:
        """Whether it has the other's name and use, whatever their content."""
        return self.file_name == other.file_name and self.holdout == other.holdout


class PackRequest(Strict, frozen=True, kw_only=True):
    """All that a pack's result depends on."""

    settings: PackSettings
    markers: Markers
    # None where the pack trains the tokenizer.
    tokenizer_sha256: str | None
    inputs: list[Input]
    # One for each input. Equal stamps vouch for equal content.
    stamps: list[str | None]
    # What, if anything, can never be taken as unchanged.
    unrepeatable: str | None = None

    @classmethod
    def of(cls, plan: Plan, markers: Markers, tokenizer_sha256: str | None) -> PackRequest:
        settings = plan.settings
        opaque = [source.name for source in plan.sources if source.is_one_shot]
        if settings.transform:
            opaque.append("transform")
        return cls(
            settings=settings,
            markers=markers,
            tokenizer_sha256=tokenizer_sha256,
            inputs=[Input.of(source.name, source.size, source.holdout) for source in plan.sources],
            stamps=[
                settings.cache_key if source.is_one_shot else source.stamp
                for source in plan.sources
            ],
            unrepeatable=opaque[0] if opaque and settings.cache_key is None else None,
        )

    @classmethod
    def behind(cls, manifest: Manifest) -> PackRequest:
        """The request that made a bale."""
        settings, sources = manifest.settings, manifest.sources
        return cls(
            settings=settings,
            markers=manifest.tokenizer.markers,
            tokenizer_sha256=None if settings.train_tokenizer else manifest.tokenizer.sha256,
            inputs=[Input.of(source.name, source.size, source.holdout) for source in sources],
            stamps=stamps.recall(manifest.checksum, len(sources)),
        )

    def shares_stamp(self, other: PackRequest, source: int) -> bool:
        """Whether a stamp vouches that this input is the same for both."""
        return self.stamps[source] is not None and self.stamps[source] == other.stamps[source]


class WorkRecord(Strict, frozen=True, kw_only=True):
    """What an unfinished pack keeps, to be compared with the run that would resume it."""

    version: str
    request: PackRequest
    cuts: list[list[Cut]]
    unit_bytes: int
    # The commit that each revision on the Hub stood for.
    hub_commits: dict[str, str]

    @classmethod
    def of(cls, request: PackRequest, plan: Plan, hub_commits: dict[str, str]) -> WorkRecord:
        return cls(
            version=_native.version,
            request=request,
            cuts=plan.cuts,
            unit_bytes=plan.unit_bytes,
            hub_commits=hub_commits,
        )


def bale_difference(manifest: Manifest, new: PackRequest, plan: Plan) -> str | None:
    """What makes the bale another than `new` asks for. None if nothing does."""
    old = PackRequest.behind(manifest)
    extents = {
        (number, read.start): Extent(read.blocks, read.bytes, read.xxh128, read.complete)
        for number, source in enumerate(manifest.sources)
        for read in source.segments
    }
    found = _difference(old, new, plan, extents)
    if plan.settings.max_tokens:
        found = found or _changed_since_training(old, new, plan)
    if found is None and old.stamps != new.stamps:
        stamps.remember(manifest.checksum, new.stamps)
    return found


def work_difference(
    record: WorkRecord, new: PackRequest, plan: Plan, receipts: Receipts
) -> str | None:
    """What makes the unfinished pack another than `new` asks for. None if nothing does."""
    if record.version != _native.version:
        return f"it was begun by tokbale {record.version}"
    old = record.request
    extents = {key: read.extent for key, read in receipts.inputs().items()}
    found = _difference(old, new, plan, extents) or _changed_since_training(old, new, plan)
    if found is None and record.cuts != plan.cuts:
        found = "the lines of an input have moved"
    return found


def units_still_sound(record: WorkRecord, new: PackRequest, plan: Plan) -> set[int] | None:
    """After bad data stopped a run: the units that mending or skipping it leaves as they are.

    None if the new run is not just the old one, mended or skipping.
    """
    old = record.request
    if old.settings.on_error == "fail":
        # The finished parts met no bad record, so skipping would have given the same ones.
        old = replace(old, settings=replace(old.settings, on_error=new.settings.on_error))
    if _recipe_difference(old, new) or len(old.inputs) != len(new.inputs):
        return None
    if not all(map(Input.stands_for, new.inputs, old.inputs)):
        return None
    is_cut_alike = record.version == _native.version and record.unit_bytes == plan.unit_bytes
    if not is_cut_alike or plan.settings.train_tokenizer:
        return set()

    def is_untouched(source: int) -> bool:
        return new.shares_stamp(old, source) and old.inputs[source] == new.inputs[source]

    return {
        unit
        for unit, (old_cuts, cuts) in enumerate(zip(record.cuts, plan.cuts, strict=False))
        if old_cuts == cuts and all(is_untouched(cut.source) for cut in cuts)
    }


def _difference(
    old: PackRequest, new: PackRequest, plan: Plan, extents: Mapping[SegmentKey, Extent]
) -> str | None:
    """`extents` says how far the old run read each segment."""
    if found := _recipe_difference(old, new):
        return found
    if len(old.inputs) != len(new.inputs):
        return f"there were {len(old.inputs)} input files and are now {len(new.inputs)}"
    for source, was, now in zip(plan.sources, old.inputs, new.inputs, strict=True):
        if not now.stands_for(was):
            return f"the input {source.name} stands where {was.file_name} stood"
        if was.size != now.size:
            return (
                f"the input {source.name} has changed: it had {was.size} bytes and has {now.size}"
            )
    changed = _changed_source(old, new, plan, extents)
    return None if changed is None else f"the input {plan.sources[changed].name} has changed"


def _recipe_difference(old: PackRequest, new: PackRequest) -> str | None:
    if new.unrepeatable:
        return f"{new.unrepeatable} may have changed, and no cache_key vouches for it"
    if old.tokenizer_sha256 != new.tokenizer_sha256:
        return "the tokenizer differs"
    was, now = (identities.of_pack(each.settings, each.markers) for each in (old, new))
    return "; ".join(checks.differences(was, now)[:3]) or None


def _changed_source(
    old: PackRequest, new: PackRequest, plan: Plan, extents: Mapping[SegmentKey, Extent]
) -> int | None:
    """Reads again what was read of each source whose stamp does not vouch for it."""
    ends = {(cut.source, cut.start): cut.end for cuts in plan.cuts for cut in cuts}
    doubtful = []
    for (source, start), extent in extents.items():
        if not new.shares_stamp(old, source) and not plan.sources[source].is_one_shot:
            doubtful.append((plan.segment(Cut(source, start, ends.get((source, start)))), extent))
    return Host(plan.sources, plan.recipe).first_changed(doubtful) if doubtful else None


def _changed_since_training(old: PackRequest, new: PackRequest, plan: Plan) -> str | None:
    """Training may have read more of an input than packing did, and only what packing read has a
    hash. For the rest the stamps must do, so an input whose stamp differs counts as changed.
    """
    if not plan.settings.train_tokenizer:
        return None
    for source, was, now in zip(plan.sources, old.stamps, new.stamps, strict=True):
        if was != now and not source.is_one_shot:
            return f"the input {source.name} may have changed since training"
    return None
