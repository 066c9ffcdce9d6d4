import sys
from itertools import pairwise
from os.path import commonprefix

import numpy as np

from tokbale.data.bale import Bale
from tokbale.data.documents import Documents, store_of
from tokbale.data.layout import ServableLayout, settings_for
from tokbale.errors import ArgumentError
from tokbale.format.names import TOKENIZER
from tokbale.printable import inert
from tokbale.support import checks
from tokbale.support.buffers import Array
from tokbale.support.terminal import plural, styled
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import find


def run(
    folder: str,
    split: str = "train",
    doc: int | None = None,
    row: int | None = None,
    seq_len: int | None = None,
    layout: str | None = None,
    overflow: str | None = None,
) -> None:
    if (row is None) != (seq_len is None) or (row is None and (layout or overflow)):
        raise ArgumentError(
            "--row needs --seq-len, and --doc takes neither that nor --layout or --overflow"
        )
    bale = Bale(folder)
    documents, store = bale[split], store_of(bale[split])
    printer = _Printer(bale, documents)
    if row is None or seq_len is None:
        doc = checks.position("document", doc, len(documents))
        if store.is_paired:
            printer.pair(doc)
        else:
            printer.piece(doc, len(documents[doc]), documents[doc].tolist())
        return
    if store.is_paired:
        raise ArgumentError(f"{folder} holds preference pairs, which have no rows. Use --doc")
    settings = settings_for(store, seq_len, layout, overflow=overflow)
    rows = ServableLayout(store, settings)
    rows.warn_of_losses()
    row = checks.position("row", row, len(rows))
    ids = rows.to_numpy([row])[0].tolist()
    printer.heading(
        f"row {row:,} of {len(rows):,} in {split}, {settings.layout}, "
        f"{plural(len(ids), 'token')} wide",
        "=",
    )
    for piece in rows.pieces(row):
        printer.piece(piece.document, piece.end, ids[: piece.tokens], settings.layout == "padded")
        ids = ids[piece.tokens :]
    if ids:
        printer.heading(f"padding: {len(ids):,} x {printer.token(bale.pad)}")


class _Printer:
    """Corpus text is set behind a bar, or a plus where a mask supervises it, so that nothing in it
    can pass for a heading, a marker or a supervised line.
    """

    def __init__(self, bale: Bale, documents: Documents) -> None:
        self._documents, self._is_masked = documents, store_of(documents).is_masked
        self._tokenizer = Engine(find(bale.path / TOKENIZER)).python

    def token(self, id: int) -> str:
        return inert(self._tokenizer.id_to_token(id) or f"id {id}")

    def heading(self, text: str, rule: str = "-") -> None:
        print(styled(f"{rule * 2} {inert(text)}", "1", sys.stdout))

    def piece(self, number: int, end: int, ids: list[int], repeats_bos: bool = False) -> None:
        documents = self._documents
        source, line = documents.origin(number)
        length = int(documents.lengths([number])[0])
        has_bos = documents.bos is not None and (end == len(ids) or repeats_bos)
        has_eos = documents.eos is not None and end == length
        marked = np.zeros(len(ids), bool)
        size = (
            plural(length, "token")
            if length == len(ids)
            else f"{len(ids):,} of its {length:,} tokens"
        )
        if self._is_masked:
            marked = documents.mask(number)[end - len(ids) : end]
            if has_bos and end > len(ids):
                # A repeated BOS is not stored, and so not supervised.
                marked[0] = False
            size += f", {_supervised(marked)}"
        self.heading(f"document {number:,}, {size}, from {source}:{line}")
        self._sequence(ids, marked, has_bos, has_eos)

    def pair(self, number: int) -> None:
        documents = self._documents
        source, line = documents.origin(number)
        ids, mask = documents[number].tolist(), documents.mask(number)
        [middle] = store_of(documents).chosen_lengths(np.array([number], np.int64))
        self.heading(f"document {number:,}, a pair, from {source}:{line}", "=")
        for name, side in (("chosen", slice(middle)), ("rejected", slice(middle, None))):
            self.heading(f"{name}, {plural(len(ids[side]), 'token')}, {_supervised(mask[side])}")
            self._sequence(
                ids[side], mask[side], documents.bos is not None, documents.eos is not None
            )

    def _sequence(self, ids: list[int], marked: Array, has_bos: bool, has_eos: bool) -> None:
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
        starts = [0, *(np.flatnonzero(np.diff(marked)) + 1).tolist()]
        # Decoded alone, a run could lose its leading space or half of a character.
        prefixes = [self._decoded(ids[:start]) for start in starts]
        cuts = [len(commonprefix([prefix, text])) for prefix in prefixes]  # noqa: RUF071
        for start, (first, end) in zip(starts, pairwise([*cuts, len(text)]), strict=True):
            for line in text[first:end].split("\n"):
                shown = inert(line, keep="\t")
                print(styled(f"+ {shown}", "32", sys.stdout) if marked[start] else f"| {shown}")

    def _decoded(self, ids: list[int]) -> str:
        text: str = self._tokenizer.decode(ids, skip_special_tokens=False)
        return text


def _supervised(mask: Array) -> str:
    return f"{mask.sum():,} supervised (+)"
