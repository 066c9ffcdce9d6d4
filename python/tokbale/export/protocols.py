"""What the writers need of documents and of rows."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tokbale.format.identities import Identity
from tokbale.format.rows import RowSettings, Stats
from tokbale.format.values import IdFormat
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.buffers import Array


class ExportedDocuments(Protocol):
    @property
    def tokens(self) -> int: ...

    @property
    def is_whole(self) -> bool:
        """Whether they are all of their split in its order, and so lie end to end in its shards."""

    def __len__(self) -> int: ...

    def documents_hash(self) -> str: ...

    def lengths(self, indices: NDArray[np.int64]) -> NDArray[np.int64]: ...

    def gather(self, indices: NDArray[np.int64]) -> Array:
        """The documents at `indices`, end to end."""


class ExportedMember(Protocol):
    """Documents that a mixture draws on. Arrays have neither a bale nor a split."""

    label: str
    bale: StoredBale | None
    split: str | None
    ids: IdFormat

    @property
    def is_masked(self) -> bool: ...

    def __len__(self) -> int: ...


class ExportedRows(Protocol):
    seq_len: int
    shift: bool
    width: int
    dtype: np.dtype[Any]
    is_trimmed: bool

    def __len__(self) -> int: ...

    @property
    def stats(self) -> Stats: ...

    @property
    def identity(self) -> Identity: ...

    def to_numpy(self, indices: ArrayLike) -> Array: ...

    def serve(self, indices: NDArray[np.int64], fields: tuple[str, ...]) -> dict[str, Any]: ...

    def serve_untrimmed(
        self, indices: NDArray[np.int64], fields: tuple[str, ...]
    ) -> dict[str, Any]: ...


class ExportedLayout(ExportedRows, Protocol):
    def warn_of_losses(self) -> None: ...

    def warn_if_empty(self) -> None: ...


# Lays out the split of that name.
LayOut = Callable[[str, RowSettings], ExportedLayout]
