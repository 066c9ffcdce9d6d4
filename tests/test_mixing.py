import pickle

import numpy as np
import pytest
import tokbale
from support import pack, real_texts, texts_of
from tokbale import Curriculum, Documents, Stage, Texts, mix
from tokbale.torch import Loader


def constant(id, documents, length):
    return Documents.from_arrays(
        np.full(documents * length, id), np.arange(documents + 1) * length, pad=0
    )


def test_shares_hold_over_every_prefix_and_sources_are_reshuffled():
    weights = {"a": 0.6, "b": 0.3, "c": 0.09, "d": 0.01}
    members = {name: constant(number + 1, 50, 4).rows(4) for number, name in enumerate(weights)}
    mixed = mix(members, weights, tokens=3999, seed=1)
    batch = mixed.batch(range(1000), ["input_ids", "source_id", "row_index"])
    assert len(mixed) == 1000
    assert np.array_equal(batch["input_ids"][:, 0], batch["source_id"] + 1)
    for number, weight in enumerate(weights.values()):
        assert (
            np.abs(np.cumsum(batch["source_id"] == number) - weight * np.arange(1, 1001)).max() < 2
        )
    epochs = batch["row_index"][batch["source_id"] == 0].reshape(12, 50)
    assert (np.sort(epochs) == np.arange(50)).all()
    assert len(np.unique(epochs, axis=0)) == 12
    assert mixed.summary()["a"] == (0.6, 600, 2400, 12.0)
    assert str(mixed.summary()).splitlines()[1].split() == ["a", "60.0%", "600", "2,400", "12.00"]


def test_weights_are_shares_of_real_tokens():
    members = {
        "full": constant(1, 10, 8).rows(8),
        "sparse": constant(70_000, 10, 2).rows(8, "padded"),
    }
    mixed = mix(members, {"full": 1, "sparse": 1}, tokens=8000)
    rows = pickle.loads(pickle.dumps(mixed)).to_numpy()
    assert ((rows == 1).sum(), (rows == 70_000).sum(), mixed.stats.tokens) == (1600, 1600, 3200)


def test_any_position_is_found_directly_also_in_mixtures_of_mixtures(bale):
    rows = bale["train"].rows(16)
    inner = mix({"train": rows, "wide": constant(300, 4, 16).rows(16)}, tokens=10**6)
    mixed = mix({"inner": inner, "plain": rows}, {"inner": 1, "plain": 1}, tokens=10**15)
    batch = mixed.batch(range(len(mixed) - 20, len(mixed)), ["input_ids", "source_id", "row_index"])
    for ids, source, index in zip(*batch.values(), strict=True):
        assert ids.tolist() == (inner, rows)[source][index].tolist()


def test_members_that_do_not_fit_together_are_refused(bale):
    rows = bale["train"].rows(8)
    other = pack(Texts(real_texts(99)), train_tokenizer=300)["train"]
    with pytest.warns(tokbale.TokbaleWarning):
        empty = constant(1, 1, 2).rows(8)
    for member, message in [
        (other.rows(8), "differ in tokenizer"),
        (bale["train"].rows(9), "differ in seq_len"),
        (bale["train"].rows(8, shift=True), "differ in shift"),
        (empty, "has no rows"),
        (bale["train"], "mix rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            mix({"a": rows, "b": member})
    for weights in (
        {"a": 1},
        {"a": 1, "b": -1},
        {"a": 0, "b": 0},
        {"a": 1, "b": float("nan")},
        {"a": 1, "b": "2"},
    ):
        with pytest.raises(ValueError, match="weight"):
            mix({"a": rows, "b": rows}, weights)


@pytest.fixture
def bales():
    texts = real_texts(600)
    return [
        pack(Texts(texts[at : at + 200], name=f"part {at}"), split={"validation": 0.1})
        for at in (0, 200, 400)
    ]


@pytest.fixture
def plan(bales):
    stages = [
        Stage(
            "one",
            {"a": bales[0], "b": bales[1]},
            weights={"a": 3, "b": 1},
            tokens=16 * 101,
            seq_len=16,
        ),
        Stage("two", {"c": bales[2]}, tokens=32 * 1000, seq_len=32, replay=0.2),
    ]
    return Curriculum(stages, shift=True)


def test_replay_is_a_share_of_tokens_from_all_earlier_sources(plan):
    assert {name: share.rows for name, share in plan.rows("two").summary().items()} == {
        "c": 800,
        "a": 150,
        "b": 50,
    }
    assert (len(plan.rows("one")), plan.rows("one").width, plan.rows("two").width) == (101, 17, 33)


def test_validation_is_every_held_out_row_once_at_the_stages_length(plan, bales):
    validation = plan.validation()
    expected = [
        row
        for bale in bales[:2]
        for row in bale["validation"].rows(16, shift=True, tail="pad").to_numpy().tolist()
    ]
    assert sorted(validation["one"].to_numpy().tolist()) == sorted(expected)
    assert validation["two"].seq_len == 32


def test_one_loader_goes_through_the_stages_and_resumes_across_their_end(plan):
    loader = Loader(plan, 10)
    batches, states = zip(
        *((batch["input_ids"].tolist(), loader.state_dict()) for batch in loader), strict=True
    )
    assert [np.shape(batch) for batch in batches] == [(10, 16)] * 10 + [(1, 16)] + [(10, 32)] * 100
    for step in (9, 10, 11):
        resumed = Loader(plan, 10)
        resumed.load_state_dict(states[step])
        assert tuple(batch["input_ids"].tolist() for batch in resumed) == batches[step + 1 :]


def test_no_validation_document_is_served_even_from_another_bale():
    texts = real_texts(300)
    first = pack(Texts(texts[:200]), split={"validation": 0.3})
    second = pack(Texts(texts[100:]), unit_bytes=9000)
    held_out = set(texts_of(first["validation"]))
    stages = [
        Stage("one", {"data": first}, tokens=1000, seq_len=64),
        Stage("two", {"data": second}, tokens=10**5, seq_len=64, replay=0.1),
    ]
    with pytest.warns(tokbale.TokbaleWarning, match="train documents .* are left out"):
        plan = Curriculum(stages)
    rows = pickle.loads(pickle.dumps(plan.rows("two")))
    clean = pack(Texts(text for text in texts[100:] if text not in held_out))["train"]
    assert list(rows.members) == ["data", "earlier data"]
    assert np.array_equal(rows.members["data"].to_numpy(), clean.rows(64).to_numpy())
    for place in Loader(rows, len(rows)).locate(0):
        bale, start = (second, 100) if place.member == "data" else (first, 0)
        assert texts[start + place.line - 1] not in held_out
        assert bale["train"].origin(place.document)[1] == place.line


def test_disjoint_windows(bales):
    plan = Curriculum(
        [Stage("one", {"a": bales[0]}, tokens=100, seq_len=8)],
        shift=True,
        isolate=False,
        disjoint=True,
    )
    assert np.array_equal(
        plan.rows("one").members["a"].to_numpy(), bales[0]["train"].rows(9).to_numpy()
    )


def test_bad_stages(bale):
    stage = Stage("one", {"a": bale}, tokens=100, seq_len=8)
    for make in (
        lambda: Curriculum([]),
        lambda: Curriculum([stage, stage]),
        lambda: Curriculum([Stage("one", {"a": bale}, tokens=100, seq_len=8, replay=0.1)]),
        lambda: Stage("one", {"a": "path"}, tokens=100, seq_len=8),
        lambda: Stage("one", {"a": bale}, tokens=100, seq_len=8, replay=1),
        lambda: Curriculum([stage]).rows("two"),
        lambda: Curriculum(
            [Stage("one", {"a": pack(Texts(real_texts(9)))}, tokens=100, seq_len=8)]
        ).validation(),
    ):
        with pytest.raises(tokbale.ArgumentError):
            make()


def test_a_loader_names_its_stages(plan):
    loader = Loader(plan, 100)
    assert [loader.stage for _ in loader] == ["one"] * 2 + ["two"] * 10
    assert {place.stage for place in loader.locate(2)} == {"two"}
    with pytest.warns(tokbale.TokbaleWarning, match="the stage 'one' has no steps"):
        Loader(plan, 100, rank=0, world_size=2)
