"""Ids equal those of Python `tokenizers` 0.23."""

import json
import pickle
import random
import unicodedata
from functools import cache

import numpy as np
import pytest
import tokbale
import tokenizers
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TOKENIZER, ids_of, oracle, pack, real_texts, write
from tokbale import Encoder, Texts
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

HUB = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "EleutherAI/pythia-70m",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "google-bert/bert-base-uncased",
]
LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
FRAGMENTS = [
    *" \n\t\r\x00\x04\x0b\x1c\x7f\x85\xa0\xad\u0301\u0600\u093e",
    *"\u200b\u200d\u2028\u3000\ufeff\ufffd▁ĠΣİßſﬁ①²٣",
    *(
        "  ",
        "\r\n",
        " " * 30,
        "'s",
        "'LL",
        "'ſ",
        "123456",
        "e\u0301",
        " \u0301",
        "👩‍👩‍👧",
        "🇩🇪",
        "한국어",
        "\u1112\u1161",
    ),
    *(
        "日本語の文章",
        "Привет",
        "the",
        "self.value",
        "x" * 130,
        "-" * 40,
        "\U00040000",
        "ｶﾞ",
        "ΟΔΟΣ",
    ),
    *(
        "<|endoftext|>",
        "<s>",
        "</s>",
        "<unk>",
        "<mask>",
        "[SEP]",
        "[EOS]",
        "<extra_id_1>",
        "<tag>",
        "<0x41>",
    ),
]
# Characters of Unicode 3.2: normalisers have newer tables here than in 0.23.
OLD_CHARACTERS = st.characters(exclude_categories=["Cs"]).filter(
    lambda c: unicodedata.ucd_3_2_0.category(c) != "Cn"
)
AWKWARD = st.lists(
    st.sampled_from(FRAGMENTS) | st.text(OLD_CHARACTERS, max_size=4), max_size=25
).map("".join)


def as_bytes(*steps):
    return pre.Sequence([*steps, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def split(pattern, behavior="isolated", **options):
    return pre.Split(Regex(pattern), behavior, **options)


SPACES_TO_METASPACE = normalizers.Sequence(
    [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
)
FALLBACK = {"unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True}
AFFIXES = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
# The model, normaliser and pre-tokenizer of each small tokenizer trained here.
PIPELINES = {
    "llama-3": (lambda: models.BPE(ignore_merges=True), None, as_bytes(split(LLAMA_3))),
    "qwen": (models.BPE, normalizers.NFC(), as_bytes(split(LLAMA_3.replace("{1,3}", "")))),
    "llama-2": (lambda: models.BPE(**FALLBACK), SPACES_TO_METASPACE, None),
    "mistral": (
        lambda: models.BPE(**FALLBACK),
        None,
        pre.Metaspace(prepend_scheme="first", split=False),
    ),
    "gemma": (
        lambda: models.BPE(**FALLBACK),
        normalizers.Replace(" ", "▁"),
        pre.Split(" ", "merged_with_previous"),
    ),
    "metaspace words": (lambda: models.BPE(**FALLBACK), normalizers.NFKC(), pre.Metaspace()),
    "falcon": (
        models.BPE,
        None,
        pre.Sequence(
            [
                pre.Punctuation("contiguous"),
                pre.ByteLevel(add_prefix_space=False),
                pre.Digits(),
                split("[0-9][0-9][0-9]"),
            ]
        ),
    ),
    "custom regex": (models.BPE, None, as_bytes(split(r"^\w+|\p{Lu}\p{Ll}*|\d{2}|\s+(?=\S)|.$"))),
    "inverted regex": (models.BPE, None, as_bytes(split(r"\w+|[^\w\s]", "removed", invert=True))),
    "prefix space": (models.BPE, None, pre.ByteLevel(add_prefix_space=True)),
    "characters": (
        lambda: models.BPE(unk_token="<unk>"),
        normalizers.Lowercase(),
        pre.Whitespace(),
    ),
    "affixes": (
        lambda: models.BPE(unk_token="<unk>", fuse_unk=True, **AFFIXES),
        normalizers.NFKD(),
        pre.WhitespaceSplit(),
    ),
    "no unknown": (models.BPE, None, pre.Sequence([pre.Punctuation(), pre.Digits()])),
    "unigram": (models.Unigram, normalizers.NFKC(), pre.Metaspace()),
    "converted": (models.BPE, SPACES_TO_METASPACE, pre.Sequence([pre.Metaspace(split=False)])),
    "word level": (lambda: models.WordLevel(unk_token="<unk>"), None, pre.Whitespace()),
}


def trained(name):
    model, normalizer, pre_tokenizer = PIPELINES[name]
    tokenizer = Tokenizer(model())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    options = {
        "vocab_size": 900,
        "special_tokens": ["<unk>", "<s>", "</s>"],
        "show_progress": False,
    }
    if name == "unigram":
        trainer = trainers.UnigramTrainer(**options, unk_token="<unk>")
    elif name == "word level":
        trainer = trainers.WordLevelTrainer(**options)
    else:
        alphabet = pre.ByteLevel.alphabet() if "ByteLevel" in repr(pre_tokenizer) else []
        trainer = trainers.BpeTrainer(
            **options, initial_alphabet=alphabet, **(AFFIXES if name == "affixes" else {})
        )
    tokenizer.train_from_iterator([*real_texts(300), *FRAGMENTS[::2] * 3], trainer)
    content = json.loads(tokenizer.to_str())
    if content["model"].get("byte_fallback"):
        vocab = content["model"]["vocab"]
        vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
    tokenizer = Tokenizer.from_str(json.dumps(content))
    tokenizer.add_tokens([AddedToken("<tag>", normalized=False, lstrip=True)])
    return tokenizer


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    @cache
    def load(name, parse_special):
        if name in HUB:
            path = hf_hub_download(name, "tokenizer.json")
        else:
            path = write(
                tmp_path_factory.mktemp("tokenizer") / "trained.json", trained(name).to_str()
            )
        return Encoder(path, parse_special=parse_special), oracle(path, parse_special)

    return load


def encoded(encoder, texts):
    tokens, offsets = encoder.encode(texts)
    return ids_of(np.split(tokens, offsets[1:-1]))


def test_the_oracle_is_the_promised_version():
    assert tokenizers.__version__.startswith("0.23.")


@pytest.mark.parametrize("name", [*HUB, *PIPELINES])
def test_real_text(both, name):
    encoder, expected = both(name, False)
    texts = [*real_texts(1500), " ".join(FRAGMENTS), "".join(FRAGMENTS), ""]
    assert encoded(encoder, texts) == list(map(expected, texts))


@pytest.mark.parametrize("name", [*HUB, *PIPELINES])
@settings(max_examples=150)
@given(text=AWKWARD)
def test_awkward_unicode(both, name, text):
    encoder, expected = both(name, False)
    assert encoded(encoder, [text, text]) == [expected(text)] * 2


@pytest.mark.parametrize("name", [HUB[0], HUB[2], HUB[3], HUB[5], HUB[6], "llama-2", "mistral"])
@settings(max_examples=100)
@given(text=AWKWARD)
def test_parsed_special_tokens(both, name, text):
    encoder, expected = both(name, True)
    assert encoded(encoder, [text]) == [expected(text)]


@pytest.mark.parametrize("name", [HUB[5], HUB[6], "qwen", "llama-2", "affixes", "unigram"])
def test_a_word_that_is_normalised_in_several_pieces(both, name):
    encoder, expected = both(name, False)
    parts = [part for part in FRAGMENTS if not set(part) & set(" \n\t") and len(part) < 9]
    text = "".join(random.Random(0).choices(parts, k=150_000))
    assert len(text.encode()) > 2 * 2**18
    assert encoded(encoder, [text]) == [expected(text)]


def changed(change):
    tokenizer = Tokenizer.from_file(str(TOKENIZER))
    change(tokenizer)
    return write("changed.json", tokenizer.to_str())


def test_text_with_an_added_tokens_digest_stays_text(both):
    """The engine takes these fourteen bytes for Pythia's run of 23 spaces."""
    encoder, expected = both(HUB[2], False)
    assert encoded(encoder, ["   lbjjfnimhkc"]) == [expected("   lbjjfnimhkc")]


@settings(max_examples=200)
@given(
    tokens=st.dictionaries(
        st.text("<a ", min_size=1, max_size=3),
        st.fixed_dictionaries(dict.fromkeys(["special", "normalized", "lstrip"], st.booleans())),
        max_size=5,
    ),
    texts=st.lists(st.text("<aA \n\u3000>", max_size=20), min_size=5),
    parse_special=st.booleans(),
)
def test_added_tokens_that_overlap(tokens, texts, parse_special):
    def change(tokenizer):
        tokenizer.normalizer = normalizers.Lowercase()
        strips = not any(text.startswith(" ") for text in tokens)
        tokenizer.add_tokens(
            [
                AddedToken(text, **flags, rstrip=strips and len(text) == 2)
                for text, flags in tokens.items()
            ]
        )

    path = changed(change)
    found = encoded(Encoder(path, parse_special=parse_special), texts)
    assert found == list(map(oracle(path, parse_special), texts))


def test_stored_truncation_and_padding_are_switched_off():
    path = changed(
        lambda tokenizer: (tokenizer.enable_truncation(4), tokenizer.enable_padding(length=500))
    )
    text = "a text of more than four tokens"
    assert ids_of(pack(Texts([text]), tokenizer=path)["train"]) == [[2, *oracle()(text), 3]]


def test_a_post_processors_markers_are_not_doubled_and_eos_keeps_bos():
    template = processors.TemplateProcessing(
        single="[UNK] $A [EOS]", special_tokens=[("[UNK]", 1), ("[EOS]", 3)]
    )
    path = changed(lambda tokenizer: setattr(tokenizer, "post_processor", template))
    for options in ({}, {"eos": "[EOS]"}):
        assert ids_of(pack(Texts(["hi"]), tokenizer=path, **options)["train"]) == [
            [1, *oracle()("hi"), 3]
        ]
    assert ids_of(pack(Texts(["hi"]), tokenizer=path, bos=None, eos=None)["train"]) == [
        oracle()("hi")
    ]


def test_special_text_stays_text_unless_asked():
    assert pack(Texts(["a[EOS]b"]))["train"][0].tolist().count(3) == 1
    assert pack(Texts(["a[EOS]b"]), parse_special=True)["train"][0].tolist().count(3) == 2


def test_a_marker_made_by_the_model_is_counted():
    with pytest.warns(tokbale.TokbaleWarning, match="out of the text of 1 document"):
        pack(Texts(["strike </s> out", "plain"]), tokenizer="google-t5/t5-small")


@pytest.mark.parametrize(("largest", "dtype"), [(65_535, "uint16"), (65_536, "uint32")])
def test_dtype_follows_the_largest_id_added_tokens_included(largest, dtype):
    tokenizer = Tokenizer(models.WordLevel({f"w{id}": id for id in range(largest)}, unk_token="w0"))
    tokenizer.pre_tokenizer = pre.WhitespaceSplit()
    tokenizer.add_special_tokens(["<end>"])
    bale = pack(Texts([f"w{largest - 1} w7"]), tokenizer=tokenizer)
    assert (bale.dtype, bale.vocab_size) == (dtype, largest + 1)
    assert ids_of(bale["train"]) == [[largest - 1, 7, largest]]
    bale.verify()


def test_dropout_is_switched_off_with_a_notice():
    path = changed(lambda tokenizer: setattr(tokenizer.model, "dropout", 0.9))
    with pytest.warns(tokbale.TokbaleWarning, match="dropout is switched off"):
        encoder = Encoder(path)
    assert encoded(encoder, real_texts(20)) == list(map(oracle(), real_texts(20)))


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ("pre_tokenizer", pre.Sequence([pre.Digits(), pre.ByteLevel(add_prefix_space=True)])),
        ("normalizer", normalizers.Replace(Regex("^ +"), "")),
    ],
)
def test_a_refused_tokenizer_goes_through_python_with_a_notice(part, value):
    path, texts = changed(lambda tokenizer: setattr(tokenizer, part, value)), real_texts(50)
    with pytest.warns(tokbale.TokbaleWarning, match="runs through Python tokenizers"):
        bale, encoder = pack(Texts(texts), tokenizer=path, bos=None, eos=None), Encoder(path)
    assert ids_of(bale["train"]) == encoded(encoder, texts) == list(map(oracle(path), texts))


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        "{}",
        '{"model": {"vocab": {}}}',
        '{"model": {"type": "Magic", "vocab": {"a": 0}}}',
        '{"model": {"type": "BPE", "vocab": {"a": 0}, "merges": [["a", "b"]]}}',
    ],
)
def test_a_tokenizer_that_nothing_loads_is_a_clear_error(content):
    with pytest.raises(tokbale.TokenizerError, match=r"broken\.json"):
        pack(Texts(["a"]), tokenizer=write("broken.json", content), eos=None)


def test_a_regex_that_gives_up_is_a_bad_record():
    path = changed(
        lambda tokenizer: setattr(tokenizer, "pre_tokenizer", as_bytes(split(r"((a|aa)+)\1b")))
    )
    with pytest.raises(tokbale.DataError, match=r"line 2: .*split pattern failed"):
        pack(Texts(["fine", "a" * 200 + "cb"]), tokenizer=path)


def test_so_is_one_that_gives_up_in_python():
    steps = pre.Sequence([pre.ByteLevel(), split(r"((a|aa)+)\1b")])
    path = changed(lambda tokenizer: setattr(tokenizer, "pre_tokenizer", steps))
    refusal = pytest.raises(tokbale.DataError, match=r"line 2: .*retry-limit")
    with pytest.warns(tokbale.TokbaleWarning, match="runs through Python"), refusal:
        pack(Texts(["fine", "a" * 200 + "cb"]), tokenizer=path)


@pytest.mark.parametrize(
    ("name", "markers"),
    [
        (HUB[0], (None, 50256, 50256)),
        (HUB[2], (None, 0, 0)),
        (HUB[3], (0, 2, 1)),
        (HUB[5], (None, 1, 0)),
        (HUB[6], (101, 102, 0)),
    ],
)
def test_default_markers(name, markers):
    bale = pack(Texts(["a"]), tokenizer=name)
    assert (bale.bos, bale.eos, bale.pad) == markers


def test_doubtful_markers():
    with pytest.warns(tokbale.TokbaleWarning, match=r"chat marker <\|im_end\|>"):
        pack(Texts(["a"]), tokenizer=HUB[1])
    with pytest.raises(ValueError, match=r"names no EOS.*</s>"):
        pack(Texts(["a"]), tokenizer=trained("qwen"))
    with pytest.raises(ValueError, match="has no '<nope>'"):
        pack(Texts(["a"]), eos="<nope>")


def test_encoder_pickles_and_refuses_what_is_not_text():
    encoder = pickle.loads(pickle.dumps(Encoder(TOKENIZER)))
    assert encoded(encoder, ["one", ""]) == [oracle()("one"), []]
    assert encoder.encode([])[1].tolist() == [0]
    for bad in ("one string", [b"bytes"], ["fine", "\ud800"]):
        with pytest.raises(tokbale.Error):
            encoder.encode(bad)


@pytest.mark.parametrize(
    "name", [HUB[0], HUB[1], HUB[5], "custom regex", "inverted regex", "no unknown"]
)
def test_every_character_splits_as_in_the_oracle(both, name):
    """All that this Python knows, which is older than Unicode 17."""
    encoder, expected = both(name, False)
    known = [
        chr(code)
        for code in range(0x20000)
        if unicodedata.category(chr(code)) not in ("Cn", "Cs", "Co", "Lo")
    ]
    texts = [
        "".join(f"a{character}'s 1{character}e " for character in known[at : at + 50])
        for at in range(0, len(known), 50)
    ]
    assert encoded(encoder, texts) == list(map(expected, texts))


def test_bert_has_the_oracles_punctuation(both):
    encoder, expected = both(HUB[6], False)
    assert encoded(encoder, ["a\u061db a\u166db"]) == [expected("a\u061db a\u166db")]


@pytest.mark.parametrize("case", ["metaspace after strip", "rstrip", "single word"])
def test_corners_where_the_engine_differs_go_through_python(case):
    tokenizer = trained("mistral")
    if case == "metaspace after strip":
        tokenizer.normalizer = normalizers.Strip()
    else:
        tokens = [
            AddedToken(
                "<x>", normalized=False, rstrip=case == "rstrip", single_word=case == "single word"
            )
        ]
        tokenizer.add_tokens([*tokens, AddedToken("\n", normalized=False)])
    path, texts = write("corner.json", tokenizer.to_str()), [" (a", "<x>\n", "a<x> <x>"]
    with pytest.warns(tokbale.TokbaleWarning, match="runs through Python"):
        assert encoded(Encoder(path), texts) == list(map(oracle(path), texts))


def bert():
    return Tokenizer.from_file(hf_hub_download(HUB[6], "tokenizer.json"))


def test_a_token_whose_normal_form_starts_with_what_another_strips_goes_through_python():
    tokenizer = bert()
    tokenizer.add_tokens([AddedToken("中文", rstrip=True)])
    path, texts = write("corner.json", tokenizer.to_str()), ["中文中文", "a 中文 中文b"]
    with pytest.warns(tokbale.TokbaleWarning, match="strips the start.* runs through Python"):
        assert encoded(Encoder(path), texts) == list(map(oracle(path), texts))


@pytest.mark.parametrize("name", ["word piece", "word level"])
def test_a_word_with_a_nul_that_the_normaliser_keeps(name):
    tokenizer = bert() if name == "word piece" else trained(name)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre.WhitespaceSplit()
    words = [
        f"{word[:at]}{chr(0) * 3}{word[at:]}" for word in ("jogging", "the") for at in range(8)
    ]
    path, texts = write("nul.json", tokenizer.to_str()), [*words, "a\0 \0 b"]
    assert encoded(Encoder(path), texts) == list(map(oracle(path), texts))


@pytest.mark.parametrize("change", ["nul", "no limit"])
def test_a_word_piece_model_that_the_engine_cannot_hold_goes_through_python(change):
    content = json.loads(bert().to_str()) | {"normalizer": None}
    model = content["model"]
    if change == "nul":
        model["vocab"]["a\0"] = len(model["vocab"])
    else:
        model["max_input_chars_per_word"] = 10**15
    path, texts = write("corner.json", json.dumps(content)), ["a\0 a", "jogging" * 30]
    with pytest.warns(tokbale.TokbaleWarning, match="runs through Python"):
        assert encoded(Encoder(path), texts) == list(map(oracle(path), texts))
