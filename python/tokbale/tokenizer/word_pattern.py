"""`--pattern`: how a trained tokenizer divides text into the words within which it merges."""

import re
from typing import Any

from tokbale import _native
from tokbale.errors import ArgumentError, Error, warn
from tokbale.format.names import UNK
from tokbale.format.settings import GPT2_PATTERN

# GPT-2's is left to the ByteLevel step. GPT-4's is spelt as in Llama 3's tokenizer.
_NAMED_PATTERNS = {
    "gpt4": r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
}
_NAME = re.compile(r"[A-Za-z][\w.-]*")
_ESCAPE = re.compile(r"\\[xo]\{\w+\}|\\.", re.DOTALL)
_COUNT_AND_PLUS = re.compile(r"(\{[\d,]+\})\+")
_DOUBLED_BACKSLASH = re.compile(r"\\\\[A-Za-z]")
# Even lines of prose are shorter than this.
_LONGEST_USUAL_WORD = 200


def check(pattern: str) -> None:
    """Refuses a regex that is not sound, and warns of one that seems meant for another reader."""
    if not _is_own_regex(pattern):
        return
    # As a regex, a name such as `o200k` would be valid, and divide nothing.
    if _NAME.fullmatch(pattern):
        raise ArgumentError(f"--pattern takes gpt2, gpt4 or a regex, not the name {pattern!r}")
    word_finder(pattern)
    if found := _COUNT_AND_PLUS.search(_ESCAPE.sub("_", pattern)):
        warn(
            f"--pattern has {found[0]}, which is possessive in tiktoken, but here repeats "
            f"{found[1]} without limit. For tiktoken's words, leave out the +"
        )
    if (found := _DOUBLED_BACKSLASH.search(pattern)) and set(_ESCAPE.findall(pattern)) == {r"\\"}:
        warn(
            f"--pattern has {found[0]}, which matches a backslash and a letter. If it was copied "
            "from JSON, write each backslash once"
        )


def warn_if_it_hardly_divided(pattern: str, counts: _native.WordCounts, documents: int) -> None:
    if not _is_own_regex(pattern):
        return
    if counts.words <= documents:
        warn(f"--pattern '{pattern}' divided no document, so each is one word")
    elif (average := counts.text_bytes // counts.words) > _LONGEST_USUAL_WORD:
        warn(f"--pattern '{pattern}' seldom matches: its words have {average:,} bytes on average")


def word_finder(pattern: str) -> _native.WordFinder:
    content = byte_level_bpe(pattern, {UNK: 0}, []).to_str().encode()
    try:
        return _native.WordFinder(content)
    except Error as error:
        raise ArgumentError(
            f"--pattern cannot be trained with: the Rust engine refuses it ({error}). "
            "Spell that part in another way, such as \\p{L} for [[:alpha:]], or [sS] for (?i)s"
        ) from None


def byte_level_bpe(pattern: str, vocabulary: dict[str, int], merges: list[tuple[str, str]]) -> Any:
    from tokenizers import Tokenizer, decoders, models

    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token=UNK))
    tokenizer.pre_tokenizer = _pre_tokenizer(pattern)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _is_own_regex(pattern: str) -> bool:
    return pattern != GPT2_PATTERN and pattern not in _NAMED_PATTERNS


def _pre_tokenizer(pattern: str) -> Any:
    from tokenizers import Regex
    from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split

    if pattern == GPT2_PATTERN:
        return ByteLevel(add_prefix_space=False)
    try:
        regex = Regex(_NAMED_PATTERNS.get(pattern, pattern))
    except Exception as error:
        raise ArgumentError(f"--pattern '{pattern}' is not a valid regex ({error})") from None
    # What lies between two matches is a word too, so no text is lost.
    return Sequence([Split(regex, "isolated"), ByteLevel(add_prefix_space=False, use_regex=False)])
