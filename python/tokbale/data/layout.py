"""One layout of one set of documents, and the sharing of its plan between processes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from tokbale import _native
from tokbale.data import losses
from tokbale.data.choices import Stepped
from tokbale.data.servable_rows import Leaf, Piece, ServableRows
from tokbale.data.sharing import shared
from tokbale.data.stores import DocumentStore, SplitStore
from tokbale.data.views import ViewStore
from tokbale.errors import ArgumentError, warn
from tokbale.format import identities, versions
from tokbale.format.identities import Identity
from tokbale.format.rows import RowSettings, Stats


def settings_for(
    documents: DocumentStore, seq_len: int | str, layout: str | None, **options: Any
) -> RowSettings:
    """The arguments of `Documents.rows`, checked, and settled for these documents."""
    if documents.is_paired:
        raise ArgumentError(
            f"{documents.label} holds preference pairs, which have no rows. "
            f"Serve them with .pairs({seq_len!r})"
        )
    return RowSettings.checked(seq_len, layout, **options, is_masked=documents.is_masked)


class ServableLayout(ServableRows):
    """What stands behind the result of `Documents.rows`."""

    def __init__(
        self, documents: DocumentStore, settings: RowSettings, columns: tuple[str, ...] = ()
    ) -> None:
        self._documents, self._settings = documents, settings
        view = _planned(documents, settings)
        rows, self._tokens = view.size()
        super().__init__(view, rows, [Leaf(documents, settings, columns)])

    @cached_property
    def stats(self) -> Stats:
        counts = self.view.stats()
        return Stats(**counts, padding=counts["rows"] * self.width - counts["tokens"])

    @property
    def fill(self) -> float:
        return self._tokens / len(self)

    @property
    def identity(self) -> Identity:
        return {**self._documents.identity, **identities.of_layout(self._settings)}

    def pieces(self, index: int) -> Iterator[Piece]:
        for document, end, tokens in self.view.pieces(index):
            yield Piece((), self._documents, document, end, tokens)

    def of_documents(self, start: int, stop: int) -> ServableLayout:
        """Some of its documents, laid out by themselves."""
        documents = ViewStore(self._documents, Stepped(range(start, stop)))
        return type(self)(documents, self._settings, self.served_columns)

    def documents_before_append(self, earlier: Identity) -> int | None:
        """If `earlier` names these rows before an append, how many of the documents they had."""
        bale, split = self._documents.bale, self._documents.split
        manifest = bale and versions.as_of(bale.manifest, str(earlier.get("fingerprint")))
        if not (bale and manifest and split and split in manifest.splits):
            return None
        count, identity = self._documents.as_of(SplitStore(bale._replace(manifest=manifest), split))
        return count if {**identity, **identities.of_layout(self._settings)} == earlier else None

    def warn_of_losses(self) -> None:
        """Plain text is made to be cut, so this is only about documents with a mask."""
        if not self._documents.is_masked:
            return
        if self._settings.layout == "stream":
            losses.warn_of_stream(self._documents)
        else:
            losses.warn_of_long_documents(self._documents, self._settings, self.stats)

    def warn_if_empty(self) -> None:
        if len(self):
            return
        if not self._documents.tokens:
            why = "there are no documents with tokens"
        elif self._settings.layout == "stream":
            why = f"{self._documents.tokens} tokens do not fill a row of {self.width}"
            why += ". Lower seq_len, or pad the tail"
        elif self._documents.is_masked:
            why = "every document is dropped"
        else:
            why = f'every document is longer than a row of {self.width}, and overflow is "drop"'
        warn(f"this view has no rows: {why}")


def _planned(documents: DocumentStore, settings: RowSettings) -> _native.View:
    """The extension's rows. All but a stream need a plan, which a machine's processes share."""
    make = partial(_native.View, documents.native, settings._asdict())
    if settings.layout == "stream":
        return make(None)
    width = settings.seq_len + settings.shift
    return shared(
        "plans",
        documents,
        lambda: [documents.identity, settings.layout, width, settings.overflow],
        make,
    )
