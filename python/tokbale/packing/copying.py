"""`tokbale.copy`."""

from tokbale.data.bale import Bale, bale_of
from tokbale.format import codec, names
from tokbale.packing.fresh import FreshBale
from tokbale.packing.originals import copy_files, opened
from tokbale.packing.writer import Draft
from tokbale.storage.output import output_at
from tokbale.storage.staging import Move
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.files import StrPath, url_in
from tokbale.support.terminal import Reporter


def copy(
    bale: Bale | StrPath, out: StrPath, *, overwrite: bool = False, quiet: bool = False
) -> Bale:
    """Copy a bale to the folder or URL `out`, where it appears whole and with each file checked.

    `bale` is an open one, a folder or a URL, and `out` may be a data set on the Hub. Another bale
    in `out` is refused, unless `overwrite` is set. It returns the copy.
    """
    source = opened(bale)
    if (url := url_in(out)) and url.startswith("hf://"):
        from tokbale.packing.to_hub import copy_to_hub

        text = _manifest_text(source)
        return bale_of(copy_to_hub(source.folder, text, url, overwrite, Reporter(quiet)))
    fresh = FreshBale(output_at(out), overwrite, Reporter(quiet), verifies_old=True)
    fresh.check_apart_from(source)
    text = _manifest_text(source)
    manifest = codec.decode_bale(text, source.folder.path / names.MANIFEST)
    copied = StoredBale(fresh.folder, manifest)

    def stage(needs_files: bool) -> Draft:
        if not needs_files:
            return Draft(text, copied, [], {})
        files = [name for name in manifest.files if name not in names.TOKENIZER_FILES]
        moves = [Move(f"{number:06}.copy", name) for number, name in enumerate(files)]
        originals = {move.staged: manifest.listed_file(move.name) for move in moves}
        copy_files(source, originals, fresh.folder.work, fresh.reporter)
        return Draft(text, copied, moves, source.tokenizer_files())

    return bale_of(fresh.make("copied to", stage, lambda old: old.checksum == manifest.checksum))


def _manifest_text(bale: StoredBale) -> bytes:
    """The file's own bytes, unless the bale was opened as an earlier version."""
    text = bale.folder.manifest_text()
    current = codec.decode_bale(text, bale.folder.path / names.MANIFEST)
    return text if current.checksum == bale.manifest.checksum else codec.encode(bale.manifest)
