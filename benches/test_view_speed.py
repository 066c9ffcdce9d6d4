"""Conditions on a finished bale, batches from views, and what keeping columns costs a pack."""

import os
import random
import statistics
import time
from itertools import cycle, islice

import corpora
import numpy as np
import pytest
import tokbale
from processes import pack_command, race, ratio, remove

DOCUMENTS = 10_000_000


@pytest.fixture(scope="module")
def many(folder, gpt2):
    """Short documents, each with a random integer and a random float."""
    chance, texts = random.Random(0), cycle(corpora.texts_of(corpora.short_documents()))
    records = (
        {"text": text, "quality": chance.randrange(6), "score": round(chance.random(), 4)}
        for text in islice(texts, DOCUMENTS)
    )
    options = {"tokenizer": gpt2, "keep": "quality,score", "quiet": True}
    return tokbale.pack(tokbale.Texts(records), folder / "many", **options)


@pytest.mark.parametrize("condition", ["quality>=3", "score<0.5"])
def test_where(many, folder, report, condition):
    """Each round opens the bale anew, with nothing in tokbale's cache."""
    rounds = []
    for _ in range(9):
        remove(folder / "cache/views")
        os.sync()
        documents = tokbale.open(many.path)["train"]
        started = time.perf_counter()
        view = documents.where(condition)
        count = len(view)
        chosen = time.perf_counter()
        view[0]
        rounds.append((chosen - started, time.perf_counter() - chosen))
    where, table = map(statistics.median, zip(*rounds, strict=True))
    report(
        f"where({condition!r}) keeps {count:,} of {DOCUMENTS:,} documents in {where:.3f} s, "
        f"and the first use of its table takes {table:.3f} s"
    )


@pytest.mark.parametrize("layout", ["stream", "best-fit", "padded"])
@pytest.mark.parametrize("size", ["usual", "short"])
def test_batches_from_a_view(request, versus, size, layout):
    documents = request.getfixturevalue("bale" if size == "usual" else "many")["train"]
    chance = np.random.default_rng(0)

    def batches(documents):
        rows = documents.rows(512 if layout == "padded" else 2048, layout, shift=True)
        steps = cycle(chance.integers(len(rows), size=(20_000, 32)))
        return lambda: rows.batch(next(steps))

    views = {
        "a scattered half": batches(documents.select(chance.random(len(documents)) < 0.5)),
        "all, shuffled": batches(documents.shuffled()),
    }
    versus(f"{layout} batches of all {size} documents", batches(documents), views, calls=300)


@pytest.mark.parametrize("size", ["usual", "short"])
def test_keep(folder, gpt2, report, size):
    plain = corpora.all_corpora() if size == "usual" else [corpora.short_documents()]
    paths, out = list(map(corpora.with_fields, plain)), folder / "out"
    commands = {
        "without": pack_command(paths, out, gpt2),
        "with": pack_command(paths, out, gpt2, "--keep=url,score,lang"),
    }
    found = race(commands, out, rounds=11)
    report(
        f"--keep of three fields, {size} documents: {ratio(found['with'], found['without']):.3f} "
        f"times the time ({found['with'].median:.2f} and {found['without'].median:.2f} s)"
    )
