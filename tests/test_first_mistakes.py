"""What a newcomer sees at the prompt: reprs, and refusals that say what to do instead."""

from itertools import islice

import numpy as np
import pytest
import tokbale
import torch
from runs import A, B, as_version_1, going_on, saved, started, versions_of
from tokbale import ArgumentError, Curriculum, Stage, mix
from tokbale.torch import Loader, RowDataset

GO_ON = 'To go on from the state with these changes, give the Loader on_change="continue"'


def refusal_of(state, data):
    loader = Loader(data, 4)
    before = loader.state_dict()
    with pytest.raises(ArgumentError) as caught:
        loader.load_state_dict(state)
    assert loader.state_dict() == before
    return caught.value


def test_a_refused_state_names_the_changes_as_they_were_made():
    state = saved(started(mix({"a": A, "b": B}, {"a": 3, "b": 1}, tokens=400), 2)[0])
    error = refusal_of(state, mix({"b": B, "a": A}, {"a": 1, "b": 1}, tokens=800))
    assert str(error) == (
        "the state is of another loader: the weights are now b 50%, a 50%, and were a 75%, b 25%; "
        f"the budget is now 200 rows, and was 100. {GO_ON}"
    )
    assert GO_ON in str(refusal_of(as_version_1(state), mix({"a": A, "b": B}, tokens=800)))


def test_after_an_append_both_ways_that_the_refusal_offers_work(tmp_path):
    def mixed(bale):
        return mix({"b": B, "web": bale["train"].rows(4)}, {"b": 1, "web": 1}, tokens=400)

    old, new = versions_of(tmp_path / "web", [20, 9])
    state = saved(started(mixed(old), 2)[0])
    assert str(refusal_of(state, mixed(new))) == (
        f"the state is of another loader: 'web' has 9 more documents. {GO_ON}. "
        f"The bale of 'web' was {old.fingerprint}. "
        "To go on with the bale as it was, open it with that fingerprint="
    )
    assert "'web' has 9 more documents" in going_on(state, mixed(new))[1]
    as_it_was = tokbale.open(new.path, fingerprint=old.fingerprint)
    assert going_on(state, mixed(as_it_was), on_change="refuse")[1] == ""


def test_a_refusal_does_not_offer_to_go_on_where_that_is_refused_too(bale):
    state = Loader(bale["train"].rows(16), 4).state_dict()
    error = refusal_of(state, bale["train"].rows(32))
    assert "seq_len was 16 and is now 32" in str(error)
    assert "on_change" not in str(error)
    assert "cannot be continued" in str(error.__cause__)


def test_choosing_documents_as_in_numpy_or_pandas_points_to_select(bale):
    docs = bale["train"]
    long = docs.column("_tokens") > 50
    for choose, chosen in [
        (docs.where, long),
        (docs.__getitem__, long),
        (docs.__getitem__, [1, 2]),
    ]:
        with pytest.raises(ArgumentError, match=r"^.{,120}use \.select\(\.\.\.\)$"):
            choose(chosen)
    assert docs[np.array(1)].tolist() == docs[np.int64(1)].tolist() == docs[1].tolist()
    assert docs[torch.tensor([1])].tolist() == docs[1].tolist()


def test_a_loader_shows_where_it_stands():
    loader = Loader(mix({"a": A}, tokens=400), 5, rank=1, world_size=2)
    list(islice(loader, 2))
    loader.skip(1)
    assert repr(loader) == "<Loader: batches of 5, rank 1 of 2, epoch 0, 3 of 10 steps passed>"


def test_a_curriculum_and_a_row_dataset_show_what_they_hold(bale):
    stages = [Stage(name, {"web": bale}, tokens=80, seq_len=8) for name in ("stable", "decay")]
    plan = Curriculum(stages, carry_over=True)
    assert repr(plan) == "<Curriculum: stable, decay>"
    data = RowDataset(plan.rows("decay"), ["input_ids", "labels"])
    assert repr(data) == "<RowDataset: 10 rows, with input_ids, labels>"
