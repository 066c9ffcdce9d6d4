"""Decides whether earlier work, finished or not, is what this pack would do again."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping

from msgspec.structs import replace

from tokbale import _native
from tokbale.format import identities
from tokbale.format.manifest import Manifest, Markers, SourceEntry
from tokbale.format.settings import PackSettings
from tokbale.format.values import Strict
from tokbale.packing import stamps
from tokbale.packing.host import Host
from tokbale.packing.job import Extent, Resume
from tokbale.packing.plan import Cut, Plan
from tokbale.packing.receipts import Receipts, SegmentKey
from tokbale.packing.sampling import Resampler
from tokbale.sources.base import Source
from tokbale.support import checks
from tokbale.support.terminal import Reporter

# Whether the inputs still give the texts that the tokenizer was trained on. It may read them all.
TrainsAlike = Callable[[], bool]

_WEB = ("http://", "https://")


class Input(Strict, frozen=True, array_like=True):
    """A source as it is known wherever it lies: inputs may move, and still be the same."""

    file_name: str
    size: int | None
    holdout: int | None
    # What its folders give the fields that conditions test.
    partition: list[str | None]

    @classmethod
    def of(cls, source: Source | SourceEntry, recipe: _native.Recipe) -> Input:
        # The first release left the query in a URL that had a space or a quote.
        name = source.name.partition("?")[0] if source.name.startswith(_WEB) else source.name
        partition = recipe.partition_values(name) if "=" in name else []
        file_name = posixpath.basename(name.replace("\\", "/"))
        return cls(file_name, source.size, source.holdout, partition if any(partition) else [])

    def stands_for(self, other: Input) -> bool:
        """Whether it has the other's name and use, whatever their content."""
        return replace(self, size=other.size) == other


def stamps_of(plan: Plan) -> list[str | None]:
    """The stamp that each source has at this moment."""
    cache_key = plan.settings.cache_key
    return [cache_key if source.is_one_shot else source.stamp for source in plan.sources]


class PackRequest(Strict, frozen=True, kw_only=True):
    """All that a pack's result depends on."""

    settings: PackSettings
    markers: Markers
    # None where the pack trains the tokenizer.
    tokenizer_sha256: str | None
    inputs: list[Input]
    # One for each input. Equal stamps vouch for equal content.
    stamps: list[str | None]
    # The first stream or transform that no `cache_key` vouches for. Such a pack is never reused.
    unrepeatable: str | None = None
    # For an append, the checksum of the manifest that it goes on from.
    appends_to: str | None = None

    @classmethod
    def of(cls, plan: Plan, markers: Markers, tokenizer_sha256: str | None) -> PackRequest:
        settings = plan.settings
        unvouched = [source.name for source in plan.sources if source.is_one_shot]
        if settings.transform:
            unvouched.append("transform")
        return cls(
            settings=settings,
            markers=markers,
            tokenizer_sha256=tokenizer_sha256,
            inputs=[Input.of(source, plan.recipe) for source in plan.sources],
            stamps=stamps_of(plan),
            unrepeatable=unvouched[0] if unvouched and settings.cache_key is None else None,
        )

    @classmethod
    def behind(cls, manifest: Manifest, recipe: _native.Recipe) -> PackRequest:
        """The request that made a bale. `recipe` says which fields partition folders may give."""
        settings, sources = manifest.settings, manifest.sources
        return cls(
            settings=settings,
            markers=manifest.tokenizer.markers,
            tokenizer_sha256=None if settings.train_tokenizer else manifest.tokenizer.sha256,
            inputs=[Input.of(source, recipe) for source in sources],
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
    recalled = PackRequest.behind(manifest, plan.recipe)
    old = replace(recalled, stamps=_with_hub_stamps(manifest, plan, recalled.stamps))
    extents = {
        (number, read.start): Resume(Extent.of(read), read.lines)
        for number, source in enumerate(manifest.sources)
        for read in source.segments
    }
    found = _difference(old, new, plan, extents)
    if plan.settings.max_tokens:
        resampler = Resampler(plan, transform=None, threads=None, reporter=Reporter(quiet=True))
        found = found or _changed_since_training(
            old, new, plan, lambda: resampler.gives(stamps.recall_training_texts(manifest.checksum))
        )
    if found is None and recalled.stamps != new.stamps:
        stamps.remember(manifest.checksum, new.stamps)
    return found


def differs_only_in_inputs(manifest: Manifest, new: PackRequest, plan: Plan) -> bool:
    """Whether its settings, tokenizer and markers are those that `new` asks for."""
    return _difference_apart_from_inputs(PackRequest.behind(manifest, plan.recipe), new) is None


def _with_hub_stamps(manifest: Manifest, plan: Plan, known: list[str | None]) -> list[str | None]:
    """A file on the Hub at the same commit is unchanged, whatever this machine remembers."""
    vouched = list(known)
    for number, (entry, source) in enumerate(zip(manifest.sources, plan.sources, strict=False)):
        if source.origin and (entry.name, entry.revision) == (source.name, source.origin.revision):
            vouched[number] = source.stamp
    return vouched


def work_difference(
    record: WorkRecord, new: PackRequest, plan: Plan, receipts: Receipts, trains_alike: TrainsAlike
) -> str | None:
    """What makes the unfinished pack another than `new` asks for. None if nothing does."""
    if record.version != _native.version:
        return f"it was begun by tokbale {record.version}"
    old = record.request
    found = _difference(old, new, plan, _extents(receipts))
    found = found or _changed_since_training(old, new, plan, trains_alike)
    if found is None and record.cuts != plan.cuts:
        found = "an input is now divided at other lines or row groups"
    return found


def changed_while_packed(plan: Plan, receipts: Receipts, trains_alike: TrainsAlike) -> str | None:
    """The name of a source that no longer holds what was packed of it.

    If there is none, the sources' stamps vouch for what was packed. A stamp also changes with a new
    link, owner or mount, so only the content can tell.
    """
    touched = [number for number, source in enumerate(plan.sources) if source.has_changed()]
    if not touched:
        return None
    # The stamps are taken before the reading, so that they cannot vouch for a later change.
    for number in touched:
        if not plan.sources[number].renew_stamp():
            return plan.sources[number].name
    changed = next(_changed_sources(set(touched), plan, _extents(receipts)), None)
    if changed is not None:
        return plan.sources[changed].name
    # Its lines may have moved after the plan was made, and before any of them was read.
    if moved := _divisions(plan) ^ _divisions(plan.cut_again()):
        return plan.sources[min(cut.source for cut in moved)].name
    # A stream cannot be sampled again, nor packed again if this work is given up.
    can_resample = not any(source.is_one_shot for source in plan.sources)
    if plan.settings.train_tokenizer and can_resample and not trains_alike():
        return plan.sources[touched[0]].name
    return None


def _divisions(plan: Plan) -> set[Cut]:
    return {cut for cuts in plan.cuts for cut in cuts}


def units_still_sound(
    record: WorkRecord, new: PackRequest, plan: Plan, receipts: Receipts, trains_alike: TrainsAlike
) -> set[int] | None:
    """After bad data stopped a run: the units that mending or skipping it leaves as they are.

    None if the new run is not just the old one, mended or skipping.
    """
    old = record.request
    if old.settings.on_error == "fail":
        # The finished parts met no bad record, so skipping would have given the same ones.
        old = replace(old, settings=replace(old.settings, on_error=new.settings.on_error))
    if _difference_apart_from_inputs(old, new) or len(old.inputs) != len(new.inputs):
        return None
    if not all(map(Input.stands_for, new.inputs, old.inputs)):
        return None
    is_cut_alike = record.version == _native.version and record.unit_bytes == plan.unit_bytes
    if not is_cut_alike or (plan.settings.train_tokenizer and not trains_alike()):
        return set()
    alike = {
        unit
        for unit, (old_cuts, cuts) in enumerate(zip(record.cuts, plan.cuts, strict=False))
        if old_cuts == cuts
        and all(old.inputs[cut.source] == new.inputs[cut.source] for cut in cuts)
    }
    places = {(cut.source, cut.start) for unit in alike for cut in plan.cuts[unit]}
    extents = {key: extent for key, extent in _extents(receipts).items() if key in places}
    changed = set(_changed_sources(_doubtful_sources(old, new, plan), plan, extents))
    return {unit for unit in alike if not any(cut.source in changed for cut in plan.cuts[unit])}


def _extents(receipts: Receipts) -> dict[SegmentKey, Resume]:
    return {key: Resume(read.extent, read.lines) for key, read in receipts.inputs().items()}


def _difference(
    old: PackRequest, new: PackRequest, plan: Plan, extents: Mapping[SegmentKey, Resume]
) -> str | None:
    """`extents` says how far the old run read each segment."""
    if found := _difference_apart_from_inputs(old, new):
        return found
    if len(old.inputs) != len(new.inputs):
        return f"there were {len(old.inputs)} input files and are now {len(new.inputs)}"
    for source, was, now in zip(plan.sources, old.inputs, new.inputs, strict=True):
        if now.file_name == was.file_name and now.partition != was.partition:
            return f"the input {source.name} was in other partition folders"
        if not now.stands_for(was):
            return f"the input {source.name} stands where {was.file_name} stood"
        if was.size != now.size:
            return (
                f"the input {source.name} has changed: it had {was.size} bytes and has {now.size}"
            )
    changed = next(_changed_sources(_doubtful_sources(old, new, plan), plan, extents), None)
    return None if changed is None else f"the input {plan.sources[changed].name} has changed"


def _difference_apart_from_inputs(old: PackRequest, new: PackRequest) -> str | None:
    if new.unrepeatable:
        return f"{new.unrepeatable} may have changed, and no cache_key vouches for it"
    if old.appends_to != new.appends_to:
        return "it was an append to the bale as it was then"
    if old.tokenizer_sha256 != new.tokenizer_sha256:
        return "the tokenizer differs"
    if old.settings.decontaminate != new.settings.decontaminate:
        return "the benchmarks of --decontaminate differ"
    was, now = (identities.of_pack(each.settings, each.markers) for each in (old, new))
    return "; ".join(checks.differences(was, now)[:3]) or None


def _doubtful_sources(old: PackRequest, new: PackRequest, plan: Plan) -> set[int]:
    """The sources that no stamp vouches for, and that can be read again."""
    return {
        number
        for number, source in enumerate(plan.sources)
        if not new.shares_stamp(old, number) and not source.is_one_shot
    }


def _changed_sources(
    doubtful: Collection[int], plan: Plan, extents: Mapping[SegmentKey, Resume]
) -> Iterator[int]:
    """Reads again what was read of the doubtful sources, and gives in order those that differ."""
    left = [
        (plan.segment_at(source, start, read.lines), read.extent)
        for (source, start), read in sorted(extents.items())
        if source in doubtful
    ]
    while left:
        changed = Host(plan.sources, plan.recipe).first_changed(left)
        if changed is None:
            return
        yield changed
        left = [(segment, extent) for segment, extent in left if segment.source > changed]


def _changed_since_training(
    old: PackRequest, new: PackRequest, plan: Plan, trains_alike: TrainsAlike
) -> str | None:
    """Training may have read more of an input than packing did, so it needs a check of its own."""
    if not plan.settings.train_tokenizer:
        return None
    for source, was, now in zip(plan.sources, old.stamps, new.stamps, strict=True):
        if was != now and not source.is_one_shot:
            if trains_alike():
                return None
            return f"the input {source.name} may have changed since training"
    return None
