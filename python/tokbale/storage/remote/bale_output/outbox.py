"""Uploads that go on behind their maker, and hold it back when they cannot keep up."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from tokbale import _native
from tokbale.support import background

# While so much is on its way, whoever brings more waits.
_MOST_BATCHES = 4
_MOST_BYTES = 128 << 20
# A request that was under way at Ctrl-C has so long to end.
_LAST_SECONDS = 1.0


class Outbox:
    def __init__(self, control: _native.Control) -> None:
        self._control, self._lock = control, threading.Lock()
        # With the bytes that each has on the local disk.
        self._running: dict[Future[None], int] = {}

    def add(self, upload: Callable[[], None], size: int) -> None:
        """It raises the error of any earlier upload."""
        with self._lock:
            self._running[background.started(upload)] = size
        self._wait_until(lambda sizes: len(sizes) < _MOST_BATCHES and sum(sizes) < _MOST_BYTES)

    def close(self) -> None:
        try:
            self._wait_until(lambda sizes: not sizes)
        except BaseException:
            self._control.cancel()
            wait(list(self._running), _LAST_SECONDS)
            raise

    def _wait_until(self, has_room: Callable[[list[int]], bool]) -> None:
        while True:
            with self._lock:
                for ended in [each for each in self._running if each.done()]:
                    # One that has failed stays, so that every caller hears of it.
                    ended.result()
                    del self._running[ended]
                running = dict(self._running)
            if has_room(list(running.values())):
                return
            if self._control.is_cancelled():
                raise KeyboardInterrupt
            wait(running, background.TICK_SECONDS, FIRST_COMPLETED)
