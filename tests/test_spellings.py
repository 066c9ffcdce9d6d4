"""How lengths and shares may be written, and what is said of a misspelt name."""

import json
from decimal import Decimal

import pytest
import tokbale
from support import TOKENIZER, contents, pack, real_texts, write_jsonl
from tokbale import ArgumentError, Curriculum, Stage
from tokbale.cli import main
from tokbale.cli.arguments import parser
from tokbale.format.rows import checked_seq_len
from tokbale.packing.options import checked_settings
from tokbale.torch import Loader, TextDataset


@pytest.fixture
def said(capsys):
    """Runs a command in this process, and gives all that it printed."""

    def run(*words, status=0):
        assert main(list(map(str, words))) == status
        return "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("text", "length"),
    [
        *[("32k", 32768), ("32K", 32768), ("1.5k", 1536), ("0.5k", 512), ("1024k", 2**20)],
        # As `int` reads them, which the first release's flags did.
        *[("2048", 2048), ("2_048", 2048), (" +8 ", 8), ("008", 8)],
    ],
)
def test_k_is_1024_in_a_length(text, length):
    assert checked_seq_len(text) == length


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("1M", "write 1024k"),
        *[(text, "32k for 32,768") for text in ("1.1k", "2.000", "2,048", "k", "", "-1", "8kb")],
        ("0k", "from 1 to"),
        ("131073k", "from 1 to 134217728"),
        (2048.5, "whole number"),
        (True, "whole number"),
    ],
)
def test_a_length_that_is_in_doubt_is_refused(given, message):
    with pytest.raises(ArgumentError, match=message):
        checked_seq_len(given)


def test_k_stays_1000_elsewhere():
    settings = checked_settings({"train_tokenizer": "32k", "max_docs": "32k", "unit_bytes": "32k"})
    assert settings.train_tokenizer == settings.max_docs["train"] == settings.unit_bytes == 32_000


def test_every_command_with_a_length_takes_k(bale, said):
    others = {
        "info": [],
        "show": ["--row=0"],
        "export": ["-o", "out", "--format=npy", "--overwrite"],
    }
    commands = parser().commands
    assert others.keys() == {name for name in commands if "--seq-len" in commands[name].flags()}
    for name, flags in others.items():
        short, full = (said(name, bale.path, *flags, "--seq-len", n) for n in ("2k", "2048"))
        assert short == full
        assert "takes no M" in said(name, bale.path, *flags, "--seq-len=1M", status=2)
    assert tokbale.load_arrays("out")[0]["train"].shape[1] == 2048


def test_every_keyword_for_a_length_takes_k(bale):
    pair = {"prompt": "a", "chosen": "b", "rejected": "c"}
    pairs = pack(tokbale.Texts([pair]), preference=True)["train"]

    def results(length):
        stage = Stage("s", {"b": bale}, tokens=5000, seq_len=length)
        for data in (
            bale["train"].rows(length, stride=length),
            pairs.pairs(length),
            Curriculum([stage], shift=True, disjoint=True),
            TextDataset(["text"], TOKENIZER, length),
        ):
            loader = Loader(data, 1)
            yield next(iter(loader))["input_ids"].tolist(), loader.state_dict()
        yield contents(bale.export(f"{length}", "bin", seq_len=length))

    assert list(results("1k")) == list(results(1024))


def test_a_percentage_is_the_very_float_of_its_fraction():
    for hundredths in range(1, 10_000, 3):
        percent = Decimal(hundredths) / 100
        split = checked_settings({"split": {"test": f"{percent}%"}}).split
        assert split == {"test": float(str(percent / 100))}


def test_a_percentage_gives_the_bale_of_its_fraction(said):
    write_jsonl("a.jsonl", real_texts(600))
    fraction = pack("a.jsonl", "fraction", split={"test": 0.007, "validation": 0.1})
    percent = pack("a.jsonl", "percent", split={"test": "0.7%", "validation": "10%"})
    flags = ["--tokenizer", TOKENIZER, "--split", "test=0.7%", "--split=validation=.1"]
    said("pack", "a.jsonl", "-o", "flags", *flags)
    assert contents(fraction.path) == contents(percent.path) == contents("flags")
    assert "up to date" in said("pack", "a.jsonl", "-o", "fraction", *flags)
    write_jsonl("b.jsonl", ["more"])
    said("pack", "b.jsonl", "-o", "fraction", "--append", *flags)
    assert tokbale.open("fraction").info()["read"] == 601


def test_the_validation_tail_takes_a_percentage(said):
    bale = pack(tokbale.Texts(real_texts(100)))
    said("export", bale.path, "-o", "percent", "--format=bin", "--seq-len=8", "--val-tail=7%")
    fraction = bale.export("fraction", "bin", seq_len=8, val_tail=0.07)
    assert contents("percent") == contents(fraction)
    assert json.loads((fraction / "meta.json").read_bytes())["val_tokens"] > 8


@pytest.mark.parametrize(
    ("share", "ending"),
    [
        (5, "write 5%. For a number of documents, give an ample share and --max-docs test=N"),
        ("1", "write 1%. For a number of documents, give an ample share and --max-docs test=N"),
        ("5000", "'5000'. For a number of documents, give an ample share and --max-docs test=N"),
        *[
            (share, f"such as 0.01 or 1%, not {share!r}")
            for share in (0, "0%", "100%", "-1%", "%", "1%%", "nan", "0,5%", "some", True, None)
        ],
    ],
)
def test_a_share_out_of_range_is_refused_with_advice(share, ending):
    with pytest.raises(ArgumentError, match="the share of test must be") as refusal:
        checked_settings({"split": {"test": share}})
    assert str(refusal.value).endswith(ending)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pak a", "no command 'pak'. Did you mean pack?"),
        ("train a", "Did you mean train-tokenizer?"),
        ("--verison", "Did you mean --version?"),
        ("--quiet pack a", "--quiet goes after the command"),
        ("pack a -o b --tokeniser t", "no flag --tokeniser. Did you mean --tokenizer?"),
        ("pack a -o b --tok t", "Did you mean --tokenizer or --tokenizer-docs?"),
        ("pack a -o b --deduplicate", "Did you mean --dedup?"),
        ("pack a -o b -overwrite", "Did you mean --overwrite?"),
        ("pack a -o b --special-tokens x", "Did you mean --special-token?"),
        ("pack a -o b --seq_len 8", "--seq-len is for: info, show, export"),
        ("pack a -o b --zzz", "no flag --zzz. See tokbale pack --help"),
        ("info a --seq_len=8", "no flag --seq_len. Did you mean --seq-len?"),
        # Each of these also leaves a required flag missing.
        ("pack a --output b", "Did you mean --out?"),
        ("export a -o b --fromat bin", "Did you mean --format?"),
        ("show a --docs 0", "Did you mean --doc?"),
        ("train-tokenizer a -o b --vocab_size 300", "Did you mean --vocab-size?"),
        ("export a --format megatorn", "not 'megatorn'. Did you mean megatron?"),
        ("show a --layout=best_fit", "Did you mean best-fit?"),
        ("pack a -o b --tokenizer t --format JSONL", "Did you mean jsonl?"),
        ("completion bsh", "Did you mean bash?"),
        ("export a -o b --format --shuffle", "--format: expected one argument"),
    ],
)
def test_a_misspelling_gets_a_suggestion(said, line, message):
    [error] = said(*line.split(), status=2).splitlines()
    assert message in error


def test_a_misspelt_flag_with_a_space_in_its_value_is_not_taken_for_a_source(said):
    assert "Did you mean --where?" in said("pack", "a", "--wher=a > 1", "-o", "b", status=2)


def test_what_only_looks_like_a_misspelling_passes(said):
    write_jsonl("a.jsonl", ["use --dedupe here"])
    said("pack", "a.jsonl", "-obale", "--tokenizer", TOKENIZER, "--cache-key=--key")
    assert "found 1 of 1" in said("search", "bale", "--", "--dedupe")
    assert "document 0" in said("show", "bale", "--doc", "-1")


def test_a_misspelt_keyword_gets_a_suggestion(bale):
    for call, meant in [
        (lambda: tokbale.pack("a", "b", tokeniser="t"), "tokenizer"),
        (lambda: tokbale.pack("a", "b", append=True, special_token="t"), "special_tokens"),
        (lambda: tokbale.train_tokenizer("a", "b", vocabsize=300), "vocab_size"),
        (lambda: tokbale.import_tokens("a", "b", d_type="int32"), "dtype"),
        (lambda: bale.export("b", "bin", seqlen=8), "seq_len"),
        (lambda: bale["train"].rows(seq_length=8), "seq_len"),
        (lambda: tokbale.open(bale.path, verfy=True), "verify"),
        (lambda: tokbale.mix({}, weight={}), "weights"),
        (lambda: Curriculum([], carryover=True), "carry_over"),
        (lambda: Loader([], batchsize=1), "batch_size"),
        (lambda: TextDataset([], TOKENIZER, seqlen=8), "seq_len"),
    ]:
        with pytest.raises(TypeError, match=rf"unexpected keyword .*\. Did you mean {meant}\?"):
            call()
    with pytest.raises(ArgumentError, match=r"Did you mean seq_len\?"):
        bale["train"].export("b", "bin", seqlen=8)
    with pytest.raises(TypeError, match=r"missing 1 required .* 'out'"):
        tokbale.pack("a", tokenizer="t")
