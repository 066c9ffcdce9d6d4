"""Hands a bale's splits, or views of them, to the writers."""

from collections.abc import Mapping
from pathlib import Path

from tokbale.data.layout import ServableLayout
from tokbale.data.matching import matching
from tokbale.data.stores import DocumentStore
from tokbale.errors import DataError
from tokbale.export.options import ExportOptions
from tokbale.export.request import ExportRequest
from tokbale.export.run import export
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.files import StrPath, local_path


def export_splits(
    bale: StoredBale,
    stores: Mapping[str, DocumentStore],
    out: StrPath,
    format: str,
    options: ExportOptions,
    vocab_size: int,
) -> Path:
    if options.where:
        stores = dict(zip(stores, matching(list(stores.values()), options.where), strict=True))
    if not any(map(len, stores.values())):
        raise DataError(f"{bale.folder.path}: no document is chosen, so there is nothing to export")
    request = ExportRequest(
        *bale,
        vocab_size=vocab_size,
        splits=stores,
        lay_out=lambda split, settings: ServableLayout(stores[split], settings),
        options=options,
        out=local_path(out),
    )
    export(request, format)
    return request.out
