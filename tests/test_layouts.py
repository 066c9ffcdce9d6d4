import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest
import reference
import tokbale
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ids_of, pack
from tokbale import Documents, Texts


def from_lists(documents, dtype=np.uint16, **markers):
    tokens = np.array([id for document in documents for id in document], dtype)
    return Documents.from_arrays(
        tokens, list(accumulate(map(len, documents), initial=0)), **markers
    )


def expected_rows(documents, width, layout, markers, overflow="split", stride=None, tail="drop"):
    if layout == "stream":
        return reference.stream(documents, width, stride, tail)
    if layout == "padded":
        return reference.padded(documents, width, overflow, markers["bos"], markers["eos"])
    return reference.best_fit(documents, width, overflow)


def check(rows, expected, isolate, pad):
    assert len(rows) == len(expected)
    flat = [[id for _, piece in pieces for id in piece] for pieces in expected]
    assert rows.to_numpy().tolist() == [row + [pad] * (rows.width - len(row)) for row in flat]
    assert (rows.stats.tokens, rows.stats.padding) == (
        sum(map(len, flat)),
        len(flat) * rows.width - sum(map(len, flat)),
    )
    if expected:
        fields = reference.batch(expected[::-1], rows.seq_len, rows.shift, isolate, pad)
        found = rows.batch(np.arange(len(rows))[::-1], list(fields))
        assert {name: np.asarray(value).tolist() for name, value in found.items()} == fields


@st.composite
def cases(draw):
    layout, shift = draw(st.sampled_from(["stream", "padded", "best-fit"])), draw(st.booleans())
    seq_len = draw(st.integers(3 if layout == "padded" else 1, 9) | st.sampled_from([64, 65]))
    width, dtype = seq_len + shift, draw(st.sampled_from([np.uint16, np.uint32]))
    markers = {
        "bos": draw(st.sampled_from([None, 2])),
        "eos": draw(st.sampled_from([None, 3])),
        "pad": draw(st.sampled_from([0, 3])),
    }
    before, after = ([markers[role]] * (markers[role] is not None) for role in ("bos", "eos"))
    lengths = draw(
        st.lists(
            st.sampled_from([0, 1, width - 1, width, width + 1, 3 * width]) | st.integers(0, width),
            max_size=12,
        )
    )
    # The markers' ids, and the pad's, occur inside documents too.
    ids, chance = [0, 2, 3, 7, 8, np.iinfo(dtype).max], draw(st.randoms(use_true_random=True))
    documents = [
        before + chance.choices(ids, k=max(length - len(before + after), 0)) + after
        for length in lengths
    ]
    options = {"overflow": draw(st.sampled_from(["split", "truncate", "drop"]))}
    if layout == "stream":
        options = {
            "stride": draw(st.just(seq_len) | st.integers(1, 2 * width)),
            "tail": draw(st.sampled_from(["drop", "pad"])),
        }
    return documents, dtype, markers, seq_len, layout, shift, draw(st.booleans()), options


@settings(max_examples=1000)
@given(cases())
def test_rows_batches_and_stats_match_the_reference(case):
    documents, dtype, markers, seq_len, layout, shift, isolate, options = case
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rows = from_lists(documents, dtype, **markers).rows(
            seq_len, layout, shift=shift, isolate=isolate, **options
        )
    expected = expected_rows(documents, seq_len + shift, layout, markers, **options)
    check(rows, expected, isolate, markers["pad"])

    stats, pieces = rows.stats, [piece for row in expected for piece in row]
    assert stats.tokens - stats.tokens_repeated + stats.tokens_dropped == sum(map(len, documents))
    assert stats.documents_dropped == len(documents) - len({number for number, _ in pieces})
    whole = {number for number, piece in pieces if piece == documents[number]}
    assert stats.documents_cut + stats.documents_truncated + stats.documents_dropped == len(
        documents
    ) - len(whole)
    if layout != "stream":
        assert (
            stats.documents_cut if options["overflow"] == "truncate" else stats.documents_truncated
        ) == 0


@pytest.mark.parametrize("layout", ["stream", "padded", "best-fit"])
def test_rows_cross_shard_ends(bale, layout):
    assert len(list(bale.path.glob("train-*.bin"))) > 3
    expected = expected_rows(ids_of(bale["train"]), 257, layout, {"bos": 2, "eos": 3}, stride=256)
    check(bale["train"].rows(256, layout, shift=True), expected, True, 0)


def test_default_fields_and_their_types(bale):
    documents = bale["train"]
    assert list(documents.rows(16).batch([5, 1, 9])) == ["input_ids", "labels", "position_ids"]
    assert list(documents.rows(16, "padded", shift=True).batch([0])) == [
        "input_ids",
        "targets",
        "attention_mask",
    ]
    batch = documents.rows(16).batch(
        [5, 1], ["labels", "cu_seqlens", "max_seqlen", "row_index", "source_id"]
    )
    assert (batch["labels"].dtype, batch["cu_seqlens"].dtype, type(batch["max_seqlen"])) == (
        np.int64,
        np.int32,
        int,
    )
    assert (batch["row_index"].tolist(), batch["source_id"].tolist()) == ([5, 1], [0, 0])


def test_best_fit_ties_are_pinned():
    documents = [[number] * length for number, length in enumerate([3, 6, 2, 6, 2, 11, 1, 4], 1)]
    rows = from_lists(documents, pad=0).rows(9, "best-fit").to_numpy()
    assert ["".join(map(str, row)) for row in rows] == [
        "666666666",
        "222222330",
        "444444111",
        "888855667",
    ]


def test_best_fit_stays_within_runs_of_2_to_the_20_documents():
    lengths = np.full(2**20 + 1, 2)
    lengths[[0, -1]] = 1
    rows = Documents.from_arrays(
        np.ones(lengths.sum(), np.uint16), np.r_[0, lengths.cumsum()]
    ).rows(2, "best-fit")
    assert (len(rows), rows[-2].tolist(), rows[-1].tolist()) == (2**20 + 1, [1, 0], [1, 0])


def test_best_fit_at_a_width_with_several_levels_of_rooms():
    chance = np.random.default_rng(0)
    documents = [[number] * length for number, length in enumerate(chance.integers(1, 9000, 60), 1)]
    check(
        from_lists(documents).rows(8193, "best-fit"),
        reference.best_fit(documents, 8193, "split"),
        True,
        0,
    )


def test_offsets_past_2_to_the_32():
    far = 2**32 + 5
    tokens = np.memmap("sparse.bin", np.uint16, "w+", shape=far + 11)
    tokens[far:] = np.arange(1, 12)
    documents = Documents.from_arrays(tokens, [0, far, far + 11])
    assert documents[1].tolist() == list(range(1, 12))
    batch = documents.rows(8).batch([2**29])
    assert batch["input_ids"].tolist() == [[0, 0, 0, 0, 0, 1, 2, 3]]
    assert batch["position_ids"].tolist() == [[0, 1, 2, 3, 4, 0, 1, 2]]
    assert documents.rows(2**20, "best-fit")[-1][:12].tolist() == [*range(1, 12), 0]
    assert documents.rows(16, "padded")[-1][:12].tolist() == [*range(1, 12), 0]


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", ">u2", "i4", "u4", "i8", "u8"])
def test_any_integer_arrays_are_accepted(dtype):
    tokens, offsets = np.arange(24).astype(dtype)[::2], np.array([0, 9, 5, 9, 12], dtype)[::2]
    tokens.flags.writeable = False
    assert ids_of(Documents.from_arrays(tokens, offsets)) == [
        [0, 2, 4, 6, 8],
        [10, 12, 14, 16, 18, 20, 22],
    ]


def test_inputs_are_not_copied_and_outputs_are_the_callers():
    tokens = np.arange(8, dtype=np.int32)
    rows = Documents.from_arrays(tokens, [0, 8]).rows(4)
    first = rows.batch([0])
    first["labels"][:] = rows[0][:] = 99
    tokens[1] = 50
    assert rows.batch([0])["input_ids"].tolist() == [[0, 50, 2, 3]]
    assert first["input_ids"].tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Documents.from_arrays([1, 2], [0, 2, 1]), "offsets fall"),
        (lambda _: Documents.from_arrays([1, 2], [0, 3]), "past the 2 values"),
        (lambda _: Documents.from_arrays([1, 2], [1, 2]), "start with 0"),
        (lambda _: Documents.from_arrays([1, 2], np.array([0, 2**63], np.uint64)), "offsets fall"),
        (lambda _: Documents.from_arrays([1, -2], [0, 2]), "-2 does not fit"),
        (lambda _: Documents.from_arrays([2**32], [0, 1]), "does not fit"),
        (lambda _: Documents.from_arrays([1.5], [0, 1]), "must be integers"),
        (
            lambda _: Documents.from_arrays(np.ones(1, np.uint16), [0, 1], pad=70_000),
            "to fit uint16",
        ),
        (lambda documents: documents.rows(0), "seq_len"),
        (lambda documents: documents.rows(4, "packed"), "layout must be one of"),
        (lambda documents: documents.rows(4, "padded", stride=2), "stride is for"),
        (lambda documents: documents.rows(2, "padded"), "no room"),
        (
            lambda documents: documents.rows(4, "best-fit", overflow="error"),
            "document 1 has 6 tokens",
        ),
        (lambda documents: documents.rows(4).batch([]), "at least one index"),
        (lambda documents: documents.rows(4).batch([2]), "row 2 is out of range"),
        (lambda documents: documents.rows(4).batch([-1]), "row -1 is out of range"),
        (lambda documents: documents.rows(4).batch([0.0]), "must be integers"),
        (lambda documents: documents.rows(4).batch([0], ["targets"]), "have labels"),
        (lambda documents: documents[2], "document 2 is out of range"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message) as caught:
        call(from_lists([[2, 5, 3], [2, 6, 7, 8, 9, 3]], bos=2, eos=3))
    assert isinstance(caught.value, tokbale.Error)


def test_offsets_changed_afterwards_are_an_error_not_a_wild_read():
    offsets = np.array([0, 4, 8])
    documents = Documents.from_arrays(np.ones(8, np.uint16), offsets)
    views = [documents.rows(4, layout) for layout in ("stream", "padded", "best-fit")]
    offsets[1] = 2**40
    for rows in views:
        with pytest.raises(tokbale.Error, match="offsets fall or overrun"):
            rows.to_numpy()


def test_a_view_with_no_rows_says_why():
    with pytest.warns(tokbale.TokbaleWarning, match="3 tokens do not fill a row of 8"):
        from_lists([[1, 2, 3]]).rows(8)
    with pytest.warns(tokbale.TokbaleWarning, match="every document is longer"):
        from_lists([[1, 2, 3]]).rows(2, "best-fit", overflow="drop")


def test_a_costly_plan_is_made_once_shared_and_remade_if_damaged(monkeypatch):
    monkeypatch.setenv("TOKBALE_CACHE", "cache")
    documents = pack(Texts("x" * (number % 40 + 1) for number in range(60_000)))["train"]
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: documents.rows(65, "best-fit"), range(4))
    [plan] = [path for path in Path("cache/plans").iterdir() if not path.suffix]
    made, expected = plan.stat().st_mtime_ns, first.to_numpy()
    for rows in [*others, pickle.loads(pickle.dumps(first))]:
        assert np.array_equal(rows.to_numpy(), expected)
    assert plan.stat().st_mtime_ns == made

    damaged = bytearray(plan.read_bytes())
    damaged[100] ^= 1
    plan.unlink()
    plan.write_bytes(damaged)
    assert np.array_equal(documents.rows(65, "best-fit").to_numpy(), expected)
    monkeypatch.setenv("TOKBALE_CACHE", str(plan))
    assert np.array_equal(documents.rows(65, "best-fit").to_numpy(), expected)
