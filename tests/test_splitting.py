"""Each splitter cuts every text where Python `tokenizers` 0.23 cuts it."""

import random
import sys
import unicodedata
from functools import cache
from itertools import groupby, pairwise

import pytest
import tokbale
from tokbale import Encoder, _native
from tokenizers import Regex, Tokenizer, models, normalizers
from tokenizers import pre_tokenizers as pre

WIDTHS = _native.vector_widths()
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


FALCON = [
    pre.Punctuation("contiguous"),
    pre.ByteLevel(add_prefix_space=False),
    pre.Digits(),
    *splits("[0-9][0-9][0-9]"),
]
DEEPSEEK_CODER = [
    *splits(r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", r"\s+$", "[\u0800-\u9fa5\uac00-\ud7ff]+"),
    pre.Digits(individual_digits=True),
]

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
    "qwen 3.5": splits(
        rf"{CONTRACTION}|[^\r\n\p{{L}}\p{{N}}]?[\p{{L}}\p{{M}}]+|\p{{N}}"
        rf"| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{SPACES}"
    ),
    "gpt-4": splits(
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}"
        r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
    ),
    "smollm2": [pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)],
    "deepseek coder": DEEPSEEK_CODER,
    "gemma": [pre.Split(" ", "merged_with_previous")],
    "bloom": splits(" ?[^(\\s|[.,!?…\u3002\uff0c\u3001\u0964\u06d4\u060c])]+"),
    "digits from the right": splits(r"\d{1,3}(?=(?:\d{3})*\b)", r"(?=(\d{3})+(?!\d))"),
    "where the last match ended": splits(r"\A\d{2}|\G\d{3}|a"),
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
    if not any(isinstance(step, pre.ByteLevel) for step in steps):
        steps = [*steps, pre.ByteLevel(add_prefix_space=False, use_regex=False)]
    tokenizer.pre_tokenizer = pre.Sequence(steps)
    return tokenizer


def cut_differently(tokenizer, texts):
    """With each width of vectors. The last is the usual one, so it stays chosen."""
    expected, different = [each.ids for each in tokenizer.encode_batch_fast(texts)], []
    for width in WIDTHS:
        _native.prefer_vectors(width)
        ids, offsets = Encoder(tokenizer).encode(texts)
        for text, theirs, (start, end) in zip(texts, expected, pairwise(offsets), strict=True):
            if ids[start:end].tolist() != theirs:
                different.append((width, text))
    return different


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


def mixtures(chance, count, kinds=KINDS, lengths=(1, 2, 4, 30, 70)):
    """Some runs are longer than the 64 bytes that a splitter takes at once."""
    texts = []
    for _ in range(count):
        runs = chance.choices(chance.sample(kinds, chance.randint(2, 7)), k=chance.randint(1, 50))
        texts.append("".join(run * chance.choices(lengths, [40, 5, 3, 1, 1])[0] for run in runs))
    return texts


@cache
def usual_mixtures():
    texts = mixtures(random.Random(1), 1500)
    # An automaton takes 4 KB at once, and words are handed on by the hundreds.
    return [*texts, *("".join(texts[at : at + 100]) for at in range(0, 300, 100))]


@pytest.mark.parametrize("name", [*SPLITTERS, *VARIANTS])
def test_mixtures_of_every_kind(name):
    steps = VARIANTS.get(name) or SPLITTERS[name]
    assert cut_differently(showing_boundaries(steps), usual_mixtures()) == []


BEHAVIORS = ["isolated", "removed", "contiguous", "merged_with_previous", "merged_with_next"]
CLASSES = ["a", "é", " ", r"\n", ".", "[a1]", "[^a]", r"\s", r"\w", r"\d", r"\p{L}", "(?i:A)"]
REPEATS = ["", "", "", "?", "*", "+", "{2}", "{1,3}", "{2}+", "??", "+?", "?+", "*+", "++"]
ANCHORS = ["^", "$", r"\A", r"\z", r"\b", r"\B", "(?<=a)", "(?<! )", "(?<=a|^)", "(?<=a1)"]


def random_pattern(chance, depth=2):
    def part():
        kind = chance.randrange(9 if depth else 6)
        if kind < 5:
            return chance.choice(CLASSES) + chance.choice(REPEATS)
        if kind == 5:
            return chance.choice(ANCHORS)
        opening = chance.choice(["(?=", "(?!", "(?:", "(?>"])
        return f"{opening}{random_pattern(chance, depth - 1)})"

    choices = range(chance.randint(1, 2))
    return "|".join("".join(part() for _ in range(chance.randint(1, 2))) for _ in choices)


def random_step(chance):
    behavior = chance.choice(BEHAVIORS)
    return chance.choice(
        [
            *[pre.Split(Regex(random_pattern(chance)), behavior, invert=chance.random() < 0.3)] * 8,
            pre.Split(chance.choice([" ", "a1", ".", "é"]), behavior, invert=chance.random() < 0.3),
            *splits(like_llama_3("{1,3}"), like_o200k()),
            pre.Punctuation(behavior),
            pre.Digits(individual_digits=chance.random() < 0.5),
            pre.Whitespace(),
        ]
    )


def test_random_sequences_of_steps():
    chance = random.Random(2)
    for _ in range(300):
        steps = [random_step(chance) for _ in range(chance.randint(1, 3))]
        texts = mixtures(chance, 10, "aaAé \n1.²", lengths=(1, 2, 3, 4, 9))
        assert cut_differently(showing_boundaries(steps), texts) == [], steps


@pytest.mark.parametrize(
    "pattern",
    [
        *("[[:alpha:]]+", "[[:punct:]]", r"\p{Graph}+", r"\p{Word}+", "[!--a]", "[a~~a]"),
        *("(?m).{1,9}", "a(?i)s|t", r"\d{2}?a", r"\xc3\xa9", r"\pL", r"\n\Z"),
        *("(?i)ss", "(?i:ß)", r"(?i)\p{Lu}"),
        *(r"(?:\d*|[a-z])+", "[]^]+", r"[^]\w]+", r"(?#[)\w+", "(?x) a #[", "a{,}", "a+?+", r"\G"),
    ],
)
def test_a_pattern_that_rust_reads_differently_goes_through_python(pattern):
    texts = mixtures(random.Random(3), 50, "aAsStßé1 \n-~$")
    with pytest.warns(tokbale.TokbaleWarning, match="differently.* runs through Python"):
        assert cut_differently(showing_boundaries(splits(pattern)), texts) == []


@pytest.mark.parametrize(
    "pattern",
    [r"(?i)'s|[a-k]+|\s+(?!\S)", r"\\pL|\x61\x{e9}?|\(?m:", r"[\--a]|[:a]|a{1,2}?|\p{^L}+"],
)
def test_one_that_only_looks_so_stays_in_rust(pattern):
    assert cut_differently(showing_boundaries(splits(pattern)), usual_mixtures()[:300]) == []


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


@pytest.mark.parametrize("pattern", ["[[:space:]]+", "(?i)ss", "a{1}{2}", r"\n\Z", "(?m)a.s"])
def test_so_does_one_that_rust_reads_differently(pattern):
    tokenizer = showing_boundaries([pre.Digits()])
    tokenizer.normalizer = normalizers.Replace(Regex(pattern), "_")
    with pytest.warns(tokbale.TokbaleWarning, match="differently.* runs through Python"):
        assert not cut_differently(tokenizer, mixtures(random.Random(4), 50, "aasSß \u3000\n"))


def test_a_plain_replace_pattern_stays_in_rust():
    tokenizer = showing_boundaries([pre.Digits()])
    tokenizer.normalizer = normalizers.Replace(Regex(r"\A +| +\z| {2,}"), "_")
    assert not cut_differently(tokenizer, [f" a{' ' * 1_100_000}b b\n c "])
