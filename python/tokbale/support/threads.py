"""Native calls on all cores at once."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from tokbale import _native
from tokbale.support.supervisor import supervise_this_thread

T = TypeVar("T")


def usual_count() -> int:
    """Twice the cores, so that some threads work while others wait for the disk."""
    return 2 * _native.usable_cores()


def run_all(
    tasks: Iterable[Callable[[], T]], control: _native.Control, at_once: int | None = None
) -> list[T]:
    """The tasks' results. The error raised is the first in their order, and cancels `control`."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(
        at_once or usual_count(), initializer=supervise_this_thread, initargs=(control,)
    )
    try:
        futures = [pool.submit(task) for task in tasks]
        return [future.result() for future in futures]
    except BaseException:
        control.cancel()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
