from itertools import accumulate

import numpy as np
import pytest
import reference
import tokbale
from hypothesis import given, settings
from hypothesis import strategies as st
from tokbale import kernels

INTEGERS = st.sampled_from(["u1", "i1", "u2", "i2", ">u2", "u4", "i4", "u8", "i8"])


@given(
    st.lists(st.lists(st.integers(0, 100), max_size=5), max_size=6),
    INTEGERS,
    st.none() | st.just(2),
    st.none() | st.just(0),
)
def test_add_markers(documents, dtype, bos, eos):
    tokens = np.repeat(np.array([id for document in documents for id in document], dtype), 2)[::2]
    found, offsets = kernels.add_markers(
        tokens, list(accumulate(map(len, documents), initial=0)), bos=bos, eos=eos
    )
    expected = [[id for id in (bos, *document, eos) if id is not None] for document in documents]
    assert found.tolist() == [id for document in expected for id in document]
    assert offsets.tolist() == list(accumulate(map(len, expected), initial=0))
    assert found.dtype.name == tokens.dtype.name


@settings(max_examples=500)
@given(st.integers(0, 2**32), INTEGERS, st.sampled_from([None, 2]), st.sampled_from([None, 0, 2]))
def test_validate_reports_the_first_bad_row_and_column(seed, dtype, bos, pad):
    chance = np.random.default_rng(seed)
    rows = chance.integers(3, 100, (chance.integers(1, 5), chance.integers(1, 140)))
    rows[np.arange(rows.shape[1]) >= chance.integers(1, 140, (len(rows), 1))] = 0
    rows[:, 0] = 2
    for _ in range(chance.integers(3)):
        rows[chance.integers(len(rows)), chance.integers(rows.shape[1])] = chance.choice(
            [0, 5, 99, 100, -1]
        )
    rows = rows.astype(dtype, order=chance.choice(["C", "F"]))
    found = None
    try:
        kernels.validate(rows, vocab_size=100, bos=bos, pad=pad)
    except tokbale.ValidationError as error:
        found = error.row, error.column
        assert str(error).startswith(f"row {error.row}, column {error.column}: ")  # noqa: PT017
    assert found == reference.first_fault(rows.tolist(), 100, bos, pad)


def test_a_negative_id_is_outside_any_vocabulary():
    with pytest.raises(tokbale.ValidationError, match="id -100 is outside"):
        kernels.validate(np.array([[1, -100]], np.int16), vocab_size=100_000)


@settings(max_examples=300)
@given(
    st.lists(st.integers(0, 6), min_size=1, max_size=6),
    st.sampled_from([(), (1,), (3,), (2, 2), (0,)]),
    st.sampled_from(["f2", "f4", ">f8", "i1", "u8", "?", "c8", "M8[s]", "U2"]),
    st.sampled_from([0, 1]),
    st.fixed_dictionaries(
        {}, optional={"length": st.just(7), "multiple_of": st.just(4), "side": st.just("left")}
    ),
    st.integers(0, 2**32),
)
def test_collate(lengths, trailing, dtype, pad, options, seed):
    chance = np.random.default_rng(seed)
    samples = [chance.integers(2, 99, (length, *trailing)).astype(dtype) for length in lengths]
    indices = chance.integers(len(samples), size=chance.integers(1, 6))
    width = options.get("length", max(lengths[index] for index in indices))
    width += -width % options.get("multiple_of", 1)
    expected = np.zeros((len(indices), width, *trailing), dtype)
    if pad:
        expected[:] = np.array(pad).astype(dtype)
    real = np.zeros(expected.shape[:2], bool)
    for row, index in enumerate(indices):
        start = width - lengths[index] if "side" in options else 0
        expected[row, start : start + lengths[index]] = samples[index]
        real[row, start : start + lengths[index]] = True

    values, offsets = np.concatenate(samples), np.cumsum([0, *lengths])
    for padded, mask in (
        kernels.collate(values, offsets, indices, pad_value=pad, **options),
        kernels.collate(
            np.repeat(values, 2, axis=0)[::2], offsets, indices, pad_value=pad, **options
        ),
        kernels.collate([samples[index] for index in indices], pad_value=pad, **options),
    ):
        assert np.array_equal(padded, expected)
        assert np.array_equal(mask, real)
        assert (padded.dtype.name, mask.dtype) == (expected.dtype.name, bool)


VALUES = np.ones((5, 2), np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.add_markers(np.ones(2, np.uint16), [0, 2], eos=65_536), "to fit uint16"),
        (lambda: kernels.add_markers([1, 2], [0, 3], eos=1), "past the 2 values"),
        (lambda: kernels.add_markers([1, 2], [], eos=1), "start with 0"),
        (lambda: kernels.validate(np.ones(4, int), 10), "2 dimensions"),
        (lambda: kernels.validate(np.ones((2, 2)), 10), "must be integers"),
        (lambda: kernels.validate(np.ones((0, 2), int), 10), "nothing to validate"),
        (lambda: kernels.collate(VALUES, [0, 4, 2, 5], [0]), "offsets fall"),
        (lambda: kernels.collate(VALUES, [0, 6], [0]), "past the 5 values"),
        (lambda: kernels.collate(VALUES, [0, 9, *[5] * 99], [0]), "sample 0 fall or overrun"),
        (lambda: kernels.collate(VALUES, [0, 5], [1]), "sample 1 is out of range"),
        (lambda: kernels.collate(VALUES, [0, 5], [-1]), "sample -1 is out of range"),
        (lambda: kernels.collate(VALUES, [0, 5], []), "at least one index"),
        (lambda: kernels.collate(VALUES, [0, 5], [0], pad_value=-1), "does not fit uint8"),
        (lambda: kernels.collate(VALUES, [0, 5], [0], pad_value=0.5), "does not fit uint8"),
        (lambda: kernels.collate(VALUES, [0, 5], [0], length=4), "longest sample"),
        (lambda: kernels.collate(VALUES.astype(object), [0, 5], [0]), "fixed-size dtype"),
        (lambda: kernels.collate([VALUES, VALUES[:, :1]]), "only the first axis may differ"),
        (lambda: kernels.collate([]), "at least one sample"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(tokbale.ArgumentError, match=message):
        call()
