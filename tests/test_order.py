"""The shuffle and the mixture schedule are format: they match the reference, and fixed vectors."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from tokbale import Documents, _native, mix


def shuffled(length, words, block=None, window=None):
    return _native.shuffled(length, words, block, 0, length, window)


@given(
    st.integers(1, 600),
    st.lists(st.integers(0, 2**64 - 1), max_size=3),
    st.none() | st.integers(1, 70),
)
def test_the_shuffle_is_the_documented_permutation(length, words, block):
    order = shuffled(length, words, block).tolist()
    assert order == reference.shuffled(length, words, block)
    assert sorted(order) == list(range(length))


def test_pinned_shuffles():
    assert shuffled(10, [0, 0]).tolist() == [3, 7, 8, 4, 6, 5, 2, 1, 0, 9]
    assert shuffled(10, [7, 1], 3).tolist() == [1, 2, 0, 9, 4, 5, 3, 8, 6, 7]
    assert _native.shuffled(10**13, [1, 2], None, 10**12, 10**12 + 2).tolist() == [
        2414071428470,
        3611038217917,
    ]


@settings(max_examples=40)
@given(
    st.integers(1, 150),
    st.lists(st.integers(0, 2**64 - 1), max_size=3),
    st.integers(1, 16),
    st.sampled_from([1, 2, 3, 4, 7, 12, 150, 2**63 - 1]),
)
def test_the_shuffle_in_windows_is_the_documented_permutation(length, words, block, window):
    order = shuffled(length, words, block, window).tolist()
    assert order == reference.shuffled(length, words, block, window)
    assert sorted(order) == list(range(length))


def test_pinned_shuffles_in_windows():
    assert shuffled(17, [7, 1], 3, 2).tolist() == [
        1,
        10,
        2,
        11,
        0,
        9,
        8,
        12,
        6,
        13,
        7,
        14,
        4,
        5,
        3,
        16,
        15,
    ]
    assert shuffled(10, [7, 1], 3, 1).tolist() == [1, 2, 0, 4, 5, 3, 8, 6, 7, 9]
    assert shuffled(10, [0, 0], 10, 4).tolist() == [3, 7, 8, 4, 6, 5, 2, 1, 0, 9]
    far = _native.shuffled(10**13, [1, 2], 256, 10**12, 10**12 + 2, 512)
    assert far.tolist() == [8967413567671, 6350363103527]


@pytest.mark.parametrize(("block", "window"), [(2**40, 2**40), (2, 2**63 - 1), (2**62, 2**62)])
def test_huge_windows_do_not_overflow(block, window):
    length, key = 2**63 - 1, reference.derive(0, 5)
    whole = length // block
    for position in (0, 2**61 + 12345, whole * block - 1):
        # Every whole run is in the one window.
        at, turn = divmod(position, whole)
        run = reference.permute(whole, key, turn)
        row = run * block + reference.permute(block, reference.derive(key, 9 + run), at)
        assert _native.shuffled(length, [5], block, position, position + 1, window) == [row]
    assert _native.shuffled(length, [5], block, length - 1, length, window) >= whole * block


def test_a_pinned_mixture():
    rows = Documents.from_arrays(np.arange(5), [0, 5]).rows(1)
    mixed = mix({"a": rows, "b": rows, "c": rows}, {"a": 5, "b": 2, "c": 1}, tokens=12, seed=3)
    found = mixed.batch(range(12), ["source_id", "row_index"])
    assert (
        found["source_id"].tolist()
        == reference.schedule([5, 2, 1], 12)
        == [0, 1, 0, 2, 0, 0, 1, 0, 0, 1, 0, 2]
    )
    assert found["row_index"][found["source_id"] == 0].tolist() == [2, 0, 1, 4, 3, 4, 2]


@pytest.mark.parametrize("length", [1000, 2**16, 100_003])
def test_neighbours_and_epochs_are_unrelated(length):
    order, other = shuffled(length, [0, 0]), shuffled(length, [0, 1])
    pairs = [(order[:-lag], order[lag:]) for lag in (1, 2, 32, 256)]
    for left, right in [*pairs, (order, np.arange(length)), (order, other)]:
        for bucket in (lambda values: values * 8 // length, lambda values: values % 8):
            counts = np.bincount(bucket(left) * 8 + bucket(right), minlength=64)
            # Chi-squared with 49 degrees of freedom passes 110 about once in a million.
            assert ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 110


def test_every_order_of_a_short_list_is_equally_likely():
    _, counts = np.unique(
        [shuffled(4, [seed, 0]) for seed in range(12_000)], axis=0, return_counts=True
    )
    assert len(counts) == 24
    assert ((counts - 500) ** 2 / 500).sum() < 70
