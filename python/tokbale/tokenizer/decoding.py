"""Ids back to text, with a bale's own tokenizer."""

from typing import Any

from tokbale.storage.stored_bale import StoredBale
from tokbale.tokenizer import stored

_MOST_KEPT = 4
# By the hash of their file, since loading one takes far longer than decoding a document.
_loaded: dict[str, Any] = {}


def tokenizer_of(bale: StoredBale) -> Any:
    """As Python's `tokenizers` has it."""
    sha256 = bale.manifest.tokenizer.sha256
    tokenizer = _loaded.get(sha256)
    if tokenizer is None:
        if len(_loaded) >= _MOST_KEPT:
            _loaded.clear()
        tokenizer = _loaded[sha256] = stored.engine_of(bale).python
    return tokenizer


def decode(bale: StoredBale, ids: list[int]) -> str:
    text: str = tokenizer_of(bale).decode(ids, skip_special_tokens=False)
    return text
