"""TextDataset, domain loaders and ragged samples."""

import json
import os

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
