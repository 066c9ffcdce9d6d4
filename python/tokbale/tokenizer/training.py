"""Makes a byte-level BPE of counted words. Rust merges, and `tokenizers` spells the file."""

from tokbale import _native
from tokbale.errors import warn
from tokbale.format.names import OWN_TOKENS
from tokbale.format.settings import PackSettings
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter, plural, some
from tokbale.tokenizer import word_pattern


def least_vocab_size(extra_tokens: list[str]) -> int:
    return 256 + len(OWN_TOKENS) + len(extra_tokens)


def train(
    counts: _native.WordCounts, documents: int, settings: PackSettings, reporter: Reporter
) -> bytes:
    """The `tokenizer.json` that the words of so many documents give. It uses them up."""
    size, special = settings.train_tokenizer, [*OWN_TOKENS, *settings.special_tokens]
    assert size
    reporter.clear()
    word_pattern.warn_if_it_hardly_divided(settings.pattern, counts, documents)
    supervisor = Supervisor()
    reporter.begin("merging", size, counted="token")
    tokens, joined = supervisor.run(
        lambda: counts.learn(special, size, supervisor.control), reporter.tick
    )
    reporter.clear()
    merges = [(tokens[left], tokens[right]) for left, right in joined]
    _warn_of_special_tokens(special, merges)
    vocabulary = {token: id for id, token in enumerate(tokens)}
    tokenizer = word_pattern.byte_level_bpe(settings.pattern, vocabulary, merges)
    tokenizer.add_special_tokens(special)
    content: str = tokenizer.to_str(pretty=True)
    return content.encode()


def _warn_of_special_tokens(special: list[str], merges: list[tuple[str, str]]) -> None:
    from tokenizers import decoders, pre_tokenizers

    ordinary = {*pre_tokenizers.ByteLevel.alphabet(), *map("".join, merges)}
    if shared := [repr(token) for token in special if token in ordinary]:
        warn(
            f"plain text will give the id of {plural(len(shared), 'special token')}, since an "
            f"ordinary token is spelt the same: {some(shared)}"
        )
    decode = decoders.ByteLevel().decode
    if garbled := [repr(token) for token in special if decode([token]) != token]:
        warn(
            f"decoding will garble {plural(len(garbled), 'special token')}, since it takes "
            f"accented Latin letters for bytes: {some(garbled)}"
        )
