"""Runs long native work so that Ctrl-C stops it and progress is shown."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from tokbale import _native
from tokbale.errors import Error

T = TypeVar("T")

_TICK_SECONDS = 0.1
_supervised = threading.local()


def control_of_this_thread() -> _native.Control | None:
    """For the code that supervised work calls back, which Ctrl-C does not reach by itself."""
    return getattr(_supervised, "control", None)


def supervise_this_thread(control: _native.Control) -> None:
    _supervised.control = control


class _Call(Generic[T]):
    """A function that one thread runs and another waits for."""

    _result: T

    def __init__(self, function: Callable[[], T]) -> None:
        self._function = function
        self._error: BaseException | None = None
        self.done = threading.Event()

    def run(self) -> None:
        try:
            self._result = self._function()
        except Exception as error:
            self._error = error
        except BaseException as error:
            self._error = error
            if threading.current_thread() is threading.main_thread():
                raise
        finally:
            self.done.set()

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._result


class Supervisor:
    """The work goes to another thread. The calling one takes signals and runs users' code."""

    def __init__(self) -> None:
        self.control = _native.Control()
        self._requests: queue.SimpleQueue[_Call[Any] | None] = queue.SimpleQueue()

    def run(self, work: Callable[[], T], tick: Callable[[int, int], None] | None = None) -> T:
        """`tick` is told the bytes read and the tokens written, several times a second."""
        # Ctrl-C inside `start` leaves it unknown whether the thread runs. The first to take this
        # lock settles it: the work goes ahead and is waited for, or it never begins.
        call, claim = _Call(work), threading.Lock()

        def run_and_wake() -> None:
            if claim.acquire(blocking=False):
                supervise_this_thread(self.control)
                call.run()
                self._requests.put(None)

        try:
            threading.Thread(target=run_and_wake, name="tokbale").start()
            while not call.done.is_set():
                try:
                    request = self._requests.get(timeout=_TICK_SECONDS)
                except queue.Empty:
                    request = None
                if request and not self.control.done_reading():
                    request.run()
                if tick:
                    tick(*self.control.progress())
        except BaseException:
            self.control.cancel()
            if not claim.acquire(blocking=False):
                call.done.wait()
            raise
        return call.result()

    def on_calling_thread(self, function: Callable[[], T]) -> T:
        """For users' code, which may be tied to its thread, as an SQLite cursor is."""
        call = _Call(function)
        self._requests.put(call)
        return self._wait(call)

    def abandonably(self, function: Callable[[], T]) -> T:
        """For a read that may hang on a pipe or the network after its data is no longer wanted."""
        call = _Call(function)
        threading.Thread(target=call.run, daemon=True).start()
        return self._wait(call)

    def _wait(self, call: _Call[T]) -> T:
        while not call.done.wait(_TICK_SECONDS / 2):
            if self.control.done_reading():
                raise Error("the run has ended")
        return call.result()
