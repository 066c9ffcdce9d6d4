"""`train-tokenizer` as a command: what it reads, what it says, and the folder that it writes."""

import os
import random
import re
import shutil
import signal
import string
import subprocess
import sys
import warnings
from itertools import count
from pathlib import Path

import pytest
import tokbale
from support import (
    cli,
    command,
    contents,
    jsonl,
    pack,
    real_texts,
    run,
    status_if_killed_after,
    texts_of,
    write,
    write_jsonl,
)
from test_cli import on_a_terminal
from test_memory import CAPPED
from test_training import saved, train, trained_by_hand
from tokbale import ArgumentError, DataError, FolderError, Texts
from tokbale.support.terminal import Reporter
from transformers import AutoTokenizer


@pytest.mark.parametrize("pattern", ["gpt2", "gpt4", r"\p{L}+"])
def test_the_folder_loads_with_its_markers_and_gives_a_packs_ids(pattern):
    texts = [*real_texts(200), "x =  1 , größer 😀 12345\r\n"]
    source = write_jsonl("a.jsonl", texts)
    flags = ["--vocab-size=1k", "--pattern", pattern, "--special-token", "<|user|>"]
    said = cli("train-tokenizer", source, "-o", "own", *flags, "--split=test=0.1").stderr
    assert re.fullmatch(
        r"trained own: .*B/s\n  1,000 tokens from 1\d\d documents\n"
        r"  read 201 documents, dropped none, held out \d+\n",
        said,
    )
    tokenizer, bale = AutoTokenizer.from_pretrained("own"), pack(source, tokenizer="own")
    markers = (tokenizer.pad_token_id, tokenizer.bos_token_id, tokenizer.eos_token_id)
    assert markers == (bale.pad, bale.bos, bale.eos) == (0, 2, 3)
    assert (len(tokenizer), tokenizer.encode("<|user|>")) == (1000, [4])
    for text, ids in zip(texts, bale["train"], strict=True):
        assert tokenizer.encode(text) == ids[1:-1].tolist()
        assert tokenizer.decode(ids, skip_special_tokens=True) == text


@pytest.mark.parametrize(
    "options",
    [
        {"where": "score>=2", "min_chars": 80, "strip": True},
        {"dedup": True, "split": {"test": 0.3}},
        {"holdout": {"validation,test": "held.txt"}, "lines": True, "max_docs": 70},
        {"transform": lambda text: None if "def " in text else text.upper(), "field": "body"},
    ],
)
def test_it_trains_on_what_a_pack_would_keep_in_train(options):
    texts, field = real_texts(200), options.get("field", "text")
    write_jsonl("a.jsonl", [{field: text, "score": n % 4} for n, text in enumerate(texts * 2)])
    write("held.txt", "zzqq zzqq zzqq zzqq\n" * 50 + " ".join(texts[0].split()))
    kept = texts_of(pack("a.jsonl", **options)["train"])
    assert 0 < len(kept) < 400
    assert saved(train("a.jsonl", 500, **options)) == trained_by_hand(kept, 500)


def test_a_limit_ends_an_endless_source():
    folder = train(Texts(f"text {number}" for number in count()), 270, max_docs=500)
    assert saved(folder) == trained_by_hand([f"text {number}" for number in range(500)], 270)


DOUBTFUL = {
    "skipped 2 bad records": ("a.jsonl", jsonl(["abab"]) + "{\n{}\n", {"on_error": "skip"}),
    "no record that was read has": ("a.jsonl", jsonl(["abab"]), {"where": "not lang=de"}),
    "the sources ran out": ("a.jsonl", jsonl(["abab"]), {"max_docs": 5}),
    "looks like lines of JSON": ("a.txt", "#\n" + jsonl(["abab", "b", "c"]), {}),
    "say --separator": ("a.txt", "abab<|endoftext|>" * 3, {}),
    "never occurs": ("a.txt", "abab", {"separator": "---"}),
    "--chunk-bytes did nothing": ("a.jsonl", jsonl(["abab"]), {"chunk_bytes": 9}),
    "gave only 261 of the 300": ("a.txt", "abab", {"size": 300}),
}


@pytest.mark.parametrize("doubt", DOUBTFUL)
def test_it_warns_as_a_pack_does(doubt):
    name, content, options = DOUBTFUL[doubt]
    source, options = write(name, content), dict(options)
    size = options.pop("size", 261)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        train(source, size, **options)
        pack(source, train_tokenizer=size, **options)
    ours, packs = (str(warning.message) for warning in caught)
    assert doubt in ours
    assert ours == packs


def test_bad_data_and_bad_sizes_leave_nothing():
    source = write("a.jsonl", jsonl(["abab", " "]) + "{\n")
    with pytest.raises(DataError, match=r"a\.jsonl, line 3: broken JSON"):
        train(source, 300)
    with pytest.raises(DataError, match=r"no train documents.*1 blank, 1 error, 1 min_chars"):
        train(source, 300, on_error="skip", min_chars=5)
    for size in (None, 259, "many", 2**32):
        with pytest.raises(ArgumentError, match="the vocabulary size"):
            train(source, size)
    assert "--vocab-size" in cli("train-tokenizer", source, "-o", "own", status=2).stderr
    assert os.listdir() == ["a.jsonl"]


def test_its_own_folder_is_replaced_only_if_asked_and_is_never_a_source():
    write_jsonl("data/a.jsonl", real_texts(50))
    before = contents(train("data", 300, "data/own"))
    with pytest.raises(FolderError, match="Replace it with --overwrite"):
        train("data", 310, "data/own", overwrite=False)
    with pytest.raises(DataError):
        train(write("bad.jsonl", "{\n"), 310, "data/own")
    assert contents("data/own") == before
    assert saved(train("data", 310, "data/own")) == trained_by_hand(real_texts(50), 310)
    assert sorted(os.listdir("data")) == ["a.jsonl", "own"]


INTRUSIONS = {
    "another file": lambda: write("own/notes.txt", "mine"),
    "a folder": lambda: write("own/more/notes.txt", "mine"),
    "an edited config": lambda: write("own/tokenizer_config.json", "{}"),
    "no record": lambda: os.remove("own/.tokbale-tokenizer"),
    "a bale": lambda: shutil.rmtree("own") or pack("a.jsonl", "own"),
}


@pytest.mark.parametrize("intrusion", INTRUSIONS)
@pytest.mark.parametrize("is_meanwhile", [False, True])
def test_what_it_did_not_write_is_never_replaced(intrusion, is_meanwhile):
    def files():
        return {path: path.read_bytes() for path in Path("own").rglob("*") if path.is_file()}

    def texts():
        if is_meanwhile:
            INTRUSIONS[intrusion]()
            before.update(files())
        yield from real_texts(50)

    train(write_jsonl("a.jsonl", real_texts(50)), 300)
    before = {} if is_meanwhile else (INTRUSIONS[intrusion](), files())[1]
    with pytest.raises(FolderError, match="holds other things"):
        train(Texts(texts()), 310)
    assert files() == before


def test_a_change_of_directory_meanwhile_does_not_hide_what_it_did_not_write(monkeypatch):
    start = Path.cwd()

    def texts(intrude):
        monkeypatch.chdir(start / "elsewhere")
        if intrude:
            write(start / "own/notes.txt", "mine")
        yield from real_texts(50)

    os.mkdir("elsewhere")
    assert (train(Texts(texts(intrude=False)), 300) / "tokenizer.json").exists()
    monkeypatch.chdir(start)
    with pytest.raises(FolderError, match="holds other things"):
        train(Texts(texts(intrude=True)), 310)
    assert (start / "own/notes.txt").read_text() == "mine"


def test_a_kill_at_any_step_leaves_a_whole_folder_or_none():
    source = write_jsonl("a.jsonl", real_texts(50))
    new, old = contents(train(source, 310, "new")), contents(train(source, 300))
    code = "tokbale.train_tokenizer('a.jsonl', 'own', vocab_size=310, overwrite=True, quiet=True)"
    for steps in count():
        status = status_if_killed_after(steps, code)
        assert not Path("own").exists() or contents("own") in (old, new)
        if status == 0:
            break
        assert contents(train(source, 300)) == old
        assert sorted(os.listdir()) == ["a.jsonl", "new", "own"]
    assert (steps > 2, contents("own")) == (True, new)


def test_ctrl_c_while_counting_an_endless_pipe_leaves_nothing():
    arguments = command("train-tokenizer", "-", "-o", "own", "--vocab-size=300")
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(jsonl(real_texts(2000)).encode() * 4)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, b"interrupted\n")
    assert os.listdir() == []


def test_ctrl_c_stops_the_merging(monkeypatch):
    def interrupt(reporter, done, tokens):
        if reporter._label == "merging" and done:
            raise KeyboardInterrupt

    controls, make_control = [], tokbale._native.Control
    monkeypatch.setattr(
        tokbale._native, "Control", lambda: controls.append(make_control()) or controls[-1]
    )
    monkeypatch.setattr(Reporter, "tick", interrupt)
    monkeypatch.setattr("tokbale.support.supervisor._TICK_SECONDS", 0.001)
    word = "".join(random.Random(0).choices(string.ascii_letters, k=2_000_000))
    with pytest.raises(KeyboardInterrupt):
        train(Texts([word, word]), 500_000)
    assert 0 < controls[-1].progress()[0] < 500_000
    assert os.listdir() == []


def test_a_terminal_shows_the_counting():
    def feed(stdin, seen):
        if b"counting" in seen:
            stdin.close()
        else:
            stdin.write(jsonl(real_texts(2000)).encode())

    arguments = command("train-tokenizer", "-", "-o", "own", "--vocab-size=260", "--max-docs=1B")
    assert re.search(r"\rcounting [\d.]+ [kM]?B, \S+ \w?B/s", on_a_terminal(arguments, feed))


def test_the_bar_of_the_merging_counts_tokens(capsys, monkeypatch):
    monkeypatch.setattr("time.monotonic", iter([0, 0, 40]).__next__)
    reporter = Reporter(quiet=False)
    reporter.begin("merging", 32_768, counted="token")
    reporter.tick(8192, 0)
    said = capsys.readouterr().err
    assert re.fullmatch(r"merging  25% \|#+ +\| 8,192 tokens, 00:40\n", said)


def capped(megabytes, source, status):
    program = [sys.executable, "-c", "import tokenizers\n" + CAPPED, str(megabytes)]
    arguments = ["train-tokenizer", source, "-o", "own", "--vocab-size=500", "--threads=2"]
    return run([*program, *arguments], status, env={"MALLOC_ARENA_MAX": "1"}).stderr


if sys.platform == "linux":

    def test_memory_follows_the_distinct_words_and_its_lack_is_an_error():
        as_letters = str.maketrans(string.digits, "ghijklmnop")
        letters = random.Random(0).randbytes(20_000_000).hex().translate(as_letters)
        distinct = (letters[start : start + 4000] for start in range(0, len(letters), 4000))
        said = capped(120, write_jsonl("distinct.jsonl", distinct), status=1)
        assert (said, os.listdir()) == ("error: out of memory\n", ["distinct.jsonl"])
        repeated = jsonl(real_texts(2000))
        assert "trained own: 2" in capped(
            120, write("a.jsonl", repeated * (210_000_000 // len(repeated))), status=0
        )
