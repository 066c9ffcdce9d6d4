"""What runs a pack's tasks side by side: the threads of this process, or a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from tokbale import _native
from tokbale.errors import FileError
from tokbale.packing.host import Tick
from tokbale.packing.job import Job, Unit
from tokbale.storage.work_folder import WorkFolder

T = TypeVar("T")


class Site(NamedTuple):
    """What a task finds where it runs."""

    work: WorkFolder
    # It has no units, since each task brings its own.
    job: Job
    control: _native.Control


# It pickles. It may be run twice, even at once, and so writes the same files each time, each whole.
Task = Callable[[Site], T]
# It stands for a task that has been started.
Handle = Any


class Crew(ABC):
    """Runs tasks side by side. None goes on after its owner has called `stop`."""

    # The bytes of keys that one task may hold.
    memory: int

    @property
    @abstractmethod
    def width(self) -> int:
        """How many tasks to keep going."""

    @property
    def width_with_keys(self) -> int:
        """How many to keep going of tasks that take all their `memory`."""
        return self.width

    @property
    def width_with_shards(self) -> int:
        """How many to keep going of tasks that hold a part's shards open."""
        return self.width

    @abstractmethod
    def read(self, units: Sequence[Unit], tick: Tick) -> None:
        """Surveys their parts where selection is ordered. It raises the first error in order."""

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def _start(self, task: Task[Any]) -> Handle: ...

    @abstractmethod
    def _first_ended(self, handles: Collection[Handle]) -> Handle | None:
        """One of `handles` that has ended, or None if none does within a moment."""

    @abstractmethod
    def _outcome(self, handle: Handle) -> Any:
        """The task's result, or its exception."""

    def results(
        self, tasks: Iterable[Task[T] | None], tick: Callable[[], None], width: int | None = None
    ) -> Iterator[tuple[int, T]]:
        """Each with its task's number, as they end. None among `tasks` waits for one more result.

        The error raised is the first in the tasks' order, unless it is one of a file.
        """
        coming, started = iter(tasks), 0
        running: dict[Handle, int] = {}
        errors: dict[int, Exception] = {}
        while True:
            while not errors and len(running) < (width or self.width):
                task = next(coming, None)
                if task is None:
                    break
                running[self._start(task)] = started
                started += 1
            # After bad data, only an earlier task can still change which error is reported.
            first_failed = min(errors, default=started)
            awaited = [handle for handle, number in running.items() if number < first_failed]
            if not awaited:
                break
            while (ended := self._first_ended(awaited)) is None:
                tick()
            number, outcome = running.pop(ended), self._outcome(ended)
            if isinstance(outcome, FileError):
                self.stop()
                raise outcome
            if isinstance(outcome, Exception):
                errors[number] = outcome
            else:
                yield number, outcome
                tick()
        if errors:
            self.stop()
            raise errors[min(errors)]
