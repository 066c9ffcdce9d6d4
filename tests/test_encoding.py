"""Ids equal those of Python `tokenizers` 0.23."""

import pickle
import random
import unicodedata
from functools import cache

import pytest
import tokbale
import tokenizers
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TOKENIZER, ids_of, oracle, pack, real_texts, write
from tokbale import Encoder, Texts
from tokenizer_samples import (
    FRAGMENTS,
    HUB,
    PIPELINES,
    as_bytes,
    bert,
    changed,
    encoded,
    split,
    trained,
)
from tokenizers import AddedToken, Tokenizer, models, normalizers
from tokenizers import pre_tokenizers as pre

# Characters of Unicode 3.2: normalisers have newer tables here than in 0.23.
OLD_CHARACTERS = st.characters(exclude_categories=["Cs"]).filter(
    lambda c: unicodedata.ucd_3_2_0.category(c) != "Cn"
)
AWKWARD = st.lists(
    st.sampled_from(FRAGMENTS) | st.text(OLD_CHARACTERS, max_size=4), max_size=25
).map("".join)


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


@pytest.mark.parametrize("name", ["word piece", "word level"])
def test_a_word_with_a_nul_that_the_normaliser_keeps(name):
    tokenizer = bert() if name == "word piece" else trained(name)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre.WhitespaceSplit()
    words = [
        f"{word[:at]}{chr(0) * 3}{word[at:]}" for word in ("jogging", "the") for at in range(8)
    ]
    path, texts = write("nul.json", tokenizer.to_str()), [*words, "a\0 \0 b"]
    assert encoded(Encoder(path), texts) == list(map(oracle(path), texts))
