"""Sources that are Python objects."""

import json
import threading
from collections.abc import Generator, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass
from functools import lru_cache
from numbers import Number
from pathlib import Path
from typing import Any, SupportsFloat

from tokbale import _native
from tokbale.errors import ArgumentError, DataError
from tokbale.sources.base import ALL_TEXTS, CHUNK_BYTES, Fields, Source

_KEYS_REMEMBERED = 1024


class Texts:
    """Marks an iterable of strings, or of dicts with a text field, as documents and not paths."""

    def __init__(
        self, items: Iterable[str | Mapping[str, Any] | None], *, name: str = "<texts>"
    ) -> None:
        # Going through a dict or a data frame gives its keys.
        has_no_items = isinstance(items, str | bytes | Mapping) or hasattr(items, "columns")
        if has_no_items or not (hasattr(items, "__iter__") or hasattr(items, "__getitem__")):
            raise ArgumentError(
                f"Texts takes an iterable of strings or dicts, not {type(items).__name__}"
            )
        self.items, self.name = items, name


class Items(Source):
    """Goes to the extension as JSONL, so that items meet the same rules as a file's records."""

    format = "jsonl"
    is_one_shot = is_users_code = True

    def __init__(self, texts: Texts, fields: Fields) -> None:
        super().__init__(texts.name)
        self.items = texts.items
        self._fields = fields
        self._is_wanted = lru_cache(_KEYS_REMEMBERED)(self._names_a_field)

    def _names_a_field(self, key: object) -> bool:
        if self._fields is ALL_TEXTS:
            return True
        spelt = str(key).encode(errors="backslashreplace")
        return any(_native.match_name(field, spelt) for field in self._fields)

    def chunks(self) -> Generator[bytes, None, None]:
        lines: list[str] = []
        size = 0
        try:
            for number, item in enumerate(self.items, 1):
                lines.append(self._line(item, number))
                size += len(lines[-1])
                if size >= CHUNK_BYTES // 4:
                    yield _utf8(lines)
                    lines, size = [], 0
        except Exception:
            # A limit may be met by what came before, and then the error does not count.
            yield _utf8(lines)
            raise
        yield _utf8(lines)

    def _field(self, value: Any) -> Any:
        return value

    def _line(self, item: Any, number: int) -> str:
        if isinstance(item, Mapping):
            # The other keys stay, to be listed if the text field is missing.
            item = {
                key: self._field(value) if self._is_wanted(key) else None
                for key, value in item.items()
            }
        try:
            if not isinstance(item, str | dict | list | int | float | None):
                raise ValueError(f"it is {type(item).__name__}, not a string or a dict")
            return (_with_all_texts if self._fields is ALL_TEXTS else _to_json)(item) + "\n"
        except (ValueError, RecursionError) as error:
            raise DataError(f"{self.name}, line {number}: {error}") from None


class DatasetItems(Items):
    """A data set that has to be gone through. Its objects are Arrow's structs."""

    def _field(self, value: Any) -> Any:
        """Within a list, a null member is one that only other items have."""
        return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _utf8(lines: list[str]) -> bytes:
    """A lone surrogate becomes its JSON escape, which the reader reports with its place."""
    return "".join(lines).encode(errors="backslashreplace")


def _as_number(value: Any) -> int | float:
    """A whole one stays exact, since a float would round a long id."""
    rounded = float(value)
    return int(value) if rounded.is_integer() and value == int(value) else rounded


def _plain(value: Any) -> Any:
    """A numpy value as Python's, a `Decimal` as a number, and a date as ISO text.

    Anything else is an object: no text.
    """
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Number) and isinstance(value, SupportsFloat):
        return _as_number(value)
    return dict(value) if isinstance(value, Mapping) else {}


def _opened(value: Any) -> Any:
    """As `_plain`, but it also gives the texts in bytes, sets and dataclasses."""
    if isinstance(value, bytes | bytearray):
        # As in a table, bytes may also be a picture or a sound.
        with suppress(UnicodeDecodeError):
            return value.decode()
    if isinstance(value, Set):
        return sorted(value, key=_with_all_texts)
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclass_fields(value)}
    return _plain(value)


_to_json = json.JSONEncoder(ensure_ascii=False, default=_plain, skipkeys=True).encode
_with_all_texts = json.JSONEncoder(ensure_ascii=False, default=_opened, skipkeys=True).encode


class DatasetRows(Source):
    """A `datasets.Dataset`, read as Arrow."""

    format = "arrow"

    def __init__(self, dataset: Any) -> None:
        super().__init__("<dataset>")
        self.dataset = dataset


class Replayed(Source):
    """A one-shot source that can be read twice: what has been read is kept in `folder`."""

    is_one_shot = True

    def __init__(self, source: Source, folder: Path) -> None:
        import tempfile

        super().__init__(source.name)
        self.format, self.is_users_code, self.holdout = (
            source.format,
            source.is_users_code,
            source.holdout,
        )
        self._live, self._kept = source.chunks(), 0
        self._spool = tempfile.TemporaryFile(suffix=".partial", dir=folder)  # noqa: SIM115
        # A read that the first pass gave up on may still be under way.
        self._lock = threading.Lock()

    def close(self) -> None:
        self._spool.close()

    def chunks(self) -> Generator[bytes, None, None]:
        position = 0
        while True:
            with self._lock:
                self._spool.seek(position)
                if position < self._kept:
                    chunk = self._spool.read(CHUNK_BYTES)
                else:
                    chunk = next(filter(None, self._live), b"")
                    self._kept += self._spool.write(chunk)
            if not chunk:
                return
            position += len(chunk)
            yield chunk
