"""A state goes on over other data, and no source serves a row again until it has served all."""

import json
import pickle
import random
from collections import Counter
from itertools import islice, permutations

import pytest
import reference
import tokbale
from runs import (
    FIELDS,
    A,
    B,
    C,
    all_rows,
    as_version_1,
    going_on,
    rows_in,
    saved,
    stage,
    started,
    versions_of,
)
from support import TOKENIZER, pack, write_jsonl
from tokbale import ArgumentError, Curriculum, TokbaleWarning, mix
from tokbale.data.mixing import servable_mixture_of
from tokbale.torch import Loader
from torch.distributed import checkpoint


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grown")
    return {
        "a": versions_of(folder / "a", [20, 9, 1, 14, 5]),
        "b": versions_of(folder / "b", [12, 12, 3], start=100),
        "c": versions_of(folder / "c", [30, 2], start=200),
    }


def laid_out(documents, name):
    return documents.rows(32, {"a": "best-fit", "b": "stream", "c": "padded"}[name])


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.filterwarnings("ignore:this view has no rows")
def test_any_changes_give_the_rows_of_the_reference_and_are_remembered(grown, seed):
    chance, (block, window) = random.Random(seed), [(None, None), (4, None), (2, 3)][seed % 3]
    order = {"seed": 7, "shuffle_block": block, "shuffle_window": window}
    versions, sources, served, state, position = Counter(), {}, [], None, 0
    for _ in range(9):
        names = chance.sample(list(grown), chance.randint(1, 3))
        members = {}
        for name in names:
            before = len(grown[name][versions[name]]["train"])
            versions[name] = min(versions[name] + chance.choice([0, 0, 1, 2]), len(grown[name]) - 1)
            documents = grown[name][versions[name]]["train"]
            members[name] = rows = laid_out(documents, name)
            if name not in sources:
                sources[name] = reference.Source(
                    7, len(sources), len(documents), len(rows), block, window
                )
            elif len(documents) > before:
                apart = laid_out(documents[before:], name)
                sources[name].append(len(documents), len(apart), len(rows))
        weights = {name: chance.choice([1, 2, 3.5]) for name in names}
        size, steps = chance.choice([2, 6, 12]), chance.randint(1, 7)
        rows = position + size * steps + chance.choice([0, 50])
        mixed = mix(members, weights, tokens=32 * rows, **order)

        ranks = chance.choice([1, 2])
        loaders = [
            going_on(state, mixed, size // ranks, rank=rank, world_size=ranks)[0]
            if state
            else Loader(mixed, size // ranks, rank=rank, world_size=ranks, fields=FIELDS)
            for rank in range(ranks)
        ]
        turns = reference.schedule(servable_mixture_of(mixed).parts, rows)[position:]
        for batches in islice(zip(*loaders, strict=True), steps):
            expected = []
            for member in (turns.pop(0) for _ in range(size)):
                name = names[member]
                part, row = sources[name].draw()
                documents = grown[name][-1]["train"][part.start : part.stop]
                expected.append((name, tuple(laid_out(documents, name)[row].tolist())))
            members = [names[n] for batch in batches for n in batch["source_id"].tolist()]
            assert list(zip(members, rows_in(batches), strict=True)) == expected
            served.append((expected, loaders[0].locate(loaders[0].step)))
        state, position = saved(loaders[0]), position + size * steps
        assert state == saved(loaders[-1]) == loaders[0].state_dict()

    everything = {name: laid_out(bales[-1]["train"], name) for name, bales in grown.items()}
    last, _ = going_on(state, mix(everything, tokens=10**6, **order), 5)
    counts = Counter(name for rows, _ in served for name, _ in rows)
    assert counts == +Counter({name: share.rows for name, share in last.summary().items()})
    for step, (rows, then) in enumerate(served):
        places = last.locate(step)
        assert [place[2:] for place in places] == [place[2:] for place in then]
        for number, (name, ids) in enumerate(rows):
            for place in (place for place in places if place.batch_row == number):
                document = grown[name][-1]["train"][place.document].tolist()
                # A later piece of a padded document starts with BOS again.
                piece, ids = list(ids[1 : place.tokens]), ids[place.tokens :]
                assert place.member == name
                assert str(piece)[1:-1] in str(document)
            assert not any(ids)


def test_a_pinned_order_after_a_change_and_an_append():
    source = reference.Source(3, 1, documents=5, rows=5)
    drawn = [source.draw() for _ in range(2)]
    source.append(documents=8, rows_apart=3, rows=8)
    drawn += [source.draw() for _ in range(8)]
    assert [part.start + row for part, row in drawn] == [0, 3, 4, 5, 1, 7, 2, 6, 0, 2]


def test_new_weights_hold_from_that_step_and_repeat_nothing():
    loader, before = started(mix({"a": A, "b": B}, {"a": 9, "b": 1}, tokens=400), 5)
    loader, said = going_on(loader, mix({"b": B, "a": A}, {"a": 1, "b": 3}, tokens=400))
    after = rows_in(loader, 12)
    assert len({*before, *after}) == 68
    assert sum(row[0] >= 200 for row in after) == 36
    assert said.splitlines() == [
        "the run goes on with changes from step 5 of epoch 0:",
        "  the weights are now b 75%, a 25%, and were a 90%, b 10%",
    ]


def test_a_small_share_holds_though_the_weights_change_at_every_step():
    loader, rows = started(mix({"a": A, "b": B}, {"a": 95, "b": 5}, tokens=4000), 1)
    for step in range(99):
        loader, _ = going_on(
            loader, mix({"a": A, "b": B}, {"a": 95 + step / 100, "b": 5}, tokens=4000)
        )
        rows += rows_in(loader, 1)
    assert 17 <= sum(row[0] >= 200 for row in rows) <= 23
    assert len(json.dumps(loader.state_dict())) < 14_000


@pytest.mark.parametrize("steps", [3, 6, None], ids=["midway", "at its last step", "finished"])
def test_a_larger_budget_goes_on_as_if_it_had_always_been(steps):
    loader, before = started(mix({"a": A, "b": B}, tokens=4 * 22), steps)
    longer = mix({"a": A, "b": B}, tokens=4 * 60)
    loader, said = going_on(loader, longer)
    assert before + rows_in(loader) == all_rows(longer)
    assert "the budget is now 60 rows, and was 22" in said
    assert sum(share.rows for share in loader.summary().values()) == 60
    assert rows_in(loader) == all_rows(longer)


@pytest.mark.parametrize(
    "version", [lambda state: state, lambda state: as_version_1(state)], ids="21"
)
def test_a_finished_run_goes_on_from_its_last_row_or_says_that_it_starts_again(version):
    def mixed(weight, rows):
        return mix({"a": A, "b": B}, {"a": 1, "b": weight}, tokens=4 * rows)

    loader, before = started(mixed(1, 14), None, drop_last=True)
    loader, said = going_on(version(loader.state_dict()), mixed(2, 14), drop_last=True)
    assert "the mixture starts again and repeats its rows" in said
    after = rows_in(going_on(loader, mixed(2, 30))[0])
    assert (len(before), len(after), len({*before, *after})) == (12, 18, 30)


@pytest.mark.filterwarnings("ignore:the run goes on", "ignore:torch.distributed is")
def test_torchs_distributed_checkpoints():
    def loaded(data, folder, **options):
        loader = Loader(data, 4, on_change="continue")
        checkpoint.load({"loader": loader}, checkpoint_id=folder, **options)
        return rows_in(loader)

    def partly():
        return checkpoint.DefaultLoadPlanner(allow_partial_load=True)

    mixed = mix({"a": A, "b": B})
    loader, _ = started(mixed, 2)
    checkpoint.save({"loader": as_version_1(loader.state_dict())}, checkpoint_id="old")
    assert loaded(mixed, "old", planner=partly()) == all_rows(mixed)[8:]

    loader.exclude(loader.locate(5))
    loader.skip(1)
    checkpoint.save({"loader": loader}, checkpoint_id="new")
    for data in (mixed, mix({"a": A, "b": B}, {"a": 1, "b": 3}), mix({"b": B})):
        assert loaded(data, "new") == rows_in(going_on(loader, data)[0])
    more = mix({"a": A, "b": B, "c": C})
    assert loaded(more, "new", planner=partly()) == rows_in(going_on(loader, more)[0])


def test_a_member_keeps_its_place_under_a_new_name_and_while_it_is_gone():
    loader, rows = started(mix({"a": A, "c": C}, tokens=4000), 4)
    first = loader.locate(0)
    loader, said = going_on(loader, mix({"renamed": A, "b": B}, tokens=4000))
    assert "'c' is gone\n  'b' is new" in said
    rows += rows_in(loader, 4)
    with pytest.warns(TokbaleWarning, match="also had 2 rows of 'c'.*weight of 0"):
        assert [it.document for it in loader.locate(0)] == [
            it.document for it in first if it.member == "a"
        ]
    assert {name: it.rows for name, it in loader.summary().items()} == {
        "renamed": 19,
        "c": 6,
        "b": 7,
    }
    loader, said = going_on(loader, mix({"c": C}, tokens=4000))
    assert "'c' is back" in said
    rows += rows_in(loader, 6)
    assert sorted(row for row in rows if row[0] >= 300) == all_rows(C)


def test_names_are_no_part_of_a_state_that_is_not_changed():
    loader, before = started(mix({"a": A, "b": B}), 3)
    renamed = mix({"x": A, "y": B})
    loader, said = going_on(loader, renamed, on_change="refuse")
    assert (before + rows_in(loader), said, list(loader.summary())) == (
        all_rows(renamed),
        "",
        ["x", "y"],
    )


def test_what_cannot_keep_the_rule_is_refused_and_the_loader_stays_as_it_was(grown):
    documents = grown["a"][0]["train"]
    rows = documents.rows(4)
    state = started(mix({"a": rows, "inner": mix({"b": B})}, tokens=800), 9)[0].state_dict()
    inner = {"inner": mix({"b": B})}
    for data, options, why in [
        (mix({"a": grown["b"][0]["train"].rows(4), **inner}), {}, "'a' is not.*fingerprint was"),
        (mix({"a": documents.rows(4, "best-fit"), **inner}), {}, "layout was 'stream'"),
        (mix({"a": documents[1:].rows(4), **inner}), {}, "old documents come first"),
        (mix({"a": grown["a"][1]["train"].shuffled().rows(4)}), {}, "old documents come first"),
        (mix({"a": rows, "inner": mix({"b": B}, seed=1)}), {}, "a mixture that is a member cannot"),
        (mix({"a": rows, "b": B}), {}, "'b' would serve the rows of 'inner' again"),
        (mix({"x": mix({"a": rows}), **inner}), {}, "'x' would serve the rows of 'a' again"),
        (mix({"other": documents.rows(8)}), {}, "seq_len was 4 and is now 8"),
        (mix({"a": rows}, seed=1), {}, "seed was 0 and is now 1"),
        (mix({"a": rows}, shuffle_block=2), {}, "shuffle_block was None"),
        (mix({"a": rows}), {"shuffle": False}, "shuffle was True and is now False"),
        (mix({"a": rows}, tokens=100), {}, "passed 144 tokens.*whole run's budget"),
        (rows, {}, "was a mixture"),
        (mix({"a": rows}), {"on_change": "refuse"}, 'on_change="continue"'),
    ]:
        loader = Loader(data, 4, **{"on_change": "continue", **options})
        before = loader.state_dict()
        with pytest.raises(ArgumentError, match=why):
            loader.load_state_dict(state)
        assert loader.state_dict() == before
    with pytest.raises(ArgumentError, match="on_change must be"):
        Loader(rows, 4, on_change=True)


@pytest.mark.parametrize("on_change", ["refuse", "continue"])
@pytest.mark.parametrize("stage_count", [1, 2])
def test_a_state_of_another_kind_of_data_is_refused_as_that(on_change, stage_count):
    stages = [stage(name, 8, a=A.documents) for name in ("one", "two")[:stage_count]]
    curriculum = Curriculum(stages, carry_over=True)
    kinds = {"plain rows": A, "a mixture": mix({"a": A}), "a curriculum": curriculum}
    for then, now in permutations(kinds, 2):
        loader, _ = started(kinds[then], 3)
        with pytest.raises(ArgumentError, match=f"its data was {then}, and is now {now}"):
            going_on(loader, kinds[now], on_change=on_change)
    reseeded = Curriculum(stages, carry_over=True, seed=1)
    with pytest.raises(ArgumentError, match="not a curriculum with this seed"):
        going_on(started(curriculum, 1)[0], reseeded, on_change=on_change)


def test_a_new_name_over_documents_that_were_served_is_pointed_out(grown):
    documents = grown["a"][0]["train"]
    loader, _ = started(mix({"all": documents.rows(8)}), 2)
    _, said = going_on(loader, mix({"some": documents.without([3]).rows(8)}))
    assert "'some' may serve again any documents that it shares with 'all'" in said


def test_a_position_can_be_set_back_past_a_ramp_but_not_past_other_weights():
    loader, rows = started(mix({"a": A, "b": B}), 3)
    loader.batch_size = 2
    earlier = {**loader.state_dict(), "position": 4}
    assert rows_in(going_on(earlier, mix({"a": A, "b": B}))[0], 2) == rows[4:]
    changed = mix({"a": A, "b": B}, {"a": 1, "b": 9})
    earlier = {**going_on(loader, changed)[0].state_dict(), "position": 4}
    with pytest.raises(ArgumentError, match="before a change"):
        going_on(earlier, changed)


def test_a_damaged_history_is_refused():
    state = started(A, 2)[0].state_dict()
    for history in (None, {}, state["history"].replace("50", "51")):
        with pytest.raises(ArgumentError, match="history is damaged"):
            Loader(A, 4).load_state_dict({**state, "history": history})
    with pytest.raises(ArgumentError, match="version"):
        Loader(A, 4).load_state_dict({**state, "version": 3})
    for data in (None, 5, "x", {"stage 0": 1}, {"members": {}}):
        with pytest.raises(ArgumentError):
            going_on({**as_version_1(state), "data": data}, A)


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("layout", ["stream", "best-fit", "padded"])
@pytest.mark.parametrize("view", [lambda it: it, lambda it: it.where("n>0")], ids=["all", "where"])
def test_appended_documents_join_the_pass_and_the_next_lays_out_the_whole(
    grown, view, layout, shuffle
):
    first, second, third = (view(grown["a"][number]["train"]) for number in (0, 1, 3))
    parts = [first, second[len(first) :], third[len(second) :]]
    loader, rows = started(first.rows(16, layout), 2, shuffle=shuffle)
    located = loader.locate(1)
    loader, said = going_on(loader, second.rows(16, layout), shuffle=shuffle)
    assert f"has {len(parts[1])} more documents" in said
    rows += rows_in(loader, 3)
    loader, _ = going_on(loader, third.rows(16, layout), shuffle=shuffle, prefetch=2)
    rows += rows_in(pickle.loads(pickle.dumps(loader)))
    expected = [row for part in parts for row in all_rows(part.rows(16, layout))]
    assert sorted(rows) == sorted(expected)
    assert (rows == expected) != shuffle

    indices = [index for batch in loader for index in batch["row_index"].tolist()]
    assert len(set(indices)) == len(expected) - 20
    fresh = Loader(third.rows(16, layout), 4, shuffle=shuffle)
    fresh.set_epoch(1)
    assert rows_in(loader) == rows_in(fresh)
    assert loader.locate(1, epoch=0) == located


def test_pairs_and_columns_go_on_after_an_append(grown):
    def pairs(numbers):
        return [{"prompt": f"{n}?", "chosen": " yes", "rejected": " no"} for n in numbers]

    old = pack(write_jsonl("a.jsonl", pairs(range(9))), "pairs", preference=True)
    new = pack(write_jsonl("b.jsonl", pairs(range(9, 14))), "pairs", append=True)
    loader, rows = started(old["train"].pairs(16), 1)
    rows += rows_in(going_on(loader, new["train"].pairs(16))[0])
    assert sorted(rows) == sorted(rows_in(Loader(new["train"].pairs(16), 4)))

    old, new = (it["train"].rows(256, "padded", columns=["n"]) for it in grown["c"])
    loader, _ = going_on(started(old, 1)[0], new)
    column = grown["c"][1]["train"].column("n")
    for batch in loader:
        assert batch["n"].tolist() == column[batch["row_index"].numpy()].tolist()


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_serve_a_steered_run(grown, start_method):
    loader, _ = started(mix({"a": grown["a"][0]["train"].rows(4), "b": B}), 3)
    loader.exclude(loader.locate(5))
    changed = mix({"a": grown["a"][1]["train"].rows(4)}, tokens=400)
    workers, _ = going_on(loader, changed, num_workers=1, multiprocessing_context=start_method)
    assert rows_in(workers) == rows_in(going_on(loader, changed)[0])


@pytest.mark.parametrize(
    "weights",
    [None, (0.5, 0.3, 0.2), (5, 3, 2), (1, 1, 1), (70, 25, 5), (0.123, 0.877, 0), (0.25, 0.7, 1)],
    ids=str,
)
def test_a_state_of_version_1_goes_on_as_one_of_version_2(grown, weights):
    def mixed(version, names, weights):
        members = {name: laid_out(grown[name][version]["train"], name) for name in names}
        return mix(members, weights and dict(zip(names, weights, strict=True)), tokens=10**9)

    loader = Loader(mixed(0, "abc", weights), 1)
    loader.skip(7_654_321)
    names = "ca" if weights else "cab"
    changed = mixed(1, names, (1, 2, 3)[: len(names)])
    found, said = going_on(as_version_1(loader.state_dict()), changed)
    assert "six places" not in said
    assert rows_in(found, 30) == rows_in(going_on(loader, changed)[0], 30)


@pytest.mark.filterwarnings("ignore:a mixture is already in its final order")
def test_a_released_state_goes_on_and_says_when_it_cannot_be_exact():
    bale = tokbale.open(TOKENIZER.parent)
    members = {"x": bale["train"].rows(8, "best-fit"), "y": bale["validation"].rows(8)}
    released = json.loads((TOKENIZER.parents[1] / "states-v1.json").read_bytes())["mixture"]
    longer = mix(members, {"x": 0.7, "y": 0.3}, tokens=2000)
    loader, _ = going_on(released["state"], longer, 2, seed=5)
    assert next(iter(loader))["input_ids"].tolist() == released["next"]
    with pytest.raises(ArgumentError, match="layout was 'best-fit'"):
        going_on(released["state"], mix({**members, "x": bale["train"].rows(8)}), 2, seed=5)

    loader, before = started(mix({"a": A, "b": B}, {"a": 2**0.5, "b": 1}), 5)
    loader, said = going_on(as_version_1(loader.state_dict()), mix({"a": A, "b": B}))
    assert "only to six places" in said
    assert len({*before, *rows_in(loader, 5)}) == 40
