"""TextDataset, domain loaders and ragged samples."""

import copy
import json
import os
import pickle

import numpy as np
import pytest
import tokbale
import torch
from support import BOS, EOS, PAD, TOKENIZER, oracle, write
from tokbale.torch import Loader, RaggedDataset, TextDataset, collate_padded, domain_loaders
from torch.utils.data import DataLoader


def test_texts_are_cleaned_truncated_padded_and_shifted():
    data = TextDataset(
        ["A", " ", "long " * 20, "gone"],
        TOKENIZER,
        6,
        lambda text: None if text == "gone" else text.lower(),
        shift=True,
    )
    short, long, gone = (
        {name: values.tolist() for name, values in data[index].items()}
        for index in range(len(data))
    )
    [id] = oracle()("a")
    assert short == {
        "input_ids": [BOS, id, EOS, PAD, PAD, PAD],
        "targets": [id, EOS, *[-100] * 4],
        "attention_mask": [1, 1, 1, 0, 0, 0],
    }
    assert long["input_ids"] == [BOS, *oracle()("long " * 20)[:5]]
    assert (gone["targets"], gone["attention_mask"]) == ([-100] * 6, [0] * 6)


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        ("a.json", json.dumps(["a", "b"]), 2),
        ("a.json", json.dumps([{"text": "a"}] * 3), 3),
        ("a.json", '{"text": "a"}', 1),
        ("a.txt", "line\n" * 8, 4),
    ],
)
def test_files(name, content, count):
    assert len(TextDataset(write(name, content), TOKENIZER, 8, chunk_bytes=10)) == count


def process_id(_):
    return str(os.getpid())


def test_texts_are_transformed_and_tokenized_in_the_worker():
    data = TextDataset(["a"], TOKENIZER, 16, process_id)
    [batch] = DataLoader(
        data, collate_fn=data.collate, num_workers=1, multiprocessing_context="spawn"
    )
    assert batch["input_ids"][0].tolist() != data[0]["input_ids"].tolist()


def test_domain_loaders():
    domains = {"law": ["a", "b", "c"], "code": write("code.txt", "print(1)")}
    main, loaders = domain_loaders(["x"] * 5, domains, TOKENIZER, 8, 2, shift=True)
    assert (len(main), list(next(iter(main)))) == (3, ["input_ids", "targets", "attention_mask"])
    assert {
        name: [batch["domain_id"].tolist() for batch in loader] for name, loader in loaders.items()
    } == {"law": [[0, 0], [0]], "code": [[1]]}
    for bad in ([], [" "], "missing.json", write("broken.json", "[1")):
        with pytest.raises(tokbale.DataError, match="domain 'bad'"):
            domain_loaders(["x"], {"bad": bad}, TOKENIZER, 8, 2)


OFFSETS = np.array([0, 2, 2, 5, 6])
VALUES = np.arange(1, 19, dtype=np.float32).reshape(6, 3)
COLUMNS = {
    "labels": np.array([1, 0, 1, 1]),
    "weight": [0.5, 1.0, 2.0, 4.0],
    "globals": np.ones((4, 2), np.float32),
    "sample_id": np.array(["w", "x", "y", "z"]),
    "extras": {"run": [7, 8, 9, 10]},
    "absent": None,
}


def plain(batch):
    return {
        name: plain(value)
        if isinstance(value, dict)
        else (value.dtype, value.tolist())
        if torch.is_tensor(value)
        else value
        for name, value in batch.items()
    }


@pytest.mark.parametrize(
    "values",
    [
        VALUES,
        torch.tensor(VALUES),
        torch.tensor(VALUES, dtype=torch.bfloat16),
        torch.tensor(VALUES, requires_grad=True),
    ],
    ids=["numpy", "torch", "bfloat16", "by torch's own kernels"],
)
def test_packed_rows_and_lists_of_samples_give_equal_batches(values):
    data = RaggedDataset(values, OFFSETS, **COLUMNS)
    batch = data.batch([3, 1, 0])
    assert batch["tokens"].tolist() == [
        [[16, 17, 18], [0] * 3],
        [[0] * 3] * 2,
        [[1, 2, 3], [4, 5, 6]],
    ]
    assert batch["token_mask"].tolist() == [[True, False], [False, False], [True, True]]
    assert (batch["sample_id"], batch["extras"]["run"].tolist(), "absent" in batch) == (
        ["z", "x", "w"],
        [10, 8, 7],
        False,
    )
    assert batch["tokens"].dtype == torch.as_tensor(values).dtype
    assert plain(collate_padded([data[3], data[1], data[0]])) == plain(batch)
    moved = batch.pin_memory().to("meta")
    assert (moved["extras"]["run"].device.type, moved["sample_id"]) == ("meta", ["z", "x", "w"])


def test_tensors_on_another_device_stay_there():
    batch = collate_padded([torch.empty(length, 3, device="meta") for length in (2, 0, 4)])
    assert (
        batch["tokens"].shape,
        batch["tokens"].device.type,
        batch["token_mask"].device.type,
    ) == ((3, 4, 3), "meta", "meta")


def test_the_loader_serves_ragged_samples():
    data = RaggedDataset(VALUES, OFFSETS, **COLUMNS)
    loader, resumed = Loader(data, 3, seed=1), Loader(data, 3, seed=1)
    first = next(iter(loader))["sample_id"]
    resumed.load_state_dict(loader.state_dict())
    [last] = resumed
    assert (len(loader), sorted(first + last["sample_id"])) == (2, ["w", "x", "y", "z"])
    [filled] = Loader(data, 3, shuffle=False, rank=1, world_size=2)
    assert (filled["sample_id"], filled["weight"].tolist(), filled["token_mask"].sum()) == (
        ["z", None, None],
        [4, 0, 0],
        1,
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: collate_padded([]), "at least one sample"),
        (lambda: collate_padded([{"tokens": VALUES[0]}]), r"\[objects, features\]"),
        (lambda: collate_padded([VALUES, VALUES[:, :2]]), "2 features"),
        (
            lambda: collate_padded([{"tokens": VALUES, "weight": 1}, {"tokens": VALUES}]),
            "only some samples have weight",
        ),
        (
            lambda: collate_padded([{"tokens": VALUES, "g": [1]}, {"tokens": VALUES, "g": [1, 2]}]),
            "same shape",
        ),
        (lambda: RaggedDataset(VALUES, OFFSETS, labels=[1, 2]), "each of the 4 samples"),
        (lambda: RaggedDataset(VALUES, [0, 7]), "past the 6 values"),
        (lambda: RaggedDataset(VALUES, OFFSETS).batch([4]), "index"),
    ],
)
def test_bad_samples(call, message):
    with pytest.raises(tokbale.ArgumentError, match=message):
        call()


def test_options_reach_the_data_set_and_the_loader():
    data = TextDataset(["a"], TOKENIZER, 4, fields="position_ids")
    assert list(next(iter(Loader(data, 1)))) == ["position_ids"]
    main, _ = domain_loaders(
        list("abcde"), {}, TOKENIZER, 4, 9, shuffle=False, fields=["row_index"]
    )
    assert next(iter(main))["row_index"].tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(tokbale.DataError, match="domain 'gone': transform leaves nothing"):
        domain_loaders(
            ["a"], {"gone": ["x"]}, TOKENIZER, 4, 1, transform=lambda text: text.strip("x")
        )


def test_ragged_columns_are_exact_and_part_of_the_state():
    ids = [2**63 + 1, -5, 0, 1]
    data = RaggedDataset(VALUES, OFFSETS, id=ids, labels=[1, 2, 3, 4])
    assert data.batch(range(4))["id"] == ids
    [filled] = Loader(data, 3, shuffle=False, rank=1, world_size=2)
    assert filled["row_index"].tolist() == [3, -1, -1]
    other = RaggedDataset(VALUES, OFFSETS, id=ids, labels=[9, 9, 9, 9])
    with pytest.raises(ValueError, match="fingerprint"):
        Loader(other, 2).load_state_dict(Loader(data, 2).state_dict())


def saved(path="values.npy", shape=(4000, 30), mode="r"):
    np.save(path, np.arange(np.prod(shape), dtype=np.float32).reshape(shape))
    return np.load(path, mmap_mode=mode)


def halves(values, **columns):
    return RaggedDataset(values, [0, len(values) // 2, len(values)], **columns)


def same_samples(one, other):
    return all(np.array_equal(one[n]["tokens"], other[n]["tokens"]) for n in range(len(one)))


MAPS = {
    "whole": lambda whole: whole,
    "sliced": lambda whole: whole[1001:3000][7:],
    "strided": lambda whole: whole[5::3, 2:20:2],
    "reversed": lambda whole: whole[3000:100:-1, ::-1],
    "transposed": lambda whole: whole.T,
    "plain and retyped": lambda whole: np.asarray(whole)[9:].view(">i2"),
    "windows": lambda whole: np.lib.stride_tricks.sliding_window_view(whole[3:, 1], 8),
    "through a buffer": lambda whole: np.frombuffer(whole[8:].data, np.int32).reshape(-1, 6),
    "at an odd offset": lambda _: np.memmap("values.npy", np.int16, "r", 70_001, (900, 40))[3:],
    "writable": lambda _: np.memmap("values.npy", np.int32, "r+", 128, (30, 4000), "F")[2:, 5:],
}


@pytest.mark.parametrize("view", MAPS.values(), ids=list(MAPS))
def test_mapped_values_are_pickled_by_their_path(view, tmp_path, monkeypatch):
    data = halves(view(saved()))
    pickled = pickle.dumps(data)
    monkeypatch.chdir(tmp_path.parent)
    again = pickle.dumps(pickle.loads(pickled))
    assert max(len(pickled), len(again)) < 1000
    loaded = pickle.loads(again)
    assert same_samples(loaded, data)
    assert not loaded[0]["tokens"].flags.writeable
    assert Loader(loaded, 1).state_dict() == Loader(data, 1).state_dict()


def test_a_deep_copy_shares_no_mapped_file():
    np.save("values.npy", VALUES)
    values = np.load("values.npy", mmap_mode="r+")
    copied = copy.deepcopy(halves(values))
    values[:] = -1
    assert same_samples(copied, halves(VALUES))


def test_mapped_columns_are_pickled_by_their_path():
    table = saved("table.npy", (2, 5000))
    data = halves(VALUES, wide=table, extras={"one": table[:, 7], "name": ["a", "b"]})
    pickled = pickle.dumps(data)
    assert len(pickled) < 1500
    for rank in range(3):
        loaders = [Loader(it, 1, False, 0, rank, 3) for it in (data, pickle.loads(pickled))]
        assert plain(next(iter(loaders[0]))) == plain(next(iter(loaders[1])))


def changed_copy(path, row):
    values = np.load(path)
    values[row, 0] = -1
    np.save("other.npy", values)
    os.replace("other.npy", path)


@pytest.mark.skipif(os.name == "nt", reason="a mapped file cannot be removed")
@pytest.mark.parametrize("case", ["copy-on-write", "removed", "replaced", "copied", "empty"])
def test_values_that_no_file_holds_are_pickled_whole(case):
    values = saved(mode="c" if case == "copy-on-write" else "r")
    if case == "copy-on-write":
        values[40] = -1
    data = halves({"copied": values.copy(), "empty": values[:0]}.get(case, values))
    if case == "removed":
        os.remove("values.npy")
    if case == "replaced":
        # Row 40 lies between the sampled blocks, where only Linux can tell.
        changed_copy("values.npy", 40 if os.path.exists("/proc/self/maps") else 0)
    pickled = pickle.dumps(data)
    assert b"values.npy" not in pickled
    assert same_samples(pickle.loads(pickled), data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (os.remove, "holds only the path"),
        (lambda path: os.truncate(path, 1000), "1,000 bytes where it had 480,128"),
        (lambda path: changed_copy(path, 0), "other bytes"),
        (lambda path: changed_copy(path, -1), "other bytes"),
    ],
)
def test_a_pickle_refuses_a_file_that_has_changed(change, message):
    pickled = pickle.dumps(halves(saved()))
    change("values.npy")
    with pytest.raises(tokbale.Error, match=rf"values\.npy: .*{message}"):
        pickle.loads(pickled)


def test_a_spawned_worker_reopens_mapped_values():
    data = RaggedDataset(saved()[10:30, ::4], [0, 3, 3, 11, 20], label=saved("labels.npy", (4,)))
    here, spawned = Loader(data, 2), Loader(data, 2, num_workers=1, multiprocessing_context="spawn")
    assert list(map(plain, spawned)) == list(map(plain, here))
    assert spawned.state_dict() == here.state_dict()
