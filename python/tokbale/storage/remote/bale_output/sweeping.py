"""Removes from a URL what no writer can need any more. Any writer may, at any moment."""

from collections.abc import Callable

from tokbale.errors import warn
from tokbale.format import codec, names
from tokbale.storage.remote.bale_output.place import Place, WorkFile, journal_for, read_manifest
from tokbale.storage.remote.writers.plain import BucketWriter
from tokbale.storage.writable import names_in
from tokbale.support import background


def sweep(
    writer: BucketWriter, before_removing: Callable[[Place], None] = lambda place: None
) -> list[WorkFile]:
    """Removes and gives the work of runs that have won or lost. Their stray files go too."""
    # As with the listing, the manifest that these are judged by is read after them.
    listing, unfinished = background.started(writer.listing), writer.unfinished_uploads()
    place = Place.look(writer, listing.result())
    before_removing(place)
    text, base = place.manifest_text, place.base
    if not codec.has_sound_checksum(text):
        return []

    # A commit that mends a bale leaves the base as it was. Its journal shows that it has ended.
    ended = journal_for(text)
    is_mended = any(file.base == base and file.name == ended for file in place.journals)

    def is_dead(file: WorkFile) -> bool:
        if file.is_journal:
            return file.base != base or file.name == ended
        return file.base != base or is_mended

    listed_by_dead = {
        name for journal, listed in place.journals.items() if is_dead(journal) for name in listed
    }

    def is_abandoned(key: str) -> bool:
        file = WorkFile.parse(key)
        return is_dead(file) if file else key in listed_by_dead

    dead = list(filter(is_dead, place.work))
    # Nothing would lead the next run to these, once the work is gone.
    writer.abort(upload for upload in unfinished if is_abandoned(upload.name))
    left = dead
    if strays := listed_by_dead - {names.MANIFEST, *names_in(text)}:
        # A loser that is still copying its files in must run out of them before the strays go.
        others = [file for file in dead if not file.is_journal]
        writer.delete(file.key for file in others)
        if not _remove_strays(writer, strays, base, is_dead):
            return others
        # These go last, since they are what proves the strays to be ours.
        left = [file for file in dead if file.is_journal]
    writer.delete(file.key for file in left)
    writer.remove_if_empty(names.WORK_FOLDER)
    return dead


def _remove_strays(
    writer: BucketWriter, strays: set[str], base: str, is_dead: Callable[[WorkFile], bool]
) -> bool:
    """A later bale may have files of these names, and no store can delete on a condition about the
    manifest. So it looks again just before and after. False if it leaves them to a later writer.
    """
    place = Place.look(writer)
    if place.base != base or place.is_withdrawn:
        return False
    for journal, listed in place.journals.items():
        if not is_dead(journal):
            strays = strays.difference(listed)
    small = {name: writer.get(name) for name in strays.intersection(names.TOKENIZER_FILES)}
    writer.delete(sorted(strays))

    standing = read_manifest(writer)
    for name in sorted(strays & names_in(standing.content if standing else b"")):
        if was := small.get(name):
            writer.swap(name, was.content, None)
        elif name not in writer.listing():
            warn(
                f"{writer.url / name}: it was cleared away just as another writer put a bale there "
                "that needs it. Run that one again with --overwrite"
            )
    return True
