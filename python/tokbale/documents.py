"""The names that pickles of release 0.1 look for here. Nothing in tokbale imports this."""

from collections.abc import Sequence

from tokbale.data.documents import Documents, store_of
from tokbale.data.stores import reopen_split
from tokbale.data.views import StoreWithout

__all__ = ["ArrayDocuments", "Documents", "DocumentsWithout", "_reopen_split"]

ArrayDocuments = Documents.from_arrays


def DocumentsWithout(whole: Documents, excluded: Sequence[int]) -> Documents:
    return Documents(StoreWithout(store_of(whole), excluded))


def _reopen_split(path: str, fingerprint: str, split: str) -> Documents:
    return Documents(reopen_split(path, fingerprint, split))
