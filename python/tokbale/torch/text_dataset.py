"""Small data that is not worth packing: tokenized when it is served, truncated and padded."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokbale import kernels
from tokbale.data.layout import ServableLayout
from tokbale.data.servable import FILLER, Servable, servable_of
from tokbale.data.stores import ArrayStore
from tokbale.errors import ArgumentError, DataError, FileError
from tokbale.format.identities import Identity
from tokbale.format.rows import RowSettings
from tokbale.format.values import IdFormat
from tokbale.packing.host import Transform, transformed
from tokbale.packing.texts import read_texts
from tokbale.support import checks, files
from tokbale.support.spelling import suggests_keywords
from tokbale.tokenizer import markers
from tokbale.tokenizer.encoder import Encoder, engine_of
from tokbale.tokenizer.markers import AUTO, Choice
from tokbale.torch.loader import Loader
from tokbale.torch.row_dataset import RowDataset, draw_from

DOMAIN = "domain_id"

TextsOrPath = files.StrPath | Iterable[str | Mapping[str, Any]]


@dataclass(eq=False, repr=False)
class ServableTexts(Servable):
    """What stands behind a `TextDataset`. Each batch is a padded layout of its own few texts."""

    texts: list[str]
    encoder: Encoder
    ids: IdFormat
    settings: RowSettings
    transform: Transform | None
    domain_id: int | None
    # Served where a loader asks for none.
    own_fields: Sequence[str] | None

    def __len__(self) -> int:
        return len(self.texts)

    def cleaned(self, index: int) -> str:
        """The text after `transform`. It is empty if only whitespace is left."""
        text = transformed(self.transform, self.texts[index])
        return text if text and not text.isspace() else ""

    def _rows(self, texts: list[str]) -> tuple[ServableLayout, NDArray[np.bool_]]:
        """A row for each text that has tokens, and which those are."""
        tokens, offsets = self.encoder.encode(texts)
        bos, eos = self.ids.bos, self.ids.eos
        marked = kernels.add_markers(tokens, np.unique(offsets), bos, eos)
        documents = ArrayStore(*marked, bos, eos, self.ids.pad)
        return ServableLayout(documents, self.settings), np.diff(offsets) > 0

    def fields(self, wanted: Sequence[str] | None) -> tuple[str, ...]:
        added = () if self.domain_id is None else (DOMAIN,)
        if wanted is None:
            wanted = self.own_fields
        if wanted:
            wanted = [name for name in checks.several(wanted) if name not in added]
        no_rows, _ = self._rows([])
        return (*no_rows.fields(wanted), *added)

    def serve(self, indices: NDArray[np.int64], fields: tuple[str, ...]) -> dict[str, Any]:
        rows, has_row = self._rows(
            ["" if index == FILLER else self.cleaned(index) for index in indices.tolist()]
        )
        chosen = np.where(has_row, np.cumsum(has_row, dtype=np.int64) - 1, FILLER)
        batch = rows.serve(chosen, tuple(name for name in fields if name != DOMAIN))
        if "row_index" in batch:
            batch["row_index"] = indices.copy()
        if self.domain_id is not None:
            batch[DOMAIN] = np.where(indices == FILLER, FILLER, self.domain_id)
        return batch

    @cached_property
    def identity(self) -> Identity:
        return {
            "texts": files.digest(self.texts),
            "tokenizer": engine_of(self.encoder).sha256,
            "bos": self.ids.bos,
            "eos": self.ids.eos,
            "pad": self.ids.pad,
            "seq_len": self.settings.seq_len,
            "shift": self.settings.shift,
        }


class TextDataset(RowDataset):
    """One example for each text of a list, or of a file or folder that `pack` could read.

    `transform` cleans each text in the worker. Where it leaves nothing, the row is all padding.
    The other options are those of `pack`; `domain_id` is added to every example.
    """

    @suggests_keywords
    def __init__(
        self,
        texts_or_path: TextsOrPath,
        tokenizer: Any,
        seq_len: int | str,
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
        settings = RowSettings.checked(seq_len, "padded", shift, overflow="truncate")
        encoder = tokenizer if isinstance(tokenizer, Encoder) else Encoder(tokenizer)
        engine = engine_of(encoder)
        ids = markers.ids_of(markers.choose(engine, bos, eos, pad), engine)
        reading = {
            "field": field,
            "separator": separator,
            "lines": lines,
            "chunk_bytes": chunk_bytes,
        }
        self._servable = ServableTexts(
            texts=read_texts(texts_or_path, reading),
            encoder=encoder,
            ids=ids,
            settings=settings,
            transform=transform,
            domain_id=None if domain_id is None else checks.integer("domain_id", domain_id),
            own_fields=fields,
        )
        draw_from(self, self, fields)

    def __len__(self) -> int:
        return len(self._servable)

    def __repr__(self) -> str:
        return f"<TextDataset: {len(self):,} texts>"

    def __setstate__(self, state: MutableMapping[str, Any]) -> None:
        # Release 0.1 kept all of this on the data set itself.
        if "_servable" not in state:
            encoder = state.pop("_encoder")
            state["_servable"] = ServableTexts(
                texts=state.pop("_texts"),
                encoder=encoder,
                ids=IdFormat(engine_of(encoder).dtype, **state.pop("_markers")),
                settings=RowSettings(*state.pop("_settings")),
                transform=state.pop("_transform"),
                domain_id=state.pop("_domain_id"),
                own_fields=state.pop("_own_fields"),
            )
        vars(self).update(state)


servable_of.register(TextDataset, lambda dataset: dataset._servable)


def domain_loaders(
    main: TextsOrPath,
    domains: Mapping[str, TextsOrPath],
    tokenizer: Any,
    seq_len: int | str,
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
            if not any(map(data._servable.cleaned, range(len(data)))):
                raise DataError("transform leaves nothing of its texts")
        except (DataError, FileError) as error:
            raise type(error)(f"{label}: {error}") from None
        return Loader(data, batch_size, **for_loader)

    return loader("the main data", main, None), {
        name: loader(f"domain {name!r}", texts, number)
        for number, (name, texts) in enumerate(domains.items())
    }
