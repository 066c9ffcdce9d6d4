"""Lets the signals that end a job take the way out that Ctrl-C takes."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ENDING = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Terminated(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        # What a shell reports for a process that the signal has killed.
        self.status = 128 + number


@contextmanager
def raising_terminated() -> Iterator[None]:
    """Leaves alone any signal that has a handler, or that is ignored, as under `nohup`."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    taken = [
        each for each in _ENDING if is_main_thread and signal.getsignal(each) == signal.SIG_DFL
    ]
    is_ending = False

    def end(number: int, frame: object) -> None:
        nonlocal is_ending
        # `timeout` signals the process and its group. The second must not stop the clean-up.
        if not is_ending:
            is_ending = True
            raise Terminated(number)

    try:
        for each in taken:
            signal.signal(each, end)
        yield
    finally:
        for each in taken:
            signal.signal(each, signal.SIG_DFL)
