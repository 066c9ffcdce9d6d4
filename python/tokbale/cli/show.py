import sys

from tokbale.data.bale import Bale
from tokbale.data.documents import Documents, store_of
from tokbale.data.layout import ServableLayout
from tokbale.errors import ArgumentError
from tokbale.format.names import TOKENIZER
from tokbale.format.rows import RowSettings
from tokbale.printable import inert
from tokbale.support import checks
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
) -> None:
    if (row is None) != (seq_len is None) or (row is None and layout):
        raise ArgumentError("--row needs --seq-len, and --doc takes neither that nor --layout")
    bale = Bale(folder)
    documents, printer = bale[split], _Printer(bale)
    if row is None or seq_len is None:
        doc = checks.position("document", doc, len(documents))
        printer.piece(documents, doc, len(documents[doc]), documents[doc].tolist())
        return
    settings = RowSettings.checked(seq_len, layout or "stream")
    rows = ServableLayout(store_of(documents), settings)
    row = checks.position("row", row, len(rows))
    ids = rows.to_numpy([row])[0].tolist()
    printer.heading(
        f"row {row:,} of {len(rows):,} in {split}, {settings.layout}, "
        f"{plural(len(ids), 'token')} wide",
        "=",
    )
    for piece in rows.pieces(row):
        printer.piece(documents, piece.document, piece.end, ids[: piece.tokens], layout == "padded")
        ids = ids[piece.tokens :]
    if ids:
        printer.heading(f"padding: {len(ids):,} x {printer.token(bale.pad)}")


class _Printer:
    """Corpus text is set behind a bar, so that nothing in it can pass for a heading or a marker."""

    def __init__(self, bale: Bale) -> None:
        self._bale = bale
        self._tokenizer = Engine(find(bale.path / TOKENIZER)).python

    def token(self, id: int) -> str:
        return inert(self._tokenizer.id_to_token(id) or f"id {id}")

    def heading(self, text: str, rule: str = "-") -> None:
        print(styled(f"{rule * 2} {inert(text)}", "1", sys.stdout))

    def piece(
        self, documents: Documents, number: int, end: int, ids: list[int], repeats_bos: bool = False
    ) -> None:
        source, line = documents.origin(number)
        length = int(documents.lengths([number])[0])
        size = (
            plural(length, "token")
            if length == len(ids)
            else f"{len(ids):,} of its {length:,} tokens"
        )
        self.heading(f"document {number:,}, {size}, from {source}:{line}")
        has_bos = self._bale.bos is not None and (end == len(ids) or repeats_bos)
        has_eos = self._bale.eos is not None and end == length
        if has_bos:
            print(styled(f"BOS {self.token(ids[0])}", "36", sys.stdout))
        body = ids[1:] if has_bos else ids
        if has_eos:
            body = body[:-1]
        if body:
            for text in self._tokenizer.decode(body, skip_special_tokens=False).split("\n"):
                print("|", inert(text, keep="\t"))
        if has_eos:
            print(styled(f"EOS {self.token(ids[-1])}", "36", sys.stdout))
