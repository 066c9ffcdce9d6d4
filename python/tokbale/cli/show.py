import json
import sys
from collections.abc import Sequence
from itertools import pairwise
from os.path import commonprefix

import numpy as np

from tokbale.data import columns
from tokbale.data.bale import Bale, stored_of
from tokbale.data.documents import Documents, store_of
from tokbale.data.layout import ServableLayout, settings_for
from tokbale.errors import ArgumentError, OutOfRangeError
from tokbale.format.rows import RowSettings
from tokbale.printable import inert
from tokbale.support import checks
from tokbale.support.buffers import Array
from tokbale.support.terminal import plural, styled
from tokbale.tokenizer.decoding import tokenizer_of

_SHOWN_CHARACTERS = 200


def run(
    folder: str,
    split: str = "train",
    doc: int | slice | None = None,
    row: int | slice | None = None,
    seq_len: str | None = None,
    layout: str | None = None,
    overflow: str | None = None,
    ids: bool = False,
    where: Sequence[str] = (),
) -> None:
    if (row is None) != (seq_len is None) or (row is None and (layout or overflow)):
        raise ArgumentError(
            "--row needs --seq-len, and --doc takes neither that nor --layout or --overflow"
        )
    bale = Bale(folder)
    documents = bale[split].where(where)
    store, printer = store_of(documents), _Printer(bale, documents, ids)
    if seq_len is None:
        for index in _indices("document", doc, len(documents)):
            printer.document(index)
        return
    if store.is_paired:
        raise ArgumentError(f"{bale.path} holds preference pairs, which have no rows. Use --doc")
    settings = settings_for(store, seq_len, layout, overflow=overflow)
    rows = ServableLayout(store, settings)
    rows.warn_of_losses()
    for index in _indices("row", row, len(rows)):
        printer.row(rows, settings, index)


def _indices(what: str, given: int | slice | None, length: int) -> range:
    if not isinstance(given, slice):
        index = checks.position(what, given, length)
        return range(index, index + 1)
    if not (indices := range(length)[given]):
        raise OutOfRangeError(f"that range holds no {what}: there are {length}")
    return indices


class _Printer:
    """Corpus text is set behind a bar, or a plus where a mask supervises it, so that nothing in it
    can pass for a heading, a marker or a supervised line.
    """

    def __init__(self, bale: Bale, documents: Documents, prints_ids: bool) -> None:
        self._documents, self._store = documents, store_of(documents)
        self._tokenizer, self._prints_ids = tokenizer_of(stored_of(bale)), prints_ids

    def token(self, id: int) -> str:
        return inert(self._tokenizer.id_to_token(id) or f"id {id}")

    def heading(self, text: str, rule: str = "-") -> None:
        print(styled(f"{rule * 2} {inert(text)}", "1", sys.stdout))

    def document(self, index: int) -> None:
        if self._store.is_paired:
            self._pair(index)
        else:
            ids = self._documents[index].tolist()
            self._piece(index, len(ids), ids)

    def row(self, rows: ServableLayout, settings: RowSettings, index: int) -> None:
        ids = rows.to_numpy([index])[0].tolist()
        self.heading(
            f"row {index:,} of {len(rows):,} in {self._store.split}, {settings.layout}, "
            f"{plural(len(ids), 'token')} wide",
            "=",
        )
        for piece in rows.pieces(index):
            self._piece(piece.document, piece.end, ids[: piece.tokens], settings)
            ids = ids[piece.tokens :]
        if ids:
            self.heading(f"padding: {len(ids):,} x {self.token(self._documents.pad)}")

    def _title(self, index: int, size: str, rule: str = "-") -> None:
        """It has the document's number in the whole split, and any columns."""
        source, line = self._store.origin(index)
        self.heading(f"document {self._store.number(index):,}, {size}, from {source}:{line}", rule)
        for name in self._documents.columns:
            values, present = columns.read(self._store, name, np.array([index], np.int64))
            if present[0]:
                value = json.dumps(values.tolist()[0], ensure_ascii=False)
                cut = "..." * (len(value) > _SHOWN_CHARACTERS)
                print(inert(f"   {name}: {value[:_SHOWN_CHARACTERS]}{cut}"))

    def _piece(
        self, index: int, end: int, ids: list[int], settings: RowSettings | None = None
    ) -> None:
        documents = self._documents
        length = int(documents.lengths([index])[0])
        is_padded = settings is not None and settings.layout == "padded"
        is_cut = settings is not None and settings.overflow == "truncate-text" and end < length
        # A row may add either marker to what is stored, and those are not supervised.
        adds_eos = documents.eos is not None and is_cut
        stored = len(ids) - adds_eos
        has_bos = documents.bos is not None and (end == stored or is_padded)
        has_eos = documents.eos is not None and (end == length or adds_eos)
        marked = np.zeros(len(ids), bool)
        size = (
            plural(length, "token")
            if length == len(ids)
            else f"{len(ids):,} of its {length:,} tokens"
        )
        if self._store.is_masked:
            marked[:stored] = documents.mask(index)[end - stored : end]
            if has_bos and end > stored:
                marked[0] = False
            size += f", {_supervised(marked)}"
        self._title(index, size)
        self._sequence(ids, marked, has_bos, has_eos)

    def _pair(self, index: int) -> None:
        documents = self._documents
        ids, mask = documents[index].tolist(), documents.mask(index)
        [middle] = self._store.chosen_lengths(np.array([index], np.int64))
        self._title(index, "a pair", "=")
        for name, side in (("chosen", slice(middle)), ("rejected", slice(middle, None))):
            self.heading(f"{name}, {plural(len(ids[side]), 'token')}, {_supervised(mask[side])}")
            self._sequence(
                ids[side], mask[side], documents.bos is not None, documents.eos is not None
            )

    def _sequence(self, ids: list[int], marked: Array, has_bos: bool, has_eos: bool) -> None:
        if self._prints_ids:
            for start, end in pairwise([*_run_starts(marked), len(ids)]):
                _print_line(" ".join(map(str, ids[start:end])), marked[start])
            return
        body = slice(1 if has_bos else 0, -1 if has_eos else None)
        if has_bos:
            self._marker("BOS", ids[0], marked[0])
        if ids[body]:
            self._text(ids[body], marked[body])
        if has_eos:
            self._marker("EOS", ids[-1], marked[-1])

    def _marker(self, role: str, id: int, is_marked: bool) -> None:
        note = ", supervised" if is_marked else ""
        print(styled(f"{role} {self.token(id)}{note}", "36", sys.stdout))

    def _text(self, ids: list[int], marked: Array) -> None:
        """Each run of the mask starts a line."""
        text = self._decoded(ids)
        starts = _run_starts(marked)
        # Decoded alone, a run could lose its leading space or half of a character.
        prefixes = [self._decoded(ids[:start]) for start in starts]
        cuts = [len(commonprefix([prefix, text])) for prefix in prefixes]  # noqa: RUF071
        for start, (first, end) in zip(starts, pairwise([*cuts, len(text)]), strict=True):
            for line in text[first:end].split("\n"):
                _print_line(inert(line, keep="\t"), marked[start])

    def _decoded(self, ids: list[int]) -> str:
        text: str = self._tokenizer.decode(ids, skip_special_tokens=False)
        return text


def _run_starts(marked: Array) -> list[int]:
    return [0, *(np.flatnonzero(np.diff(marked)) + 1).tolist()]


def _print_line(line: str, is_marked: bool) -> None:
    print(styled(f"+ {line}", "32", sys.stdout) if is_marked else f"| {line}")


def _supervised(mask: Array) -> str:
    return f"{mask.sum():,} supervised (+)"
