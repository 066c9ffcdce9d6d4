"""Requests on threads that nobody has to wait for: not Ctrl-C, and not the end of the process."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from itertools import islice
from typing import TypeVar

from tokbale import _native

T = TypeVar("T")

TICK_SECONDS = 0.05


def started(task: Callable[[], T]) -> Future[T]:
    """Runs `task` in a new thread. A pool would be joined at exit, and be dead after a fork."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="tokbale-request", daemon=True).start()
    return future


def results(
    tasks: Iterable[Callable[[], T]], at_once: int, control: _native.Control | None = None
) -> Iterator[T]:
    """The tasks' results in order. It raises `KeyboardInterrupt` once `control` is cancelled."""
    coming = iter(tasks)
    running = deque(map(started, islice(coming, at_once)))
    while running:
        while not wait([running[0]], TICK_SECONDS).done:
            if control and control.is_cancelled():
                raise KeyboardInterrupt
        result = running.popleft().result()
        running.extend(map(started, islice(coming, 1)))
        yield result


def result(task: Callable[[], T], control: _native.Control) -> T:
    """It raises `KeyboardInterrupt` once `control` is cancelled, and leaves the task running."""
    return next(results([task], 1, control))


def briefly(task: Callable[[], T], seconds: float) -> T | None:
    """For clearing up after a failure. None if the task fails too, or has not ended by then."""
    future = started(task)
    if wait([future], seconds).done and future.exception() is None:
        return future.result()
    return None
