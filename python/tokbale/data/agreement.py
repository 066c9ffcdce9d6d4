"""Checks that the ids of several sets of documents mean the same."""

from collections.abc import Sequence

from tokbale.data.stores import ArrayStore, DocumentStore
from tokbale.errors import ArgumentError


def check_ids_agree(named: Sequence[tuple[str, DocumentStore]]) -> None:
    bales = [(name, store.bale) for name, store in named if store.bale]
    if not bales:
        return
    first_name, first = bales[0]
    for name, bale in bales:
        if bale.manifest.tokenizer.sha256 == first.manifest.tokenizer.sha256:
            continue
        # Most mixtures need no tokenizer loaded, nor what that takes imported.
        from tokbale.tokenizer.comparing import Compared, difference

        if found := difference(Compared.of_bale(first), Compared.of_bale(bale)):
            raise ArgumentError(
                f"{first_name!r} and {name!r} differ in tokenizer, and must share one: {found}"
            )
    for name, store in named:
        arrays, vocab_size = store.whole, first.manifest.vocab_size
        if isinstance(arrays, ArrayStore) and arrays.largest_id >= vocab_size:
            raise ArgumentError(
                f"{name!r} has the id {arrays.largest_id}, outside the vocabulary of "
                f"{first_name!r}, which has {vocab_size}"
            )
