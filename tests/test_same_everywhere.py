"""Every platform gives the ids, bytes and orders that x86-64 Linux gave.

The hashes are only that record. Other tests compare the same results with references.
"""

import hashlib
import json
import random
from functools import cache

import pytest
import tokbale
from support import contents, pack, write_jsonl
from tokbale import Texts
from tokenizers import Tokenizer, models, normalizers

ALPHABETS = ["abcdefghijklmnopqrstuvwxyz"] * 5 + [
    "ABCDE",
    "0123456789",
    "éßñö",
    "дом",
    "日本語文",
    "😀🚀",
]
GAPS = [" "] * 9 + [", ", ". ", "'s ", "\n", "\n\n    ", "\t", '"', "\\", "\u00a0"]


@cache
def texts():
    """A megabyte in several scripts. Each third text is the one before with a word changed."""
    # Only `random()` itself is the same in every Python.
    draw = random.Random(0).random

    def choose(items):
        return items[int(draw() * len(items))]

    words = []
    for _ in range(3000):
        alphabet = choose(ALPHABETS)
        words.append("".join(choose(alphabet) for _ in range(choose(range(1, 9)))))
    found = []
    for _ in range(500):
        for _ in range(2):
            parts = [choose(words) + choose(GAPS) for _ in range(choose(range(1, 200)))]
            found.append("".join(parts))
        parts[choose(range(len(parts)))] = "changed "
        found.append("".join(parts))
    return found


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_of_files(bale):
    """Without the files that other programs wrote, or that name the release."""
    files = contents(bale.path)
    return digest({name: files[name] for name in files if not name.endswith((".json", ".jinja"))})


@pytest.mark.parametrize(
    ("tokenizer", "expected"),
    [
        ("openai-community/gpt2", "f6c62a0e07c5ee6d"),
        ("HuggingFaceTB/SmolLM3-3B", "6219898ca6e351b4"),
        ("google-bert/bert-base-uncased", "709040a6df0c1c0d"),
        ("google-t5/t5-small", "e3ade4eb80412521"),
    ],
)
@pytest.mark.filterwarnings("ignore:EOS is the chat marker")
def test_a_pack(tokenizer, expected):
    source = write_jsonl("corpus.jsonl", texts())
    assert digest_of_files(pack(source, tokenizer=tokenizer, unit_bytes=300_000)) == expected


def test_the_letters_of_unicode_17_are_lower_cased():
    """The tables for that come with the Rust compiler."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "\ua7cf": 1, "\U00016ebb": 2}, unk_token="?"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.save("uncased.json")
    ids, _ = tokbale.Encoder("uncased.json").encode(["\ua7ce", "\U00016ea0"])
    assert ids.tolist() == [1, 2]


def test_a_pack_that_drops_near_copies_and_a_benchmark():
    source = write_jsonl("corpus.jsonl", texts())
    benchmark = write_jsonl("quiz.jsonl", [text[100:300] for text in texts()[::50]])
    bale = pack(source, near_dedup=True, decontaminate=benchmark, split={"test": 0.1})
    assert min(bale.info()["dropped"][reason] for reason in ("near_duplicate", "contaminated")) > 9
    assert digest_of_files(bale) == "729ab5cfe1ef829e"


def test_a_trained_tokenizer():
    folder = tokbale.train_tokenizer(Texts(texts()), "trained", vocab_size=2000, quiet=True)
    assert (
        digest(json.loads((folder / "tokenizer.json").read_bytes())["model"]["merges"])
        == "316265a416b8b3a8"
    )


def test_the_rows_of_a_mixture_of_views():
    documents = pack(Texts(texts()))["train"]
    members = {
        "stream": documents.shuffled(seed=1).rows(128),
        "best-fit": documents.where("_tokens<500").rows(128, "best-fit"),
        "padded": documents.select(documents.search("changed")).rows(128, "padded"),
    }
    weights = {"stream": 0.7, "best-fit": 0.2, "padded": 0.1}
    mixed = tokbale.mix(members, weights, tokens=10**6, shuffle_block=16, shuffle_window=4)
    batch = mixed.batch(range(0, len(mixed), 7))
    assert digest({name: values.tolist() for name, values in batch.items()}) == "a43de4335327ba29"
