"""The bales that a merge or a copy starts from."""

import os
from functools import partial

from tokbale import _native
from tokbale.data.bale import Bale, stored_of
from tokbale.errors import ArgumentError, BaleError
from tokbale.export.output import Span, write_file
from tokbale.format.values import ListedFile
from tokbale.storage.folder import Folder
from tokbale.storage.opening import folder_at
from tokbale.storage.staging import Move
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import threads
from tokbale.support.files import StrPath
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter


def opened(bale: Bale | StrPath) -> StoredBale:
    """One that is open already is read again, since an append may have changed its format."""
    if isinstance(bale, Bale):
        return StoredBale.open(stored_of(bale).folder, bale.fingerprint)
    if not isinstance(bale, str | os.PathLike):
        raise ArgumentError(
            f"{bale!r:.60} is no bale or folder. tokbale.import_tokens makes a bale of documents"
        )
    return StoredBale.open(folder_at(bale).absolute())


def copy_files(bale: StoredBale, moves: list[Move], work: Folder, reporter: Reporter) -> None:
    """Copies each of the bale's files into `work` under its staged name, and checks the copy."""
    supervisor = Supervisor()
    tasks = [partial(_copy_file, bale, move, work, supervisor.control) for move in moves]
    reporter.begin("copying", sum(bale.manifest.files[move.name].bytes for move in moves))
    supervisor.run(lambda: threads.run_all(tasks, supervisor.control), reporter.tick)


def _copy_file(bale: StoredBale, move: Move, work: Folder, control: _native.Control) -> None:
    file = bale.manifest.listed_file(move.name)
    if not isinstance(bale.folder, Folder):
        bale.folder.download(file, work.path / move.staged, control)
        return
    bale.folder.check_size(file.name, file.bytes)
    write_file(work.path / move.staged, [Span(bale.folder.path / file.name, 0, file.bytes)])
    try:
        work.check(ListedFile(move.staged, file.bytes, file.algorithm, file.hash), control)
    except BaleError:
        # The original is far more likely to be at fault, and is then the one to name.
        bale.folder.check(file, control)
        raise
