"""A finished bale."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokbale import _native
from tokbale.errors import ArgumentError, NoSuchNameError
from tokbale.storage import verification
from tokbale.storage.opening import DEFAULT_CACHE_BYTES, folder_at
from tokbale.storage.readable import ReadableFolder
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import checks
from tokbale.support.files import StrPath, local_path
from tokbale.support.options import checked
from tokbale.support.spelling import suggests_keywords

# Documents and exports are imported on first use, since they need numpy and a pack does not.
if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from tokbale.data.documents import Documents

_LEAST_CACHE_BYTES = 10**6


class Bale(Mapping[str, "Documents"]):
    """A tokenized corpus: a mapping from each split's name to its `Documents`, as `bale["train"]`.

    `tokbale.pack` makes one, and `tokbale.open` opens one. `fingerprint` identifies its tokenizer
    and tokens, wherever they are stored. `bos`, `eos` and `pad` are the ids of its markers, and
    `dtype` is the type that ids are stored in.
    """

    def __init__(self, path: StrPath) -> None:
        self._take(StoredBale.open(folder_at(path)))

    def _take(self, stored: StoredBale) -> None:
        self._manifest = manifest = stored.manifest
        self._documents: dict[str, Documents] = {}
        self._folder = stored.folder.absolute()
        # A `Path`, or a URL as text and without any credential.
        self.path = self._folder.path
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

    # `Mapping` would compare every split, and would make a bale unhashable.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __iter__(self) -> Iterator[str]:
        return iter(self.splits)

    def __len__(self) -> int:
        return len(self.splits)

    def __repr__(self) -> str:
        return f"<Bale {str(self.path)!r}: {', '.join(self.splits)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return reopen, (self._folder, self.fingerprint)

    def info(self, *, where: str | Sequence[str] | None = None) -> dict[str, Any]:
        """What `tokbale info --json` prints. It reads any mask and columns.

        With `where`, the splits and columns are those of the documents that match.
        """
        from tokbale.data.summary import described, stores_of

        return described(self._manifest, stores_of(stored_of(self), where))

    def decode(self, ids: ArrayLike) -> str:
        """The text of any ids, with markers and padding spelt out."""
        from tokbale.support import buffers
        from tokbale.tokenizer.decoding import decode

        array = buffers.integers("ids", ids)
        outside = array[(array < 0) | (array >= self.vocab_size)]
        if len(outside):
            raise ArgumentError(f"the id {outside[0]} is outside a vocabulary of {self.vocab_size}")
        return decode(stored_of(self), array.tolist())

    def save_tokenizer(self, folder: StrPath) -> Path:
        """Write a tokenizer that gives a prompt the ids that were trained on: any BOS, and no EOS.

        `AutoTokenizer` loads `folder` with the markers and chat template. Other files there stay.
        """
        from tokbale.tokenizer.saving import save

        path = local_path(folder)
        save(stored_of(self), path)
        return path.absolute()

    def verify(self) -> None:
        """Read every file, and raise `BaleError` with the file and document at fault."""
        verification.verify(stored_of(self), _native.Control())

    @suggests_keywords
    def export(
        self,
        out: StrPath,
        format: str,
        *,
        seq_len: int | str | None = None,
        layout: str | None = None,
        overflow: str | None = None,
        where: str | Sequence[str] | None = None,
        val_tail: float | str | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        drop_mask: bool = False,
        overwrite: bool = False,
    ) -> Path | str:
        """Write it to `out` as `npy`, `bin`, `megatron`, `llmc`, `datatrove` or `nanotron`.

        `out` is a folder or a URL. It returns that, a URL as text and without any credential.
        """
        keywords = locals()
        from tokbale.data.documents import store_of
        from tokbale.data.exporting import export_splits
        from tokbale.export.options import ExportOptions

        stores = {split: store_of(documents) for split, documents in self.items()}
        options = checked(ExportOptions, keywords)
        return export_splits(stored_of(self), stores, out, format, options, self.vocab_size)


@suggests_keywords
def open(
    path: StrPath,
    *,
    verify: bool | str = False,
    fingerprint: str | None = None,
    cache_bytes: int | str = DEFAULT_CACHE_BYTES,
    storage_options: Mapping[str, Any] | None = None,
) -> Bale:
    """Open the bale in a folder or at a URL, without reading its tokens.

    `verify=True` checks them all first, and `verify="reads"` each block whenever it is read, as is
    always done for a URL. With `fingerprint` it is as it was then, before any later appends.
    A URL's blocks are kept in this machine's cache, which stays within `cache_bytes`.
    """
    checks_reads = isinstance(verify, str)
    if checks_reads and verify != "reads":
        raise ArgumentError(f'verify must be True, False or "reads", not {verify!r}')
    cache_bytes = checks.integer(
        "cache_bytes", checks.count("cache_bytes", cache_bytes), _LEAST_CACHE_BYTES
    )
    if fingerprint is not None:
        fingerprint = checks.text("fingerprint", fingerprint)
    folder = folder_at(path, storage_options, cache_bytes, checks_reads)
    bale = bale_of(StoredBale.open(folder, fingerprint))
    if verify and not checks_reads:
        bale.verify()
    return bale


def reopen(folder: ReadableFolder | str, fingerprint: str) -> Bale:
    """What a bale's pickle calls."""
    return bale_of(StoredBale.reopen(folder, fingerprint))


def bale_of(stored: StoredBale) -> Bale:
    """The public face of a bale that is open already."""
    bale = Bale.__new__(Bale)
    bale._take(stored)
    return bale


def stored_of(bale: Bale) -> StoredBale:
    return StoredBale(bale._folder, bale._manifest)
