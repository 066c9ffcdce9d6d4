"""What decides a set of rows, and the names of what they give."""

from __future__ import annotations

from typing import Any, NamedTuple

from tokbale.errors import ArgumentError
from tokbale.support import checks

LAYOUTS = ("stream", "padded", "best-fit")
OVERFLOWS = ("split", "truncate", "drop", "error")
MAX_SEQ_LEN = 2**27

# Fields with a value for each position, and with one for a whole batch.
PLANES = ("input_ids", "labels", "targets", "position_ids", "attention_mask", "segment_ids")
PER_BATCH = ("cu_seqlens", "max_seqlen", "num_targets")
FIELDS = (*PLANES, *PER_BATCH, "row_index", "source_id")


class RowSettings(NamedTuple):
    """A field that is added here needs a default: see `identities`."""

    seq_len: int
    layout: str
    shift: bool
    isolate: bool
    overflow: str
    stride: int
    tail: str

    @classmethod
    def checked(
        cls,
        seq_len: int,
        layout: str = "stream",
        shift: bool = False,
        isolate: bool = True,
        overflow: str = "split",
        stride: int | None = None,
        tail: str = "drop",
    ) -> RowSettings:
        seq_len = checks.integer("seq_len", seq_len, 1, MAX_SEQ_LEN)
        stride = seq_len if stride is None else checks.integer("stride", stride, 1, 2**48)
        overflow = checks.choice("overflow", overflow, OVERFLOWS)
        tail = checks.choice("tail", tail, ("drop", "pad"))
        layout = checks.choice("layout", layout, LAYOUTS)
        if layout != "stream":
            if stride != seq_len:
                raise ArgumentError(f"stride is for the stream layout, not for {layout}")
            tail = "pad"
        elif overflow != "split":
            raise ArgumentError(
                "overflow is for padded and best-fit; stream always splits documents"
            )
        return cls(seq_len, layout, bool(shift), bool(isolate), overflow, stride, tail)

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
