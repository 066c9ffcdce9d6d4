"""A loaded tokenizer: in Rust, or through Python `tokenizers` where the Rust engine refuses it."""

from functools import cached_property
from typing import Any

from tokbale import _native
from tokbale.errors import Error, TokenizerError, warn
from tokbale.format.values import Dtype, IdFormat
from tokbale.tokenizer.finding import Config, TokenizerFile


class Engine:
    def __init__(self, file: TokenizerFile, parse_special: bool = False) -> None:
        self.file, self.parse_special = file, parse_special
        self.sha256 = _native.sha256(file.content)
        try:
            self.vocabulary = _native.Vocabulary(file.content)
        except TokenizerError as error:
            is_pointer = file.content.startswith(b"version https://git-lfs")
            why = "it is a Git LFS pointer. Run `git lfs pull`" if is_pointer else error
            raise TokenizerError(f"{file.name}: it is not a tokenizer.json ({why})") from None
        described = self.vocabulary.describe()
        # The file without its added tokens, vocabulary and merges.
        self.settings: Config = described["settings"]
        self.special_tokens: list[str] = [
            token["content"] for token in described["added"] if token["special"]
        ]
        self.vocab_size: int = described["largest_id"] + 1
        self.dtype: Dtype = described["dtype"]
        self._refusal: str | None = None

    @cached_property
    def native(self) -> _native.Tokenizer | None:
        """None where `encode_slowly` must do the work."""
        try:
            return _native.Tokenizer(self.vocabulary, self.parse_special)
        except Error as error:
            self._refusal = str(error)
            return None

    def encoding(self, ids: IdFormat) -> _native.Encoding:
        """How a pack is to encode its documents."""
        return _native.Encoding(self.native or self.encode_slowly, ids)

    def load(self) -> None:
        """Make sure that one engine takes the tokenizer, and say what users should know of it."""
        if self.native is None:
            _ = self.python
            warn(
                f"{self.file.name}: the Rust engine refuses this tokenizer ({self._refusal}), "
                "so it runs through Python tokenizers: the same ids, far more slowly"
            )
        if self.settings["model"].get("dropout"):
            warn(f"{self.file.name}: its BPE dropout is switched off, so that ids are repeatable")

    @cached_property
    def python(self) -> Any:
        import tokenizers

        try:
            tokenizer = tokenizers.Tokenizer.from_str(self.file.content.decode("utf-8-sig"))
        except BaseException as error:
            # A panic in that library arrives as a BaseException.
            if isinstance(error, KeyboardInterrupt):
                raise
            raise TokenizerError(
                f"{self.file.name}: the tokenizer cannot be loaded ({error})"
            ) from None
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = not self.parse_special
        if self.settings["model"].get("dropout"):
            tokenizer.model.dropout = None
        return tokenizer

    def encode_slowly(self, texts: list[str]) -> list[list[int] | str]:
        """Each text's ids, or why it has none."""
        try:
            return [
                found.ids
                for found in self.python.encode_batch_fast(texts, add_special_tokens=False)
            ]
        except Exception as error:
            if len(texts) == 1:
                return [str(error)]
            return [self.encode_slowly([text])[0] for text in texts]
