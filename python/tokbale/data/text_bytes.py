"""How much text stands behind the targets of some rows, for bits per byte."""

from tokbale.data.documents import Documents
from tokbale.data.mixing import ServableMixture
from tokbale.data.servable import Servable
from tokbale.data.servable_rows import Leaf, ServableRows


def targets_per_byte(rows: Servable) -> float | None:
    """None where there is no telling: for arrays, and where a mask leaves out part of the text."""
    totals = _totals(rows) if isinstance(rows, ServableRows) else None
    return totals[0] / totals[1] if totals and totals[1] else None


def _totals(rows: ServableRows) -> tuple[float, float] | None:
    """The targets and the bytes of all their documents."""
    if not isinstance(rows, ServableMixture):
        return _of_documents(rows.leaves[0])
    targets = size = 0.0
    for name, share in rows.summary().items():
        if not share.rows:
            continue
        if (own := _totals(rows.members[name])) is None:
            return None
        targets, size = targets + share.epochs * own[0], size + share.epochs * own[1]
    return targets, size


def _of_documents(leaf: Leaf) -> tuple[int, int] | None:
    store, settings = leaf.documents, leaf.settings
    if not (store.bale and store.split) or store.is_masked:
        return None
    # Nothing predicts the first token of a document that is kept apart.
    is_apart = settings.isolate or settings.layout == "padded"
    targets = store.tokens - (len(store) if is_apart else 1)
    size = store.bale.manifest.splits[store.split].text_bytes if store.is_whole else None
    if size is None:
        documents = Documents(store)
        size = sum(len(documents.text(index).encode()) for index in range(len(store)))
    return targets, size
