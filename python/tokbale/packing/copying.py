"""`tokbale.copy`."""

from functools import partial

from tokbale import _native
from tokbale.data.bale import Bale, bale_of, stored_of
from tokbale.errors import BaleError
from tokbale.export.output import Span, write_file
from tokbale.format import codec, names
from tokbale.format.values import ListedFile
from tokbale.packing.fresh import FreshBale
from tokbale.packing.writer import Draft
from tokbale.storage.bale_folder import BaleFolder
from tokbale.storage.folder import Folder
from tokbale.storage.staging import Move
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import threads
from tokbale.support.files import StrPath, local_path
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter


def copy(
    bale: Bale | StrPath, out: StrPath, *, overwrite: bool = False, quiet: bool = False
) -> Bale:
    """Copy a bale to the folder `out`, where it appears whole and with every file checked."""
    source = opened(bale)
    fresh = FreshBale(BaleFolder(local_path(out)), overwrite, Reporter(quiet))
    fresh.check_apart_from(source)
    text = _manifest_text(source)
    manifest = codec.decode_bale(text, source.folder.path / names.MANIFEST)
    copied = StoredBale(fresh.folder, manifest)

    def stage() -> Draft:
        # A bale that is still there by now is this very one.
        if not overwrite and fresh.folder.bale_files():
            return Draft(text, copied, [], {})
        files = [name for name in manifest.files if name not in names.TOKENIZER_FILES]
        moves = [Move(f"{number:06}.copy", name) for number, name in enumerate(files)]
        copy_files(source, moves, fresh.folder.work, fresh.reporter)
        return Draft(text, copied, moves, source.tokenizer_files())

    return bale_of(fresh.make("copied to", stage, lambda old: old.checksum == manifest.checksum))


def opened(bale: Bale | StrPath) -> StoredBale:
    return stored_of(bale if isinstance(bale, Bale) else Bale(bale))


def _manifest_text(bale: StoredBale) -> bytes:
    """The file's own bytes, unless the bale was opened as an earlier version."""
    text = bale.folder.manifest_text()
    if (
        codec.decode_bale(text, bale.folder.path / names.MANIFEST).checksum
        == bale.manifest.checksum
    ):
        return text
    return codec.encode(StoredBale.open(bale.folder.path, bale.manifest.fingerprint).manifest)


def copy_files(bale: StoredBale, moves: list[Move], work: Folder, reporter: Reporter) -> None:
    """Copies each of the bale's files into `work` under its staged name, and checks the copy."""
    supervisor = Supervisor()
    tasks = [partial(_copy_file, bale, move, work, supervisor.control) for move in moves]
    reporter.begin("copying", sum(bale.manifest.files[move.name].bytes for move in moves))
    supervisor.run(lambda: threads.run_all(tasks, supervisor.control), reporter.tick)


def _copy_file(bale: StoredBale, move: Move, work: Folder, control: _native.Control) -> None:
    file = bale.manifest.listed_file(move.name)
    bale.folder.check_size(file.name, file.bytes)
    write_file(work.path / move.staged, [Span(bale.folder.path / file.name, 0, file.bytes)])
    try:
        work.check(ListedFile(move.staged, file.bytes, file.algorithm, file.hash), control)
    except BaleError:
        # The original is far more likely to be at fault, and is then the one to name.
        bale.folder.check(file, control)
        raise
