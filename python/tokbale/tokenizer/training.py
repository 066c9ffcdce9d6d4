"""Makes a byte-level BPE of counted words. Rust merges, and `tokenizers` spells the file."""

import re
from typing import Any

from tokbale import _native
from tokbale.errors import ArgumentError, Error, warn
from tokbale.format.names import OWN_TOKENS, UNK
from tokbale.format.settings import GPT2_PATTERN, PackSettings
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter, plural, some

# GPT-2's is left to the ByteLevel step. GPT-4's is spelt as in Llama 3's tokenizer.
_NAMED_PATTERNS = {
    "gpt4": r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
}
_NAME = re.compile(r"[A-Za-z][\w.-]*")


def least_vocab_size(extra_tokens: list[str]) -> int:
    return 256 + len(OWN_TOKENS) + len(extra_tokens)


def is_own_regex(pattern: str) -> bool:
    return pattern != GPT2_PATTERN and pattern not in _NAMED_PATTERNS


def word_finder(pattern: str) -> _native.WordFinder:
    """Refuses a pattern that is not sound."""
    # As a regex, a name such as `o200k` would be valid, and divide nothing.
    if is_own_regex(pattern) and _NAME.fullmatch(pattern):
        raise ArgumentError(f"--pattern takes gpt2, gpt4 or a regex, not the name {pattern!r}")
    content = _tokenizer(pattern, {UNK: 0}, []).to_str().encode()
    try:
        return _native.WordFinder(content)
    except Error as error:
        raise ArgumentError(
            f"--pattern '{pattern}' cannot be trained with: the Rust engine refuses it ({error})"
        ) from None


def train(counts: _native.WordCounts, settings: PackSettings, reporter: Reporter) -> bytes:
    """The `tokenizer.json` that these words give. It uses them up."""
    size, special = settings.train_tokenizer, [*OWN_TOKENS, *settings.special_tokens]
    assert size
    supervisor = Supervisor()
    reporter.begin("merging", size, counted="token")
    tokens, joined = supervisor.run(
        lambda: counts.learn(special, size, supervisor.control), reporter.tick
    )
    reporter.clear()
    merges = [(tokens[left], tokens[right]) for left, right in joined]
    _warn_of_shared_ids(special, merges)
    tokenizer = _tokenizer(settings.pattern, {token: id for id, token in enumerate(tokens)}, merges)
    tokenizer.add_special_tokens(special)
    content: str = tokenizer.to_str(pretty=True)
    return content.encode()


def _tokenizer(pattern: str, vocabulary: dict[str, int], merges: list[tuple[str, str]]) -> Any:
    from tokenizers import Tokenizer, decoders, models

    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token=UNK))
    tokenizer.pre_tokenizer = _pre_tokenizer(pattern)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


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


def _warn_of_shared_ids(special: list[str], merges: list[tuple[str, str]]) -> None:
    from tokenizers.pre_tokenizers import ByteLevel

    ordinary = {*ByteLevel.alphabet(), *map("".join, merges)}
    if shared := [repr(token) for token in special if token in ordinary]:
        warn(
            f"plain text will give the id of {plural(len(shared), 'special token')}, since an "
            f"ordinary token is spelt the same: {some(shared)}"
        )
