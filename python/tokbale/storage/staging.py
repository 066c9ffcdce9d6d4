"""The one way a folder is changed: make everything in a work folder, then commit it.

A commit is first written down, and then carried out in steps that can each be repeated. So after a
crash it has either not happened, or whoever takes the lock next can finish or abandon it.
"""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokbale import _native
from tokbale.errors import FileError, FolderError, warn
from tokbale.format.values import Strict
from tokbale.storage import sealed
from tokbale.support.files import Url, is_system_file, sync_folder

_JOURNAL = "commit"
# What a commit has taken away lies in the work folder, with this before its name.
WITHDRAWN = "withdrawn-"


class Move(Strict, frozen=True):
    """A file's move from the work folder into the target folder."""

    staged: str
    name: str


class Commit(Strict, frozen=True, kw_only=True):
    """The steps of a commit, in their order."""

    # Files under new names, which no reader looks for yet.
    added: tuple[Move, ...] = ()
    # What must be gone before the next steps, so that no reader sees the old beside the new.
    withdrawn: tuple[str, ...] = ()
    replaced: tuple[Move, ...] = ()
    # The one move that makes the new content appear.
    switch: Move
    obsolete: tuple[str, ...] = ()

    def stays_in_its_folders(self) -> bool:
        names = [*self.withdrawn, *self.obsolete]
        for move in (*self.added, *self.replaced, self.switch):
            names += [move.staged, move.name]
        return all(
            name not in ("", os.curdir, os.pardir) and os.path.basename(name) == name
            for name in names
        )


class Staging:
    def __init__(
        self, target: Path, work: Path, lock: Path, is_staged: Callable[[os.DirEntry[str]], bool]
    ) -> None:
        """`work` and `lock` lie in `target`. `is_staged` knows what its user puts into `work`."""
        self.target, self.work, self._lock, self._is_staged = target, work, lock, is_staged

    def absolute(self) -> "Staging":
        target, work, lock = (path.absolute() for path in (self.target, self.work, self._lock))
        return Staging(target, work, lock, self._is_staged)

    def check(self) -> None:
        """Refuses a work folder or lock that tokbale did not make, since both get removed."""
        for path in (self.work, self._lock):
            if path.is_symlink():
                raise not_ours(path, "it is a link")
        # Another job may end, and take both away, at any moment.
        with suppress(FileNotFoundError):
            status = self._lock.stat()
            if status.st_size or not stat.S_ISREG(status.st_mode):
                raise not_ours(self._lock, "it is no empty file")
        with suppress(FileNotFoundError):
            if not stat.S_ISDIR(self.work.stat().st_mode):
                raise not_ours(self.work, "it is no folder")
            with os.scandir(self.work) as entries:
                for entry in entries:
                    if not self._is_own(entry) and os.path.lexists(entry.path):
                        raise not_ours(self.work, f"it holds {entry.name}")

    def _is_own(self, entry: os.DirEntry[str]) -> bool:
        if entry.is_symlink():
            return False
        name = entry.name
        if name == _JOURNAL or name.endswith(_native.PARTIAL_SUFFIX) or is_system_file(name):
            return entry.is_file()
        return self._is_staged(entry)

    def is_at_rest(self) -> bool:
        """Whether nobody is at work here, and nobody has left anything behind."""
        return not self.work.exists() and not self._lock.exists()

    @contextmanager
    def locked(self, refusal: str) -> Iterator[None]:
        """Makes the target if need be, and removes it again if nothing has come of it."""
        self.check()
        is_new = not self.target.exists()
        self.target.mkdir(parents=True, exist_ok=True)
        lock = _native.Lock.take(self._lock)
        if lock is None:
            raise FolderError(f"{refusal}. Wait for that one to end")
        try:
            if failure := lock.failure():
                warn(f"{self._lock} cannot be locked ({failure}): run only one job there at a time")
            yield
        finally:
            lock.release()
            if is_new:
                with suppress(OSError):
                    self.target.rmdir()

    def has_pending_commit(self) -> bool:
        return (self.work / _JOURNAL).exists()

    def commit(self, commit: Commit) -> None:
        """Writes the commit down and carries it out. The staged files must be synced by now."""
        sync_folder(self.work)
        sealed.write(self.work / _JOURNAL, commit)
        try:
            self.finish_commit()
        except KeyboardInterrupt:
            # It takes only moments, and nothing may open until it is done.
            self.finish_commit()
            raise

    def finish_commit(self) -> bool:
        """Finishes a commit that was begun, and says whether there was one.

        If its journal is damaged, it stays as far as it had come.
        """
        if not self.has_pending_commit():
            return False
        commit = self.journal()
        if commit is None:
            (self.work / _JOURNAL).unlink()
            return True
        sync_folder(self.work)
        if (self.work / commit.switch.staged).exists():
            self._switch(commit)
        sync_folder(self.target)
        for name in commit.obsolete:
            _remove_obsolete(self.target / name)
        self.clear()
        sync_folder(self.target.absolute().parent)
        return True

    def abandon(self) -> None:
        """Clears the work folder, after putting back what an unfinished commit has withdrawn.

        That is the whole of an undoing only for a commit that adds and replaces nothing.
        """
        commit = self.journal()
        if commit and (self.work / commit.switch.staged).exists():
            for name in commit.withdrawn:
                if not (self.target / name).exists():
                    _move(self.withdrawn(name), self.target / name)
        (self.work / _JOURNAL).unlink(missing_ok=True)
        self.clear()

    def withdrawn(self, name: str) -> Path:
        """Where a commit keeps what it has taken away, until it is done."""
        return self.work / f"{WITHDRAWN}{name}"

    def journal(self) -> Commit | None:
        """None if it is absent or damaged."""
        commit = sealed.read(self.work / _JOURNAL, Commit)
        return commit if commit and commit.stays_in_its_folders() else None

    def _switch(self, commit: Commit) -> None:
        for move in commit.added:
            _move(self.work / move.staged, self.target / move.name)
        for name in commit.withdrawn:
            _move(self.target / name, self.withdrawn(name))
        for move in commit.replaced:
            _move(self.work / move.staged, self.target / move.name)
        sync_folder(self.target)
        os.replace(self.work / commit.switch.staged, self.target / commit.switch.name)

    def clear(self) -> None:
        """Removes the work folder. The journal goes last, so a crash here is finished later."""
        if not self.work.exists():
            return
        for name in os.listdir(self.work):
            path = self.work / name
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif name != _JOURNAL:
                path.unlink(missing_ok=True)
        shutil.rmtree(self.work, ignore_errors=True)


def not_ours(path: Path | Url, why: str) -> FolderError:
    return FolderError(f"{path}: {why}, and so is not tokbale's to clear. Move it away")


def _remove_obsolete(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except PermissionError as error:
        # Windows removes no file that a program has mapped.
        raise FileError(
            f"{path}: the new files are in place, but this old one cannot be removed "
            f"({error.strerror}). Close whatever has it open, and run the same command again"
        ) from error


def _move(source: Path, destination: Path) -> None:
    # An earlier attempt may have moved it already.
    with suppress(FileNotFoundError):
        os.replace(source, destination)
