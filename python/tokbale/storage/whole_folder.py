"""A folder that is made beside its place, and appears there whole or not at all."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tokbale.errors import FolderError
from tokbale.storage.staging import WITHDRAWN, Commit, Move, Staging
from tokbale.support import files

_NEW = "new"
# What the first release also kept in the work folder.
_OLD_WORK = ("old", "lock")

# Each file's name, size and time: enough to tell that somebody has written there meanwhile.
_State = list[tuple[str, int, int]]


class WholeFolder:
    def __init__(
        self, out: Path, job: str, suffix: str, check_replaceable: Callable[[Path, set[str]], None]
    ) -> None:
        """`job` is what messages call the writer, and `suffix` ends its work folder's name.

        `check_replaceable` is given where `out` is and all that it holds, and raises to keep it.
        """
        self._out, self._job, self._check_replaceable = out, job, check_replaceable
        # It stays the same place if the process changes its directory.
        self._target = target = Path(os.path.realpath(out))
        if os.path.ismount(target) or (target.exists() and target.samefile(os.curdir)):
            raise FolderError(
                f"{out}: the {job} replaces its folder, and this one is in use. "
                "Name a new one within it"
            )
        work = target.with_name(f".{target.name}.{suffix}")
        work_names = (_NEW, WITHDRAWN + target.name, *_OLD_WORK)
        lock = work.with_name(f"{work.name}.lock")
        self._staging = Staging(target.parent, work, lock, lambda entry: entry.name in work_names)
        self._checked: _State | None = None
        # A folder that is refused is not even locked, unless a killed job has left things to clear.
        if self._staging.is_at_rest():
            self._check()

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """An empty folder that takes this one's place if all goes well."""
        staging, target = self._staging, self._target
        with staging.locked(f"{self._out}: another {self._job} is writing to it"):
            # A job that was killed may have taken the old one away, which this puts back.
            staging.abandon()
            self._check()
            new = staging.work / _NEW
            try:
                new.mkdir(parents=True)
                yield new
                _copy_system_files(target, new)
                for folder, _, _ in os.walk(new):
                    files.sync_folder(Path(folder))
                self._check()
                if target.exists():
                    shutil.copymode(target, new)
                staging.commit(Commit(withdrawn=(target.name,), switch=Move(new.name, target.name)))
            finally:
                staging.abandon()

    def _check(self) -> None:
        """Refuses a folder that may not be replaced. It is read again only if it has changed."""
        target = self._target
        if not target.exists():
            return
        if not target.is_dir():
            raise FolderError(f"{self._out}: it is a file, not a folder")
        state = [(name, status.st_size, status.st_mtime_ns) for name, status in _leaves(target)]
        if state != self._checked:
            self._check_replaceable(target, {name for name, _, _ in state})
            self._checked = state


def file_sizes(folder: Path) -> dict[str, int]:
    """The sizes of the regular files in `folder` and its folders, by their paths from it."""
    return {
        name: status.st_size for name, status in _leaves(folder) if stat.S_ISREG(status.st_mode)
    }


def _copy_system_files(old: Path, new: Path) -> None:
    """They are not ours to remove, so each folder that remains keeps its own."""
    for folder in (new, *filter(Path.is_dir, new.iterdir())):
        for file in (old / folder.relative_to(new)).glob("*"):
            # NFS gives this name to a file that has been removed, until it is closed.
            is_wanted = files.is_system_file(file.name) and not file.name.startswith(".nfs")
            if is_wanted and file.is_file() and not (folder / file.name).exists():
                shutil.copyfile(file, folder / file.name)


def _leaves(folder: Path, depth: int = 1) -> Iterator[tuple[str, os.stat_result]]:
    """All that is in `folder`, with what its folders hold in their place. No link is followed,
    and the files that a desktop puts there by itself are left out.
    """
    for name in sorted(os.listdir(folder)):
        status = os.lstat(folder / name)
        if stat.S_ISREG(status.st_mode) and files.is_system_file(name):
            continue
        # None of ours is deeper, and a wrong folder may be huge.
        is_entered = depth > 0 and stat.S_ISDIR(status.st_mode)
        inner = list(_leaves(folder / name, depth - 1)) if is_entered else []
        for inner_name, inner_status in inner:
            yield f"{name}/{inner_name}", inner_status
        if not inner:
            yield name, status
