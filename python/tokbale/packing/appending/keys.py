"""What dedup, holdouts and limits must know of a bale's documents, to go on after them."""

import os
from collections.abc import Mapping, Sequence

from msgspec import UNSET

from tokbale import _native
from tokbale.errors import Error
from tokbale.format.fingerprint import documents_hash
from tokbale.format.manifest import Manifest, SourceEntry
from tokbale.format.settings import PackSettings
from tokbale.packing.appending.held import HeldSources
from tokbale.packing.appending.recipe import refusal
from tokbale.packing.job import Kept, Progress, SeenFile
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipt
from tokbale.sources.base import Source
from tokbale.sources.finding import Finder
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.writable import WritableFolder


def lacks_keys(manifest: Manifest) -> bool:
    return manifest.settings.needs_keys and manifest.keys is UNSET


def _remade_splits(manifest: Manifest) -> list[str]:
    """Those whose sources are read again, if it lacks their keys."""
    if not lacks_keys(manifest):
        return []
    held_out = [name for splits in manifest.settings.holdout for name in splits]
    return list(manifest.splits) if manifest.settings.dedup else held_out


def plan_after(
    folder: WritableFolder,
    manifest: Manifest,
    settings: PackSettings,
    own: Sequence[Source],
    new: Sequence[Source],
) -> Plan:
    """`own` are the bale's sources that are to be read again."""
    keys = manifest.keys or []
    # A damaged file would let repeats through, or drop sound documents.
    folder.bring_above_work([manifest.listed_file(it.name) for it in keys], _native.Control())
    # They are sought from the work folder.
    seen = tuple(SeenFile(it.holdout, os.path.join(os.pardir, it.name)) for it in keys)
    kept = _kept(manifest, settings, without=_remade_splits(manifest))
    return Plan([*own, *new], settings, Progress(kept, seen), first_new=len(own))


def _kept(manifest: Manifest, settings: PackSettings, without: Sequence[str]) -> tuple[Kept, ...]:
    counts = {name: Kept(it.documents, it.tokens) for name, it in manifest.splits.items()}
    names = _native.Recipe(settings).split_names
    return tuple(Kept(0, 0) if name in without else counts[name] for name in names)


def check_has_room(bale: StoredBale, settings: PackSettings) -> None:
    progress = Progress(_kept(bale.manifest, settings, without=()))
    # The progress names no file, so the folder is not looked at.
    if _native.Selector(_native.Recipe(settings), os.curdir, progress).is_closed(None):
        raise refusal(
            bale,
            "it has reached its --max-docs or --max-tokens. Pack the new sources into a bale of "
            "their own, and use `tokbale merge`",
        )


def own_sources(
    bale: StoredBale, at_hand: Mapping[int, Source], held: HeldSources, finder: Finder
) -> list[Source]:
    """Those to read again for the keys that it lacks. Some are `at_hand`, by their numbers."""
    manifest = bale.manifest
    if not lacks_keys(manifest):
        return []
    sources = []
    for number, entry in enumerate(manifest.sources):
        if entry.segments and (manifest.settings.dedup or entry.holdout is not None):
            source = at_hand.get(number) or _found_again(bale, entry, held, finder)
            source.holdout = entry.holdout
            sources.append(source)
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
