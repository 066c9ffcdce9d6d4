"""Warns where the stages of a curriculum repeat a source's rows while others go unseen."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tokbale.errors import warn

_SLICES = "give each stage its own documents, such as docs[:n] and docs[n:]"


class Use(NamedTuple):
    """What one stage takes of one source."""

    stage: str
    member: str
    # Equal for the same documents.
    key: str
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
        epochs_by_width: dict[int, float] = defaultdict(float)
        for use in same:
            epochs_by_width[use.seq_len] += use.epochs
        orders = epochs_by_width.values() if carry_over else [use.epochs for use in same]
        # If one order goes through all the rows, nothing is left unseen.
        if max(orders) < 1:
            _warn_of_first(same, bool(carry_over))


def _warn_of_first(uses: Sequence[Use], carries: bool) -> None:
    for number, later in enumerate(uses):
        for earlier in uses[:number]:
            has_same_width = earlier.seq_len == later.seq_len
            if earlier.stage == later.stage or (carries and has_same_width):
                continue
            if later.rows * earlier.epochs < 1:
                continue
            if has_same_width:
                way_out = "Say carry_over=True to go on where it stopped"
            else:
                way_out = f"No order carries over to another seq_len: {_SLICES}"
            warn(
                f"the stage {later.stage!r} starts {later.member!r} again: about "
                f"{100 * earlier.epochs:.2g}% of what it serves of it was in {earlier.stage!r}, "
                f"while some is never served. {way_out}. carry_over=False accepts the repeats"
            )
            return
