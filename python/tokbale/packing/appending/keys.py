"""What dedup, holdouts and limits must know of a bale's documents, to go on after them."""

from collections.abc import Mapping, Sequence

from msgspec import UNSET

from tokbale import _native
from tokbale.errors import Error
from tokbale.format.fingerprint import documents_hash
from tokbale.format.manifest import Manifest, SourceEntry
from tokbale.format.settings import PackSettings
from tokbale.packing.appending.held import HeldSources
from tokbale.packing.appending.recipe import refusal
from tokbale.packing.job import Kept, Progress
from tokbale.packing.plan import Before, Plan, StoredKeys
from tokbale.packing.receipts import Receipt
from tokbale.sources.base import Source
from tokbale.sources.benchmarks import Benchmarks
from tokbale.sources.finding import Finder
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.writable import WritableFolder


def lacks_keys(manifest: Manifest) -> bool:
    return manifest.settings.needs_keys and manifest.keys is UNSET


def _remade_splits(manifest: Manifest) -> list[str]:
    """The splits whose sources are read again, since the bale lacks their keys."""
    if not lacks_keys(manifest):
        return []
    held_out = [name for splits in manifest.settings.holdout for name in splits]
    return list(manifest.splits) if manifest.settings.dedup else held_out


def plan_after(
    folder: WritableFolder,
    manifest: Manifest,
    settings: PackSettings,
    reread: Sequence[Source],
    new: Sequence[Source],
    benchmarks: Benchmarks | None,
) -> Plan:
    """The plan that goes on after the bale's documents: first `reread`, then the `new` sources."""
    keys = [StoredKeys(manifest.listed_file(it.name), it.holdout) for it in manifest.keys or ()]
    # A damaged file would let repeats through, or drop sound documents.
    folder.check_for_work([it.file for it in keys], _native.Control())
    kept = _kept(manifest, settings, without=_remade_splits(manifest))
    return Plan([*reread, *new], settings, Before(kept, tuple(keys)), len(reread), benchmarks)


def _kept(manifest: Manifest, settings: PackSettings, without: Sequence[str]) -> tuple[Kept, ...]:
    counts = {name: Kept(it.documents, it.tokens) for name, it in manifest.splits.items()}
    names = _native.Recipe(settings).split_names
    return tuple(Kept(0, 0) if name in without else counts[name] for name in names)


def check_has_room(bale: StoredBale, settings: PackSettings) -> None:
    progress = Progress(_kept(bale.manifest, settings, without=()))
    if _native.Recipe(settings).is_closed(progress, None):
        raise refusal(
            bale,
            "it has reached its --max-docs or --max-tokens. Pack the new sources into a bale of "
            "their own, and use `tokbale merge`",
        )


def sources_to_reread(
    bale: StoredBale, at_hand: Mapping[int, Source], held: HeldSources, finder: Finder
) -> dict[int, Source]:
    """The bale's sources that must be read again for keys that it lacks, by its numbers for them.

    Those that are not `at_hand` are looked for by the names that it has for them.
    """
    manifest = bale.manifest
    if not lacks_keys(manifest):
        return {}
    sources = {}
    for number, entry in enumerate(manifest.sources):
        if entry.segments and (manifest.settings.dedup or entry.holdout is not None):
            source = at_hand.get(number) or _found_again(bale, entry, held, finder)
            source.holdout = entry.holdout
            sources[number] = source
    return sources


def _found_again(bale: StoredBale, entry: SourceEntry, held: HeldSources, finder: Finder) -> Source:
    try:
        source, *others = finder.find(entry.name)
    except Error as error:
        why = str(error)
    else:
        source.holdout = entry.holdout
        if not others and held.match([source]) != [None]:
            return source
        why = f"{entry.name} cannot be read a second time"
    raise refusal(
        bale,
        "it lacks the keys by which new documents are compared with its own, and its sources must "
        f"be read again for those ({why}). Name them as sources or holdouts, wherever they are now",
    )


def check_remade(bale: StoredBale, receipts: Sequence[Receipt]) -> None:
    """The keys are the bale's only if reading its sources again has given its very documents."""
    for name in _remade_splits(bale.manifest):
        shards = [each.shards[name].listed for each in receipts if name in each.shards]
        remade = _native.joined_hash([(shard.documents, shard.documents_hash) for shard in shards])
        if remade != documents_hash(bale.manifest.splits[name]):
            raise refusal(
                bale,
                "it lacks the keys by which new documents are compared with its own, and its "
                f"sources do not give its split {name} again. Pack it all again with --overwrite",
            )
