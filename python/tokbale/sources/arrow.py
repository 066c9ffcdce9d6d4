"""Parquet and Arrow through pyarrow, as columns of UTF-8 that the extension takes whole."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from tokbale.errors import Error, FileError, require
from tokbale.sources.base import Source
from tokbale.sources.objects import DatasetRows

pa = require("pyarrow", "reading Parquet or Arrow")

# A column's kind, offsets, data, and which rows are not null.
Column = tuple[str, Any, Any, Any]
# The number of rows, a column for each field, and the names of all the source's columns.
Batch = tuple[int, list[Column], list[str]]
# Arrow tables with the columns wanted, each with the names of all, and the share read so far.
Tables = Iterator[tuple[Any, list[str], float]]

_BATCH_BYTES = 1 << 20
_DATASET_ROWS = 1000
_NO_OFFSETS, _NO_DATA = np.zeros(0, np.int64), np.zeros(0, np.uint8)


def _path_to(field: str, names: list[str]) -> tuple[str, str] | None:
    """The column that holds `field`, and the rest of the way into it. Exact case wins."""
    for fold in (str, str.lower):
        for name in sorted(names, key=len, reverse=True):
            if fold(field) == fold(name) or fold(field).startswith(f"{fold(name)}."):
                return name, field[len(name) + 1 :]
    return None


def _columns_for(fields: list[str], names: list[str]) -> list[str]:
    """With none of the fields there, one column still tells how many records lack them."""
    paths = (_path_to(field, names) for field in fields)
    return list(dict.fromkeys(path[0] for path in paths if path)) or names[:1]


def _tables(source: Source, fields: list[str]) -> Tables:
    if isinstance(source, DatasetRows):
        return _dataset_tables(source.dataset, fields)
    return _file_tables(source, fields)


def _dataset_tables(dataset: Any, fields: list[str]) -> Tables:
    names = dataset.column_names
    chosen = dataset.select_columns(_columns_for(fields, names))
    for table in chosen.with_format("arrow").iter(_DATASET_ROWS):
        yield table, names, 0


def _file_tables(source: Source, fields: list[str]) -> Tables:
    with source.seekable() as file:
        magic = file.read(6)
        file.seek(0)
        # pyarrow reads a path of its own without the GIL.
        opened = pa.OSFile(source.path) if source.path else file
        if magic.startswith(b"ARROW1"):
            yield from _ipc_file_tables(opened, fields)
        elif magic.startswith(b"\xff\xff\xff\xff"):
            reader = pa.ipc.open_stream(opened)
            for batch in reader:
                yield batch, reader.schema.names, opened.tell() / (source.size or 1)
        else:
            yield from _parquet_tables(opened, fields, 1 << (20 if source.path else 22))


def _ipc_file_tables(file: Any, fields: list[str]) -> Tables:
    names = pa.ipc.open_file(file).schema.names
    wanted = [names.index(name) for name in _columns_for(fields, names)]
    reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=wanted))
    for number in range(reader.num_record_batches):
        yield reader.get_batch(number), names, (number + 1) / reader.num_record_batches


def _parquet_tables(file: Any, fields: list[str], buffer_bytes: int) -> Tables:
    from pyarrow import parquet

    reader = parquet.ParquetFile(
        file, buffer_size=buffer_bytes, pre_buffer=False, page_checksum_verification=True
    )
    names, done = reader.schema_arrow.names, 0
    for number in range(reader.num_row_groups):
        group = reader.metadata.row_group(number)
        rows = min(max(_BATCH_BYTES * group.num_rows // (group.total_byte_size or 1), 1), 4096)
        for batch in reader.iter_batches(
            rows, [number], _columns_for(fields, names), use_threads=False
        ):
            done += batch.num_rows
            yield batch, names, done / reader.metadata.num_rows


def _field(table: Any, field: str) -> Any:
    path = _path_to(field, table.schema.names)
    array: Any = path and table.column(table.schema.names.index(path[0]))
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    while path and path[1]:
        names = [child.name for child in array.type] if pa.types.is_struct(array.type) else []
        path = _path_to(path[1], names)
        array = path and array.flatten()[names.index(path[0])]
    return array


def _column(array: Any) -> Column:
    if array is None:
        return "missing", _NO_OFFSETS, _NO_DATA, None
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    valid = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else None
    kind = _kind(array.type)
    if kind in ("list", "object"):
        return kind, _NO_OFFSETS, _NO_DATA, valid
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
    return (
        kind,
        bounds[array.offset :].astype(np.int64),
        np.frombuffer(data or b"", np.uint8),
        valid,
    )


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


def _slices(rows: int, columns: list[Column], names: list[str], most_bytes: int) -> Iterator[Batch]:
    ends = sum((offsets for _, offsets, _, _ in columns if len(offsets)), np.arange(rows + 1) * 16)
    start = 0
    while start < rows:
        stop = min(int(np.searchsorted(ends, ends[start] + most_bytes)), rows)
        cut = [
            (kind, offsets[start : stop + 1], data, None if valid is None else valid[start:stop])
            for kind, offsets, data, valid in columns
        ]
        yield stop - start, cut, names
        start = stop


def batches(
    source: Source, fields: list[str], most_bytes: int, advance: Callable[[int], None]
) -> Generator[Batch | str, None, None]:
    """`source` in batches of about `most_bytes`. A string says why the rest cannot be read."""
    counted = 0
    try:
        for table, names, share in _tables(source, fields):
            if table.num_rows:
                yield from _slices(
                    table.num_rows,
                    [_column(_field(table, field)) for field in fields],
                    names,
                    most_bytes,
                )
            done = max(int(share * (source.size or 0)), counted)
            advance(done - counted)
            counted = done
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, Error | MemoryError):
            raise
        if getattr(error, "errno", None):
            raise FileError(f"{source.name}: {error}") from None
        yield f"the file is cut or damaged from here on ({str(error).strip():.200}). Fetch it again"
