"""BPE on made-up vocabularies, with ranks, seams and words that trained ones seldom have."""

import json
import random
from itertools import pairwise

import numpy as np
import pytest
from support import ids_of, oracle, write
from tokbale import Encoder
from tokenizers import AddedToken, Tokenizer, models, normalizers
from tokenizers import pre_tokenizers as pre

REPLACE = normalizers.Replace(" ", "▁")
LEGACY = normalizers.Sequence([normalizers.Prepend("▁"), REPLACE])
# The normaliser and pre-tokenizer of each way in which SentencePiece's BPE is published.
FORMS = {
    "llama 2": (LEGACY, None),
    "mistral": (None, pre.Metaspace(prepend_scheme="first", split=False)),
    "always": (None, pre.Metaspace(prepend_scheme="always", split=False)),
    "never": (None, pre.Metaspace(prepend_scheme="never", split=False)),
    "words": (None, pre.Metaspace(prepend_scheme="first")),
    "both": (LEGACY, pre.Metaspace(prepend_scheme="first", split=False)),
    "gemma": (REPLACE, pre.Split(" ", "merged_with_previous")),
    "lower case": (normalizers.Sequence([normalizers.Lowercase(), LEGACY]), None),
    "real spaces": (None, None),
}
LETTERS = "▁▁abA1.\t\n é日"


def random_bpe(chance, letters, fallback=True):
    """Merges come in any order, and several may make one token."""
    tokens = list(dict.fromkeys(letters))
    merges = []
    for _ in range(chance.randrange(3, 120)):
        pair = chance.choice(tokens), chance.choice(tokens)
        if len("".join(pair)) < 9 and pair not in merges:
            merges.append(pair)
            tokens += ["".join(pair)] * ("".join(pair) not in tokens)
    if chance.random() < 0.5:
        chance.shuffle(merges)
    # Gemma has no such token for a byte that has one of its own.
    spelled = [byte for byte in range(256) if byte != ord("\t")]
    tokens += ["<unk>", *(f"<0x{byte:02X}>" for byte in spelled if fallback)]
    vocab = {token: id for id, token in enumerate(tokens)}
    options = {"fuse_unk": chance.random() < 0.5, "ignore_merges": chance.random() < 0.2}
    return models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=fallback, **options)


def assert_native_and_exact(tokenizer, texts, parse_special=False):
    """The notice that a tokenizer runs through Python would be an error here."""
    path = write("made.json", tokenizer.to_str())
    tokens, offsets = Encoder(path, parse_special=parse_special).encode(texts)
    expected = list(map(oracle(path, parse_special), texts))
    assert ids_of(np.split(tokens, offsets[1:-1])) == expected


@pytest.mark.parametrize("form", FORMS)
def test_sentencepiece_forms_also_with_added_tokens(form):
    chance = random.Random(form)
    for _ in range(40):
        tokenizer = Tokenizer(random_bpe(chance, LETTERS, fallback=chance.random() < 0.8))
        tokenizer.normalizer, tokenizer.pre_tokenizer = FORMS[form]
        added = chance.sample(["<t>", "ab", "b a", "1▁.", "日é"], chance.randrange(4))
        for text in added:
            flags = ["normalized", "normalized", "special", "lstrip", "rstrip"]
            chosen = dict.fromkeys(flags, False) | dict.fromkeys(chance.sample(flags, 2), True)
            tokenizer.add_tokens([AddedToken(text, **chosen)])
        parts = [*LETTERS, *added, " ", "  ", "?", "ж", "𝄞"]
        lengths = [*range(12), 63, 64, 65, 300, 2048, 5000]
        texts = ["".join(chance.choices(parts, k=length)) for length in lengths]
        assert_native_and_exact(tokenizer, texts, parse_special=chance.random() < 0.5)


def test_words_longer_than_any_window():
    chance = random.Random(0)
    for _ in range(40):
        letters = "abc"[: chance.randint(1, 3)]
        tokenizer = Tokenizer(random_bpe(chance, letters, fallback=False))
        lengths = [1021, 1022, 1023, 2047, 2048, 2049, 4097, 12_000]
        texts = ["".join(chance.choices(letters, k=length)) for length in lengths]
        assert_native_and_exact(tokenizer, [*texts, letters * 3000, f"?{letters * 3000}?"])


@pytest.mark.parametrize("length", [3000, 3001, 9000, 9001])
def test_a_word_whose_last_letter_decides_its_first_token(length):
    """Each pair ranks before the one on its left, so the letters pair off from the end."""
    word = "".join(chr(0x4E00 + place) for place in range(length))
    merges = list(pairwise(word))[::-1]
    vocab = {token: id for id, token in enumerate([*word, *map("".join, merges)])}
    assert_native_and_exact(Tokenizer(models.BPE(vocab, merges)), [word, word[:-1], word * 2])


def test_tokens_longer_than_a_window():
    runs = ["a" * 2**power for power in range(14)]
    vocab = {token: id for id, token in enumerate(runs)}
    model = models.BPE(vocab, [(run, run) for run in runs[:-1]])
    assert_native_and_exact(Tokenizer(model), ["a" * 50_001, "a" * 8192])


@pytest.mark.parametrize("spell", [list, " ".join])
def test_of_two_equal_merges_the_later_counts(spell):
    merges = [spell(pair) for pair in ("ab", "bc", "ab")]
    vocab = {"a": 0, "b": 1, "c": 2, "ab": 3, "bc": 4}
    path = write("twice.json", json.dumps({"model": {"vocab": vocab, "merges": merges}}))
    assert Encoder(path).encode(["abc"])[0].tolist() == oracle(path)("abc") == [0, 4]
