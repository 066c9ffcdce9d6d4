"""A finished bale."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokbale import _native, manifest, verification
from tokbale.errors import ArgumentError, NoSuchNameError
from tokbale.files import StrPath

if TYPE_CHECKING:
    from tokbale.documents import Documents

# Asking the size of more files than this is no longer cheap on network storage.
_FILES_CHECKED_ON_OPENING = 3000
_FACTS = ("format_version", "fingerprint", "dtype", "vocab_size", "bos", "eos", "pad", "tokenizer")
_ACCOUNT = ("settings", "read", "dropped", "skipped", "text_bytes")


class Bale(Mapping[str, "Documents"]):
    """A tokenized corpus: a mapping from each split's name to its `Documents`."""

    def __init__(self, path: StrPath) -> None:
        self._manifest = manifest.load(Path(path))
        listed = self._manifest["files"]
        if len(listed) <= _FILES_CHECKED_ON_OPENING:
            verification.check_sizes(Path(path), listed, listed)
        self._documents: dict[str, Documents] = {}
        self.path = Path(path).absolute()
        self.fingerprint: str = self._manifest["fingerprint"]
        self.dtype: str = self._manifest["dtype"]
        self.vocab_size: int = self._manifest["vocab_size"]
        self.bos: int | None = self._manifest["bos"]
        self.eos: int | None = self._manifest["eos"]
        self.pad: int = self._manifest["pad"]
        self.splits: tuple[str, ...] = tuple(self._manifest["splits"])

    def __getitem__(self, split: str) -> Documents:
        from tokbale.documents import BaleDocuments

        if split not in self.splits:
            raise NoSuchNameError(
                f"{self.path} has no split {split!r}; it has {', '.join(self.splits)}"
            )
        if split not in self._documents:
            self._documents[split] = BaleDocuments(self.path, self._manifest, split)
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
        """What `tokbale info --json` prints."""
        content = self._manifest
        info = copy.deepcopy({key: content[key] for key in (*_FACTS, *_ACCOUNT)})
        info["splits"] = {
            name: {"documents": split["documents"], "tokens": split["tokens"]}
            for name, split in content["splits"].items()
        }
        info["sources"] = [
            {key: value for key, value in source.items() if key != "segments"}
            for source in content["sources"]
        ]
        return info

    def verify(self) -> None:
        """Read every file, and raise `BaleError` with the file and document at fault."""
        verification.verify(self.path, _native.Control(), self.fingerprint)

    def _check(self, thoroughly: bool) -> None:
        listed = self._manifest["files"]
        if thoroughly:
            self.verify()
        elif len(listed) > _FILES_CHECKED_ON_OPENING:
            verification.check_sizes(self.path, listed, listed)

    def export(
        self,
        out: StrPath,
        format: str,
        *,
        seq_len: int | None = None,
        layout: str = "stream",
        overflow: str = "split",
        val_tail: float | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write the bale as `npy`, `bin`, `megatron`, `llmc` or `datatrove` files in `out`."""
        from tokbale.export import Request, export

        if seed is not None and not shuffle:
            raise ArgumentError("--seed is for --shuffle")
        request = Request(
            self, seq_len, layout, overflow, val_tail, (seed or 0) if shuffle else None
        )
        return export(request, Path(out), format, overwrite)


def open(path: StrPath, *, verify: bool = False) -> Bale:
    """Open a bale without reading its tokens, unless `verify` asks to check them all."""
    bale = Bale(path)
    if verify:
        bale.verify()
    return bale


def reopen(path: str, fingerprint: str) -> Bale:
    bale = Bale(path)
    verification.check_fingerprint(bale.path, bale._manifest, fingerprint)
    return bale
