"""What `--decontaminate` costs the whole `pack` process, the loading of its benchmark included."""

import json
import random
import re

import corpora
import tokbale
from processes import pack_command, race, ratio, remove, run

ROUNDS = 9
NGRAMS, NGRAM = 2_000_000, 13
PLANTED = 200


def write_benchmark(path):
    """Questions and short choices in the corpus's words, with some of its passages among them."""
    chance, texts = random.Random(0), corpora.texts_of(corpora.corpus("prose"))
    documents = [re.findall("[A-Za-z]+", next(texts)) for _ in range(5000)]
    words = [word for document in documents for word in document]
    planted = [document[:40] for document in documents if len(document) >= 40][:PLANTED]
    ngrams = 0
    with path.open("w") as file:
        while ngrams < NGRAMS:
            question = (
                planted.pop() if planted else chance.choices(words, k=chance.randint(20, 120))
            )
            choices = [chance.choices(words, k=chance.randint(1, NGRAM - 1)) for _ in range(4)]
            record = {"question": " ".join(question), "choices": list(map(" ".join, choices))}
            print(json.dumps(record), file=file)
            ngrams += len(question) - NGRAM + 1
    return path


def test_against_two_million_ngrams(folder, gpt2, report):
    out, paths = folder / "out", corpora.all_corpora()
    option = f"--decontaminate={write_benchmark(folder / 'benchmark.jsonl')}"
    remove(out)
    run(pack_command(paths, out, gpt2, option))
    dropped = tokbale.open(out).info()["dropped"]["contaminated"]
    assert dropped > PLANTED / 2

    commands = {
        "plain": pack_command(paths, out, gpt2),
        "checked": pack_command(paths, out, gpt2, option),
    }
    plain, checked = race(commands, out, ROUNDS).values()
    report(
        f"pack with --decontaminate against {NGRAMS:,} n-grams: {ratio(checked, plain):.2f} times "
        f"a plain pack's time ({checked.median:.2f} and {plain.median:.2f} s), "
        f"{checked.peak_mb - plain.peak_mb:.0f} MB more, {dropped:,} documents dropped"
    )
