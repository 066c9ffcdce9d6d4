"""What is to be exported, and the tokens of it in bounded pieces."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokbale.errors import ArgumentError, warn
from tokbale.export import pieces
from tokbale.export.options import ExportOptions
from tokbale.export.output import NewFolder, Span
from tokbale.export.protocols import ExportedDocuments, ExportedLayout, ExportedRows, LayOut
from tokbale.format.manifest import Manifest
from tokbale.format.rows import RowSettings
from tokbale.format.values import ID_BYTES
from tokbale.storage.readable import ReadableFolder
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.buffers import Array
from tokbale.support.files import Url

_PIECE_DOCUMENTS = 1 << 16


def lost_mask(owner: object, format: str, remedy: str) -> ArgumentError:
    return ArgumentError(
        f"{owner} has a loss mask, which {format} cannot carry, so a trainer would learn "
        f"the prompts too. Export {remedy} if that is meant"
    )


class ExportRequest(NamedTuple):
    folder: ReadableFolder
    manifest: Manifest
    vocab_size: int
    splits: Mapping[str, ExportedDocuments]
    lay_out: LayOut
    options: ExportOptions
    # Where the export will lie once it is whole.
    out: Path | Url

    @property
    def bale(self) -> StoredBale:
        return StoredBale(self.folder, self.manifest)

    def filled_splits(self) -> list[str]:
        """The splits that have documents. It warns of the others."""
        for split, documents in self.splits.items():
            if not len(documents):
                warn(f"the split {split} is empty, and is not exported")
        return [split for split, documents in self.splits.items() if len(documents)]

    def check_mask_fits(self, format: str) -> None:
        """Refuses to lose what says which tokens are trained on."""
        path = self.folder.path
        if self.manifest.is_paired:
            raise ArgumentError(
                f"{path} holds preference pairs, which no export can carry. "
                "Serve them with .pairs(seq_len) and a Loader"
            )
        if self.carries_mask and format != "npy":
            raise lost_mask(path, format, "with --format npy, or with --drop-mask")

    @property
    def carries_mask(self) -> bool:
        return self.manifest.is_masked and not self.options.drop_mask

    @property
    def row_settings(self) -> RowSettings:
        options = self.options
        assert options.seq_len is not None
        return RowSettings.checked(
            options.seq_len,
            options.layout,
            overflow=options.overflow,
            is_masked=self.manifest.is_masked,
        )

    def rows(self, split: str) -> ExportedLayout:
        rows = self.lay_out(split, self.row_settings)
        rows.warn_of_losses()
        return rows

    def _order(self, documents: ExportedDocuments) -> Iterator[NDArray[np.int64]]:
        return pieces.order(len(documents), _PIECE_DOCUMENTS, self.options.shuffle_seed)

    def row_tokens(self, split: str, rows: ExportedRows, chosen: range) -> Iterator[Array | Span]:
        if self._is_as_stored(split) and self.row_settings.layout == "stream":
            return self._spans(split, chosen.start * rows.width, chosen.stop * rows.width)
        return pieces.row_arrays(rows, chosen, self.options.shuffle_seed)

    def lengths(self, split: str) -> Iterator[NDArray[np.int64]]:
        documents = self.splits[split]
        return map(documents.lengths, self._order(documents))

    def document_tokens(self, split: str) -> Iterator[Array | Span]:
        documents = self.splits[split]
        if self._is_as_stored(split):
            yield from self._spans(split, 0, documents.tokens)
            return
        for indices in self._order(documents):
            piece_of = np.cumsum(documents.lengths(indices)) // pieces.PIECE_TOKENS
            piece_starts = np.flatnonzero(np.diff(piece_of)) + 1
            yield from map(documents.gather, np.split(indices, piece_starts))

    def write_tokens(self, split: str, folder: NewFolder, name: str) -> None:
        """Makes a file of the split's documents, end to end."""
        size = self.splits[split].tokens * ID_BYTES[self.manifest.dtype]
        folder.write(name, self.document_tokens(split), size=size)

    def _is_as_stored(self, split: str) -> bool:
        """Whether the kernel can copy its tokens. Any others come through checked reads."""
        is_in_order = self.splits[split].is_whole and not self.options.shuffle
        return is_in_order and not self.folder.checks_reads

    def _spans(self, split: str, start: int, stop: int) -> Iterator[Span]:
        """Tokens `start` to `stop` of a split, as stretches of its shard files."""
        id_bytes, tokens_before = ID_BYTES[self.manifest.dtype], 0
        for shard in self.manifest.splits[split].shards:
            first = max(start - tokens_before, 0)
            end = min(stop - tokens_before, shard.tokens)
            if first < end:
                path = Path(self.folder.path, shard.files["tokens"])
                yield Span(path, first * id_bytes, end * id_bytes)
            tokens_before += shard.tokens
