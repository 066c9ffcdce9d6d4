"""Ids back to text, with a bale's own tokenizer."""

from functools import cached_property
from typing import Any

from tokbale import _native
from tokbale.errors import Error
from tokbale.storage.stored_bale import StoredBale
from tokbale.tokenizer import stored
from tokbale.tokenizer.engine import Engine

_MOST_KEPT = 4
# A word that goes before and after a text, because tokenizers treat the edges of one differently.
_NEIGHBOUR = "a"


class Decoding:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @cached_property
    def spellings(self) -> _native.Spellings:
        return _native.Spellings(self.engine.vocabulary)

    def read_back(self, text: str) -> str | None:
        """What `text` decodes as, if it stood within a document that was packed.

        None if the tokenizer has no tokens for a part of it.
        """
        before, after = ("" if edge.isspace() else " " for edge in (text[0], text[-1]))
        surrounded = self._round_trip(f"{_NEIGHBOUR}{before}{text}{after}{_NEIGHBOUR}") or ""
        # A tokenizer may put a space of its own at the start.
        surrounded = surrounded.removeprefix(" ")
        if not (surrounded.startswith(_NEIGHBOUR) and surrounded.endswith(_NEIGHBOUR)):
            return self._round_trip(text)
        return surrounded[1:-1].removeprefix(before).removesuffix(after)

    def _round_trip(self, text: str) -> str | None:
        ids = self._encoded(text)
        if ids is None or self._unknown_id() in ids:
            return None
        return self.spellings.decode(ids)

    def _encoded(self, text: str) -> list[int] | None:
        engine = self.engine
        if engine.native is None:
            [ids] = engine.encode_slowly([text])
            return None if isinstance(ids, str) else ids
        try:
            tokens, _ = engine.native.encode([text])
        except Error:
            return None
        return list(tokens.view(engine.dtype).tolist())

    def _unknown_id(self) -> int | None:
        model = self.engine.settings["model"]
        token = model.get("unk_token")
        return self.engine.vocabulary.id_of(token) if token else model.get("unk_id")


# By the hash of their file and whether they parse special tokens, since loading one takes far
# longer than decoding a document.
_loaded: dict[tuple[str, bool], Decoding] = {}


def decoding_of(bale: StoredBale) -> Decoding:
    key = bale.manifest.tokenizer.sha256, bale.manifest.settings.parses_special
    decoding = _loaded.get(key)
    if decoding is None:
        if len(_loaded) >= _MOST_KEPT:
            _loaded.clear()
        decoding = _loaded[key] = Decoding(stored.engine_of(bale))
    return decoding


def tokenizer_of(bale: StoredBale) -> Any:
    """The bale's tokenizer, as an object of the `tokenizers` library."""
    return decoding_of(bale).engine.python


def decode(bale: StoredBale, ids: list[int]) -> str:
    text: str = tokenizer_of(bale).decode(ids, skip_special_tokens=False)
    return text
