"""Process groups, device meshes, evaluation and accelerate, on four real ranks."""

import json
import math
from itertools import islice
from pathlib import Path

import pytest
import tokbale
from support import ROOT, pack, real_texts, run, torchrun
from tokbale.torch import Loader


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    pack(tokbale.Texts(real_texts(40)), folder / "bale")
    run(torchrun(4, ROOT / "tests/on_four_ranks.py"), cwd=folder)
    return folder


@pytest.fixture
def found(folder):
    return [json.loads(Path(folder, f"rank{rank}.json").read_bytes()) for rank in range(4)]


@pytest.fixture
def documents(folder):
    return tokbale.open(folder / "bale")["train"]


def indices(data, rank, world_size, steps=2):
    loader = Loader(data, 2, rank=rank, world_size=world_size, fields=["row_index"])
    return [batch["row_index"].tolist() for batch in islice(loader, steps)]


def test_ranks_that_share_a_model_get_the_same_rows(found, documents):
    for rank, own in enumerate(found):
        assert own["mesh"] == own["group"] == indices(documents.rows(8), rank // 2, 2)
        assert own["sharded"] == indices(documents.rows(8), rank, 4)
        assert "mesh['dp']" in own["whole mesh"]
        assert "mesh['dp']" in own["model's dimension"]
        assert "after init_process_group" in own["early"]


def test_an_evaluation_is_the_same_on_any_number_of_ranks(found):
    evaluations = [each for own in found for each in own["evaluations"]]
    assert len(evaluations) == 18
    assert all(map(math.isfinite, evaluations[0]))
    assert evaluations == [pytest.approx(evaluations[0], rel=1e-12)] * 18


def test_accelerate_shards_once_and_resumes(found, documents):
    mixed = tokbale.mix({"a": documents.rows(8), "b": documents.rows(8, "padded")})
    for rank, own in enumerate(found):
        expected = indices(mixed, rank, 4, steps=5)
        assert own["accelerate"] == expected[:2] + expected[3:]
        assert own["state"] == found[0]["state"]
    assert '"exclusions"' in found[0]["state"]["history"]


def test_a_group_must_be_one(documents):
    for options in ({"group": "dp"}, {"group": object(), "rank": 0}):
        with pytest.raises(tokbale.ArgumentError, match="group"):
            Loader(documents.rows(8), 2, **options)
