"""A loaded tokenizer: in Rust, or through Python `tokenizers` where the Rust engine refuses it."""

from functools import cached_property
from typing import Any

from tokbale import _native
from tokbale.errors import Error, TokenizerError, warn
from tokbale.format.values import Dtype
from tokbale.tokenizer import declared
from tokbale.tokenizer.converting import MERGES, VOCAB
from tokbale.tokenizer.finding import TokenizerFile
from tokbale.tokenizer.side_files import Config, lfs_advice

# Unicode keeps these code points for a program's own use, out of any text.
_LEADING_TOKEN = "\ufdd0tokbale\ufdd1"


class Engine:
    def __init__(self, file: TokenizerFile, parse_special: bool = False) -> None:
        vocabulary = _parsed(file)
        described = vocabulary.describe()
        # Those that the file itself marks as special, whatever its config adds.
        self.own_special_tokens = _special_tokens(described)
        self.given_sha256 = _native.sha256(file.content)
        if lacking := _lacking(file, vocabulary, described, parse_special):
            file = file._replace(content=declared.with_tokens(file.name, file.content, lacking))
            vocabulary = _parsed(file)
            described = vocabulary.describe()
        self.file, self.parse_special, self.vocabulary = file, parse_special, vocabulary
        # With any tokens that only its config declares.
        self.sha256 = _native.sha256(file.content) if lacking else self.given_sha256
        # The file without its added tokens, vocabulary and merges.
        self.settings: Config = described["settings"]
        self.special_tokens = _special_tokens(described)
        self.added_tokens = frozenset(token["content"] for token in described["added"])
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
        return self._in_python(self.parse_special)

    @cached_property
    def _python_without_specials(self) -> Any:
        from tokenizers import AddedToken

        tokenizer = self._in_python(parse_special=False)
        tokenizer.add_tokens([AddedToken(_LEADING_TOKEN, normalized=False)])
        return tokenizer

    def _in_python(self, parse_special: bool) -> Any:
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
        tokenizer.encode_special_tokens = not parse_special
        if self.settings["model"].get("dropout"):
            tokenizer.model.dropout = None
        return tokenizer

    def encode_slowly(
        self, texts: list[str], has_specials: bool = True, is_first: bool = True
    ) -> list[list[int] | str]:
        """Each text's ids, or why it has none. Without `has_specials` none is parsed, and the texts
        are taken to follow a token unless they are first in their documents.
        """
        is_usual = has_specials or not self.parse_special
        tokenizer = self.python if is_usual else self._python_without_specials
        # Some tokenizers put a space before a text only where that starts its document.
        leading = [] if is_usual or is_first else [_LEADING_TOKEN]
        try:
            led = ["".join([*leading, text]) for text in texts]
            encodings = tokenizer.encode_batch_fast(led, add_special_tokens=False)
            return [found.ids[len(leading) :] for found in encodings]
        except BaseException as error:
            # A regex that gives up is a panic in that library, which is no Exception.
            if isinstance(error, KeyboardInterrupt | SystemExit):
                raise
            if len(texts) == 1:
                return [str(error)]
            return [self.encode_slowly([text], has_specials, is_first)[0] for text in texts]


def _parsed(file: TokenizerFile) -> _native.Vocabulary:
    try:
        return _native.Vocabulary(file.content)
    except TokenizerError as error:
        why = lfs_advice(file.content) or error
        if file.name.endswith((VOCAB, MERGES)):
            why = f"a {VOCAB} and a {MERGES} are read together, and must lie side by side"
        raise TokenizerError(f"{file.name}: it is not a tokenizer.json ({why})") from None


def _special_tokens(described: Config) -> list[str]:
    return [token["content"] for token in described["added"] if token["special"]]


def _lacking(
    file: TokenizerFile, vocabulary: _native.Vocabulary, described: Config, parse_special: bool
) -> list[declared.Token]:
    """The declared tokens without which an id would be wrong. Adding others would only give the
    same documents another fingerprint.
    """
    added = {token["content"] for token in described["added"]}

    def is_lacking(token: declared.Token) -> bool:
        if token.content in added:
            return False
        is_sought_in_text = parse_special or not token.special
        return is_sought_in_text or vocabulary.id_of(token.content) is None

    return list(filter(is_lacking, declared.tokens(file.name, file.beside)))
