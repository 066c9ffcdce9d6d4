"""Each splitter cuts every text where Python `tokenizers` 0.23 cuts it."""

import random
import sys
import unicodedata
from functools import cache
from itertools import groupby, pairwise

import pytest
import tokbale
from tokbale import Encoder
from tokenizers import Regex, Tokenizer, models, normalizers
from tokenizers import pre_tokenizers as pre

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def like_llama_3(digits):
    return (
        rf"{CONTRACTION}|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}"
        rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"
    )


def like_o200k(suffix=CONTRACTION + "?", digits="{1,3}", tail="/", without=""):
    lead = r"[^\r\n\p{L}\p{N}]?"
    upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}" + without + "]"
    lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}" + without + "]"
    return (
        rf"{lead}{upper}*{lower}+{suffix}|{lead}{upper}+{lower}*{suffix}|\p{{N}}{digits}"
        rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n{tail}]*|{SPACES}"
    )


def splits(*patterns):
    return [pre.Split(Regex(pattern), "isolated") for pattern in patterns]


DEEPSEEK = splits(
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    (
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
        r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + SPACES
    ).replace(r"\r\n", "\r\n"),
)


SPLITTERS = {
    "gpt-2": [pre.ByteLevel(add_prefix_space=False)],
    "llama-3": splits(like_llama_3("{1,3}")),
    "o200k": splits(like_o200k()),
    "kimi": splits(r"[\p{Han}]+|" + like_o200k(tail="", without=r"&&[^\p{Han}]")),
    "deepseek": DEEPSEEK,
    "whitespace": [pre.Whitespace()],
    "bert": [pre.BertPreTokenizer()],
    "digits": [pre.Digits(individual_digits=True)],
    "scripts": [pre.UnicodeScripts()],
    "custom": splits(r"^\w+|(?i:'s)|\p{Lu}\p{Ll}*|\d{2}|[\p{P}\p{S}]+|\s+(?=\S)|.$"),
}
# These class characters as one of the above does, or not at all.
VARIANTS = {
    "qwen": splits(like_llama_3("")),
    "tekken": splits(like_o200k(suffix="", digits="")),
    "whitespace split": [pre.WhitespaceSplit()],
    "punctuation": [pre.Punctuation()],
    "two digits": splits(like_llama_3("{1,2}")),
    "any digits": splits(like_llama_3("+")),
    "inverted": [pre.Split(Regex(like_o200k()), "removed", invert=True)],
    "deepseek and more": [*DEEPSEEK, pre.Digits(individual_digits=True)],
    "digits first": [pre.Digits(), *splits(like_llama_3("{1,3}"))],
    "joined punctuation": [pre.Punctuation("contiguous")],
    "fixed length": [pre.FixedLength(3)],
    "delimiter": [pre.CharDelimiterSplit("a")],
}


def showing_boundaries(steps):
    """A tokenizer with an id for each byte, and another for the same byte inside a word."""
    alphabet = sorted(pre.ByteLevel.alphabet())
    tokens = [*alphabet, *("##" + byte for byte in alphabet)]
    vocab = {token: id for id, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocab, [], continuing_subword_prefix="##"))
    if not isinstance(steps[-1], pre.ByteLevel):
        steps = [*steps, pre.ByteLevel(add_prefix_space=False, use_regex=False)]
    tokenizer.pre_tokenizer = pre.Sequence(steps)
    return tokenizer


def cut_differently(tokenizer, texts):
    ids, offsets = Encoder(tokenizer).encode(texts)
    found = (ids[start:end].tolist() for start, end in pairwise(offsets))
    expected = tokenizer.encode_batch_fast(texts)
    return [
        text
        for text, ours, theirs in zip(texts, found, expected, strict=True)
        if ours != theirs.ids
    ]


def among_neighbours(character):
    return "a_a A_Aa1_1!_!'_a'_e'l_  _ \n_中_・_".replace("_", character)


@cache
def all_code_points():
    """Those to try one by one, and runs of the rest.

    A million are unassigned, for private use, or letters without case. A run of those is one word,
    so any that one side classes differently shows as a boundary. The ends of runs are tried alone.
    """
    alone, runs = [], []
    for category, group in groupby(map(chr, range(sys.maxunicode + 1)), unicodedata.category):
        members = "".join(group)
        if category in ("Cn", "Co", "Lo"):
            alone += {members[0], members[-1]}
            runs += [members[at : at + 256] for at in range(0, len(members), 256)]
        elif category != "Cs":
            alone += members
    assert len({*alone, *"".join(runs)}) == 0x110000 - 0x800
    return alone, runs


@pytest.mark.parametrize("name", SPLITTERS)
def test_every_code_point(name):
    alone, runs = all_code_points()
    texts = [*map(among_neighbours, alone), *(f"a{run}a" for run in runs)]
    assert cut_differently(showing_boundaries(SPLITTERS[name]), texts) == []


# One or two of each class that some splitter tells apart.
KINDS = [
    *"aAsStlLrev'''  \n\r\t/!1.$_\x00\x1cſ\u212aǅʰʕéÉ’中\u9fa6あア・ー゛々〇〡⺀⼀٣²Ⅷ€Ⓐ😀",
    *"\u3099\u3040\u3097\u3098\u0301\u093e\u20dd\u302a\u200d\xa0\u3000\x85\ue000",
    *"\U00040000\U00016fe2\U00016ff0",
]


@pytest.mark.parametrize("name", [*SPLITTERS, *VARIANTS])
def test_mixtures_of_every_kind(name):
    """Some runs are longer than the 64 bytes that a built-in splitter takes at once."""
    chance, texts = random.Random(1), []
    for _ in range(2000):
        kinds = chance.choices(chance.sample(KINDS, chance.randint(2, 7)), k=chance.randint(1, 50))
        lengths = chance.choices([1, 2, 4, 30, 70], [40, 5, 3, 1, 1], k=len(kinds))
        texts.append("".join(kind * length for kind, length in zip(kinds, lengths, strict=True)))
    steps = VARIANTS.get(name) or SPLITTERS[name]
    assert cut_differently(showing_boundaries(steps), texts) == []


@pytest.mark.parametrize(
    ("pattern", "run"),
    [
        (like_llama_3("{1,4}"), " "),
        (r"\p{L}{2,}(?=\d)|\s", "x"),
        # There is no match for a long way.
        (r"(?<=\d)(?=(\d{3})+(?!\d))", "x"),
    ],
    ids=["spaces", "letters", "gap"],
)
def test_a_custom_pattern_on_a_very_long_run(pattern, run):
    text = f"1234 and {run * 1_100_000}1234567 more"
    assert not cut_differently(showing_boundaries(splits(pattern)), [text])


def test_a_replace_pattern_that_could_give_up_goes_through_python():
    tokenizer = showing_boundaries([pre.Whitespace()])
    tokenizer.normalizer = normalizers.Replace(Regex(r" +(?=b)"), "_")
    with pytest.warns(tokbale.TokbaleWarning, match="runs through Python"):
        assert not cut_differently(tokenizer, [f"a{' ' * 1_100_000}b b"])


def test_one_that_cannot_stays_in_rust():
    tokenizer = showing_boundaries([pre.Digits()])
    tokenizer.normalizer = normalizers.Replace(Regex(r"\A +| +\z| {2,}"), "_")
    assert not cut_differently(tokenizer, [f" a{' ' * 1_100_000}b b\n c "])
