"""`where`: the views of the documents that meet a condition."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tokbale import _native
from tokbale.data import columns
from tokbale.data.choices import Flagged
from tokbale.data.sharing import shared
from tokbale.data.stores import DocumentStore
from tokbale.data.views import ViewStore
from tokbale.errors import ArgumentError, BaleError, warn
from tokbale.format.names import SOURCE_COLUMN, TOKENS_COLUMN
from tokbale.support import checks
from tokbale.support.supervisor import Supervisor


class MatchingStore(ViewStore):
    """It pickles as its condition, which the next process tests again or finds in the cache."""

    def __init__(
        self, parent: DocumentStore, condition: str, key: list[object] | None = None
    ) -> None:
        """A pickle gives its choice's `key`, to check that the same documents still match."""
        choice = Flagged(_flags(parent.whole, condition))
        if not parent.is_whole:
            choice = Flagged.of(choice.flags()[parent.numbers(np.arange(len(parent)))])
        # A new pack can change columns and sources, and leave the fingerprint as it was.
        if key not in (None, choice.key()):
            raise BaleError(
                f"{parent.label}: other documents match {condition!r} than when this view was made"
            )
        super().__init__(parent, choice)
        self.condition = condition

    def __reduce__(self) -> tuple[Any, ...]:
        return MatchingStore, (self.parent, self.condition, self.choice.key())


def matching(stores: Sequence[DocumentStore], where: str | Sequence[str]) -> list[DocumentStore]:
    """The documents of each that meet all the conditions. All are of one bale."""
    views, absent = list(stores), []
    for condition in checks.texts("where", where):
        query = _native.Query(condition)
        for warning in [*query.condition.warnings, *query.doubts(*_tested(query, stores[0].whole))]:
            warn(warning)
        absent += _absent_fields(query, stores[0])
        views = [MatchingStore(each, condition) for each in views]
    if absent:
        doubt = (
            f"the condition tests {' and '.join(map(repr, dict.fromkeys(absent)))}, but there is "
            "no such column with values, so each such comparison is false. "
            f"{columns.advice(stores[0])}"
        )
        if not any(map(len, views)):
            raise ArgumentError(f"no document matches: {doubt}")
        warn(doubt)
    return views


def with_conditions_of(view: DocumentStore, other: DocumentStore) -> DocumentStore:
    """The documents of `other` that meet every condition on the way to `view`."""
    if not isinstance(view, ViewStore):
        return other
    other = with_conditions_of(view.parent, other)
    return MatchingStore(other, view.condition) if isinstance(view, MatchingStore) else other


def _absent_fields(query: _native.Query, store: DocumentStore) -> list[str]:
    valued = columns.with_values(store)

    def is_there(field: int | None) -> bool:
        return field is not None and columns.find(store, query.names[field]) in valued

    condition = query.condition
    if is_there(condition.lone_field):
        return []
    return [query.names[field] for field in condition.fields if not is_there(field)]


def _field(store: DocumentStore, written: str) -> object:
    """What a name in a condition stands for, spelt as Rust's `TestedField`."""
    name = columns.find(store, written)
    if name is None:
        return "absent"
    if name in (SOURCE_COLUMN, TOKENS_COLUMN):
        return name.removeprefix("_")
    return {"column": (name, store.column_types[name])}


def _tested(query: _native.Query, whole: DocumentStore) -> tuple[list[object], list[str]]:
    """The fields that `query` tests, and the names of the sources if it needs them."""
    fields = [_field(whole, name) for name in query.names]
    sources = whole.bale.manifest.sources if whole.bale and "source" in fields else []
    return fields, [source.name for source in sources]


def _flags(whole: DocumentStore, condition: str) -> bytes:
    """A bit for each document, set where it meets the condition."""
    query, supervisor = _native.Query(condition), Supervisor()
    fields, sources = _tested(query, whole)
    manifest = whole.bale.manifest if whole.bale else None

    def make(cache: Path | None) -> bytes:
        arguments = fields, whole.native, whole.native_columns, sources, cache
        return supervisor.run(lambda: query.flags(*arguments, supervisor.control))

    # The fingerprint covers neither columns nor sources.
    return shared(
        "views", whole, lambda: [manifest and manifest.checksum, whole.split, condition], make
    )
