import json
import os
import pickle
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import tokbale
import torch
from support import TOKENIZER, pack, real_texts, run, torchrun, write, write_jsonl
from tokbale import Documents, Texts
from tokbale.torch import Batch, Loader, RowDataset
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

WITH_INDEX = ["input_ids", "labels", "position_ids", "row_index"]


def numbered_rows(count):
    return Documents.from_arrays(np.repeat(np.arange(count) + 1, 4), np.arange(count + 1) * 4).rows(
        4
    )


def loader_of(count, batch_size, **options):
    return Loader(numbered_rows(count), batch_size, fields=WITH_INDEX, **options)


def order(batches):
    return [batch["row_index"].tolist() for batch in batches]


def flat(batches):
    return [index for batch in order(batches) for index in batch]


def test_each_epoch_is_a_new_permutation_with_its_short_last_batch():
    loader = loader_of(23, 5)
    first, second = order(loader), flat(loader)
    assert (list(map(len, first)), len(loader), loader.epoch) == ([5, 5, 5, 5, 3], 5, 2)
    assert sorted(second) == list(range(23)) != second
    loader.set_epoch(0)
    next(iter(loader))
    assert order(loader) == first != order(loader_of(23, 5, seed=1))
    assert flat(loader_of(23, 5, shuffle=False, drop_last=True)) == list(range(20))


def test_ranks_slice_one_global_order():
    whole = order(loader_of(23, 6))
    for options, steps in (({}, 3), ({"drop_last": False}, 4)):
        ranks = [list(loader_of(23, 2, rank=rank, world_size=3, **options)) for rank in range(3)]
        assert [flat(step) for step in zip(*ranks, strict=True)] == [*whole[:3], [*whole[3], -1]][
            :steps
        ]
    assert ranks[2][-1]["labels"][1].tolist() == [-100] * 4
    assert order(loader_of(1, 2, rank=1, world_size=2, shuffle=False)) == [[-1, -1]]
    with pytest.warns(tokbale.TokbaleWarning, match="no steps"):
        assert list(loader_of(1, 2, rank=1, world_size=2)) == []


def test_shuffle_block_keeps_reads_within_runs():
    found = np.array(flat(loader_of(400, 7, shuffle_block=20))).reshape(20, 20)
    assert (np.ptp(found, axis=1) == 19).all()
    assert found[:, 0].tolist() != sorted(found[:, 0])


def test_a_mixture_keeps_its_order_in_every_epoch():
    mixed = tokbale.mix({"a": numbered_rows(9)}, tokens=100)
    loader = Loader(mixed, 4, fields=WITH_INDEX)
    assert flat(loader) == flat(loader) == mixed.batch(range(25), "row_index")["row_index"].tolist()


def endless(loader):
    while True:
        yield from loader


@pytest.mark.parametrize("options", [{}, {"prefetch": 3}, {"num_workers": 2}], ids=str)
def test_the_state_resumes_again_and_again_across_epochs(options):
    expected, found, state = order(islice(endless(loader_of(18, 4)), 14)), [], None
    for steps in (2, 0, 3, 1, 8):
        loader = loader_of(18, 4, **options)
        if state:
            loader.load_state_dict(json.loads(state))
        found += order(islice(endless(loader), steps))
        state = json.dumps(loader.state_dict())
    assert found == expected


def test_the_state_resumes_on_another_number_of_ranks():
    loader = loader_of(48, 3, rank=1, world_size=4)
    next(iter(loader))
    ranks = [loader_of(48, 6, rank=rank, world_size=2) for rank in range(2)]
    for resumed in ranks:
        resumed.load_state_dict(loader.state_dict())
        resumed.set_epoch(0)
    assert [flat(step) for step in zip(*ranks, strict=True)] == order(loader_of(48, 12))[1:]


def test_resuming_replays_nothing():
    loader = Loader(tokbale.mix({"a": numbered_rows(9)}, tokens=10**16), 4)
    loader.load_state_dict({**loader.state_dict(), "position": 10**16 // 4 - 1})
    assert [len(batch["input_ids"]) for batch in loader] == [1]


def test_a_state_of_other_data_is_refused_by_name_and_outlives_a_repack(bale):
    state = Loader(bale["train"].rows(16), 4).state_dict()
    for loader, message in [
        (Loader(bale["train"].rows(16), 4, seed=1), "seed was 0 and is now 1"),
        (Loader(bale["train"].rows(32), 4), "seq_len was 16 and is now 32"),
        (Loader(bale["train"].rows(16, "best-fit"), 4), "layout was 'stream'"),
        (Loader(bale["validation"].rows(16), 4), "split was 'train'"),
        (Loader(pack(Texts(real_texts(9)))["train"].rows(16), 4), "fingerprint was"),
    ]:
        with pytest.raises(ValueError, match=message):
            loader.load_state_dict(state)
    Loader(
        pack(Texts(real_texts(600)), split={"validation": 0.1})["train"].rows(16), 4
    ).load_state_dict(state)


@pytest.mark.filterwarnings("ignore:a mixture is already in its final order")
def test_saved_version_1_states_give_the_same_next_batch():
    bale = tokbale.open(TOKENIZER.parent)
    rows = bale["train"].rows(8, "best-fit")
    data = {
        "rows": rows,
        "mixture": tokbale.mix(
            {"a": rows, "b": bale["validation"].rows(8)}, {"a": 0.7, "b": 0.3}, tokens=999
        ),
    }
    for name, saved in json.loads((TOKENIZER.parents[1] / "states-v1.json").read_bytes()).items():
        loader = Loader(data[name], 2, seed=5)
        loader.load_state_dict(saved["state"])
        assert next(iter(loader))["input_ids"].tolist() == saved["next"]


def test_locate_names_the_documents_of_a_step(bale):
    loader = Loader(bale["train"].rows(64, "best-fit"), 3, rank=1, world_size=2)
    batch, located = list(islice(loader, 5))[4], loader.locate(4)
    assert {place.rank for place in located} == {0, 1}
    for row, ids in enumerate(batch["input_ids"].tolist()):
        for place in (place for place in located if (place.rank, place.batch_row) == (1, row)):
            assert bale["train"].origin(place.document) == (place.source, place.line)
            assert str(ids[: place.tokens])[1:-1] in str(bale["train"][place.document].tolist())
            ids = ids[place.tokens :]
        assert set(ids) <= {bale.pad}


def test_a_batch_moves_as_a_whole():
    batch = next(
        iter(Loader(numbered_rows(4), 2, fields=["input_ids", "num_targets"], pin_memory=True))
    )
    moved = batch.to("meta", non_blocking=True)
    assert (type(moved), moved["input_ids"].device.type, moved["num_targets"]) == (Batch, "meta", 6)


@pytest.mark.parametrize("is_apple", [False, True])
def test_batches_are_pinned_for_any_accelerator_but_apples(monkeypatch, is_apple):
    pinned = []
    monkeypatch.setattr(getattr(torch, "accelerator", torch.cuda), "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: is_apple)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: pinned.append(tensor))
    next(iter(loader_of(4, 2, pin_memory=True)))
    assert len(pinned) == (0 if is_apple else len(WITH_INDEX))


def test_bad_loaders(bale):
    rows = bale["train"].rows(8)
    for options in (
        {"batch_size": 0},
        {"rank": 2, "world_size": 2},
        {"world_size": 2},
        {"fields": ["nope"]},
        {"seed": -1},
    ):
        with pytest.raises(tokbale.ArgumentError):
            Loader(rows, **{"batch_size": 2, **options})
    with pytest.warns(tokbale.TokbaleWarning):
        empty = bale["train"].rows(10**7)
    for data in (empty, bale["train"]):
        with pytest.raises(tokbale.ArgumentError):
            Loader(data, 2)


def same(batch, expected):
    return {name: np.asarray(value).tolist() for name, value in batch.items()} == {
        name: np.asarray(value).tolist() for name, value in expected.items()
    }


def test_row_dataset_collates_the_same_every_way(bale):
    rows, fields = (
        bale["train"].rows(32, "best-fit"),
        [*WITH_INDEX, "cu_seqlens", "max_seqlen", "num_targets"],
    )
    data = RowDataset(rows, fields)
    assert same(data.collate(data.__getitems__([7, -1])), rows.batch([7, len(rows) - 1], fields))
    assert same(data.collate([data[7], data[-1]]), rows.batch([7, len(rows) - 1], fields))
    assert same(next(iter(DataLoader(RowDataset(rows), 3))), rows.batch([0, 1, 2]))
    assert len(pickle.dumps(data)) < 1000


@pytest.mark.parametrize("start_method", ["fork", "spawn", "forkserver"])
def test_workers_start_right_after_packing_and_encoding(start_method):
    rows = pack(Texts(real_texts(50)), threads=4)["train"].rows(32, "best-fit")
    tokbale.Encoder(TOKENIZER).encode(real_texts(5))
    data = RowDataset(rows)
    [batch] = DataLoader(
        data,
        len(rows),
        collate_fn=data.collate,
        num_workers=1,
        multiprocessing_context=start_method,
    )
    [ours] = Loader(
        rows, len(rows), shuffle=False, num_workers=1, multiprocessing_context=start_method
    )
    assert same(batch, rows.batch(range(len(rows))))
    assert same(ours, batch)
    assert ours._is_packed


def test_stateful_data_loader():
    data = RowDataset(numbered_rows(20), WITH_INDEX)

    def make():
        return StatefulDataLoader(
            data,
            3,
            shuffle=True,
            collate_fn=data.collate,
            generator=torch.Generator().manual_seed(0),
        )

    loader, resumed = make(), make()
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert order(resumed) == order(batches) != []


@pytest.mark.skipif(sys.platform != "linux", reason="counts the entries of /proc/self/fd")
def test_thousands_of_shards_hold_no_file_handles():
    documents = pack(write_jsonl("a.jsonl", map(str, range(10_000, 14_400))), unit_bytes=30)[
        "train"
    ]
    assert len(list(Path().glob("bale*/*.bin"))) > 2000
    before = len(os.listdir("/proc/self/fd"))
    assert (
        sum(len(batch["input_ids"]) for batch in Loader(documents.rows(16, "padded"), 64)) == 4400
    )
    assert len(os.listdir("/proc/self/fd")) <= before


RANK_PROGRAM = """
import json, numpy, torch.distributed as dist, tokbale, tokbale.torch
dist.init_process_group("gloo")
found = []
for count, shuffle in ((21, True), (21, False), (1, False)):
    rows = tokbale.Documents.from_arrays(numpy.arange(count), [0, count]).rows(1)
    found.append([])
    for batch in tokbale.torch.Loader(rows, 2, shuffle=shuffle, fields=["row_index"]):
        dist.barrier()
        found[-1] += batch["row_index"].tolist()
json.dump(found, open(f"rank{dist.get_rank()}.json", "w"))
dist.destroy_process_group()
"""


def test_two_torchrun_processes_see_disjoint_rows_in_equal_steps():
    run(torchrun(2, write("rank.py", RANK_PROGRAM)))
    shuffled, ordered, scarce = zip(
        *(json.loads(Path(f"rank{rank}.json").read_bytes()) for rank in range(2)), strict=True
    )
    assert (list(map(len, shuffled)), len({*shuffled[0], *shuffled[1]})) == ([10, 10], 20)
    assert sorted(ordered[0] + ordered[1]) == [-1, -1, -1, *range(21)]
    assert scarce == ([0, -1], [-1, -1])


def test_the_state_follows_the_batch_handed_out_last():
    loader = loader_of(40, 4)
    for step, _ in enumerate(islice(loader, 5)):
        if step == 1:
            next(iter(loader))
    state = loader.state_dict()
    assert state["position"] == 20
    loader.load_state_dict(state)
    iter(loader)
    batches = iter(loader)
    loader.set_epoch(0)
    assert order(batches) == order(loader_of(40, 4))[5:]


def test_a_pass_is_finished_once_its_last_batch_is_taken():
    loader, unbroken = loader_of(20, 4), loader_of(20, 4)
    assert [order(islice(loader, 5)) for _ in range(3)] == [order(unbroken) for _ in range(3)]


def test_locate_keeps_to_the_epoch_served_last():
    loader = loader_of(20, 4)
    third = order(loader)[2]
    assert [place.row for place in loader.locate(2)] == third


def mixture_or_curriculum(maker, **order):
    rows = numbered_rows(40)
    if maker == "mix":
        return tokbale.mix({"a": rows}, **order)
    stage = tokbale.Stage("only", {"a": rows.documents}, tokens=160, seq_len=4)
    return tokbale.Curriculum([stage], **order)


@pytest.mark.parametrize("maker", ["mix", "Curriculum"])
@pytest.mark.parametrize(
    "options",
    [{"seed": 3}, {"shuffle_block": 4}, {"seed": 3, "shuffle_block": 4, "shuffle_window": 2}],
    ids=" and ".join,
)
def test_an_order_that_the_data_does_not_take_gets_a_warning_and_can_be_left_out(maker, options):
    data = mixture_or_curriculum(maker)
    with pytest.warns(tokbale.TokbaleWarning, match=f"give {' and '.join(options)} to {maker}"):
        warned = Loader(data, 4, fields=WITH_INDEX, **options)
    before, mended = order(islice(warned, 3)), Loader(data, 4, fields=WITH_INDEX)
    mended.load_state_dict(warned.state_dict())
    assert before + order(mended) == order(Loader(data, 4, fields=WITH_INDEX))


@pytest.mark.parametrize("maker", ["mix", "Curriculum"])
def test_an_order_that_is_the_datas_own_or_is_not_meant_to_matter_gets_no_warning(maker):
    own = {"seed": 3, "shuffle_block": 4, "shuffle_window": 2}
    data = mixture_or_curriculum(maker, **own)
    expected = order(Loader(data, 4, fields=WITH_INDEX))
    for options in (own, {"seed": 9, "shuffle": False}):
        assert order(Loader(data, 4, fields=WITH_INDEX, **options)) == expected


def test_settings_that_would_silently_do_harm_get_a_warning(monkeypatch):
    mixed = tokbale.mix({"a": numbered_rows(400)}, shuffle_block=20)
    assert np.ptp(mixed.batch(range(20), "row_index")["row_index"]) == 19
    with pytest.warns(tokbale.TokbaleWarning, match="shuffle_block to mix"):
        Loader(mixed, 2, shuffle_block=10)
    with pytest.warns(tokbale.TokbaleWarning, match="see each other"):
        RowDataset(mixed, ["input_ids", "attention_mask"])
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.warns(tokbale.TokbaleWarning, match="same rows"):
        Loader(mixed, 2)
