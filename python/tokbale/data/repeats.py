"""Warns where the stages of a curriculum repeat a source's rows while others go unseen."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tokbale.data import columns
from tokbale.data.stores import DocumentStore, Indices
from tokbale.errors import warn

_SLICES = "give each stage its own documents, such as docs[:n] and docs[n:]"
_SAMPLED_DOCUMENTS = 1000


class Use(NamedTuple):
    """What one stage takes of one source."""

    stage: str
    member: str
    # Equal for the same documents.
    key: str
    documents: DocumentStore
    seq_len: int
    rows: int
    epochs: float
    is_only_replayed: bool


def warn_of_repeats(uses: Sequence[Use], carry_over: bool | None) -> None:
    if carry_over is False:
        return
    by_source = defaultdict(list)
    for use in uses:
        # A replay is there to repeat, unless the user has asked for sources to go on.
        if use.rows and (carry_over or not use.is_only_replayed):
            by_source[use.key].append(use)
    for same in by_source.values():
        epochs_by_seq_len: dict[int, float] = defaultdict(float)
        for use in same:
            epochs_by_seq_len[use.seq_len] += use.epochs
        epochs = epochs_by_seq_len.values() if carry_over else [use.epochs for use in same]
        # If one order goes through all the rows, nothing is left unseen.
        if max(epochs) < 1:
            _warn_of_first(same, bool(carry_over))
    if carry_over:
        _warn_of_overlaps(uses)


def _warn_of_first(uses: Sequence[Use], carries: bool) -> None:
    """About the first stage that repeats an earlier one's rows. `uses` are of one source."""
    for number, later in enumerate(uses):
        for earlier in uses[:number]:
            has_same_seq_len = earlier.seq_len == later.seq_len
            if earlier.stage == later.stage or (carries and has_same_seq_len):
                continue
            if later.rows * earlier.epochs < 1:
                continue
            if has_same_seq_len:
                way_out = "Say carry_over=True to go on where it stopped"
            else:
                way_out = f"No order carries over to another seq_len: {_SLICES}"
            _warn(later, earlier, earlier.epochs, way_out)
            return


def _warn(later: Use, earlier: Use, share: float, way_out: str) -> None:
    percent = f"{100 * share:.0f}%" if share >= 0.01 else "under 1%"
    warn(
        f"the stage {later.stage!r} starts {later.member!r} again: about {percent} of what it "
        f"serves of it was in {earlier.stage!r}, while some is never served. {way_out}. "
        "carry_over=False accepts the repeats"
    )


def _warn_of_overlaps(uses: Sequence[Use]) -> None:
    """Other documents of one split, such as a view's, have other rows and so another order."""
    part_served = [use for use in uses if use.rows and use.epochs < 1]
    pairs = [
        (earlier, later)
        for earlier, later in combinations(part_served, 2)
        if earlier.stage != later.stage and earlier.key != later.key
        if earlier.documents.is_of_same_split(later.documents)
    ]
    samples = {later.key: _sample(later.documents) for _, later in pairs}
    stores = {earlier.key: earlier.documents for earlier, _ in pairs}
    held = {key: _among(np.concatenate([*samples.values()]), it) for key, it in stores.items()}
    for earlier, later in pairs:
        share = np.isin(samples[later.key], held[earlier.key]).mean() * earlier.epochs
        if later.rows * share >= 1:
            _warn(later, earlier, share, f"No order carries over to another view: {_SLICES}")
            return


def _sample(documents: DocumentStore) -> Indices:
    """The numbers in their split of a few, spread evenly."""
    count = min(len(documents), _SAMPLED_DOCUMENTS)
    return documents.numbers(np.arange(count, dtype=np.int64) * len(documents) // count)


def _among(numbers: Indices, documents: DocumentStore) -> Indices:
    """Those of these numbers in a split that `documents` has."""
    if documents.is_whole:
        return numbers[numbers < len(documents)]
    is_held = np.zeros(len(numbers), bool)
    for indices in columns.steps(documents):
        is_held |= np.isin(numbers, documents.numbers(indices))
    return numbers[is_held]
