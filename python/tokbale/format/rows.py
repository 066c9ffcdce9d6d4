"""What decides a set of rows, and the names of what they give."""

from __future__ import annotations

from typing import Any, NamedTuple

from tokbale.errors import ArgumentError
from tokbale.support import checks

LAYOUTS = ("stream", "padded", "best-fit")
# The layout of a bale of pairs, which is no choice of the user's.
PAIRS = "pairs"
OVERFLOWS = ("split", "truncate", "truncate-text", "drop", "error")
MAX_SEQ_LEN = 2**27

# Fields with a value for each position, and with one for a whole batch.
_OF_ROWS = ("input_ids", "labels", "targets", "position_ids", "attention_mask", "segment_ids")
PLANES = (*_OF_ROWS, "completion_mask")
PER_BATCH = ("cu_seqlens", "max_seqlen", "num_targets")
FIELDS = (*_OF_ROWS, *PER_BATCH, "row_index", "source_id")
# A column of `to_datasets`, by which trl keeps packed documents apart.
SEQ_LENGTHS = "seq_lengths"


def checked_seq_len(given: int | str) -> int:
    return checks.length("seq_len", given, MAX_SEQ_LEN)


def settled_layout(layout: str | None, is_masked: bool) -> str:
    """By default a document with a mask is never cut."""
    if layout is None:
        return "best-fit" if is_masked else "stream"
    return checks.choice("layout", layout, LAYOUTS)


class RowSettings(NamedTuple):
    """A field that is added here needs a default: see `identities`."""

    seq_len: int
    layout: str
    shift: bool
    isolate: bool
    overflow: str
    stride: int
    tail: str
    trim: bool = False

    @classmethod
    def checked(
        cls,
        seq_len: int | str,
        layout: str | None = None,
        shift: bool = False,
        isolate: bool = True,
        overflow: str | None = None,
        stride: int | str | None = None,
        tail: str = "drop",
        trim: bool = False,
        is_masked: bool = False,
    ) -> RowSettings:
        """`is_masked` settles a layout or an overflow that is None."""
        layout = settled_layout(layout, is_masked)
        if overflow is None:
            overflow = "drop" if is_masked and layout != "stream" else "split"
        seq_len = checked_seq_len(seq_len)
        stride = seq_len if stride is None else checks.length("stride", stride, 2**48)
        overflow = checks.choice("overflow", overflow, OVERFLOWS)
        tail = checks.choice("tail", tail, ("drop", "pad"))
        if trim and layout != "padded":
            raise ArgumentError(f"trim is for the padded layout, not for {layout}")
        if overflow == "truncate-text" and layout != "padded":
            raise ArgumentError(f"truncate-text is for the padded layout, not for {layout}")
        if layout != "stream":
            if stride != seq_len:
                raise ArgumentError(f"stride is for the stream layout, not for {layout}")
            tail = "pad"
        elif overflow != "split":
            raise ArgumentError(
                "overflow is for padded and best-fit; stream always splits documents"
            )
        return cls(seq_len, layout, bool(shift), bool(isolate), overflow, stride, tail, bool(trim))

    @classmethod
    def for_pairs(cls, seq_len: int | str, trim: bool = False) -> RowSettings:
        return cls.checked(seq_len, "padded", overflow="drop", trim=trim)._replace(layout=PAIRS)

    def __reduce__(self) -> tuple[Any, ...]:
        # The oldest protocols would bypass the constructor, and with it the later fields' defaults.
        return type(self), tuple(self)


class Stats(NamedTuple):
    """What a layout makes of the documents.

    `tokens + padding` fills the rows. The documents hold `tokens - tokens_repeated +
    tokens_dropped`, where repeats are the overlap of rows and the BOS of later pieces.
    """

    rows: int
    tokens: int
    padding: int
    tokens_repeated: int
    tokens_dropped: int
    documents_cut: int
    documents_truncated: int
    documents_dropped: int
