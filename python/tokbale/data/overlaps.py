"""Keeps what one bale holds out for validation from being trained on through another."""

from collections.abc import Sequence

from tokbale.data.bale import Bale
from tokbale.data.documents import Documents, store_of
from tokbale.data.stores import StoreWithout
from tokbale.errors import warn
from tokbale.format.names import TRAIN
from tokbale.storage import cache, verification
from tokbale.support.supervisor import Supervisor

VALIDATION = "validation"


def has_validation(bale: Bale) -> bool:
    return VALIDATION in bale.splits and len(bale[VALIDATION]) > 0


def training_documents(all_bales: Sequence[Bale]) -> dict[str, Documents]:
    """Each bale's train split, by fingerprint, without what any other holds out for validation."""
    bales = {bale.fingerprint: bale for bale in all_bales}
    validating = [bales[key] for key in sorted(bales) if has_validation(bales[key])]
    verified: set[Bale] = set()
    training = {}
    for fingerprint, bale in bales.items():
        # Packing has already kept a bale's own splits apart.
        others = [other for other in validating if other is not bale]
        shared = _shared_with(bale, others, verified) if others else []
        training[fingerprint] = bale[TRAIN]
        if shared:
            warn(
                f"{len(shared):,} train documents of {bale.path} are left out: "
                "other bales hold them for validation"
            )
            training[fingerprint] = Documents(StoreWithout(store_of(bale[TRAIN]), shared))
    return training


def _shared_with(bale: Bale, others: list[Bale], verified: set[Bale]) -> list[int]:
    """The numbers of the train documents that `others` validate on. `verified` grows."""
    key = [bale.fingerprint, [other.fingerprint for other in others]]
    shared = cache.recall("overlaps", key, list[int])
    if shared is not None:
        return shared
    supervisor = Supervisor()

    def search() -> list[int]:
        # Every copy of these bales shares the result, so a damaged copy must not make it.
        for each in (bale, *others):
            if each not in verified:
                verification.verify(each.path, supervisor.control, each.fingerprint)
                verified.add(each)
        held_out = [store_of(other[VALIDATION]).native for other in others]
        return store_of(bale[TRAIN]).native.shared_with(held_out, supervisor.control)

    shared = supervisor.run(search)
    cache.remember("overlaps", key, shared)
    return shared
