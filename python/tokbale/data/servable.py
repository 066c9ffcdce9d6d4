"""The contract of whatever batches are drawn from.

Public classes such as `Rows` keep only their public names. Each stands before a `Servable`, which
the rest of tokbale works with.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokbale.errors import ArgumentError
from tokbale.format.identities import Identity

# The index of a row that is all padding.
FILLER = -1


class Servable(ABC):
    # Whether a row may hold several documents that are meant to be kept apart.
    is_packed = False
    # Served besides the usual fields where a batch may have fillers that nothing else would tell.
    filler_fields: tuple[str, ...] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def fields(self, wanted: Sequence[str] | None) -> tuple[str, ...]:
        """`wanted` checked, or without it the usual fields."""

    @abstractmethod
    def serve(self, indices: NDArray[np.int64], fields: tuple[str, ...]) -> dict[str, Any]:
        """A batch. An index may be `FILLER`."""

    def serve_untrimmed(
        self, indices: NDArray[np.int64], fields: tuple[str, ...]
    ) -> dict[str, Any]:
        """A batch of rows that can be stacked with any others."""
        return self.serve(indices, fields)

    @property
    @abstractmethod
    def identity(self) -> Identity:
        """Equal for equal data. Saved loader states hold it."""


@singledispatch
def servable_of(data: object) -> Servable:
    """What stands behind a public object. Each class registers itself here."""
    raise ArgumentError(f'a Loader takes rows, such as bale["train"].rows(2048), not {data!r:.60}')
