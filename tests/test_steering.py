"""Skipping steps, excluding documents and changing the batch size, and what a loader then tells."""

import random
from itertools import islice

import numpy as np
import pytest
import torch
from masked_bales import masked_bale, random_document
from runs import (
    FIELDS,
    A,
    B,
    all_rows,
    as_version_1,
    going_on,
    numbered,
    rows_in,
    saved,
    stage,
    started,
    versions_of,
)
from support import PAD, pack, write_jsonl
from test_loader import endless
from tokbale import ArgumentError, Curriculum, TokbaleWarning, mix
from tokbale.torch import Loader, RaggedDataset

WAYS = [{}, {"prefetch": 3}, {"num_workers": 1}]


def ids_at(loader, step, **options):
    """The rows of a step of `A`, as `locate` has them."""
    return [(100 + place.document,) * 4 for place in loader.locate(step, **options)]


@pytest.mark.parametrize("steps", [0, 3, 11, 12, 24, 40])
def test_skipped_steps_are_passed_over_also_across_epochs(steps):
    expected = [rows_in([batch]) for batch in islice(endless(Loader(A, 4)), 50)]
    loader, _ = started(A, 2)
    loader.skip(steps)
    for each in (going_on(loader, A, on_change="refuse")[0], loader):
        each.set_epoch(each.epoch)
        assert rows_in(endless(each), 1) == expected[2 + steps] == ids_at(each, each.step)
        assert (each.epoch, each.step) == divmod(2 + steps, 13)
        assert each.summary()["data"].rows == 8 + len(expected[2 + steps])


def test_a_skip_past_the_end_of_a_mixture_gets_a_warning():
    with pytest.warns(TokbaleWarning, match="starts again with the same rows"):
        Loader(mix({"a": A}), 4).skip(14)


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_a_running_loop_follows_at_the_next_batch(options):
    order, loader, rows = rows_in(Loader(A, 4)), Loader(A, 4, **options), []
    for batch in loader:
        rows += rows_in([batch])
        if len(rows) == 4:
            checkpoint = loader.state_dict()
        elif len(rows) == 8:
            loader.load_state_dict(checkpoint)
            loader.skip(2)
        elif len(rows) == 12:
            loader.exclude(loader.locate(4)[0])
            loader.batch_size = 10
    assert rows == [*order[:8], *order[12:16], (0,) * 4, *order[17:]]
    assert (loader.epoch, len(loader), loader.batch_size) == (1, 5, 10)


def test_a_new_loop_goes_on_after_steering_unless_the_epoch_is_set():
    order, (loader, rows) = rows_in(Loader(A, 4)), started(A, 2)
    for size in (4, 4, 8):
        loader.batch_size = size
        rows += rows_in(loader, 1)
    loader.exclude(loader.locate(0)[0])
    assert rows + rows_in(loader, 1) == order[:32]
    loader.batch_size = 2
    loader.set_epoch(0)
    assert rows_in(loader, 1) == [(0,) * 4, order[1]]


def test_a_look_at_the_first_batch_does_not_disturb_a_steered_loop():
    loader, _ = started(mix({"a": A}, tokens=400), 3)
    changed = mix({"a": A, "b": B}, tokens=400)
    (loader, _), (other, _), rows = going_on(loader, changed), going_on(loader, changed), []
    for batch in islice(loader, 4):
        rows += rows_in([batch])
        state = loader.state_dict()
        assert rows_in(loader, 1) == all_rows(changed)[:4]
    assert (rows, state) == (rows_in(other, 4), other.state_dict())


@pytest.mark.parametrize("drop_last", [False, True])
def test_locate_is_right_across_ramps_stages_and_epochs(drop_last):
    plan = Curriculum([stage(name, 50, a=A.documents) for name in ("one", "two")])
    chance, served = random.Random(1), {}
    loader = Loader(plan, 3, drop_last=drop_last)
    while loader.epoch < 3:
        for batch in islice(endless(loader), chance.randint(1, 6)):
            served[loader.epoch, loader.step] = rows_in([batch])
        size = chance.randint(1, 9)
        if chance.randrange(2):
            loader.batch_size = size
        loader, _ = going_on(loader, plan, size, drop_last=drop_last, on_change="refuse")
    assert {place: ids_at(loader, place[1], epoch=place[0]) for place in served} == served
    assert all(not step or (epoch, step - 1) in served for epoch, step in served)
    assert loader.summary()["a"].rows == sum(map(len, served.values()))


def test_the_state_is_the_same_on_any_number_of_ranks():
    states = []
    for ranks in (1, 2, 3):
        loader, _ = started(A, 2, 6 // ranks, rank=ranks - 1, world_size=ranks)
        loader.batch_size *= 2
        loader.skip(1)
        loader.exclude(loader.locate(3)[:: 1 if ranks == 2 else -1])
        states.append(saved(loader))
    assert states[0] == states[1] == states[2]
    assert [place[:2] for place in loader.locate(0)] == [divmod(row, 2) for row in range(6)]


def test_a_ramp_that_a_state_of_version_1_did_not_record_gets_a_warning():
    loader, _ = started(A, 3)
    loader, _ = going_on(as_version_1(loader.state_dict()), A, 8)
    with pytest.warns(TokbaleWarning, match="may have had other rows"):
        loader.locate(1)
    assert rows_in(loader, 1) == ids_at(loader, loader.step) == rows_in(Loader(A, 4))[12:20]


def test_what_cannot_be_set_or_done_raises():
    loader = Loader(A, 4)
    for name in ("rank", "world_size"):
        with pytest.raises(AttributeError):
            setattr(loader, name, 1)
    samples = Loader(RaggedDataset(torch.rand(5, 7), [0, 2, 5]), 1)
    [place] = Loader(numbered(1, 99), 1, shuffle=False).locate(70)
    for call in (
        lambda: setattr(loader, "batch_size", 0),
        lambda: loader.skip(-1),
        lambda: loader.exclude(3),
        lambda: loader.exclude([3]),
        lambda: loader.exclude(place),
        lambda: loader.exclude(place._replace(document="1")),
        lambda: samples.exclude([]),
        samples.summary,
    ):
        with pytest.raises(ArgumentError):
            call()
    assert loader.state_dict() == Loader(A, 4).state_dict()


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("isolate", [False, True])
@pytest.mark.parametrize("shift", [False, True])
@pytest.mark.parametrize("layout", ["stream", "best-fit", "padded"])
@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
def test_an_excluded_document_is_padding_and_all_else_stays(
    bale, layout, shift, isolate, is_masked
):
    chance = random.Random(2)
    if is_masked:
        bale = masked_bale([random_document(chance, chance.randint(2, 60)) for _ in range(60)])
    rows = bale["train"][5:50].rows(48, layout, shift=shift, isolate=isolate, overflow="split")
    targets = "targets" if shift else "labels"
    fields = ["input_ids", targets, "attention_mask", "position_ids", "num_targets", "row_index"]
    loader = Loader(rows, len(rows), fields=fields)
    places, expected = loader.locate(0), next(iter(Loader(rows, len(rows), fields=fields)))
    chosen = chance.sample(places, 12)
    loader.exclude(chosen)

    is_blank, filled = np.zeros((len(rows), rows.width), bool), [0] * len(rows)
    for place in places:
        start, filled[place.batch_row] = (
            filled[place.batch_row],
            filled[place.batch_row] + place.tokens,
        )
        is_excluded = place.document in {each.document for each in chosen}
        is_blank[place.batch_row, start : start + place.tokens] = is_excluded
    expected["input_ids"][is_blank[:, :48]] = PAD
    expected["attention_mask"][is_blank[:, :48]] = 0
    expected[targets][is_blank[:, -48:]] = -100
    expected["num_targets"] = (expected[targets] != -100).sum()
    [batch] = going_on(loader, rows, len(rows), fields=fields, on_change="refuse")[0]
    for name in fields:
        assert np.array_equal(batch[name], expected[name]), name


def test_an_exclusion_holds_in_every_member_stage_and_epoch_and_outlives_append_and_repack():
    old, new = versions_of("bale", [20, 10])

    def data(bale):
        documents = bale["train"]
        inner = mix({"view": documents[2:].rows(256, "padded")})
        return mix({"all": documents.rows(256, "padded"), "inner": inner}, tokens=256 * 200)

    loader, before = started(data(old), 2)
    place = next(it for it in loader.locate(0) if it.member == "inner/view")
    bad = before[place.batch_row]
    loader.exclude(place)
    assert place in loader.locate(0)
    assert bad not in rows_in(going_on(loader, data(old))[0])

    def flat(bale):
        return mix({"all": bale["train"].rows(256, "padded")}, tokens=256 * 200)

    loader, _ = going_on(loader, flat(new))
    repacked = pack(["bale-0.jsonl", "bale-1.jsonl"])
    loader, _ = going_on(loader, flat(repacked), on_change="refuse")
    rows = rows_in(loader) + rows_in(loader)
    assert bad not in rows
    assert len(set(rows)) == 30
    assert place.document not in {it.document for step in range(50) for it in loader.locate(step)}


def test_an_excluded_pair_or_labelled_row_teaches_nothing():
    records = [{"prompt": f"{n}?", "chosen": " yes", "rejected": " no"} for n in range(3)]
    loader = Loader(pack(write_jsonl("a.jsonl", records), preference=True)["train"].pairs(16), 3)
    loader.exclude(loader.locate(0)[1])
    [batch] = loader
    for name, empty in (("input_ids", PAD), ("labels", -100), ("completion_mask", 0)):
        assert (batch[name] == empty).all(1).tolist() == [False, True, False] * 2

    [bale] = versions_of("bale", [3])
    loader = Loader(bale["train"].rows(256, "padded", columns=["n"]), 3, shuffle=False)
    loader.exclude(loader.locate(0)[1])
    assert next(iter(loader))["n"].tolist() == [0, -100, 2]


def test_loading_a_state_that_lacks_an_exclusion_gets_a_warning():
    loader = Loader(A, 4)
    state = loader.state_dict()
    loader.exclude(loader.locate(0))
    loader.load_state_dict(loader.state_dict())
    with pytest.warns(TokbaleWarning, match="4 documents .* will be served"):
        loader.load_state_dict(state)


def test_the_summary_counts_what_all_ranks_were_served_in_all_epochs():
    mixed = mix({"a": A, "b": B}, {"a": 3, "b": 1}, tokens=4 * 85)
    loader = Loader(mixed, 4, rank=1, world_size=2, fields=FIELDS)
    assert loader.summary() == {"a": (0, 0, 0, 0), "b": (0, 0, 0, 0)}
    assert len(rows_in(loader) + rows_in(loader, 5)) == 60
    assert loader.summary() == {"a": (0.75, 90, 360, 1.8), "b": (0.25, 30, 120, 0.75)}
    assert str(loader.summary()).splitlines()[1].split() == ["a", "75.0%", "90", "360", "1.80"]

    plan = Curriculum([stage("one", 8, data=A.documents), stage("two", 8, data=B.documents)])
    assert {name: it.rows for name, it in started(plan, 3)[0].summary().items()} == {
        "one/data": 8,
        "two/data": 4,
    }
