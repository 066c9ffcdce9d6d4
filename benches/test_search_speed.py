"""`tokbale search` as a whole process, with every hit printed."""

import json
import random
import sys
from pathlib import Path

import corpora
import pytest
import tokbale
from processes import race, ratio, tokbale_command

PEER = Path(__file__).with_name("peers") / "search_with_tokenizers.py"
COPIES = 10
TEXTS = {
    "an absent text": "a passage that is nowhere",
    "a rare text": "Free Software Foundation",
    "a common text": "the",
}


@pytest.fixture(scope="module")
def large(bale, folder):
    """Large enough that starting Python is not most of the time."""
    return tokbale.merge([bale] * COPIES, folder / "large", quiet=True)


def rate(bale, measure):
    tokens = bale["train"].tokens
    return f"{tokens / measure.median / 1e6:,.0f}M tokens a second ({tokens / 1e6:,.0f}M in all)"


@pytest.mark.parametrize("kind", TEXTS)
def test_search(large, folder, report, kind):
    command = tokbale_command("search", large.path, TEXTS[kind])
    found = race({"ours": command}, folder / "out", rounds=5)["ours"]
    hits = len(large["train"].search(TEXTS[kind]))
    report(f"search for {kind}, in {hits:,} documents: {rate(large, found)}")


def test_search_against_decoding(bale, folder, report):
    arguments = bale.path, TEXTS["a rare text"]
    commands = {
        "ours": tokbale_command("search", *arguments),
        "peer": [sys.executable, PEER, *arguments],
    }
    found = race(commands, folder / "out", rounds=3)
    report(
        f"search: {ratio(found['peer'], found['ours']):.0f} times as fast as decoding with "
        f"tokenizers, at {rate(bale, found['ours'])} and {rate(bale, found['peer'])}"
    )


def test_search_from_a_benchmark(bale, folder, report):
    """Some 2 million n-grams of real words in a random order, and 100 real documents."""
    chance, texts = random.Random(0), list(corpora.texts_of(corpora.corpus("prose")))
    words = " ".join(texts[:1000]).split()
    made_up = [" ".join(chance.choices(words, k=112)) for _ in range(20_000)]
    benchmark = folder / "benchmark.jsonl"
    lines = (json.dumps({"text": text}) for text in [*made_up, *chance.sample(texts, 100)])
    benchmark.write_text("\n".join(lines))
    command = tokbale_command("search", bale.path, "--from", benchmark)
    found = race({"ours": command}, folder / "out", rounds=3)["ours"]
    report(f"search --from 2 million n-grams: {rate(bale, found)}")
