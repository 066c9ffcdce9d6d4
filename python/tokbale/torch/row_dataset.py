"""Rows as a map-style data set, for loaders and trainers that do their own sampling."""

from __future__ import annotations

from collections import UserDict
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tokbale.data.rows import Rows
from tokbale.data.servable import servable_of
from tokbale.errors import ArgumentError, warn
from tokbale.format.rows import PER_BATCH
from tokbale.support import buffers, checks
from tokbale.torch.batch import Batch, batch_of, derived


class _Item(UserDict[str, Any]):
    """No dict, since `Trainer` strips a dict of the keys that the model does not name."""

    def __copy__(self) -> Any:
        # torch's default collate function fills a copy of the first item.
        return dict(self)


class _Items(Sequence[Mapping[str, Any]]):
    """A batch that passes for the list of its rows, which other collate functions expect."""

    def __init__(self, batch: Batch, count: int) -> None:
        self.batch, self._count = batch, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._count)[index]
        if isinstance(chosen, range):
            return [self[row] for row in chosen]
        return _Item(
            {name: values[chosen] for name, values in self.batch.items() if name not in PER_BATCH}
        )


class RowDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Rows as a map-style data set, for a `DataLoader` or `Trainer` that does its own sampling.

    Each item is a dict of `fields` for one row, and every rank has all the rows. Pass `collate` or
    `collate_for_transformers` as the `collate_fn`.
    """

    # The public object that is served, and the fields to serve.
    _source: Sized
    _chosen: tuple[str, ...]

    def __init__(self, rows: Rows, fields: Sequence[str] | None = None) -> None:
        if not isinstance(rows, Rows):
            raise ArgumentError(
                f'RowDataset takes rows, such as bale["train"].rows(2048), not {rows!r:.60}'
            )
        draw_from(self, rows, fields)
        if servable_of(rows).is_packed and "attention_mask" in self._chosen:
            warn(
                "given an attention_mask, transformers lets packed documents see each other. "
                "Use collate_for_transformers"
            )

    def __len__(self) -> int:
        return len(self._source)

    def __repr__(self) -> str:
        return f"<RowDataset: {len(self):,} rows, with {', '.join(self._chosen)}>"

    def __getitem__(self, index: int) -> dict[str, Any]:
        source = servable_of(self._source)
        fields = source.serve_untrimmed(self._indices([index]), self._chosen)
        return dict(_Items(batch_of(fields, source.is_packed), 1)[0])

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Mapping[str, Any]]:
        chosen, source = self._indices(indices), servable_of(self._source)
        return _Items(batch_of(source.serve(chosen, self._chosen), source.is_packed), len(chosen))

    def _indices(self, indices: Sequence[int]) -> NDArray[np.int64]:
        return buffers.batch_indices(
            [checks.position("row", index, len(self)) for index in indices]
        )

    def collate(self, items: Sequence[Mapping[str, Any]]) -> Batch:
        """Makes a batch of this data set's items, with any fields that are of a whole batch."""
        if isinstance(items, _Items):
            return items.batch
        if not items:
            raise ArgumentError("a batch needs at least one row")
        stacked = {name: _stacked([item[name] for item in items]) for name in items[0]}
        batch = batch_of(stacked, servable_of(self._source).is_packed)
        batch.update({name: derived(batch, name) for name in self._chosen if name in PER_BATCH})
        return batch

    def collate_for_transformers(self, items: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """`collate`, then `Batch.for_transformers`."""
        return self.collate(items).for_transformers()


def _stacked(values: list[Any]) -> Any:
    """A column of text stays a list."""
    return values if isinstance(values[0], str) else torch.stack(values)


def draw_from(dataset: RowDataset, source: Sized, fields: Sequence[str] | None) -> None:
    """Makes `dataset` serve those fields of `source`, which is anything that a `Loader` takes."""
    dataset._source, dataset._chosen = source, servable_of(source).fields(fields)
