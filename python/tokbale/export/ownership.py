"""Which files of a folder an export has written. A name proves nothing: trainers use the same."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from msgspec.structs import replace

from tokbale import _native
from tokbale.errors import BaleError
from tokbale.export import flat, indexed
from tokbale.export.output import Span, chunks
from tokbale.export.request import ExportRequest
from tokbale.format import arrays, codec, names
from tokbale.format.values import ID_BYTES, ListedFile, Strict
from tokbale.storage import sealed
from tokbale.storage.folder import Folder
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.files import Url

RECORD = ".tokbale-export"
# These have a file that lists the others already.
SELF_DESCRIBING = ("npy", "bin")

END_BYTES = 1 << 16
_MOST_META_BYTES = 1 << 16
# A mixture's manifest has a line for each member.
_MOST_MANIFEST_BYTES = 1 << 26

# The size of each regular file, by its path from the export's folder.
Sizes = Mapping[str, int]


class Written(Strict, frozen=True):
    size: int
    # Of its first and last bytes only, since the kernel copies the rest without our reading it.
    blake3: str

    @classmethod
    def of(cls, folder: Files, name: str, size: int) -> Written:
        head = folder.read(name, 0, min(size, END_BYTES))
        tail = head if size <= END_BYTES else folder.read(name, size - END_BYTES, size)
        return cls.of_ends(size, head, tail)

    @classmethod
    def of_ends(cls, size: int, head: bytes, tail: bytes) -> Written:
        return cls(size, _native.blake3(head + tail))


class Files(ABC):
    """A folder that may hold an export, on a disk or in a store."""

    path: Path | Url

    @abstractmethod
    def read(self, name: str, start: int, stop: int) -> bytes: ...

    @abstractmethod
    def has_sha256(self, name: str, size: int, sha256: str) -> bool: ...


class LocalFiles(Files):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path, self._folder = path, Folder(path)

    def read(self, name: str, start: int, stop: int) -> bytes:
        return self._folder.read(name, start, stop - start)

    def has_sha256(self, name: str, size: int, sha256: str) -> bool:
        try:
            self._folder.check(ListedFile(name, size, "sha256", sha256), _native.Control())
        except BaleError:
            return False
        return True


def write_record(path: Path, sizes: Sizes) -> None:
    written = {name: Written.of(LocalFiles(path), name, sizes[name]) for name in sorted(sizes)}
    sealed.write(path / RECORD, written)


def own_files(folder: Files, sizes: Sizes, request: ExportRequest | None = None) -> set[str]:
    """The files that an export is proved to have written. `request` is only for a local folder."""
    if RECORD in sizes:
        record = sealed.decode(folder.read(RECORD, 0, sizes[RECORD]), dict[str, Written])
        if record is not None:
            return {RECORD, *_still_as_written(folder, sizes, record)}
    if names.MANIFEST in sizes:
        text = folder.read(names.MANIFEST, 0, min(sizes[names.MANIFEST], _MOST_MANIFEST_BYTES))
        if codec.format_in(text) == arrays.FORMAT:
            return set(_of_npy(folder, sizes, text))
    if flat.META in sizes:
        return set(_of_bin(folder, sizes))
    # The first release kept no record, so only the content can tell.
    own = set(_of_datatrove(folder, sizes))
    if request:
        own.update(_holding_the_bales_tokens(Path(folder.path), sizes, request))
    return own & sizes.keys()


def _still_as_written(folder: Files, sizes: Sizes, record: Mapping[str, Written]) -> list[str]:
    return [
        name
        for name in record
        if name in sizes and Written.of(folder, name, sizes[name]) == record[name]
    ]


def _of_npy(folder: Files, sizes: Sizes, manifest_text: bytes) -> Iterator[str]:
    try:
        manifest = codec.decode_arrays(manifest_text, folder.path / names.MANIFEST)
    except BaleError:
        return
    yield names.MANIFEST
    hashes = {f"{array}.npy": sha256 for array, sha256 in manifest.hashes.items()}
    for name, sha256 in {names.TOKENIZER: manifest.tokenizer_sha256, **hashes}.items():
        if name in sizes and folder.has_sha256(name, sizes[name], sha256):
            yield name


def _of_bin(folder: Files, sizes: Sizes) -> Iterator[str]:
    """The files of a `bin` export, if `meta.json` is just what we would write for its numbers."""
    text = folder.read(flat.META, 0, _MOST_META_BYTES)
    try:
        meta = json.loads(text)
        tokens = {key.removesuffix("_tokens"): meta[key] for key in meta if key.endswith("_tokens")}
        dtype = meta.get("dtype", "uint16")
        facts = meta["vocab_size"], meta["sequence_length"], meta["total_documents"]
        is_ours = text == flat.meta_text(tokens, dtype, *facts)
        expected = {f"{stem}.bin": int(count) * ID_BYTES[dtype] for stem, count in tokens.items()}
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
        return
    if is_ours:
        yield flat.META
        yield from (name for name, size in expected.items() if sizes.get(name) == size)


def _of_datatrove(folder: Files, sizes: Sizes) -> Iterator[str]:
    """Files that are named for a split of the bale whose tokenizer their metadata names."""
    for name in sizes:
        if not name.endswith(".ds.metadata"):
            continue
        split = name.removesuffix(".ds.metadata")
        text = folder.read(name, 0, _MOST_META_BYTES).decode(errors="surrogateescape")
        found = re.match(rf"(.+)[/\\]{re.escape(names.TOKENIZER)}\|([24])\n(\d{{1,20}})\n", text)
        if not found or sizes.get(f"{split}.ds") != int(found[2]) * int(found[3]):
            continue
        with suppress(BaleError, OSError):
            if split in StoredBale.open(Folder(found[1])).manifest.splits:
                yield from indexed.datatrove_files(split)


def _holding_the_bales_tokens(path: Path, sizes: Sizes, request: ExportRequest) -> Iterator[str]:
    """Files that hold just the tokens of a split, and their indexes."""
    unshuffled = request._replace(options=replace(request.options, shuffle=False))
    orders = [request, unshuffled] if request.options.shuffle else [request]

    def holds(split: str, files: list[str], header_bytes: int = 0) -> bool:
        spans = [Span(path / name, header_bytes, sizes[name]) for name in files if name in sizes]
        size = request.splits[split].tokens * ID_BYTES[request.manifest.dtype]
        if not size or sum(span.stop - span.start for span in spans) != size:
            return False
        return any(
            _are_equal(chunks(spans), chunks(each.document_tokens(split))) for each in orders
        )

    for split, stem in flat.file_stems(request.splits).items():
        for files in (indexed.megatron_files(split), indexed.datatrove_files(split)):
            if holds(split, [files[0]]):
                yield from files
        shards_by_bale: dict[str, list[str]] = defaultdict(list)
        for name in sorted(sizes):
            if found := re.fullmatch(rf"([\w.-]+)_{re.escape(stem)}_\d{{6}}\.bin", name):
                shards_by_bale[found[1]].append(name)
        for shards in shards_by_bale.values():
            if holds(split, shards, flat.LLMC_HEADER_BYTES):
                yield from shards


def _are_equal(first: Iterable[bytes], second: Iterable[bytes]) -> bool:
    return all(one == other for one, other in zip_longest(first, second))
