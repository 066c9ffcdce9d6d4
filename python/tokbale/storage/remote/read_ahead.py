"""Fills this machine's cache for the steps to come, on a thread of its own.

It only ever saves waiting: a step fetches what it still lacks, and meets any error itself.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import groupby
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokbale import _native
from tokbale.errors import Error
from tokbale.storage.remote import downloads
from tokbale.storage.remote.folder import RemoteFolder
from tokbale.support import background, exiting

# A wide shuffle window has this many rows, and all of its blocks are needed at its start.
_MOST_ROWS_AHEAD = 1 << 17
# It grows from this with each row that is served, so a short look at a loader costs less.
_LEAST_ROWS_AHEAD = 1 << 14
# The survey goes so much further, to know which neighbours can share a block's request.
_ROWS_SURVEYED_BEYOND = 1 << 15
_ROWS_SURVEYED_AT_ONCE = 1 << 9
_ROWS_PASSED_AT_ONCE = 1 << 10
# The rest of the cache is for offsets, and for the room that it frees at a time.
_SHARE_OF_CACHE = 0.8
_TICK_SECONDS = 0.02


class StepRows(NamedTuple):
    view: _native.View
    rows: NDArray[np.int64]


class ReadAhead:
    """Steps are counted from 0, in the order in which they are given."""

    def __init__(self, steps: Iterator[StepRows], folders: Sequence[RemoteFolder]) -> None:
        self._steps, self._folders = enumerate(steps), {str(it.path): it for it in folders}
        cache_bytes = min(folder.cache_bytes for folder in folders) * _SHARE_OF_CACHE
        self._lookahead = _native.Lookahead(int(cache_bytes / downloads.ranks_on_this_machine()))
        # Each with the first step that needs it, and its size.
        self._running: dict[Future[None], tuple[int, int]] = {}
        # How many steps have been served, are known to `_lookahead` as served, and are surveyed.
        self._served = self._passed = self._surveyed = 0
        self._rows_in_a_step = 1
        self._has_surveyed_all = self._is_closed = False
        # The first step whose blocks are on their way, and the first whose blocks do not fit.
        self._first_awaited = self._first_without_room = math.inf
        self._has_moved = threading.Event()
        # Anything in it ends the thread's rest.
        self._news: SimpleQueue[object] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="tokbale-read-ahead", daemon=True)
        self._thread.start()

    def wait_for(self, step: int, served: int) -> None:
        """A step that overtook its downloads would fetch their blocks singly, in many requests."""
        self._served = served
        if step >= self._first_without_room:
            # The steps that have been served since may have left room.
            self._news.put(None)
            self._wait_while(lambda: step >= self._first_without_room and self._passed < served)
        self._wait_while(lambda: step >= self._first_awaited)

    def _wait_while(self, is_waiting: Callable[[], bool]) -> None:
        while is_waiting() and self._thread.is_alive():
            self._has_moved.wait(_TICK_SECONDS)
            self._has_moved.clear()

    def close(self) -> None:
        """It takes no lock, since a forked worker may come to call it."""
        self._is_closed = True

    def _run(self) -> None:
        with exiting.cancelled_at_exit() as control, suppress(Exception):
            while not self._is_closed and not control.is_cancelled():
                self._take_turn()

    def _take_turn(self) -> None:
        served = self._served
        # Passing goes through all that is known, so it is done at every step only to make room.
        least = self._steps_in(_ROWS_PASSED_AT_ONCE) if self._lookahead.has_room() else 1
        is_passing = served - self._passed >= least
        if is_passing:
            self._lookahead.pass_to(served)
        beyond = self._steps_in(_ROWS_SURVEYED_BEYOND)
        ahead = min(
            self._steps_in(_LEAST_ROWS_AHEAD) + 4 * served, self._steps_in(_MOST_ROWS_AHEAD)
        )
        may_survey = (
            not self._has_surveyed_all
            and self._surveyed - served < ahead + beyond
            and not self._lookahead.is_full()
        )
        if self._has_surveyed_all:
            self._download_up_to(self._surveyed)
        elif may_survey:
            self._download_up_to(self._surveyed - beyond)
        else:
            # A small cache may have stopped the survey short.
            self._download_up_to(max(self._surveyed - beyond, (served + self._surveyed + 1) // 2))
        if is_passing:
            self._passed = served
        self._has_moved.set()
        if may_survey:
            self._survey()
        else:
            self._rest()

    def _steps_in(self, rows: int) -> int:
        return -(-rows // self._rows_in_a_step)

    def _rest(self) -> None:
        with suppress(Empty):
            self._news.get(timeout=_TICK_SECONDS)
            while True:
                self._news.get_nowait()

    def _survey(self) -> None:
        group = []
        for number, step in self._steps:
            self._surveyed, self._rows_in_a_step = number + 1, max(len(step.rows), 1)
            if number >= self._served:
                group.append((number, step))
            if len(group) >= self._steps_in(_ROWS_SURVEYED_AT_ONCE):
                break
        else:
            self._has_surveyed_all = True
        for view, of_view in groupby(group, key=lambda numbered: numbered[1].view):
            numbers, rows = [], []
            for number, step in of_view:
                numbers += [number] * len(step.rows)
                rows.append(step.rows)
            with suppress(Error):
                self._lookahead.survey(view, np.concatenate(rows), numbers)

    def _download_up_to(self, stop: int) -> None:
        self._running = {it: facts for it, facts in self._running.items() if not it.done()}
        with suppress(Error):
            self._start_downloads(stop)
        awaited = [step for step, _ in self._running.values()]
        due, has_room = self._lookahead.next_due(), self._lookahead.has_room()
        first_due = due if due is not None and due < stop else math.inf
        self._first_awaited = min([*awaited, first_due if has_room else math.inf])
        self._first_without_room = math.inf if has_room else first_due

    def _start_downloads(self, stop: int) -> None:
        free = downloads.most_at_once() - len(self._running)
        free_bytes = downloads.MOST_BYTES_AT_ONCE - sum(size for _, size in self._running.values())
        for step, download in self._lookahead.take(max(stop, 0), free, max(free_bytes, 0)):
            downloader = self._folders[download.url.rpartition("/")[0]].downloader
            future = background.started(partial(downloader.complete, download))
            future.add_done_callback(self._news.put)
            self._running[future] = step, download.size
