"""Rows of documents that have a loss mask."""

import pickle
import random
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import reference
import tokbale
from hypothesis import given, settings
from hypothesis import strategies as st
from masked_bales import Stored, masked_bale, random_document
from reference import IGNORED
from support import BOS, EOS, PAD, pack
from tokbale import ArgumentError, BaleError, Curriculum, Stage, Texts, TokbaleWarning, mix
from tokbale.torch import Loader, RowDataset
from torch.utils.data import ConcatDataset, DataLoader


def conversations(count, longest=30, seed=0):
    chance = random.Random(seed)
    return [random_document(chance, chance.randint(4, longest)) for _ in range(count)]


def of_length(length):
    return Stored([7] * length, [0] * (length - 1) + [1])


def labels_of(document):
    ids = [id if bit else IGNORED for id, bit in zip(document.ids, document.mask, strict=True)]
    return [IGNORED, *ids[1:]]


def expected_rows(documents, width, layout, overflow, bos, eos):
    """As the reference lays them out, where a token is its id and its bit of the mask."""
    tokens = [list(zip(each.ids, each.mask, strict=True)) for each in documents]
    if layout == "stream":
        return reference.stream(tokens, width, width - 1, "pad")
    pieces = []
    for number, whole in enumerate(tokens):
        if layout == "padded":
            rows = reference.padded([whole], width, overflow, bos and (bos, 0), eos and whole[-1])
        else:
            rows = reference.best_fit([whole], width, overflow)
        cut = [piece for [(_, piece)] in rows]
        if cut:
            # The reference puts the repeated BOS, which is never supervised, on the first too.
            cut[0][0] = whole[0]
        pieces += [(number, piece) for piece in cut if any(bit for _, bit in piece[1:])]
    if layout == "padded":
        return [[piece] for piece in pieces]
    rows = reference.best_fit([piece for _, piece in pieces], width, "drop")
    return [[pieces[index] for index, _ in row] for row in rows]


def expected_batch(rows, seq_len, shift, isolate):
    def with_tokens(of):
        plain = [[(n, [of(*token) for token in piece]) for n, piece in row] for row in rows]
        return reference.batch(plain, seq_len, shift, isolate, PAD)

    fields, masked = with_tokens(lambda id, _: id), with_tokens(lambda id, bit: id if bit else -100)
    return fields | {
        name: masked[name] for name in ("targets" if shift else "labels", "num_targets")
    }


@settings(max_examples=400)
@given(
    st.sampled_from(["stream", "padded", "best-fit"]),
    st.sampled_from(["split", "truncate", "drop"]),
    st.integers(3, 9) | st.sampled_from([64, 65, 300]),
    st.tuples(st.booleans(), st.booleans()),
    st.tuples(st.sampled_from([None, BOS]), st.sampled_from([None, EOS])),
    st.integers(0, 2**32),
)
@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
def test_rows_batches_and_stats_match_the_reference(
    layout, overflow, seq_len, flags, markers, seed
):
    (shift, isolate), (bos, eos), chance = flags, markers, random.Random(seed)
    width = seq_len + shift
    lengths = [3, width, width + 1, 2 * width, 3 * width + 1, *range(3, width, 1 + width // 5)]
    documents = [random_document(chance, n, bos, eos) for n in chance.choices(lengths, k=9)]
    bale = masked_bale(documents, bos=bos, eos=eos)
    bale.verify()
    options = {"stride": width - 1, "tail": "pad"} if layout == "stream" else {"overflow": overflow}
    rows = bale["train"].rows(seq_len, layout, shift=shift, isolate=isolate, **options)
    expected = expected_rows(documents, width, layout, overflow, bos, eos)

    stats, pieces = rows.stats, [piece for row in expected for piece in row]
    assert (len(rows), stats.tokens) == (len(expected), sum(len(piece) for _, piece in pieces))
    assert stats.tokens - stats.tokens_repeated + stats.tokens_dropped == bale["train"].tokens
    assert stats.documents_dropped == len(documents) - len({number for number, _ in pieces})
    if not expected:
        return
    fields = expected_batch(expected, seq_len, shift, isolate)
    found = rows.batch(range(len(rows)), list(fields))
    assert {name: np.asarray(value).tolist() for name, value in found.items()} == fields
    if layout != "stream":
        predicted = found["targets"] if shift else found["labels"][:, 1:]
        assert (predicted != IGNORED).any(axis=1).all()


def test_the_mask_of_a_document(bale):
    documents = conversations(12)
    train = masked_bale(documents)["train"]
    assert [train.mask(i).tolist() for i in range(12)] == [each.mask for each in documents]
    assert (train.mask(-1).dtype, train.mask(-1).tolist()) == (bool, documents[-1].mask)
    assert bale["train"].mask(3).tolist() == [True] * len(bale["train"][3])
    with pytest.raises(IndexError, match="document 12 is out of range"):
        train.mask(12)


@pytest.mark.parametrize(("shift", "most", "longest"), [(False, 199, 201), (True, 198, 200)])
def test_by_default_a_long_document_is_dropped_with_advice(shift, most, longest):
    train = masked_bale([of_length(n) for n in range(2, 202)], shard_documents=99)["train"]
    advice = (
        f"dropped {51 - shift} of 200 documents that do not fit seq_len=150. "
        f"seq_len={most} would keep 99% whole, and seq_len={longest} all"
    )
    with pytest.warns(TokbaleWarning, match=re.escape(advice)):
        rows = train.rows(150, shift=shift)
    assert (rows.settings.layout, rows.settings.overflow) == ("best-fit", "drop")
    # Each worker would say it again.
    assert pickle.loads(pickle.dumps(rows)).stats == rows.stats
    with pytest.warns(TokbaleWarning, match="dropped 2 of 200"):
        train.rows(most, "padded", shift=shift)
    assert train.rows(longest, shift=shift).stats.documents_dropped == 0


def test_cutting_warns_and_truncation_drops_what_has_no_target_left():
    train = masked_bale([of_length(3), of_length(9), Stored([7] * 9, [0] + [1] * 8)])["train"]
    with pytest.warns(TokbaleWarning, match="stream layout cuts conversations"):
        train.rows(4, "stream")
    with pytest.warns(TokbaleWarning, match="cuts conversations.* 2 of 3 documents"):
        train.rows(5, overflow="split")
    with pytest.warns(TokbaleWarning, match="dropped 1 of 3 .* leaves them no target"):
        stats = train.rows(5, "padded", overflow="truncate").stats
    assert (stats.rows, stats.documents_truncated, stats.documents_dropped) == (2, 1, 1)
    with pytest.raises(tokbale.DataError, match="document 1 has 9 tokens"):
        train.rows(5, overflow="error")


def test_a_mixture_of_masked_and_plain_rows(bale):
    members = {
        "chat": masked_bale(conversations(30))["train"].rows(32),
        "web": bale["train"].rows(32),
    }
    fields = ["labels", "num_targets", "row_index", "source_id"]
    batch = mix(members, {"chat": 1, "web": 1}, tokens=32 * 20).batch(range(20), fields)
    assert set(batch["source_id"]) == {0, 1}
    for labels, row, source in zip(*map(batch.get, ("labels", *fields[2:])), strict=True):
        assert labels.tolist() == [*members.values()][source].batch([row])["labels"][0].tolist()
    assert batch["num_targets"] == (batch["labels"] != IGNORED).sum()


def test_a_curriculum_settles_each_bale_and_keeps_masks_where_it_leaves_documents_out():
    documents = conversations(20)
    first = masked_bale([*documents, of_length(40)], validation=[of_length(5)])
    second = masked_bale([of_length(6)], validation=documents[3:12:4])
    bales = {"first": first, "second": second, "web": pack(Texts(["some text " * 50]))}
    with pytest.warns(TokbaleWarning) as caught:
        plan = Curriculum([Stage("s", bales, tokens=999, seq_len=32)], shift=True, disjoint=True)
    left_out, dropped = (str(each.message) for each in caught)
    assert "3 train documents" in left_out
    assert "dropped 1 of 18 documents" in dropped
    members = pickle.loads(pickle.dumps(plan)).rows("s").members
    assert (members["web"].settings.layout, members["web"].settings.stride) == ("stream", 33)
    kept = [each for each in documents if each not in documents[3:12:4]]
    rows = expected_rows(kept, 33, "best-fit", "drop", None, None)
    found = members["first"].batch(range(len(rows)))["targets"]
    assert found.tolist() == expected_batch(rows, 32, True, True)["targets"]

    stage = Stage("s", {"first": first}, tokens=999, seq_len=40)
    rows = Curriculum([stage], overflow="truncate").validation()["s"]
    assert (rows.settings.layout, rows.settings.overflow) == ("best-fit", "truncate")


def test_a_state_resumes_only_on_the_same_masks():
    documents = conversations(30)
    loader = Loader(masked_bale(documents)["train"].rows(32), 2)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    resumed = Loader(masked_bale(documents, shard_documents=7)["train"].rows(32, "best-fit"), 2)
    resumed.load_state_dict(state)
    assert next(iter(resumed))["labels"].equal(next(batches)["labels"])
    unmasked = [each._replace(mask=[1] * len(each.ids)) for each in documents]
    with pytest.raises(ArgumentError, match="fingerprint"):
        Loader(masked_bale(unmasked)["train"].rows(32), 2).load_state_dict(state)


def test_a_damaged_mask_cannot_make_the_plan_that_all_copies_share(monkeypatch):
    monkeypatch.setenv("TOKBALE_CACHE", "cache")
    monkeypatch.setattr("tokbale.data.sharing._SHARED_FROM_DOCUMENTS", 1)
    bale = masked_bale([Stored([7] * 6, [0, 1, 0, 0, 0, 1])] * 3)
    [mask] = Path(shutil.copytree(bale.path, "copy")).glob("*.mask")
    np.memmap(mask, np.uint8, "r+")[1] = 0
    with pytest.raises(BaleError, match=f"{mask.name}: the BLAKE3 differs"):
        tokbale.open("copy")["train"].rows(4, "padded", overflow="truncate")
    assert len(bale["train"].rows(4, "padded", overflow="truncate")) == 3
    assert any(Path("cache/plans").iterdir())


@pytest.mark.parametrize("shift", [False, True])
@pytest.mark.parametrize("is_masked", [False, True])
def test_a_trimmed_batch_is_the_start_of_the_whole_one(bale, is_masked, shift):
    train = masked_bale(conversations(40, 99))["train"] if is_masked else bale["train"]
    whole, trimmed = (train.rows(128, "padded", shift=shift, trim=trim) for trim in (False, True))
    planes = ["input_ids", "targets" if shift else "labels", "attention_mask", "position_ids"]
    unshifted, widths = train.rows(128 + shift, "padded"), set()
    for indices in np.arange(40).reshape(-1, 2):
        expected = whole.batch(indices, [*planes, "num_targets"])
        found = trimmed.batch(indices, [*planes, "num_targets", "cu_seqlens"])
        width = unshifted.batch(indices)["attention_mask"].sum(axis=1).max() - shift
        widths.add(width)
        for name in planes:
            assert found[name].tolist() == expected[name][:, :width].tolist()
        assert found["num_targets"] == expected["num_targets"] == (found[planes[1]] >= 0).sum()
        assert found["cu_seqlens"][-1] == found["input_ids"].size
    assert len(widths) > 3


def test_trimmed_rows_in_loaders_mixtures_and_data_sets():
    documents = [of_length(length) for length in (3, 5, 4)]
    train = masked_bale(documents)["train"]
    rows = pickle.loads(pickle.dumps(train.rows(16, "padded", trim=True)))
    data = RowDataset(rows)

    def shapes(batches):
        return [tuple(batch["labels"].shape) for batch in batches]

    assert shapes(DataLoader(data, 2, collate_fn=data.collate)) == [(2, 5), (1, 4)]
    # Rows that are fetched one by one must be able to stack.
    assert shapes(DataLoader(ConcatDataset([data]), 3, collate_fn=data.collate)) == [(3, 16)]
    assert shapes(Loader(rows, 1, False, rank=1, world_size=2)) == [(1, 5), (1, 1)]
    assert shapes(Loader(mix({"a": rows, "b": rows}), 6)) == [(6, 5)]
    table = rows.to_datasets(["labels", "seq_lengths"])
    assert list(table["labels"]) == [labels_of(each) for each in documents]
    assert list(table["seq_lengths"]) == [[3], [5], [4]]
    with pytest.raises(ArgumentError, match="differ in trim"):
        mix({"a": rows, "b": train.rows(16, "padded")})
    with pytest.raises(ArgumentError, match="trim is for the padded layout, not for best-fit"):
        train.rows(16, trim=True)


def test_data_sets_have_the_labels_and_the_lengths_of_packed_documents(bale):
    documents = conversations(20)
    rows = masked_bale(documents)["train"].rows(32)
    table = rows.to_datasets()
    assert table.column_names == ["input_ids", "labels", "position_ids", "seq_lengths"]
    expected = expected_rows(documents, 32, "best-fit", "drop", None, None)
    for number, (row, pieces) in enumerate(zip(table, expected, strict=True)):
        labels = [label for document, _ in pieces for label in labels_of(documents[document])]
        padding = [32 - len(labels)] * (len(labels) < 32)
        assert row["labels"] == labels + [IGNORED] * sum(padding)
        assert row["labels"] == RowDataset(rows)[number]["labels"].tolist()
        assert row["seq_lengths"] == [len(piece) for _, piece in pieces] + padding
    assert "seq_lengths" not in bale["train"].rows(32).to_datasets().column_names


def test_an_empty_split_is_as_its_bale():
    bale = masked_bale(conversations(3), validation=[])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "this view has no rows")
        assert bale["validation"].rows(32).settings.layout == "best-fit"
