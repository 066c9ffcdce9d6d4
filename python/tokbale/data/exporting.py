"""Hands a bale's splits, views of them, or a mixture's rows to the writers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tokbale.data.layout import ServableLayout
from tokbale.data.matching import matching
from tokbale.data.servable_rows import Leaf, ServableRows
from tokbale.data.stores import ArrayStore, DocumentStore
from tokbale.errors import ArgumentError, DataError
from tokbale.export.mixture import MixtureRequest
from tokbale.export.options import ExportOptions
from tokbale.export.request import ExportRequest
from tokbale.export.run import export, export_rows
from tokbale.export.target import place_of
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.files import StrPath, Url


def export_splits(
    bale: StoredBale,
    stores: Mapping[str, DocumentStore],
    out: StrPath,
    format: str,
    options: ExportOptions,
    vocab_size: int,
) -> Path | Url:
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
        out=place_of(out),
    )
    export(request, out, format)
    return request.out


def export_mixture(
    rows: ServableRows, out: StrPath, format: str, drop_mask: bool, overwrite: bool
) -> Path | Url:
    request = MixtureRequest(
        rows,
        members=[(leaf.documents, leaf.settings.layout) for leaf in rows.leaves],
        vocab_size=_vocab_size(rows.leaves),
        drop_mask=bool(drop_mask),
        overwrite=bool(overwrite),
    )
    export_rows(request, out, format)
    return place_of(out)


def _vocab_size(leaves: Sequence[Leaf]) -> int:
    """That of the bales. Where there are only arrays, the least that holds their ids."""
    largest = max(map(_largest_array_id, leaves))
    bales = [leaf.documents.bale for leaf in leaves if leaf.documents.bale]
    if not bales:
        return largest + 1
    vocab_size = max(bale.manifest.vocab_size for bale in bales)
    # `mix` has checked the arrays' tokens, but not their markers.
    if largest >= vocab_size:
        raise ArgumentError(
            f"a member made of arrays has {largest} as its bos, eos or pad, which is outside "
            f"the vocabulary of {bales[0].folder.path}. Give from_arrays an id below {vocab_size}"
        )
    return vocab_size


def _largest_array_id(leaf: Leaf) -> int:
    """Among the tokens and markers of a caller's arrays. It is 0 for a bale."""
    arrays = leaf.documents.whole
    if not isinstance(arrays, ArrayStore):
        return 0
    return max(arrays.largest_id, arrays.ids.bos or 0, arrays.ids.eos or 0, arrays.ids.pad)
