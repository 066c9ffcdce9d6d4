"""Temporary folders that do not pile up: each new one removes those of killed processes."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokbale import _native
from tokbale.errors import FileError, file_errors

_PREFIX = "tokbale-scratch-"
_LOCK_SUFFIX = ".lock"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder under `TMPDIR`. A lock beside it is held from before it is made."""
    parent = Path(tempfile.gettempdir())
    _remove_abandoned(parent)
    with file_errors(parent):
        lock = None
        while lock is None:
            path = parent / f"{_PREFIX}{os.urandom(8).hex()}"
            lock = _native.Lock.take(path.with_suffix(_LOCK_SUFFIX))
    try:
        with file_errors(path):
            path.mkdir(mode=0o700)
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
        lock.release()


def _remove_abandoned(parent: Path) -> None:
    for lock_path in parent.glob(f"{_PREFIX}{'[0-9a-f]' * 16}{_LOCK_SUFFIX}"):
        # It may be another user's.
        with suppress(OSError, FileError):
            lock = None if lock_path.is_symlink() else _native.Lock.take(lock_path)
            # Where there are no locks, nothing shows that its owner has ended.
            if lock and not lock.failure():
                shutil.rmtree(lock_path.with_suffix(""), ignore_errors=True)
                lock.release()
