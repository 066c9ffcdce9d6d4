"""Reads Parquet, Arrow and data sets through pyarrow, in batches for the extension."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from tokbale.errors import DataError, Error, FileError
from tokbale.sources.arrow_columns import Column, column_at, pa, path_to, whole_rows
from tokbale.sources.base import ALL_TEXTS, Fields, Source
from tokbale.sources.footers import Footers
from tokbale.sources.objects import DatasetRows

# The number of rows, a column for each field, and the names of all the source's columns.
Batch = tuple[int, list[Column], list[str]]

_BATCH_BYTES = 1 << 20
_LOCAL_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 1 << 20, 4 << 20
_DATASET_ROWS = 1000
_MOST_STRIDE = 4096
# pyarrow copies a dictionary for each batch, so those batches are larger.
_DICTIONARY_BATCH_BYTES, _DICTIONARY_BATCH_ROWS = 8 << 20, 1 << 18
_INDEX_BYTES = 4


class Piece(NamedTuple):
    """The row groups of a local Parquet file that start among `rows`."""

    rows: range
    footers: Footers


class _Part(NamedTuple):
    """Some rows of a source."""

    # With the columns wanted.
    table: Any
    # Of all the source's columns.
    names: list[str]
    # How much of the source has been read with it.
    share: float
    # No batch spans a multiple of so many rows. A bale records a hash of its batches, so they stay
    # where they are, however much is read at a time.
    stride: int | None = None


def _columns_for(fields: Fields, schema: Any) -> list[str]:
    """With none of the fields there, one column still tells how many records lack them."""
    if fields is ALL_TEXTS:
        return list(schema.names)
    paths = (path_to(field, schema) for field in fields)
    return list(dict.fromkeys(schema.names[path[0]] for path in paths if path)) or schema.names[:1]


def _parts(source: Source, piece: Piece | None, fields: Fields) -> Iterator[_Part]:
    if isinstance(source, DatasetRows):
        return _dataset_parts(source.dataset, fields)
    return _file_parts(source, piece, fields)


def _dataset_parts(dataset: Any, fields: Fields) -> Iterator[_Part]:
    chosen = dataset.select_columns(_columns_for(fields, dataset.data.schema))
    for table in chosen.with_format("arrow").iter(_DATASET_ROWS):
        yield _Part(table, dataset.column_names, 0)


def _file_parts(source: Source, piece: Piece | None, fields: Fields) -> Iterator[_Part]:
    with source.seekable() as file:
        magic = file.read(6)
        file.seek(0)
        # pyarrow reads a path of its own without the GIL.
        opened = pa.OSFile(source.path) if source.path else file
        if magic.startswith(b"ARROW1"):
            yield from _ipc_file_parts(opened, fields)
        elif magic.startswith(b"\xff\xff\xff\xff"):
            reader = pa.ipc.open_stream(opened)
            for batch in reader:
                yield _Part(batch, reader.schema.names, opened.tell() / (source.size or 1))
        elif piece and source.path:
            footer = piece.footers.of(source.path, opened)
            yield from _parquet_parts(opened, fields, _LOCAL_BUFFER_BYTES, footer, piece.rows)
        else:
            buffer_bytes = _LOCAL_BUFFER_BYTES if source.path else _REMOTE_BUFFER_BYTES
            yield from _parquet_parts(opened, fields, buffer_bytes)


def _ipc_file_parts(file: Any, fields: Fields) -> Iterator[_Part]:
    schema = pa.ipc.open_file(file).schema
    wanted = [schema.names.index(name) for name in _columns_for(fields, schema)]
    reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=wanted))
    for number in range(reader.num_record_batches):
        share = (number + 1) / reader.num_record_batches
        yield _Part(reader.get_batch(number), schema.names, share)


def _parquet_parts(
    file: Any, fields: Fields, buffer_bytes: int, footer: Any = None, wanted: range | None = None
) -> Iterator[_Part]:
    from pyarrow import parquet

    options = {"buffer_size": buffer_bytes, "pre_buffer": False, "page_checksum_verification": True}
    plain_reader = parquet.ParquetFile(file, metadata=footer, **options)
    metadata, schema, done = plain_reader.metadata, plain_reader.schema_arrow, 0
    columns = _columns_for(fields, schema)
    leaves = [
        number
        for number in range(metadata.num_columns)
        for path in [metadata.schema.column(number).path]
        if any(path == name or path.startswith(f"{name}.") for name in columns)
    ]
    # By the columns that each keeps as dictionaries.
    readers: dict[tuple[int, ...], Any] = {(): plain_reader}
    for number, (first_row, group) in enumerate(_row_groups(metadata)):
        if wanted is not None and first_row not in wanted:
            continue
        stride = _BATCH_BYTES * group.num_rows // (group.total_byte_size or 1)
        stride = min(max(stride, 1), _MOST_STRIDE)
        dictionaries, rows = _dictionaries_and_batch_rows(group, leaves, stride)
        if dictionaries not in readers:
            readers[dictionaries] = parquet.ParquetFile(
                file, metadata=metadata, read_dictionary=list(dictionaries), **options
            )
        for batch in readers[dictionaries].iter_batches(rows, [number], columns, use_threads=False):
            done += batch.num_rows
            yield _Part(batch, schema.names, done / metadata.num_rows, stride)
    # pyarrow's allocator keeps what each thread has freed, and any thread may have read here.
    pa.default_memory_pool().release_unused()


def _row_groups(metadata: Any) -> Iterator[tuple[int, Any]]:
    """Each row group, after the number of its first row."""
    first_row = 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        yield first_row, group
        first_row += group.num_rows


def row_runs(path: str, pieces: int) -> list[range]:
    """A Parquet file as up to `pieces` runs of whole row groups, of about equal size.

    Empty if it cannot be read, which the reading itself will then report.
    """
    from pyarrow import parquet

    try:
        with pa.OSFile(path) as file:
            found = list(_row_groups(parquet.read_metadata(file)))
    except (pa.ArrowException, OSError):
        return []
    groups = [(first_row, group) for first_row, group in found if group.num_rows > 0]
    total = sum(max(group.total_byte_size, 0) for _, group in groups)
    runs: dict[int, range] = {}
    before = 0
    for first_row, group in groups:
        piece = before * pieces // (total or 1)
        start = runs[piece].start if piece in runs else first_row
        runs[piece] = range(start, first_row + group.num_rows)
        before += max(group.total_byte_size, 0)
    return list(runs.values())


def _dictionaries_and_batch_rows(
    group: Any, leaves: list[int], stride: int
) -> tuple[tuple[int, ...], int]:
    """Which of a row group's `leaves` to keep as dictionaries, and the rows of a batch."""
    # A few rows cannot come to many times their dictionary.
    kept = tuple(leaf for leaf in leaves if stride > 4 and _may_swell(group.column(leaf)))
    if not kept:
        return kept, stride
    others = sum(group.column(leaf).total_uncompressed_size for leaf in leaves if leaf not in kept)
    rows = min(_DICTIONARY_BATCH_BYTES * group.num_rows // (others or 1), _DICTIONARY_BATCH_ROWS)
    return kept, max(rows // stride, 1) * stride


def _may_swell(chunk: Any) -> bool:
    """Whether a column chunk is mostly indices into a dictionary of texts.

    A large one that has gone on as plain values is not: pyarrow would gather all of those too.
    """
    encodings = " ".join(chunk.encodings)
    # pyarrow cannot read delta-encoded pages into a dictionary.
    if chunk.physical_type != "BYTE_ARRAY" or "DICT" not in encodings or "DELTA" in encodings:
        return False
    dictionary_bytes = 0
    if chunk.dictionary_page_offset:
        dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
    is_indices = chunk.total_compressed_size - dictionary_bytes <= _INDEX_BYTES * chunk.num_values
    return bool(is_indices or chunk.total_uncompressed_size <= _DICTIONARY_BATCH_BYTES)


def _slices(part: _Part, columns: list[Column], most_bytes: int) -> Iterator[Batch]:
    rows = part.table.num_rows
    stride = part.stride or rows
    ends = np.arange(rows + 1, dtype=np.int64) * 16
    for column in columns:
        ends += column.bytes_before()
    start = 0
    while start < rows:
        full = int(np.searchsorted(ends, ends[start] + most_bytes))
        stop = min(full, (start // stride + 1) * stride, rows)
        yield stop - start, [column.rows(start, stop) for column in columns], part.names
        start = stop


def batches(
    source: Source,
    piece: Piece | None,
    fields: Fields,
    most_bytes: int,
    advance: Callable[[int], None],
    nested_fields: Collection[int] = (),
) -> Generator[Batch | str, None, None]:
    """`source` in batches of about `most_bytes`. A string says why the rest cannot be read.

    In the fields with the indices `nested_fields`, lists and objects come as their JSON.
    For `ALL_TEXTS` there is one column, which has each whole row so.
    """
    counted, paths = 0, None
    try:
        for part in _parts(source, piece, fields):
            paths = paths or [path_to(field, part.table.schema) for field in fields or ()]
            if part.table.num_rows and fields is ALL_TEXTS:
                yield from _slices(part, [whole_rows(part.table)], most_bytes)
            elif part.table.num_rows:
                columns = [
                    column_at(part.table, path, keeps_nested=number in nested_fields)
                    for number, path in enumerate(paths)
                ]
                yield from _slices(part, columns, most_bytes)
            done = max(int(part.share * (source.size or 0)), counted)
            advance(done - counted)
            counted = done
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, Error | MemoryError):
            raise
        # A sound file may use what pyarrow lacks. Its Parquet reader says so in a plain OSError.
        if isinstance(error, NotImplementedError) or "Not yet implemented" in str(error):
            raise DataError(f"{source.name}: pyarrow cannot read it ({error})") from None
        if getattr(error, "errno", None):
            raise FileError(f"{source.name}: {error}") from None
        lost = f"from here to row {piece.rows.stop}" if piece else "from here on"
        yield f"the file is cut or damaged {lost} ({str(error).strip():.200}). Fetch it again"
