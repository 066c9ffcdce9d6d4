"""Ends, before Python shuts down, the daemon threads that the extension calls back on.

Python stops a daemon thread wherever it is, and inside such a call that aborts the process.
"""

import atexit
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tokbale import _native

_PATIENCE_SECONDS = 5

_controls: dict[threading.Thread, _native.Control] = {}


@contextmanager
def cancelled_at_exit() -> Iterator[_native.Control]:
    """The work must stop once the control is cancelled. Its thread then ends in silence."""
    thread = threading.current_thread()
    if thread in _controls:
        yield _controls[thread]
        return
    control = _controls[thread] = _native.Control()
    try:
        yield control
    except KeyboardInterrupt:
        if control.is_cancelled():
            raise SystemExit from None
        raise
    finally:
        del _controls[thread]


@atexit.register
def _end_threads() -> None:
    """Only daemon threads still run by now."""
    running = _controls.copy()
    for control in running.values():
        control.cancel()
    for thread in running:
        thread.join(_PATIENCE_SECONDS)
