"""The named files under one URL, and the retries that every request to them gets."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any, TypeVar

from tokbale.errors import BaleError, Error, FileError
from tokbale.net import retrying
from tokbale.support.files import Url
from tokbale.support.terminal import Reporter

T = TypeVar("T")

# The seconds after which a request counts as stalled. Each new try has twice as long, since the
# line may only be slow.
FIRST_PATIENCE = 10.0
_MOST_PATIENCE = 160.0


class MissingFileError(BaleError):
    pass


class Store(ABC):
    """The files under a URL. It holds no connection that a forked process would share."""

    # Until an answer shows otherwise.
    honours_ranges = True

    def __init__(self, address: str, options: Mapping[str, Any]) -> None:
        """`address` and `options` may hold credentials. Only `url` is ever shown or saved."""
        self.address, self.options, self.url = address, dict(options), Url.shown(address)

    @abstractmethod
    def request(self, name: str, start: int, stop: int | None, patience: float) -> bytes:
        """One try at those bytes. It gives fewer, or none, of a file that ends before `stop`."""

    def sizes(self) -> dict[str, int] | None:
        """The sizes of the files that lie directly here. None if the store cannot be listed."""
        return None

    def read(
        self,
        name: str,
        start: int = 0,
        stop: int | None = None,
        most_waits: int | None = None,
    ) -> bytes:
        return self.retried(
            name, lambda patience: self.request(name, start, stop, patience), most_waits
        )

    def retried(self, name: str, request: Callable[[float], T], most_waits: int | None = None) -> T:
        """`request` is about the file `name`, and is given the seconds that it may stall for."""
        shown, notify = self.url / name, Reporter(quiet=False).say
        patiences = (min(FIRST_PATIENCE * 2**tries, _MOST_PATIENCE) for tries in count())
        try:
            return retrying.retried(
                lambda: request(next(patiences)), shown, notify, most_waits=most_waits
            )
        except Error:
            raise
        except Exception as error:
            raise self.explained(shown, error) from None

    def explained(self, shown: Url, error: Exception) -> Error:
        if isinstance(error, FileNotFoundError) or retrying.status_of(error) == 404:
            return MissingFileError(f"{shown}: the file is missing")
        return FileError(f"{shown}: the request failed ({self._reason(error)})")

    def _reason(self, error: Exception) -> str:
        """A store may quote the key that it refuses, and a library the URL."""
        reason = retrying.reason(error)
        for secret in _texts_in({**self.options, "query": self.address.partition("?")[2]}):
            reason = reason.replace(secret, "…")
        return reason


def _texts_in(options: Mapping[str, Any]) -> list[str]:
    """The values, at any depth, that are long enough to be a credential."""
    texts = []
    for value in options.values():
        if isinstance(value, Mapping):
            texts += _texts_in(value)
        elif isinstance(value, str) and len(value) >= 8 and "://" not in value:
            texts.append(value)
    return texts
