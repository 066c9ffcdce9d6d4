"""`shuffle_window` through loaders, mixtures, curricula, states and pickles."""

import pickle
from collections import defaultdict

import numpy as np
import pytest
import reference
import tokbale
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
from tokbale import ArgumentError, Curriculum, Documents, TokbaleWarning, mix
from tokbale.torch import Loader
from torch.distributed import checkpoint

BLOCKS = {"shuffle_block": 4}
WINDOWS = {"shuffle_block": 4, "shuffle_window": 3}
DOCUMENTS = Documents.from_arrays(np.repeat(np.arange(50), 4), np.arange(51) * 4, pad=0)


def indices(batches):
    return [index for batch in batches for index in batch["row_index"].tolist()]


def curriculum(**options):
    stages = [stage("first", 22, x=DOCUMENTS), stage("second", 60, x=DOCUMENTS)]
    return Curriculum(stages, carry_over=True, **options)


# Each makes a loader with the given options, wherever its kind of data takes them.
LOADERS = {
    "rows": lambda order, **rest: Loader(A, 4, **order, **rest),
    "unshuffled": lambda order, **rest: Loader(A, 4, shuffle=False, **order, **rest),
    "mixture": lambda order, **rest: Loader(mix({"a": A, "b": B}, **order), 4, **rest),
    "nested": lambda order, **rest: Loader(mix({"inner": mix({"a": A}, **order)}), 4, **rest),
    "curriculum": lambda order, **rest: Loader(curriculum(**order), 4, **rest),
    "later stage": lambda order, **rest: Loader(curriculum(**order).rows("second"), 4, **rest),
}


def test_each_epoch_has_the_order_of_the_reference_and_is_located():
    loader = Loader(A, 7, seed=5, fields=FIELDS, **WINDOWS)
    for epoch in range(2):
        expected = reference.shuffled(50, [5, epoch], 4, 3)
        assert indices(loader) == expected
        assert [place.row for place in loader.locate(2)] == expected[14:21]
    assert loader.summary()["data"].rows == 100
    assert indices(Loader(A, 7, shuffle=False, fields=FIELDS, **WINDOWS)) == list(range(50))


@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize(("world_size", "batch_size"), [(2, 6), (3, 2), (4, 3), (6, 1), (12, 1)])
def test_each_block_of_a_whole_window_goes_to_one_rank(world_size, batch_size, is_mixed):
    # Three whole windows, one of seven blocks, and a short block.
    data, order = numbered(1, 5 * (3 * 12 + 7) + 2), {"shuffle_block": 5, "shuffle_window": 12}
    if is_mixed:
        data, order = mix({"only": data}, **order), {}
    ranks_of_block = defaultdict(list)
    for rank in range(world_size):
        loader = Loader(data, batch_size, rank=rank, world_size=world_size, fields=FIELDS, **order)
        for index in indices(loader)[: 5 * 3 * 12 // world_size]:
            ranks_of_block[index // 5].append(rank)
    assert len(ranks_of_block) == 3 * 12
    assert all(ranks == [ranks[0]] * 5 for ranks in ranks_of_block.values())


def test_each_pass_of_a_member_has_its_own_windows():
    mixed = mix({"a": A, "b": B}, tokens=4 * 270, seed=2, **WINDOWS)
    [batch] = Loader(mixed, 270, fields=FIELDS)
    assert rows_in([batch]) == all_rows(mixed)
    for number, rows in enumerate([A, B]):
        passes = [reference.shuffled(len(rows), [2, turn, number], 4, 3) for turn in range(3)]
        assert (
            batch["row_index"][batch["source_id"] == number].tolist() == np.ravel(passes).tolist()
        )


def test_a_source_that_carries_over_goes_on_within_its_window():
    plan = curriculum(**WINDOWS)
    unbroken = Curriculum([stage("first", 82, x=DOCUMENTS)], **WINDOWS)
    expected = all_rows(unbroken.rows("first"))
    assert rows_in(Loader(plan, 4)) == expected != rows_in(Loader(curriculum(**BLOCKS), 4))
    assert all_rows(plan.rows("second")) == rows_in(Loader(plan.rows("second"), 4)) == expected[22:]


def test_plain_rows_keep_their_windows_over_an_append(tmp_path):
    old, new = (
        bale["train"].rows(32, "padded", overflow="truncate")
        for bale in versions_of(tmp_path / "bale", [30, 14])
    )
    loader, _ = started(old, 2, **WINDOWS)
    loader, _ = going_on(loader, new, **WINDOWS)
    rest = indices(loader)
    assert [index for index in rest if index < 30] == reference.shuffled(30, [0, 0], 4, 3)[8:]
    assert [index - 30 for index in rest if index >= 30] == reference.shuffled(14, [0, 0, 1], 4, 3)
    assert indices(loader) == reference.shuffled(44, [0, 1], 4, 3)


def test_an_exported_mixture_has_the_order_of_its_windows(bale):
    rows = bale["train"][:40].rows(16)
    arrays, _ = tokbale.load_arrays(mix({"a": rows}, **WINDOWS).export("mixed", "npy"))
    assert (
        arrays["train"] == rows.to_numpy()[reference.shuffled(len(rows), [0, 0, 0], 4, 3)]
    ).all()


@pytest.mark.parametrize("kind", LOADERS)
def test_a_state_and_a_pickle_go_on_within_a_window(kind):
    expected, loader = rows_in(LOADERS[kind](WINDOWS)), LOADERS[kind](WINDOWS)
    rows_in(loader, 2)
    for resumed in (LOADERS[kind](WINDOWS), pickle.loads(pickle.dumps(loader))):
        assert saved(resumed)["data"] == saved(loader)["data"]
        resumed.load_state_dict(saved(loader))
        assert rows_in(resumed) == expected[8:]
    assert rows_in(pickle.loads(pickle.dumps(loader))) == expected


def test_a_pickled_mixture_keeps_its_window():
    for mixed in (mix({"a": A, "b": B}, **WINDOWS), curriculum(**WINDOWS).rows("second")):
        assert all_rows(pickle.loads(pickle.dumps(mixed))) == all_rows(mixed)


@pytest.mark.parametrize("on_change", ["refuse", "continue"])
@pytest.mark.parametrize("kind", LOADERS)
def test_a_state_with_another_window_is_refused(kind, on_change):
    for was, now in [(3, 2), (3, None), (None, 3)]:
        state = saved(LOADERS[kind]({**BLOCKS, "shuffle_window": was}))
        loader = LOADERS[kind]({**BLOCKS, "shuffle_window": now}, on_change=on_change)
        why = f"shuffle_window was ({was}|not set) and is now ({now}|not set)"
        if (kind, on_change) == ("nested", "continue"):
            why = "a mixture that is a member cannot"
        for each in [state] if was else [state, as_version_1(state)]:
            with pytest.raises(ArgumentError, match=why):
                loader.load_state_dict(each)


@pytest.mark.parametrize("kind", LOADERS)
def test_only_the_history_of_a_state_tells_of_a_window(kind):
    without, with_one = saved(LOADERS[kind](BLOCKS)), saved(LOADERS[kind](WINDOWS))
    assert "window" not in without.pop("history")
    assert "window" in with_one.pop("history")
    assert with_one == without


@pytest.mark.parametrize("kind", ["rows", "mixture"])
@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_without_a_window_is_refused_by_name(kind):
    checkpoint.save({"loader": LOADERS[kind](BLOCKS)}, checkpoint_id="saved")
    with pytest.raises(ArgumentError, match="shuffle_window was"):
        checkpoint.load({"loader": LOADERS[kind](WINDOWS)}, checkpoint_id="saved")


@pytest.mark.parametrize("kind", ["rows", "mixture", "curriculum"])
def test_a_window_needs_a_block_and_a_whole_number(kind):
    with pytest.raises(ArgumentError, match="as in shuffle_block=256"):
        LOADERS[kind]({"shuffle_window": 3})
    for window in (0, -1, 2.5, True, 2**63):
        with pytest.raises(ArgumentError, match="shuffle_window must be a whole number"):
            LOADERS[kind]({**BLOCKS, "shuffle_window": window})


def test_a_loader_leaves_a_mixture_in_its_order_and_says_so():
    mixed = mix({"a": A})
    with pytest.warns(TokbaleWarning, match="shuffle_block and shuffle_window to mix"):
        loader = Loader(mixed, 4, **WINDOWS)
    assert rows_in(loader) == all_rows(mixed)
