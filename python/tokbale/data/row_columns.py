"""Columns as fields of a batch, with a value for each row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tokbale import _native
from tokbale.data import columns
from tokbale.data.servable import FILLER
from tokbale.data.stores import DocumentStore, Indices
from tokbale.errors import ArgumentError
from tokbale.format.names import SOURCE_COLUMN
from tokbale.format.rows import FIELDS, SEQ_LENGTHS, RowSettings
from tokbale.support import checks, files

# What a filler row gets, by the kind of dtype, or else 0. torch's losses pass over a class of -100.
_FILLERS = {"i": -100, "O": ""}


def checked(
    store: DocumentStore, settings: RowSettings, wanted: Sequence[str] | None
) -> tuple[str, ...]:
    """The names of the `wanted` columns, once it is known that every row can have them."""
    if isinstance(wanted, Mapping):
        raise ArgumentError(f"columns takes a list of names, and renames none: {wanted!r:.60}")
    written = [] if wanted is None else checks.several(wanted)
    names = tuple(dict.fromkeys(columns.named(store, name) for name in written))
    if names and settings.layout != "padded":
        raise ArgumentError(
            f"columns are for the padded layout: a row of {settings.layout} holds several documents"
        )
    for name in names:
        # A classifier's model takes its classes as `labels`.
        if name in (*FIELDS, SEQ_LENGTHS) and name != "labels":
            raise ArgumentError(
                f"a batch has a field {name} of its own, so no column can be served as that"
            )
        if gaps := len(store) - columns.count_values(store, name):
            raise ArgumentError(
                f"{store.label}: {gaps:,} of its {len(store):,} documents have no {name!r}, and a "
                f'batch cannot hold a gap. Leave them out with .where("{name} ~ *")'
            )
    return names


def digest(store: DocumentStore, names: Sequence[str]) -> str | None:
    """Changes with the columns' values, which the fingerprint does not cover."""
    if not (names and store.bale and store.split):
        return None
    manifest = store.bale.manifest
    files_of_columns = (shard.files.get("columns") for shard in manifest.splits[store.split].shards)
    hashes = [manifest.files[name].hash for name in files_of_columns if name]
    sources = [source.name for source in manifest.sources] if SOURCE_COLUMN in names else []
    return files.digest([hashes, sources])


def serve(
    view: _native.View, stores: Sequence[DocumentStore], indices: Indices, names: Sequence[str]
) -> dict[str, Any]:
    """`stores` are those of the view's layouts. Text comes as a list."""
    rows = np.flatnonzero(indices != FILLER)
    # An excluded document is of no layout, and so gets a filler's values.
    found = [each or (-1, 0) for each in view.first_documents(indices[rows])]
    layouts, documents = np.array(found, np.int64).reshape(-1, 2).T
    batch = {}
    for name in names:
        parts = [columns.read(it, name, documents[layouts == n])[0] for n, it in enumerate(stores)]
        dtype = np.result_type(*parts)
        values = np.full(len(indices), _FILLERS.get(dtype.kind, 0), dtype)
        for number, part in enumerate(parts):
            values[rows[layouts == number]] = part
        batch[name] = values.tolist() if dtype.kind == "O" else values
    return batch
