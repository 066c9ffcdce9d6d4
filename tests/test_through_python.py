"""Tokenizers that Rust refuses go through Python, with a notice and the same ids."""

import json

import pytest
import tokbale
from support import ids_of, oracle, pack, real_texts, write
from tokbale import Encoder, Texts
from tokenizer_samples import bert, changed, encoded, split, trained
from tokenizers import AddedToken, Regex, normalizers
from tokenizers import pre_tokenizers as pre


def assert_exact_through_python(path, texts, notice="runs through Python"):
    with pytest.warns(tokbale.TokbaleWarning, match=notice):
        assert encoded(Encoder(path), texts) == list(map(oracle(path), texts))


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


def test_a_regex_that_gives_up_in_python_is_a_bad_record():
    steps = pre.Sequence([pre.ByteLevel(), split(r"((a|aa)+)\1b")])
    path = changed(lambda tokenizer: setattr(tokenizer, "pre_tokenizer", steps))
    refusal = pytest.raises(tokbale.DataError, match=r"line 2: .*retry-limit")
    with pytest.warns(tokbale.TokbaleWarning, match="runs through Python"), refusal:
        pack(Texts(["fine", "a" * 200 + "cb"]), tokenizer=path)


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
    assert_exact_through_python(path, texts)


def test_a_token_whose_normal_form_starts_with_what_another_strips_goes_through_python():
    tokenizer = bert()
    tokenizer.add_tokens([AddedToken("中文", rstrip=True)])
    path, texts = write("corner.json", tokenizer.to_str()), ["中文中文", "a 中文 中文b"]
    assert_exact_through_python(path, texts, "strips the start.* runs through Python")


@pytest.mark.parametrize("change", ["nul", "no limit"])
def test_a_word_piece_model_that_the_engine_cannot_hold_goes_through_python(change):
    content = json.loads(bert().to_str()) | {"normalizer": None}
    model = content["model"]
    if change == "nul":
        model["vocab"]["a\0"] = len(model["vocab"])
    else:
        model["max_input_chars_per_word"] = 10**15
    path, texts = write("corner.json", json.dumps(content)), ["a\0 a", "jogging" * 30]
    assert_exact_through_python(path, texts)
