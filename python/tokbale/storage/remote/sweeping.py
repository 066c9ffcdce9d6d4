"""Removes from a URL what no writer can need any more. Any writer may, at any moment."""

from collections.abc import Callable

from tokbale.format import codec, names
from tokbale.storage.remote.place import Place, WorkFile, journal_for
from tokbale.storage.remote.writing import BucketWriter
from tokbale.storage.writable import names_in
from tokbale.support import background


def sweep(
    writer: BucketWriter, before_removing: Callable[[Place], None] = lambda place: None
) -> list[WorkFile]:
    """Removes and gives the work of runs that have won or lost. Their stray files go too."""
    # As with the listing, the manifest that these are judged by is read after them.
    unfinished = background.started(writer.unfinished_uploads)
    place = Place.look(writer, after=unfinished.result)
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

    strays, needed = set[str](), {names.MANIFEST, *names_in(text)}
    for journal, listed in place.journals.items():
        (strays if is_dead(journal) else needed).update(listed)
    strays -= needed

    def is_abandoned(key: str) -> bool:
        file = WorkFile.parse(key)
        if file:
            return is_dead(file)
        return any(is_dead(it) and key in listed for it, listed in place.journals.items())

    dead = list(filter(is_dead, place.work))
    # Nothing would lead the next run to these, once the work is gone.
    writer.abort(upload for upload in unfinished.result() if is_abandoned(upload.name))
    # A loser that is still copying its files in must run out of them before the strays go.
    writer.delete(file.key for file in dead if not file.is_journal)
    writer.delete(sorted(strays))
    # These go last, since they are what proves the strays to be ours.
    writer.delete(file.key for file in dead if file.is_journal)
    writer.remove_if_empty(names.WORK_FOLDER)
    return dead
