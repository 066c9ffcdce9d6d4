"""Finds a field in an Arrow table, and gives it as buffers that the extension takes whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokbale import _native
from tokbale.errors import require

pa = require("pyarrow", "reading Parquet or Arrow")

_NO_OFFSETS, _NO_DATA = np.zeros(0, np.int64), np.zeros(0, np.uint8)


class Column(NamedTuple):
    kind: str
    offsets: NDArray[np.int64] = _NO_OFFSETS
    data: NDArray[np.uint8] = _NO_DATA
    # Which rows are not null. None if all are.
    valid: NDArray[np.bool_] | None = None
    # A dictionary stays one, since its rows may take any multiple of its size. The offsets are
    # then those of its values, and each row has an index among them.
    indices: NDArray[np.int64] | None = None

    def bytes_before(self) -> NDArray[np.int64] | int:
        """For each row and for the end, up to a constant."""
        if not len(self.offsets):
            return 0
        if self.indices is None:
            return self.offsets
        sizes = self.offsets[self.indices + 1] - self.offsets[self.indices]
        if self.valid is not None:
            sizes *= self.valid
        return np.concatenate(([0], np.cumsum(sizes)))

    def rows(self, start: int, stop: int) -> Column:
        valid = None if self.valid is None else self.valid[start:stop]
        if self.indices is None:
            return Column(self.kind, self.offsets[start : stop + 1], self.data, valid)
        return Column(self.kind, self.offsets, self.data, valid, self.indices[start:stop])


def path_to(field: str, members: Any) -> list[int] | None:
    """The number of the column that holds `field`, and of each struct member on the way into it.

    `members` is a schema.
    """
    paths = list(_paths_to(field, members))
    exact = [path for path, is_exact in paths if is_exact]
    return exact[0] if exact else next((path for path, _ in paths), None)


def _paths_to(field: str, members: Any) -> Iterator[tuple[list[int], bool]]:
    """Each with whether all of it is spelt exactly as the field is."""
    for number, member in enumerate(members):
        if not (matched := _native.match_name(field, member.name.encode())):
            continue
        rest, is_exact = matched
        if rest is None:
            yield [number], is_exact
        elif pa.types.is_struct(member.type):
            for path, is_exact_below in _paths_to(rest, member.type):
                yield [number, *path], is_exact and is_exact_below


def column_at(table: Any, path: list[int] | None, keeps_nested: bool) -> Column:
    """With `keeps_nested`, a list or an object comes as its JSON, and so does a float, which is
    then told from an integer.
    """
    if path is None:
        return Column("missing")
    array = _unchunked(table.column(path[0]))
    for number in path[1:]:
        array = array.flatten()[number]
    if keeps_nested and (pa.types.is_nested(_storage(array).type) or _is_json(array.type)):
        kind = "object" if _kind(_storage(array).type) == "object" else "list"
        offsets, data = _native.json_rows(_tree(array), len(array))
        return Column(kind, offsets, data, _valid(array))
    if keeps_nested and pa.types.is_floating(array.type):
        return Column("number", *_native.json_rows(_tree(array), len(array)), _valid(array))
    return _column(array)


def whole_rows(table: Any) -> Column:
    """Each row as a JSON object."""
    columns = zip(table.schema.names, table.columns, strict=True)
    members = [(name, _tree(_unchunked(array))) for name, array in columns]
    rows = Tree("struct", Column("object"), members)
    return Column("object", *_native.json_rows(rows, table.num_rows))


def _unchunked(array: Any) -> Any:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


class Tree(NamedTuple):
    """An array of any type, as `json_rows` takes it."""

    shape: str
    own: Column
    within: Sequence[tuple[str, Tree]] = ()


def _tree(array: Any) -> Tree:
    types = pa.types
    if _is_json(array.type):
        return Tree("json", _column(array))
    array = _storage(array)
    if not types.is_nested(array.type):
        return Tree("floats" if types.is_floating(array.type) else "plain", _column(array))
    if types.is_struct(array.type):
        members = [(it.name, _tree(array.field(number))) for number, it in enumerate(array.type)]
        return Tree("struct", Column("object", valid=_valid(array)), members)
    if not any(test(array.type) for test in (types.is_list, types.is_large_list, types.is_map)):
        array = _as_list(array)
    # A slice still has all the items of the array that it was cut from.
    offsets = array.offsets.to_numpy().astype(np.int64)
    items = array.values[offsets[0] : offsets[-1]]
    own = Column("list", offsets - offsets[0], valid=_valid(array))
    if types.is_map(array.type):
        keys, values = items.field(0).cast(pa.large_string()), items.field(1)
        return Tree("map", own, [("keys", _tree(keys)), ("values", _tree(values))])
    return Tree("list", own, [("items", _tree(items))])


def _as_list(array: Any) -> Any:
    if pa.types.is_fixed_size_list(array.type):
        return array.cast(pa.large_list(array.type.value_type))
    if not hasattr(array.type, "value_type"):
        raise pa.ArrowNotImplementedError(f"JSON cannot hold a {array.type}")
    return pa.array(array.to_pylist(), pa.large_list(array.type.value_type))


def _is_json(type: Any) -> bool:
    return getattr(type, "extension_name", None) == "arrow.json"


def _storage(array: Any) -> Any:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _column(array: Any) -> Column:
    array = _storage(array)
    if pa.types.is_dictionary(array.type):
        if len(array.dictionary):
            return _dictionary_column(array)
        array = array.dictionary_decode()
    kind, valid = _kind(array.type), _valid(array)
    if kind in ("list", "object"):
        return Column(kind, valid=valid)
    if pa.types.is_timestamp(array.type):
        array = require("pyarrow.compute", "comparing times").replace_substring(
            array.cast(pa.string()), " ", "T"
        )
    # Casting needs pyarrow.compute, whose import takes longer than many a file.
    narrow = array.type in (pa.string(), pa.binary())
    if not narrow and array.type not in (pa.large_string(), pa.large_binary()):
        array = array.cast(pa.large_binary() if "binary" in str(array.type) else pa.large_string())
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32 if narrow else np.int64, array.offset + len(array) + 1)
    return Column(
        kind, bounds[array.offset :].astype(np.int64), np.frombuffer(data or b"", np.uint8), valid
    )


def _dictionary_column(array: Any) -> Column:
    valid, stored = _valid(array.indices), array.indices
    dtype = np.dtype(str(stored.type))
    indices = np.frombuffer(stored.buffers()[1], dtype, stored.offset + len(stored))
    indices = indices[stored.offset :].astype(np.int64)
    if valid is not None:
        # A null row's index may be anything.
        indices[~valid] = 0
    if indices.min(initial=0) < 0 or indices.max(initial=0) >= len(array.dictionary):
        raise pa.ArrowInvalid("an index lies outside its dictionary")
    values = _column(array.dictionary)
    if values.valid is not None:
        valid = values.valid[indices] if valid is None else values.valid[indices] & valid
    return values._replace(valid=valid, indices=indices)


def _valid(array: Any) -> NDArray[np.bool_] | None:
    return array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else None


def _kind(type: Any) -> str:
    types = pa.types
    if types.is_boolean(type):
        return "bool"
    if types.is_integer(type) or types.is_floating(type) or types.is_decimal(type):
        return "number"
    if types.is_nested(type):
        return "object" if types.is_struct(type) or types.is_map(type) else "list"
    # Dates and times compare as their ISO text.
    return "text"
