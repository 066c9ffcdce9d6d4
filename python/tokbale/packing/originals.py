"""The bales that a merge or a copy starts from."""

import os
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from tokbale import _native
from tokbale.data.bale import Bale, stored_of
from tokbale.errors import ArgumentError, BaleError
from tokbale.export.output import Span, write_file
from tokbale.format.values import ListedFile
from tokbale.storage.folder import Folder
from tokbale.storage.opening import folder_at
from tokbale.storage.readable import ReadableFolder
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.work_folder import Keep, WorkFolder
from tokbale.support import threads
from tokbale.support.files import StrPath
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter

if TYPE_CHECKING:
    from tokbale.storage.remote.folder import RemoteFolder


def opened(bale: Bale | StrPath) -> StoredBale:
    """Opens a bale, even one that is open already, since an append may have changed its format."""
    if isinstance(bale, Bale):
        return StoredBale.open(stored_of(bale).folder, bale.fingerprint)
    if not isinstance(bale, str | os.PathLike):
        raise ArgumentError(
            f"{bale!r:.60} is no bale or folder. tokbale.import_tokens makes a bale of documents"
        )
    return StoredBale.open(folder_at(bale).absolute())


def copy_files(
    bale: StoredBale, files: Mapping[str, ListedFile], work: WorkFolder, reporter: Reporter
) -> None:
    """Has `work` keep those of the bale's files, each under its key, and checks the copies."""
    supervisor = Supervisor()
    control = supervisor.control

    def copy(staged_name: str, file: ListedFile, keep: Keep) -> None:
        if not work.take_directly(bale.folder, file, control):
            staged = replace(file, name=staged_name)
            _copy_file(bale.folder, file, Folder(work.path), staged, control)
            keep([staged])

    def copy_all() -> None:
        with work.keeping(control) as keep:
            tasks = [partial(copy, name, file, keep) for name, file in files.items()]
            threads.run_all(tasks, control, work.files_at_once or bale.folder.files_at_once)

    reporter.begin("copying", sum(file.bytes for file in files.values()))
    supervisor.run(copy_all, reporter.tick)


def _copy_file(
    source: ReadableFolder,
    file: ListedFile,
    target: Folder,
    staged: ListedFile,
    control: _native.Control,
) -> None:
    path = target.path / staged.name
    if isinstance(source, Folder):
        source.check_size(file.name, file.bytes)
        write_file(path, [Span(source.path / file.name, 0, file.bytes)])
        try:
            target.check(staged, control)
        except BaleError:
            # The original is far more likely to be at fault, and is then the one to name.
            source.check(file, control)
            raise
        return
    cast("RemoteFolder", source).download(file, path, control)
    with path.open("r+b") as written:
        os.fsync(written.fileno())
    control.advance(file.bytes, 0)
