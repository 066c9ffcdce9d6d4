"""Documents that a run serves as padding. One is known by its split and its number there."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from tokbale.data.stores import DocumentStore
from tokbale.steering.history import Exclusion, Place


def excluded_from(
    documents: DocumentStore, exclusions: Sequence[Exclusion], at: Place | None = None
) -> set[int]:
    """The excluded documents' numbers in the whole split. With `at`, those excluded by then."""
    # An append leaves old documents their numbers.
    return {
        number
        for each in exclusions
        if each.fingerprint in documents.fingerprints and each.split == documents.split
        if at is None or each.place <= at
        for number in each.documents
    }


def with_documents(
    exclusions: tuple[Exclusion, ...], numbers: Mapping[DocumentStore, set[int]], place: Place
) -> tuple[Exclusion, ...]:
    """`exclusions`, with `numbers` of each whole split from `place` on. It sorts them."""
    for whole in sorted(numbers, key=lambda it: (it.fingerprint, it.split or "")):
        if new := numbers[whole] - excluded_from(whole, exclusions):
            exclusions += (Exclusion(place, whole.fingerprint, whole.split, tuple(sorted(new))),)
    return exclusions


def renewed(
    exclusions: Iterable[Exclusion], stores: Sequence[DocumentStore]
) -> tuple[Exclusion, ...]:
    """With today's fingerprints, since a repack of an appended bale knows no earlier ones."""
    current = {old: it.fingerprint for it in stores for old in it.fingerprints}
    # An earlier version may be served too.
    current |= {it.fingerprint: it.fingerprint for it in stores}
    return tuple(
        replace(each, fingerprint=current.get(each.fingerprint, each.fingerprint))
        for each in exclusions
    )
