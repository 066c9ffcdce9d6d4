"""The options of `export`, each with its check and its flag."""

from functools import partial
from typing import Annotated

from tokbale.errors import ArgumentError
from tokbale.format.rows import LAYOUTS, OVERFLOWS, checked_seq_len
from tokbale.format.values import Strict
from tokbale.support import checks
from tokbale.support.options import Option, optional, switch

FORMATS = ("npy", "bin", "megatron", "llmc", "datatrove", "nanotron")


class ExportOptions(Strict, frozen=True, kw_only=True):
    seq_len: Annotated[
        int | None,
        Option(
            optional(lambda name, given: checked_seq_len(given)),
            help="for npy and bin: the length of a row, as in 2048 or 2k",
            metavar="N",
        ),
    ]
    layout: Annotated[
        str | None,
        Option(
            optional(partial(checks.choice, choices=LAYOUTS)),
            help="how documents fill rows; default: stream, or best-fit for a bale with a mask",
            choices=LAYOUTS,
        ),
    ]
    overflow: Annotated[
        str | None,
        Option(
            optional(partial(checks.choice, choices=OVERFLOWS)),
            help="for a document longer than a row; default: split, or drop for a bale with a mask",
            choices=OVERFLOWS,
        ),
    ]
    where: Annotated[
        list[str],
        Option(
            lambda name, given: checks.texts(name, given or ()),
            help="only the documents whose columns match, as in 'score>=3' (repeatable)",
            metavar="TEST",
            is_repeatable=True,
        ),
    ]
    val_tail: Annotated[
        float | None,
        Option(
            optional(lambda name, share: checks.share("--val-tail", share)),
            help="for bin: make val.bin of this share of the last rows, as in 0.5% or 0.005",
            metavar="SHARE",
        ),
    ]
    shuffle: Annotated[
        bool,
        Option(switch, default=False, help="shuffle the rows, or without --seq-len the documents"),
    ]
    seed: Annotated[
        int | None,
        Option(
            optional(partial(checks.integer, most=2**64 - 1)),
            help="for --shuffle; default: 0",
            metavar="N",
            flag_type=int,
        ),
    ]
    drop_mask: Annotated[
        bool,
        Option(switch, default=False, help="leave out the loss mask, which only npy can carry"),
    ]
    overwrite: Annotated[bool, Option(switch, default=False, help="replace an earlier export")]

    @property
    def shuffle_seed(self) -> int | None:
        """None keeps the order."""
        return (self.seed or 0) if self.shuffle else None

    def check_for(self, format: str) -> None:
        """Refuses options that contradict one another, or the format."""
        if self.seed is not None and not self.shuffle:
            raise ArgumentError("--seed is for --shuffle")
        checks.choice("format", format, FORMATS)
        if self.val_tail is not None and format != "bin":
            raise ArgumentError("--val-tail is for the bin format")
        shapes_rows = (
            self.layout not in (None, "stream")
            or self.overflow not in (None, "split")
            or self.val_tail is not None
        )
        if format not in ("npy", "bin") and (shapes_rows or self.seq_len is not None):
            raise ArgumentError(
                f"{format} holds whole documents: --seq-len, "
                "--layout and --overflow are for npy and bin"
            )
        if self.seq_len is None and (shapes_rows or format == "npy"):
            raise ArgumentError(f"this {format} export needs --seq-len")
