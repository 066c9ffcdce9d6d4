"""The folder of an export, which appears whole or not at all."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokbale.errors import ArgumentError, FolderError
from tokbale.export import ownership
from tokbale.export.request import ExportRequest
from tokbale.storage.staging import WITHDRAWN, Commit, Move, Staging
from tokbale.support import files

_NEW = "new"
# What the first release also kept in the work folder.
_OLD_WORK = ("old", "lock")

# Each file's name, size and time: enough to tell that somebody has written there meanwhile.
_State = list[tuple[str, int, int]]


@contextmanager
def staged(request: ExportRequest) -> Iterator[Path]:
    """An empty folder that takes the place of the export's if all goes well."""
    out = request.out
    target = Path(os.path.realpath(out))
    if target.is_relative_to(request.folder.path.resolve()):
        raise ArgumentError(f"{out}: it lies in the bale. Export to another folder")
    if os.path.ismount(target) or (target.exists() and target.samefile(os.curdir)):
        raise FolderError(
            f"{out}: an export replaces its folder, and this one is in use. "
            "Name a new one within it"
        )
    work = target.with_name(f".{target.name}.exporting")
    work_names = (_NEW, WITHDRAWN + target.name, *_OLD_WORK)
    lock = work.with_name(f"{work.name}.lock")
    staging = Staging(target.parent, work, lock, lambda entry: entry.name in work_names)
    # A folder that is refused is not even locked, unless a killed export has left things to clear.
    checked = _checked_state(request, None) if staging.is_at_rest() else None
    with staging.locked(f"{out}: another export is writing to it"):
        # An export that was killed may have taken the old one away, which this puts back.
        staging.abandon()
        checked = _checked_state(request, checked)
        new = work / _NEW
        try:
            new.mkdir(parents=True)
            yield new
            for folder, _, _ in os.walk(new):
                files.sync_folder(Path(folder))
            _checked_state(request, checked)
            if target.exists():
                shutil.copymode(target, new)
            staging.commit(Commit(withdrawn=(target.name,), switch=Move(new.name, target.name)))
        finally:
            staging.abandon()


def file_sizes(folder: Path) -> dict[str, int]:
    """Those of the regular files at any depth, by their paths from `folder`."""
    return {
        name: status.st_size for name, status in _leaves(folder) if stat.S_ISREG(status.st_mode)
    }


def _leaves(folder: Path, depth: int = 1) -> Iterator[tuple[str, os.stat_result]]:
    """All that is in `folder`, with what its folders hold in their place. No link is followed."""
    for name in sorted(os.listdir(folder)):
        status = os.lstat(folder / name)
        # No export is deeper, and a wrong folder may be huge.
        is_entered = depth > 0 and stat.S_ISDIR(status.st_mode)
        inner = list(_leaves(folder / name, depth - 1)) if is_entered else []
        for inner_name, inner_status in inner:
            yield f"{name}/{inner_name}", inner_status
        if not inner:
            yield name, status


def _checked_state(request: ExportRequest, checked: _State | None) -> _State:
    """Refuses a folder that may not be replaced. That can take reading it, so it is done once."""
    out = request.out
    if not out.exists():
        return []
    if not out.is_dir():
        raise FolderError(f"{out}: it is a file, not a folder")
    state = [(name, status.st_size, status.st_mtime_ns) for name, status in _leaves(out)]
    if state != checked:
        _check_replaceable(request, {name for name, _, _ in state})
    return state


def _check_replaceable(request: ExportRequest, names: set[str]) -> None:
    out, sizes = request.out, file_sizes(request.out)
    own = ownership.own_files(out, sizes, request) & sizes.keys()
    if others := sorted(names - own):
        raise FolderError(
            f"{out}: it holds other things than an export, or nothing proves them tokbale's "
            f"({others[0]}). Choose another folder, or remove them yourself"
        )
    if names and not request.options.overwrite:
        raise FolderError(
            f"{out}: it holds an export. Replace it with --overwrite, or choose another folder"
        )
