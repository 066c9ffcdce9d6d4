"""Serving preference pairs."""

import pickle
import random
import re
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import tokbale
import torch
from masked_bales import Stored, masked_bale, pair, random_document
from reference import IGNORED
from support import PAD
from tokbale import ArgumentError, BaleError, Curriculum, Stage, TokbaleWarning
from tokbale.torch import Loader


def random_sides(count):
    chance, sides = random.Random(0), []
    for _ in range(count):
        prompt = chance.choices(range(300), k=chance.randint(1, 9))
        answers = [random_document(chance, chance.randint(2, 70)) for _ in range(2)]
        sides.append(
            [Stored(prompt + each.ids, [0] * len(prompt) + [1, *each.mask[1:]]) for each in answers]
        )
    return sides


SIDES = random_sides(25)


@pytest.fixture
def train():
    return masked_bale([pair(*sides) for sides in SIDES])["train"]


def expected_row(side, width):
    padding = width - len(side.ids)
    last = max(at for at, bit in enumerate(side.mask) if bit)
    labels = [id if bit else IGNORED for id, bit in zip(side.ids, side.mask, strict=True)]
    return {
        "input_ids": side.ids + [PAD] * padding,
        "attention_mask": [1] * len(side.ids) + [0] * padding,
        "labels": labels + [IGNORED] * padding,
        "completion_mask": side.mask[:last] + [1] * (len(side.ids) - last) + [0] * padding,
    }


def lengths_of(sides):
    return [len(side.ids) for side in sides]


@pytest.mark.parametrize("trim", [False, True])
def test_a_batch_has_the_chosen_rows_and_then_the_rejected(train, trim):
    longest = max(max(lengths_of(sides)) for sides in SIDES)
    kept = [sides for sides in SIDES if max(lengths_of(sides)) <= 60]
    warning = f"dropped {25 - len(kept)} of 25 pairs .*seq_len={longest} would keep 99%"
    with pytest.warns(TokbaleWarning, match=warning):
        pairs = train.pairs(60, trim=trim)
    pairs = pickle.loads(pickle.dumps(pairs))
    assert 3 < len(pairs) == len(kept) == 25 - pairs.stats.documents_dropped
    assert pairs.stats.tokens + pairs.stats.padding == 2 * len(kept) * 60
    assert len(train.pairs(longest)) == 25
    for indices in ([0], [3, 1], list(range(len(kept)))):
        sides = [kept[index][side] for side in (0, 1) for index in indices]
        rows = [expected_row(side, max(lengths_of(sides)) if trim else 60) for side in sides]
        found = {name: values.tolist() for name, values in pairs.batch(indices).items()}
        assert found == {name: [row[name] for row in rows] for name in rows[0]}


def test_ranks_share_whole_pairs_and_fill_the_last_step(train):
    pairs, served = train.pairs(99), []
    for rank in range(3):
        loader = Loader(pairs, 2, rank=rank, world_size=3, drop_last=False)
        assert len(loader) == 5
        for step, batch in enumerate(loader):
            chosen, rejected = batch["row_index"].view(2, 2).tolist()
            assert chosen == rejected
            for row, index in enumerate(chosen * 2):
                if index < 0:
                    assert not batch["completion_mask"][row].any()
                    assert not batch["attention_mask"][row].any()
                else:
                    expected = expected_row(SIDES[index][row // 2], 99)["input_ids"]
                    assert batch["input_ids"][row].tolist() == expected
            real = [index for index in chosen if index >= 0]
            places = [place for place in loader.locate(step) if place.rank == rank]
            assert [(it.batch_row, it.document, it.line, it.tokens) for it in places] == [
                (row, index, index + 1, sum(lengths_of(SIDES[index])))
                for row, index in enumerate(real)
            ]
            served += real
    assert sorted(served) == list(range(25)) != served


def test_a_loader_of_pairs_resumes_also_in_workers(train):
    loader = Loader(train.pairs(99, trim=True), 4, seed=3)
    batches = iter(loader)
    list(islice(batches, 2))
    resumed = Loader(train.pairs(99, trim=True), 4, seed=3, num_workers=1)
    resumed.load_state_dict(loader.state_dict())
    for expected, found in zip(batches, resumed, strict=True):
        assert all(torch.equal(expected[name], found[name]) for name in expected)
    assert list(found.for_transformers()) == ["input_ids", "use_cache", "attention_mask", "labels"]


def test_rows_and_pairs_each_point_to_the_other(train, bale):
    with pytest.raises(ArgumentError, match=re.escape("Serve them with .pairs(64)")):
        train.rows(64)
    stage = Stage("s", {"a": masked_bale([pair(*SIDES[0])])}, tokens=99, seq_len=99)
    with pytest.raises(ArgumentError, match="holds preference pairs"):
        Curriculum([stage])
    for documents in (bale["train"], masked_bale(SIDES[0])["train"]):
        with pytest.raises(ArgumentError, match=re.escape("Serve it with .rows(64)")):
            documents.pairs(64)
    with pytest.raises(ArgumentError, match="not 'completion_mask'"):
        bale["train"].rows(64).batch([0], ["completion_mask"])
    for index in (25, -1, 2**62):
        with pytest.raises(IndexError, match=f"pair {index} is out of range: there are 25"):
            train.pairs(99).batch([index])


def test_a_damaged_boundary_is_an_error_before_and_after_the_plan():
    bale = masked_bale([pair(*sides) for sides in SIDES[:3]])
    [path] = Path(shutil.copytree(bale.path, "copy")).glob("*.pairs")
    planned = tokbale.open("copy")["train"].pairs(99)
    np.memmap(path, np.uint64, "r+")[1] = 2**63
    with pytest.raises(BaleError, match=f"{path.name}: document 1: the length of its chosen"):
        planned.batch([1])
    with pytest.raises(BaleError, match=f"{path.name}: the BLAKE3 differs"):
        tokbale.open("copy")["train"].pairs(99)
