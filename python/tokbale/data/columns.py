"""Reads a column of some documents."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokbale import _native
from tokbale.data.stores import DocumentStore, Indices
from tokbale.errors import NoSuchNameError
from tokbale.format import columns
from tokbale.format.names import SOURCE_COLUMN, TOKENS_COLUMN
from tokbale.format.values import ColumnType
from tokbale.support.buffers import Array

_DOCUMENTS_AT_ONCE = 1 << 20


class Values(NamedTuple):
    """The values of one column for some documents, as Arrow lays them out."""

    type: ColumnType
    present: NDArray[np.bool_]
    # The bits of each number, or for text where each starts and the last ends.
    words: NDArray[np.uint64]
    text: NDArray[np.uint8]

    def to_numpy(self) -> Array:
        """A gap is 0, False or empty text."""
        if self.type == "text":
            return np.array(_native.texts(self.words, self.text), object)
        return self.words != 0 if self.type == "bool" else self.words.view(self.type)

    def to_arrow(self, pa: Any) -> Any:
        if self.type != "text":
            return pa.array(self.to_numpy(), mask=~self.present)
        parts = np.packbits(self.present, bitorder="little"), self.words, self.text
        buffers = [pa.py_buffer(part) for part in parts]
        return pa.Array.from_buffers(pa.large_string(), len(self.present), buffers)


def _built_in(store: DocumentStore) -> list[str]:
    return [SOURCE_COLUMN, TOKENS_COLUMN] if store.bale else [TOKENS_COLUMN]


def _names(store: DocumentStore) -> list[str]:
    return [*store.whole.column_types, *_built_in(store)]


def find(store: DocumentStore, written: str) -> str | None:
    """The column of that name, or as in a record the first in another letter case."""
    names = _names(store)
    if written in names:
        return written
    alike = (name for name in names if _native.match_name(written, name.encode()) == (None, False))
    return next(alike, None)


def named(store: DocumentStore, written: object) -> str:
    """As `find`, but a column that is not there is an error."""
    name = find(store, written) if isinstance(written, str) else None
    if name is None:
        raise NoSuchNameError(f"{store.label} has no column {written!r:.60}. {advice(store)}")
    return name


def advice(store: DocumentStore) -> str:
    return f"It has {', '.join(_names(store))}. Others are stored by packing with --keep"


def with_values(store: DocumentStore) -> set[str]:
    """The columns in which some document of the bale has a value."""
    kept = columns.fitting_types([store.bale.manifest]) if store.bale else {}
    return {*kept, *_built_in(store)}


def steps(store: DocumentStore) -> Iterator[Indices]:
    """All its indices, so many at a time that memory stays small."""
    for start in range(0, len(store), _DOCUMENTS_AT_ONCE):
        yield np.arange(start, min(start + _DOCUMENTS_AT_ONCE, len(store)), dtype=np.int64)


def _native_of(store: DocumentStore) -> _native.Columns:
    native = store.whole.native_columns
    assert native is not None
    return native


def kept_values(store: DocumentStore, name: str, indices: Indices) -> Values:
    type = store.whole.column_types[name]
    return Values(type, *_native_of(store).gather(name, type, store.numbers(indices)))


def count_values(store: DocumentStore, name: str) -> int:
    if name not in store.whole.column_types:
        return len(store)
    each = (_native_of(store).gather(name, None, store.numbers(step))[0] for step in steps(store))
    return sum(int(present.sum()) for present in each)


def read(store: DocumentStore, name: str, indices: Indices) -> tuple[Array, NDArray[np.bool_]]:
    """The values, and which of them are no gaps."""
    everywhere = np.ones(len(indices), bool)
    if name == TOKENS_COLUMN:
        return store.lengths(indices), everywhere
    if name == SOURCE_COLUMN and store.bale:
        names = np.array([source.name for source in store.bale.manifest.sources], object)
        return names[_native_of(store).sources(len(names), store.numbers(indices))], everywhere
    values = kept_values(store, name, indices)
    return values.to_numpy(), values.present


def summary(stores: list[DocumentStore], name: str) -> dict[str, Any]:
    """A kept column's type, how many values it has, and the range of any finite numbers."""
    type = stores[0].whole.column_types[name]
    if type in ("text", "bool"):
        return {"type": type, "values": sum(count_values(it, name) for it in stores)}
    count, ends = 0, []
    for store in stores:
        for step in steps(store):
            values, present = read(store, name, step)
            count += int(present.sum())
            if len(finite := values[present & np.isfinite(values)]):
                ends += [finite.min().item(), finite.max().item()]
    found = {"type": type, "values": count}
    return {**found, "min": min(ends), "max": max(ends)} if ends else found
