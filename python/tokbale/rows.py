"""The names that pickles of release 0.1 look for here. Nothing in tokbale imports this."""

from typing import NamedTuple

from tokbale.data import documents
from tokbale.data.rows import Rows
from tokbale.format import rows
from tokbale.format.rows import Stats

__all__ = ["LaidOutRows", "RowSettings", "Rows", "Stats"]


class RowSettings(NamedTuple):
    """The release's fields and no more: the oldest protocols fill a tuple without defaults."""

    seq_len: int
    layout: str
    shift: bool
    isolate: bool
    overflow: str
    stride: int
    tail: str


def LaidOutRows(of: documents.Documents, settings: RowSettings) -> Rows:
    return documents.LaidOutRows(of, rows.RowSettings(*settings))
