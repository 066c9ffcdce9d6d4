"""Small data that is not worth packing: tokenized when it is served, truncated and padded."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokbale import checks, files, kernels
from tokbale.documents import Documents
from tokbale.errors import ArgumentError, DataError, FileError
from tokbale.packing.host import Transform, transformed
from tokbale.packing.texts import read_texts
from tokbale.rows import LaidOutRows, RowSettings
from tokbale.tokenizer import markers
from tokbale.tokenizer.encoder import Encoder
from tokbale.tokenizer.markers import AUTO, Choice
from tokbale.torch.loader import Loader
from tokbale.torch.row_dataset import RowDataset
from tokbale.torch.steps import FILLER

DOMAIN = "domain_id"

TextsOrPath = files.StrPath | Iterable[str | Mapping[str, Any]]


class TextDataset(RowDataset):
    """One example for each text of a list, or of a file or folder that `pack` could read.

    `transform` cleans each text in the worker. Where it leaves nothing, the row is all padding.
    The other options are those of `pack`; `domain_id` is added to every example.
    """

    def __init__(
        self,
        texts_or_path: TextsOrPath,
        tokenizer: Any,
        seq_len: int,
        transform: Transform | None = None,
        shift: bool = False,
        *,
        bos: Choice = AUTO,
        eos: Choice = AUTO,
        pad: Choice = AUTO,
        field: str | Sequence[str] = "text",
        separator: str | None = None,
        lines: bool = False,
        chunk_bytes: int | None = None,
        domain_id: int | None = None,
        fields: Sequence[str] | None = None,
    ) -> None:
        self._settings = RowSettings.checked(seq_len, "padded", shift, overflow="truncate")
        self._encoder = tokenizer if isinstance(tokenizer, Encoder) else Encoder(tokenizer)
        engine = self._encoder._engine
        self._markers = markers.choose(engine, bos, eos, pad).ids(engine)
        self._texts = read_texts(texts_or_path, field, separator, lines, chunk_bytes)
        self._transform, self._own_fields = transform, fields
        self._domain_id = None if domain_id is None else checks.integer("domain_id", domain_id)
        self._start(self, fields)

    def __len__(self) -> int:
        return len(self._texts)

    def __repr__(self) -> str:
        return f"<TextDataset: {len(self):,} texts>"

    _is_packed = False

    def _cleaned(self, index: int) -> str:
        text = transformed(self._transform, self._texts[index])
        return text if text and not text.isspace() else ""

    def _rows(self, texts: list[str]) -> tuple[LaidOutRows, NDArray[np.bool_]]:
        """A row for each text that has tokens, and which those are."""
        tokens, offsets = self._encoder.encode(texts)
        bos, eos = self._markers["bos"], self._markers["eos"]
        documents = Documents.from_arrays(
            *kernels.add_markers(tokens, np.unique(offsets), bos, eos), **self._markers
        )
        return LaidOutRows(documents, self._settings), np.diff(offsets) > 0

    def _fields(self, fields: Sequence[str] | None) -> tuple[str, ...]:
        own = (DOMAIN,) * (self._domain_id is not None)
        fields = self._own_fields if fields is None else fields
        wanted = fields and [name for name in checks.several(fields) if name not in own]
        return (*self._rows([])[0]._fields(wanted), *own)

    def _serve(self, indices: NDArray[np.int64], fields: tuple[str, ...]) -> dict[str, Any]:
        rows, has_row = self._rows(
            ["" if index == FILLER else self._cleaned(index) for index in indices.tolist()]
        )
        chosen = np.where(has_row, np.cumsum(has_row, dtype=np.int64) - 1, FILLER)
        batch = rows._serve(chosen, tuple(name for name in fields if name != DOMAIN))
        if "row_index" in batch:
            batch["row_index"] = indices.copy()
        if self._domain_id is not None:
            batch[DOMAIN] = np.where(indices == FILLER, FILLER, self._domain_id)
        return batch

    @cached_property
    def _identity(self) -> dict[str, Any]:
        known = {"texts": files.digest(self._texts), "tokenizer": self._encoder._engine.sha256}
        return {
            **known,
            **self._markers,
            "seq_len": self._settings.seq_len,
            "shift": self._settings.shift,
        }


def domain_loaders(
    main: TextsOrPath,
    domains: Mapping[str, TextsOrPath],
    tokenizer: Any,
    seq_len: int,
    batch_size: int,
    **options: Any,
) -> tuple[Loader, dict[str, Loader]]:
    """A `Loader` of `main`, and one for each domain whose batches have its number as `domain_id`.

    Domains are numbered from 0 in the order given. `options` are those of `TextDataset` and
    of `Loader`.
    """
    if not isinstance(domains, Mapping):
        raise ArgumentError("domains must be a dict from names to texts or paths")
    encoder = tokenizer if isinstance(tokenizer, Encoder) else Encoder(tokenizer)

    for_loader = {
        name: options.pop(name)
        for name in inspect.signature(Loader).parameters.keys() & options.keys()
    }

    def loader(label: str, texts: TextsOrPath, number: int | None) -> Loader:
        try:
            data = TextDataset(texts, encoder, seq_len, domain_id=number, **options)
            if not any(map(data._cleaned, range(len(data)))):
                raise DataError("transform leaves nothing of its texts")
        except (DataError, FileError) as error:
            raise type(error)(f"{label}: {error}") from None
        return Loader(data, batch_size, **for_loader)

    return loader("the main data", main, None), {
        name: loader(f"domain {name!r}", texts, number)
        for number, (name, texts) in enumerate(domains.items())
    }
