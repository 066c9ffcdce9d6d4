"""Encoding on its own, without a bale."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokbale.errors import ArgumentError, DataError
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import TokenizerFile, find
from tokbale.tokenizer.side_files import SideFiles


class Encoder:
    """Turns texts into the ids that `pack` would store, without markers. It pickles.

    `tokenizer` is a path, a Hub name, or a `tokenizers` or `transformers` tokenizer.
    """

    def __init__(self, tokenizer: Any, *, parse_special: bool = False) -> None:
        self._engine = Engine(find(tokenizer), parse_special)
        self._engine.load()

    def __getstate__(self) -> tuple[str, bytes, bool, dict[str, bytes | None]]:
        file = self._engine.file
        # The configs that have been read say which EOS a data set made with this one is to use.
        return file.name, file.content, self._engine.parse_special, file.beside.contents

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        name, content, parse_special, *configs = state
        beside = SideFiles(name, dict(*configs).get)
        self._engine = Engine(TokenizerFile(name, content, beside), parse_special)

    @property
    def vocab_size(self) -> int:
        """One more than the largest id."""
        return self._engine.vocab_size

    def encode(self, texts: Iterable[str]) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """All ids end to end, and offsets into them with one more entry than there are texts."""
        listed = None if isinstance(texts, str) else list(texts)
        if listed is None or not all(isinstance(text, str) for text in listed):
            raise ArgumentError("encode takes a list of strings")
        if self._engine.native is None:
            return self._encode_slowly(listed)
        try:
            tokens, offsets = self._engine.native.encode(listed)
        except UnicodeEncodeError as error:
            raise DataError(f"text {listed.index(error.object)} holds a lone surrogate") from None
        return tokens.view(self._engine.dtype), offsets

    def _encode_slowly(self, texts: list[str]) -> tuple[NDArray[Any], NDArray[np.int64]]:
        encoded = self._engine.encode_slowly(texts)
        for number, ids in enumerate(encoded):
            if isinstance(ids, str):
                raise DataError(f"text {number} cannot be encoded: {ids}")
        tokens = np.fromiter(chain.from_iterable(encoded), self._engine.dtype)
        return tokens, np.cumsum([0, *map(len, encoded)], dtype=np.int64)


def engine_of(encoder: Encoder) -> Engine:
    return encoder._engine
