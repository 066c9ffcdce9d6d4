"""Whole processes that train a byte-level BPE. All must find the same merges."""

import json
import pickle
import random
import string
import sys
from pathlib import Path

import corpora
from processes import Measure, peers_python, race, ratio, remove, run, tokbale_command
from tokenizers import pre_tokenizers

HERE = Path(__file__).resolve().parent
VOCAB_SIZE = 32_768
ROUNDS = 3


def training_command(paths, out, *options):
    size = f"--vocab-size={VOCAB_SIZE}"
    return tokbale_command("train-tokenizer", *paths, "-o", out, size, "--quiet", *options)


def merges_in(out):
    """As pairs of bytes, from a tokenizer.json, its folder, or gigatoken's pickle."""
    content = (out / "tokenizer.json" if out.is_dir() else out).read_bytes()
    if not content.startswith(b"{"):
        return pickle.loads(content)
    # ByteLevel spells the printable bytes as themselves, and the others in order from U+0100 on.
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    printable = [ord(letter) for letter in letters if ord(letter) < 256]
    byte_of = dict(zip(letters, printable + sorted({*range(256)} - {*printable}), strict=True))
    return [
        tuple(bytes(map(byte_of.get, token)) for token in merge)
        for merge in json.loads(content)["model"]["merges"]
    ]


def test_against_the_peers(folder, report):
    prose, out = corpora.corpus("prose"), folder / "out"
    peers = {
        "tokenizers 0.23": [sys.executable, HERE / "peers/train_with_tokenizers.py"],
        "gigatoken": [peers_python(), HERE / "peers/train_with_gigatoken.py"],
    }
    commands = {
        "train-tokenizer": training_command([prose], out),
        "pack --train-tokenizer": tokbale_command(
            "pack", prose, "-o", out, f"--train-tokenizer={VOCAB_SIZE}", "--quiet"
        ),
        **{name: [*script, VOCAB_SIZE, out, prose] for name, script in peers.items()},
    }
    # This also brings the corpus into memory. The peers are too slow to be warmed up each.
    remove(out)
    run(commands["train-tokenizer"])
    expected = merges_in(out)
    runs = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            remove(out)
            runs[name].append(run(command))
            assert merges_in(out) == expected, name
    found = {
        name: Measure([seconds for seconds, _ in each], max(peak for _, peak in each), "")
        for name, each in runs.items()
    }
    for name, measure in found.items():
        report(
            f"{VOCAB_SIZE:,} tokens from the prose with {name}: {measure.median:.2f} s, "
            f"{ratio(measure, found['train-tokenizer']):.1f} times train-tokenizer's time, "
            f"{measure.peak_mb:.0f} MB"
        )


def test_what_text_and_threads_cost(folder, report):
    prose, out = corpora.corpus("prose"), folder / "out"
    repeated, mixed, whole = (folder / f"{name}.txt" for name in ("repeated", "mixed", "whole"))
    repeated.write_text("a" * 300_000)
    mixed.write_text("".join(random.Random(0).choices(string.ascii_lowercase, k=300_000)))
    with prose.open("rb") as lines, whole.open("w", encoding="utf-8") as file:
        file.writelines(json.loads(line)["text"] + "\n" for line in lines)
    commands = {
        "the prose, --pattern gpt4": training_command([prose], out, "--pattern=gpt4"),
        "the prose, 64 threads": training_command([prose], out, "--threads=64"),
        "the prose ten times over": training_command([prose] * 10, out),
        "the prose as one document": training_command([whole], out),
        "all corpora": training_command(corpora.all_corpora(), out),
        "one letter 300,000 times": training_command([repeated], out),
        # Only a word that occurs twice has enough pairs to fill the vocabulary.
        "one word of 300,000 random letters, twice": training_command([mixed] * 2, out),
    }
    for name, measure in race(commands, out, ROUNDS).items():
        report(f"train-tokenizer on {name}: {measure.median:.2f} s, {measure.peak_mb:.0f} MB")
