"""Keeps what one bale holds out for validation from being trained on through another."""

from collections.abc import Sequence

import numpy as np

from tokbale.data.matching import with_conditions_of
from tokbale.data.stores import DocumentStore, SplitStore
from tokbale.data.views import StoreWithout
from tokbale.errors import warn
from tokbale.format.names import TRAIN
from tokbale.storage import cache, verification
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.supervisor import Supervisor

VALIDATION = "validation"


def _bale_trained_on(store: DocumentStore) -> StoredBale | None:
    return store.bale if store.split == TRAIN else None


def _has_validation(bale: StoredBale) -> bool:
    return VALIDATION in bale.manifest.splits and bale.manifest.splits[VALIDATION].documents > 0


def validation_for(store: DocumentStore) -> DocumentStore | None:
    """For train documents, those of their bale's validation split that meet their conditions."""
    bale = _bale_trained_on(store)
    if bale is None or not _has_validation(bale):
        return None
    held_out = with_conditions_of(store, SplitStore(bale, VALIDATION))
    if not len(held_out):
        warn(f"no validation document of {bale.folder.path} meets the `where` of a stage's view")
        return None
    return held_out


def without_held_out(stores: Sequence[DocumentStore]) -> list[DocumentStore]:
    """Each without the train documents that the bale of another holds out for validation."""
    all_bales = filter(None, map(_bale_trained_on, stores))
    bales = {bale.manifest.fingerprint: bale for bale in all_bales}
    validating = [key for key in sorted(bales) if _has_validation(bales[key])]
    verified: set[str] = set()
    shared = {}
    for fingerprint, bale in bales.items():
        # Packing has already kept a bale's own splits apart.
        others = [bales[key] for key in validating if key != fingerprint]
        shared[fingerprint] = _shared_with(bale, others, verified) if others else []

    def without_shared(store: DocumentStore) -> DocumentStore:
        bale = _bale_trained_on(store)
        indices = shared[bale.manifest.fingerprint] if bale else []
        if indices and not store.is_whole:
            indices = np.flatnonzero(
                np.isin(store.numbers(np.arange(len(store))), indices)
            ).tolist()
        if not (bale and indices):
            return store
        warn(
            f"{len(indices):,} train documents of {bale.folder.path} are left out: "
            "other bales hold them for validation"
        )
        return StoreWithout(store, indices)

    return list(map(without_shared, stores))


def _shared_with(bale: StoredBale, others: list[StoredBale], verified: set[str]) -> list[int]:
    """The numbers of the train documents that `others` validate on. `verified` grows."""
    key = [bale.manifest.fingerprint, [other.manifest.fingerprint for other in others]]
    shared = cache.recall("overlaps", key, list[int])
    if shared is not None:
        return shared
    supervisor = Supervisor()

    def search() -> list[int]:
        # Every copy of these bales shares the result, so a damaged copy must not make it.
        for each in (bale, *others):
            if each.manifest.fingerprint not in verified:
                verification.verify(each, supervisor.control)
                verified.add(each.manifest.fingerprint)
        held_out = [other.documents(VALIDATION) for other in others]
        return bale.documents(TRAIN).shared_with(held_out, supervisor.control)

    shared = supervisor.run(search)
    cache.remember("overlaps", key, shared)
    return shared
