"""Every path takes `~`, and no URL is taken for a local folder."""

import os
import shutil
from pathlib import Path

import pytest
import tokbale
from support import TOKENIZER, cli, pack, pack_command, run, texts_of, write, write_jsonl
from tokbale import ArgumentError, Texts
from tokbale.support.files import local_path
from tokbale.torch import TextDataset


@pytest.fixture
def home(monkeypatch):
    home = write_jsonl("home/a.jsonl", ["one", "two"]).parent.absolute()
    write_jsonl("home/held.jsonl", ["held"])
    shutil.copy(TOKENIZER, home)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TOKBALE_CACHE", "~/cache")
    yield home
    assert os.listdir() == ["home"]


@pytest.mark.parametrize("spelled", [str, Path])
def test_the_library_takes_a_tilde(home, spelled):
    source, tokenizer = spelled("~/a.jsonl"), spelled("~/tokenizer.json")
    holdout = {"validation": spelled("~/held*")}
    assert (
        pack(source, spelled("~/bale"), tokenizer=tokenizer, holdout=holdout).path == home / "bale"
    )
    assert os.listdir(home / "cache/inputs")
    bale = tokbale.open(spelled("~/bale"), verify=True)
    assert texts_of(tokbale.Bale(spelled("~/bale"))["validation"]) == ["held"]
    assert bale.export(spelled("~/arrays"), "npy", seq_len=2) == home / "arrays"
    assert tokbale.load_arrays(spelled("~/arrays"))[0].keys() == {"train", "validation"}
    assert len(TextDataset(source, tokenizer, 8)) == 2
    assert tokbale.Encoder(tokenizer).vocab_size == bale.vocab_size


def test_the_command_line_takes_a_tilde_that_no_shell_has_expanded(home):
    cli("pack", "~/a.jsonl", "--holdout=test=~/held.jsonl", "--out=~/bale", "--tokenizer=~")
    cli("export", "~/bale", "--out=~/arrays", "--format=npy", "--seq-len=2")
    assert "ok" in cli("verify", "~/bale").stdout
    assert "ok" in cli("verify", "~/arrays").stdout
    assert "test" in cli("info", "~/bale").stdout
    assert "two" in cli("show", "~/bale", "--doc=1").stdout


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("file:///data/bale", "/data/bale"),
        (Path("file:///data/bale"), "/data/bale"),
        ("./s3://b/x", "s3:/b/x"),
        ("./~", "~"),
        ("~no-such-user/x", "~no-such-user/x"),
        ("run:1/bale", "run:1/bale"),
        (Path("trial:/bale"), "trial:/bale"),
        ("C://data", "C:/data"),
    ],
)
def test_what_is_a_local_path(given, meant):
    assert local_path(given) == Path(meant)


def test_a_file_url_is_local():
    url = f"file://{os.getcwd()}"
    pack(Texts(["a"]), f"{url}/bale")
    tokbale.open(f"{url}/bale").export(f"{url}/out", "megatron")
    assert sorted(os.listdir()) == ["bale", "out"]


@pytest.mark.parametrize(
    "url",
    ["s3://b/x", Path("s3://b/x"), "gs://b", "hf://datasets/a/b", "new+kind://b", "a::s3://b"],
)
def test_a_url_is_refused_as_a_folder_of_arrays(url):
    with pytest.raises(ArgumentError, match="it is a URL"):
        tokbale.load_arrays(url)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("new+kind://b", "not known"),
        ("http://me:secret@127.0.0.1:1/b", r"^http://127\.0\.0\.1:1/b: a web server cannot be"),
        ("hf://datasets/a/b", "only `tokbale copy` writes to the Hub"),
    ],
)
def test_a_url_that_takes_no_bale_is_refused(bale, url, advice, hub, monkeypatch):
    hub.stand_in_for_this_process(monkeypatch)
    for use in (
        lambda: pack(Texts(["a"]), url),
        lambda: pack(Texts(["a"]), url, append=True),
        lambda: tokbale.merge([bale], url),
        lambda: tokbale.import_tokens(bale["train"], url),
    ):
        with pytest.raises(ArgumentError, match=advice):
            use()
    assert os.listdir() == []


def test_a_local_folder_named_like_a_url_is_not_taken_for_it(bale):
    shutil.copytree(bale.path, "memory:/b/x")
    assert "there is no bale" in cli("info", "memory://b/x", status=1).stderr
    run(pack_command(write("a.txt", "a"), "-o", "memory://b/y"))
    assert os.listdir("memory:/b") == ["x"]
