"""Makes the requests for the blocks that the extension wants in this machine's cache."""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial

from tokbale import _native
from tokbale.errors import BaleError, warn
from tokbale.storage.remote.store import MissingFileError
from tokbale.support import background, exiting, supervisor

# Bytes that differ from their hash may have been damaged on the way.
TRIES_FOR_SOUND_BYTES = 3
_MOST_AT_ONCE = 32
# A download holds a connection and up to nine locks, and must leave most files to the program.
_OPEN_FILES_FOR_EACH = 32
# Only the whole shards of format 1 come near this.
MOST_BYTES_AT_ONCE = 128 << 20
# A process that has claimed blocks for longer may be suspended.
_PATIENCE_WITH_OTHERS = 30
_POLL_SECONDS = 0.005


def most_at_once() -> int:
    """How many downloads to run at a time: fewer where a process may open few files (macOS)."""
    allowed = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    if allowed < 0:
        return _MOST_AT_ONCE
    return min(max(allowed // _OPEN_FILES_FOR_EACH, 1), _MOST_AT_ONCE)


def ranks_on_this_machine() -> int:
    """How many ranks share this machine's cache, as torchrun or Slurm tells it."""
    for name in ("LOCAL_WORLD_SIZE", "SLURM_NTASKS_PER_NODE"):
        if os.environ.get(name, "").isdecimal():
            return max(int(os.environ[name]), 1)
    return 1


class Downloader:
    def __init__(self, read: Callable[[str, int, int], bytes]) -> None:
        """`read` gives the bytes of a named file from a start to a stop."""
        self._read, self._has_warned = read, False

    def complete_all(self, downloads: Sequence[_native.Download]) -> None:
        largest = max(download.size for download in downloads)
        at_once = min(max(MOST_BYTES_AT_ONCE // largest, 1), most_at_once())
        tasks = [partial(self.complete, download) for download in downloads]
        with exiting.cancelled_at_exit() as at_exit:
            control = supervisor.control_of_this_thread() or at_exit
            list(background.results(tasks, at_once, control))

    def complete(self, download: _native.Download) -> None:
        insists_from = time.monotonic() + _PATIENCE_WITH_OTHERS
        try:
            while (claimed := download.claim(time.monotonic() > insists_from)) != (0, 0):
                if claimed is None:
                    time.sleep(_POLL_SECONDS)
                else:
                    self._deliver(download, *claimed)
        finally:
            download.release()
        if (failure := download.cache_failure()) and not self._has_warned:
            self._has_warned = True
            warn(
                f"the cache cannot be written ({failure}), so blocks are downloaded one by one "
                "whenever they are read. Make room there, or set TOKBALE_CACHE"
            )

    def _deliver(self, download: _native.Download, start: int, stop: int) -> None:
        name = download.url.rpartition("/")[2]
        for tries in range(1, TRIES_FOR_SOUND_BYTES + 1):
            try:
                return download.deliver(self._read(name, start, stop))
            except MissingFileError:
                raise
            except BaleError as error:
                if tries == TRIES_FOR_SOUND_BYTES:
                    raise BaleError(f"{error}, in each of {tries} downloads") from None
