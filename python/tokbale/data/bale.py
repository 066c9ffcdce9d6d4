"""A finished bale."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from tokbale import _native
from tokbale.errors import NoSuchNameError
from tokbale.format import identities
from tokbale.storage import verification
from tokbale.storage.folder import Folder
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.files import StrPath, local_path
from tokbale.support.options import checked

# Documents and exports are imported on first use, since they need numpy and a pack does not.
if TYPE_CHECKING:
    from tokbale.data.documents import Documents

_FACTS = ("format_version", "fingerprint", "dtype", "vocab_size", "bos", "eos", "pad", "tokenizer")
_ACCOUNT = ("settings", "read", "dropped", "skipped", "text_bytes")


class Bale(Mapping[str, "Documents"]):
    """A tokenized corpus: a mapping from each split's name to its `Documents`."""

    def __init__(self, path: StrPath) -> None:
        self._take(StoredBale.open(local_path(path)))

    def _take(self, stored: StoredBale) -> None:
        self._manifest = manifest = stored.manifest
        self._documents: dict[str, Documents] = {}
        self.path = stored.folder.path.absolute()
        self.fingerprint: str = manifest.fingerprint
        self.dtype: str = manifest.dtype
        self.vocab_size: int = manifest.vocab_size
        self.bos: int | None = manifest.bos
        self.eos: int | None = manifest.eos
        self.pad: int = manifest.pad
        self.splits: tuple[str, ...] = tuple(manifest.splits)

    def __getitem__(self, split: str) -> Documents:
        from tokbale.data.documents import Documents
        from tokbale.data.stores import SplitStore

        if split not in self.splits:
            raise NoSuchNameError(
                f"{self.path} has no split {split!r}; it has {', '.join(self.splits)}"
            )
        if split not in self._documents:
            self._documents[split] = Documents(SplitStore(stored_of(self), split))
        return self._documents[split]

    # A mapping would compare every document, and could not be a key.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __iter__(self) -> Iterator[str]:
        return iter(self.splits)

    def __len__(self) -> int:
        return len(self.splits)

    def __repr__(self) -> str:
        return f"<Bale {str(self.path)!r}: {', '.join(self.splits)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return reopen, (str(self.path), self.fingerprint)

    def info(self) -> dict[str, Any]:
        """What `tokbale info --json` prints. It reads any mask, to count supervised tokens."""
        manifest = self._manifest
        info = msgspec.to_builtins({key: getattr(manifest, key) for key in (*_FACTS, *_ACCOUNT)})
        info["settings"] = identities.of_settings(manifest.settings)
        del info["tokenizer"]["sha256"]
        sources = msgspec.to_builtins(manifest.sources)
        for source in sources:
            del source["format"], source["segments"]
        splits = {
            name: {"documents": split.documents, "tokens": split.tokens}
            for name, split in manifest.splits.items()
        }
        if manifest.is_masked:
            for name, split in splits.items():
                split["supervised_tokens"] = stored_of(self).documents(name).supervised()
            supervised = sum(split["supervised_tokens"] for split in splits.values())
            info |= {"supervised_share": supervised / manifest.tokens, "pairs": manifest.is_paired}
        return {**info, "splits": splits, "sources": sources}

    def verify(self) -> None:
        """Read every file, and raise `BaleError` with the file and document at fault."""
        verification.verify(self.path, _native.Control(), self.fingerprint)

    def export(
        self,
        out: StrPath,
        format: str,
        *,
        seq_len: int | None = None,
        layout: str | None = None,
        overflow: str | None = None,
        val_tail: float | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        drop_mask: bool = False,
        overwrite: bool = False,
    ) -> Path:
        """Write it to `out` as `npy`, `bin`, `megatron`, `llmc`, `datatrove` or `nanotron`."""
        keywords = locals()
        from tokbale.data.documents import store_of
        from tokbale.data.layout import ServableLayout
        from tokbale.export.options import ExportOptions
        from tokbale.export.request import ExportRequest
        from tokbale.export.run import export

        stores = {split: store_of(documents) for split, documents in self.items()}
        request = ExportRequest(
            *stored_of(self),
            vocab_size=self.vocab_size,
            splits=stores,
            lay_out=lambda split, settings: ServableLayout(stores[split], settings),
            options=checked(ExportOptions, keywords),
            out=local_path(out),
        )
        export(request, format)
        return request.out


def open(path: StrPath, *, verify: bool = False) -> Bale:
    """Open a bale without reading its tokens, unless `verify` asks to check them all."""
    bale = Bale(path)
    if verify:
        bale.verify()
    return bale


def reopen(path: str, fingerprint: str) -> Bale:
    return bale_of(StoredBale.open(Path(path), fingerprint))


def bale_of(stored: StoredBale) -> Bale:
    """The public face of a bale that is open already."""
    bale = Bale.__new__(Bale)
    bale._take(stored)
    return bale


def stored_of(bale: Bale) -> StoredBale:
    return StoredBale(Folder(bale.path), bale._manifest)
