"""Tokens and markers that lie outside `tokenizer.json` are those of the real `AutoTokenizer`."""

import json
import os
import pickle
import shutil
from functools import cache
from pathlib import Path

import pytest
import tokbale
from huggingface_hub import hf_hub_download
from support import cli, ids_of, oracle, pack, real_texts, write
from tokbale import ArgumentError, Encoder, Texts, TokbaleWarning, TokenizerError
from tokenizers import Regex, Tokenizer, models, processors, trainers
from tokenizers import pre_tokenizers as pre

CONFIG, MAP = "tokenizer_config.json", "special_tokens_map.json"
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}


def auto(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


def with_files(files):
    for name, content in files.items():
        write(f"tok/{name}", content if isinstance(content, str) else json.dumps(content))
    return "tok"


def folder(config=None, others=None, processor=None):
    """`?`, `a`, `b` and `</s>` are words of the model, and `<old>` is its only special token."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2, "</s>": 3}, unk_token="?"))
    tokenizer.pre_tokenizer, tokenizer.post_processor = pre.Whitespace(), processor
    tokenizer.add_special_tokens(["<old>"])
    files = {"tokenizer.json": tokenizer.to_str(pretty=True), CONFIG: GENERIC | (config or {})}
    return with_files(files | (others or {}))


def by_id(**tokens):
    listed = {"4": {"content": "<old>", "special": True, "normalized": False}}
    return {"added_tokens_decoder": listed | {id[1:]: token for id, token in tokens.items()}}


END, THINK = {"content": "<end>", "special": True}, {"content": "<think>"}
DECLARATIONS = {
    "by id": ({"eos_token": "<end>", **by_id(_5=END, _6=THINK)}, {}),
    "out of order": ({"eos_token": "<end>", **by_id(_6=END, _5=THINK | {"lstrip": True})}, {}),
    "special by its role": ({"eos_token": "<think>", **by_id(_5=THINK)}, {}),
    "by role": ({"pad_token": "<pad>", "eos_token": "<end>", "bos_token": "<s>"}, {}),
    "as an object": (
        {"eos_token": {"__type": "AddedToken", "content": "<end>", "rstrip": True}},
        {},
    ),
    "in the model": ({"eos_token": "</s>", **by_id(_2={"content": "b"})}, {}),
    "additional beside roles": (
        {
            "additional_special_tokens": ["<s>"],
            "extra_special_tokens": {"image_token": "<think>"},
            "eos_token": "<end>",
        },
        {},
    ),
    "additional": ({"additional_special_tokens": ["<think>", "<s>"], "eos_token": "<end>"}, {}),
    "extra": ({"extra_special_tokens": ["<think>"], "eos_token": "<end>", "x_token": "<s>"}, {}),
    "extra by role": ({"extra_special_tokens": {"x_token": "<s>"}, "eos_token": "<end>"}, {}),
    "in the map": ({}, {MAP: {"eos_token": {"content": "<end>"}, "pad_token": "<pad>"}}),
    "listed in the map": (
        {"eos_token": "<end>"},
        {MAP: {"additional_special_tokens": ["<think>", "<s>"]}},
    ),
    "in added_tokens.json": (
        {"eos_token": "<end>"},
        {"added_tokens.json": {"<think>": 6, "<end>": 5}},
    ),
    "older files do not count": (
        {"eos_token": "<end>", **by_id(_5=END)},
        {MAP: {"eos_token": "<s>"}, "added_tokens.json": {"<think>": 6}},
    ),
}


@pytest.mark.parametrize("parse_special", [False, True])
@pytest.mark.parametrize("case", DECLARATIONS)
def test_declared_tokens_have_autotokenizers_ids(case, parse_special):
    path, text = folder(*DECLARATIONS[case]), "a <think> b<end> abba </s> <s><pad> <old>"
    expected = auto(path)
    ids = expected.encode(text, add_special_tokens=False, split_special_tokens=not parse_special)
    bale = pack(Texts([text]), tokenizer=path, parse_special=parse_special)
    assert ids_of(bale["train"]) == [[*ids, expected.eos_token_id]]
    assert bale.vocab_size == len(expected)
    assert bale.pad == (expected.pad_token_id or expected.eos_token_id)
    assert Encoder(path, parse_special=parse_special).encode([text])[0].tolist() == ids
    # The bale's own file needs no config to give those ids.
    assert oracle(bale.path / "tokenizer.json", parse_special)(text) == ids


def test_a_bale_with_added_tokens_shows_them_and_serves_as_the_tokenizer():
    bale = pack(Texts(["a <think> b"]), tokenizer=folder(*DECLARATIONS["by id"]))
    assert ids_of(bale["train"]) == [[1, 6, 2, 5]]
    assert "a <think> b" in cli("show", bale.path, "--doc", 0).stdout
    assert pack(Texts(["a <think> b"]), tokenizer=bale.path).fingerprint == bale.fingerprint


@pytest.mark.parametrize("config", [{"eos_token": "</s>"}, by_id(), {"unk_token": ""}])
def test_a_file_that_lacks_no_token_keeps_its_bytes(config):
    bale = pack(Texts(["a"]), tokenizer=folder(config))
    assert (bale.path / "tokenizer.json").read_bytes() == Path("tok/tokenizer.json").read_bytes()


@pytest.mark.parametrize(
    ("name", "markers"),
    [
        ("openai-community/gpt2", (None, 50256, 50256)),
        ("FacebookAI/xlm-roberta-base", (0, 2, 1)),
        ("google-t5/t5-small", (None, 1, 0)),
        ("google-bert/bert-base-uncased", (101, 102, 0)),
    ],
)
def test_ordinary_tokenizers_keep_their_bytes(name, markers):
    bale = pack(Texts(["a"]), tokenizer=name, parse_special=True)
    assert (bale.bos, bale.eos, bale.pad) == markers
    original = Path(hf_hub_download(name, "tokenizer.json"))
    assert (bale.path / "tokenizer.json").read_bytes() == original.read_bytes()


def test_a_pickled_encoder_keeps_the_added_tokens_and_the_eos():
    from tokbale.torch import TextDataset

    encoder = pickle.loads(pickle.dumps(Encoder(folder(*DECLARATIONS["by id"]))))
    dataset = TextDataset(Texts(["a <think> b"]), encoder, 4)
    assert next(iter(dataset))["input_ids"].tolist() == [1, 6, 2, 5]


def test_a_token_that_cannot_have_its_declared_id_is_a_warning():
    path = folder({"eos_token": "<end>", **by_id(_9=END)})
    with pytest.warns(TokbaleWarning, match="gives '<end>' the id 9, but it gets 5"):
        assert pack(Texts(["a"]), tokenizer=path).eos == auto(path).eos_token_id


@pytest.mark.parametrize(
    "config",
    [
        {"added_tokens_decoder": {"five": END}},
        {"added_tokens_decoder": {"5": "<end>"}},
        {"added_tokens_decoder": [END]},
        {"eos_token": {"content": "<end>", "lstrip": "yes"}},
        {"eos_token": "\ud800"},
    ],
)
def test_a_token_that_is_declared_wrongly_is_refused(config):
    with pytest.raises(TokenizerError, match="tok: its config files declare a token wrongly"):
        Encoder(folder(config))


def closing(token, id):
    return processors.TemplateProcessing(single=f"$A {token}", special_tokens=[(token, id)])


@pytest.mark.parametrize(
    ("arguments", "warning", "eos"),
    [
        (({}, {"config.json": {"eos_token_id": 50256}}), "config.json gives 50256 as EOS", 4),
        ((by_id(), {MAP: {"eos_token": "<end>"}}), "map.json gives '<end>' as EOS", 4),
        (({"eos_token": "<old>"}, {MAP: {"eos_token": "</s>"}}), "config.json names <old>", 3),
        (({"eos_token": "<old>"}, {}, closing("</s>", 3)), "ends a text with </s>", 4),
    ],
)
def test_no_configured_eos_is_passed_over_silently(arguments, warning, eos):
    path = folder(*arguments)
    with pytest.warns(TokbaleWarning, match=warning):
        assert pack(Texts(["a"]), tokenizer=path).eos == eos
    assert pack(Texts(["a"]), tokenizer=path, eos="b").eos == 2


@pytest.mark.parametrize("name", [CONFIG, MAP, "config.json"])
@pytest.mark.parametrize(
    "content", ['{"eos_token": "</s>",}', "[]", "", "version https://git-lfs.github.com/spec/v1\n"]
)
def test_a_config_that_cannot_be_read_is_not_taken_for_absent(name, content):
    path = folder(others={name: content})
    refusal = pytest.raises(TokenizerError, match=f"its {name} may name the EOS.*--eos")
    with pytest.warns(TokbaleWarning, match=name), refusal:
        pack(Texts(["a"]), tokenizer=path)
    with pytest.warns(TokbaleWarning, match=name):
        assert pack(Texts(["a"]), tokenizer=path, eos="</s>").eos == 3


def test_nor_is_a_link_to_nothing():
    path = folder()
    os.symlink("../blobs/lost", "tok/config.json")
    with pytest.warns(TokbaleWarning), pytest.raises(TokenizerError, match="is a broken link"):
        pack(Texts(["a"]), tokenizer=path)


def test_a_bos_that_only_the_config_asks_for_is_a_warning():
    path = folder({"add_bos_token": True, "bos_token": "<s>", "eos_token": "</s>"})
    with pytest.warns(TokbaleWarning, match="Say --bos '<s>' or --bos none"):
        assert ids_of(pack(Texts(["a"]), tokenizer=path)["train"]) == [[*auto(path).encode("a"), 3]]
    assert ids_of(pack(Texts(["a"]), tokenizer=path, bos="<s>")["train"]) == [[5, 1, 3]]


@pytest.mark.parametrize(
    ("processor", "markers"),
    [
        (processors.BertProcessing(("</s>", 3), ("b", 2)), (2, 3)),
        (processors.Sequence([processors.ByteLevel(), closing("</s>", 3)]), (None, 3)),
        (
            processors.TemplateProcessing("$A </s> b", special_tokens=[("</s>", 3), ("b", 2)]),
            (None, 3),
        ),
        (processors.TemplateProcessing("b $A", special_tokens=[("b", 2)]), (2, 4)),
    ],
)
def test_without_a_configured_eos_it_is_what_follows_the_text(processor, markers):
    bale = pack(Texts(["a"]), tokenizer=folder(processor=processor))
    assert (bale.bos, bale.eos) == markers


def test_a_declared_pad_token_does_not_become_the_eos():
    tokenizer = Tokenizer(models.WordLevel({"a": 0}, unk_token="a"))
    path = with_files({"tokenizer.json": tokenizer.to_str(), CONFIG: {"pad_token": "<pad>"}})
    with pytest.raises(ArgumentError, match="names no EOS"):
        pack(Texts(["a"]), tokenizer=path)


TEXTS = [*real_texts(40), "e\u0301 12345 I'LL <think>x<|endoftext|> <mask></s>"]


@cache
def trained_bpe(pattern=None):
    tokenizer = Tokenizer(models.BPE())
    steps = [pre.Split(Regex(pattern), "isolated")] if pattern else []
    byte_level = pre.ByteLevel(add_prefix_space=False, use_regex=not pattern)
    tokenizer.pre_tokenizer = pre.Sequence([*steps, byte_level])
    trainer = trainers.BpeTrainer(
        vocab_size=800,
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<|endoftext|>"],
        initial_alphabet=pre.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([*real_texts(200), "12345 " * 50], trainer)
    return tokenizer.model


def pair(files, pattern=None, prefix=None):
    os.makedirs("tok", exist_ok=True)
    trained_bpe(pattern).save("tok", prefix)
    return with_files(files)


def of_class(name, **settings):
    return {CONFIG: {"tokenizer_class": name, **settings}}


@pytest.mark.parametrize(
    "files",
    [
        of_class("GPT2Tokenizer"),
        of_class("GPT2TokenizerFast", add_prefix_space=True),
        of_class("GPT2Tokenizer", add_bos_token=True, bos_token="</s>", eos_token="</s>"),
        of_class("CodeGenTokenizer") | {"added_tokens.json": {"<think>": 800}},
        of_class("RobertaTokenizer"),
        of_class("BartTokenizer"),
        of_class("Qwen2Tokenizer", eos_token="<end>", added_tokens_decoder={800: END, 801: THINK}),
        {"config.json": {"model_type": "gpt_neo"}},
        {"config.json": {"model_type": "longformer"}},
        {"config.json": {"model_type": "qwen3"}},
    ],
    ids=lambda files: json.dumps(next(iter(files.values())))[:60],
)
def test_a_vocabulary_with_merges_gives_autotokenizers_ids(files):
    expected = auto(pair(files))
    bale = pack(Texts(TEXTS), tokenizer="tok", parse_special=True)
    closed = [
        ids if expected.sep_token else [*ids, expected.eos_token_id]
        for ids in expected(TEXTS)["input_ids"]
    ]
    assert ids_of(bale["train"]) == closed
    assert bale.vocab_size == len(expected)
    stored = Tokenizer.from_file(str(bale.path / "tokenizer.json"))
    assert [each.ids for each in stored.encode_batch(TEXTS)] == expected(TEXTS)["input_ids"]
    assert auto(bale.path)(TEXTS)["input_ids"] == expected(TEXTS)["input_ids"]


def test_gpt2s_own_two_files_are_enough():
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(hf_hub_download("openai-community/gpt2", name), f"gpt2-{name}")
    expected = ids_of(pack(Texts(TEXTS), tokenizer="openai-community/gpt2")["train"])
    assert ids_of(pack(Texts(TEXTS), tokenizer="gpt2-vocab.json")["train"]) == expected


def test_either_file_stands_for_both_however_they_are_spelled():
    expected = pack(Texts(TEXTS), tokenizer=pair({}), eos="</s>").fingerprint
    write("tok/merges.txt", Path("tok/merges.txt").read_bytes().replace(b"\n", b"\r\n"))
    vocab = json.loads(Path("tok/vocab.json").read_bytes())
    write("tok/vocab.json", json.dumps(vocab, sort_keys=True, indent=1))
    for path in ("tok/vocab.json", "tok/merges.txt"):
        assert pack(Texts(TEXTS), tokenizer=path, eos="</s>").fingerprint == expected


@pytest.mark.parametrize(
    ("files", "pattern", "message"),
    [
        (of_class("CLIPTokenizer"), None, "how CLIPTokenizer splits text.*save_pretrained"),
        ({}, r"[^\s\w]?\w+|\s+|.", "not made by GPT-2's way of splitting"),
        ({"vocab.json": {"a": 0}, "merges.txt": ""}, None, "not made by GPT-2's way"),
        ({"vocab.json": "[]"}, None, "its vocab.json does not map tokens to ids"),
        ({"vocab.json": {"a": -1}}, None, "out of range"),
        ({"merges.txt": "#version: 0.2\na b 7\n"}, None, "its merges.txt, line 2"),
        ({"merges.txt": "no such\n"}, None, "cannot be loaded"),
    ],
)
def test_a_doubtful_or_broken_pair_is_refused(files, pattern, message):
    with pytest.raises(TokenizerError, match=message):
        Encoder(pair(files, pattern))


def test_robertas_two_files_do_not_get_gpt2s_marker():
    for name in ("vocab.json", "merges.txt"):
        write(f"tok/{name}", Path(hf_hub_download("FacebookAI/roberta-base", name)).read_bytes())
    with pytest.raises(ArgumentError, match="names no EOS"):
        pack(Texts(["a"]), tokenizer="tok")


def test_a_credential_in_the_config_does_not_reach_the_bale():
    tokenizer = folder({"eos_token": "</s>", "use_auth_token": "hf_dummysecret"})
    bale = pack(Texts(["a"]), tokenizer=tokenizer)
    assert not any(b"dummysecret" in path.read_bytes() for path in bale.path.iterdir())


def test_a_bale_from_before_the_declared_tokens_says_so():
    source = write("a.txt", "a")
    pack(source, "bale", tokenizer=folder())
    with pytest.raises(tokbale.FolderError, match="without the tokens that the tokenizer's config"):
        pack(source, "bale", tokenizer=folder({"pad_token": "<pad>"}))


def test_half_a_pair_is_refused():
    os.remove(f"{pair({})}/merges.txt")
    with pytest.raises(TokenizerError, match="must lie side by side"):
        Encoder("tok/vocab.json")


@pytest.mark.parametrize("name", ["tokenizer.model", "spiece.model", "cl100k_base.tiktoken"])
def test_other_formats_are_refused_with_the_way_to_convert_them(name):
    for path in (write(f"tok/{name}", b"\n\x0e\n\x05<unk>"), "tok"):
        with pytest.raises(tokbale.TokenizerError, match=f"{name}: .*save_pretrained"):
            Encoder(path)
