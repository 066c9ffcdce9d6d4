"""The `npy` export: a 2-D array for each split, with a manifest that lets a reader check them."""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET, UnsetType

from tokbale import _native, kernels
from tokbale.errors import ArgumentError, BaleError, ValidationError
from tokbale.export import pieces
from tokbale.export.output import NewFolder
from tokbale.export.protocols import ExportedRows
from tokbale.export.request import ExportRequest
from tokbale.format import arrays, codec, identities, names
from tokbale.format.arrays import MASK_SUFFIX, ArrayEntry, ArrayRules, ArraysManifest
from tokbale.format.manifest import Manifest
from tokbale.format.values import ID_BYTES, ListedFile
from tokbale.storage.folder import Folder
from tokbale.storage.readable import ReadableFolder
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import files
from tokbale.support.buffers import Array, as_bytes


class Origin(NamedTuple):
    dataset: str | None
    source: str | None
    revision: str | None
    license: str | None


NO_ORIGIN = Origin(None, None, None, None)


class WrittenRows(NamedTuple):
    """The part of a split's entry that tells of its files."""

    array_sha256: str
    checks: ArrayRules
    mask_sha256: str | UnsetType


def write(request: ExportRequest, folder: NewFolder) -> None:
    bale, options = request.manifest, request.options
    describe(
        folder,
        request.bale,
        {name: _write_split(request, name, folder) for name in request.splits},
        **origin_of(bale)._asdict(),
        selection=identities.of_settings(bale.settings),
        max_length=options.seq_len,
        layout=request.row_settings.layout,
        shuffle_seed=options.shuffle_seed,
        vocab_size=bale.vocab_size,
        dtype=bale.dtype,
        bos=bale.bos,
        eos=bale.eos,
        pad=bale.pad,
        fingerprint=bale.fingerprint,
    )


def origin_of(bale: Manifest) -> Origin:
    # The main sources come last, after any that were held out.
    from_hub = [source for source in bale.sources if source.dataset]
    main = from_hub[-1] if from_hub else bale.sources[-1]
    only_name = bale.sources[0].name if len(bale.sources) == 1 else None
    return Origin(
        dataset=main.dataset or None,
        source=main.url or only_name,
        revision=main.revision or None,
        license=main.license or None,
    )


def describe(
    folder: NewFolder, bale: StoredBale, splits: dict[str, ArrayEntry], **keys: Any
) -> None:
    """Writes the tokenizer of `bale`, and the manifest. `keys` are the rest of that."""
    folder.write(names.TOKENIZER, [bale.read_checked(names.TOKENIZER)])
    tokenizer = bale.manifest.tokenizer
    has_masks = any(split.mask_sha256 is not UNSET for split in splits.values())
    described = ArraysManifest(
        format=arrays.FORMAT,
        format_version=arrays.VERSION if has_masks else arrays.PLAIN_VERSION,
        checksum=codec.BLANK_HASH,
        tokenizer_source=tokenizer.source,
        tokenizer_sha256=tokenizer.sha256,
        tokenizer_train_documents=tokenizer.trained_on,
        splits=splits,
        **keys,
    )
    folder.write(names.MANIFEST, [codec.encode(described)])


def _write_split(request: ExportRequest, split: str, folder: NewFolder) -> ArrayEntry:
    bale, rows, seed = request.manifest, request.rows(split), request.options.shuffle_seed
    rows.warn_if_empty()
    is_padded = request.row_settings.layout == "padded"
    hoped = ArrayRules(bos=bale.bos if is_padded else None, pad=bale.pad)
    written = write_rows(folder, split, rows, seed, hoped, request.carries_mask)

    documents, stats = request.splits[split], rows.stats
    not_whole = stats.documents_cut + stats.documents_truncated + stats.documents_dropped
    return ArrayEntry(
        documents=len(documents),
        windows=len(rows),
        text_tokens=documents.tokens - bale.ids.marker_count * len(documents),
        complete_story_windows=len(documents) - not_whole,
        documents_fingerprint=files.digest(documents.documents_hash()),
        **written._asdict(),
    )


def write_rows(
    folder: NewFolder,
    split: str,
    rows: ExportedRows,
    seed: int | None,
    hoped: ArrayRules,
    with_mask: bool,
) -> WrittenRows:
    """The checks that it returns are those of `hoped` that every row passes."""
    bos, pad = hoped.bos, hoped.pad

    def watched_ids() -> Iterator[Array]:
        nonlocal bos, pad
        for array in pieces.row_arrays(rows, range(len(rows)), seed):
            # A caller's own arrays may lack the BOS that they declare.
            if bos is not None and (array[:, 0] != bos).any():
                bos = None
            # Pad can also be EOS, or occur in text, and then a reader cannot hold the ids to it.
            if pad is not None and not _nothing_follows(pad, array):
                pad = None
            yield array

    shape = len(rows), rows.width
    array_sha256 = _write_array(folder, f"{split}.npy", rows.dtype, shape, watched_ids())
    mask_sha256: str | UnsetType = UNSET
    if with_mask:
        name, masks = f"{split}{MASK_SUFFIX}.npy", pieces.row_masks(rows, seed)
        mask_sha256 = _write_array(folder, name, np.dtype(bool), shape, masks)
    return WrittenRows(array_sha256, ArrayRules(bos, pad), mask_sha256)


def _write_array(
    folder: NewFolder,
    name: str,
    dtype: np.dtype[Any],
    shape: tuple[int, int],
    parts: Iterable[Array],
) -> str:
    """Returns the file's SHA-256."""
    header = io.BytesIO()
    described = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, described)  # type: ignore[no-untyped-call,unused-ignore]
    hasher = hashlib.sha256(header.getvalue())
    size = header.tell() + shape[0] * shape[1] * dtype.itemsize
    with folder.created(name, size) as output, ThreadPoolExecutor(1) as pool:
        output.write(header.getvalue())
        for array in parts:
            hashed = pool.submit(hasher.update, as_bytes(array).data)
            output.write(array)
            hashed.result()
    return hasher.hexdigest()


def _nothing_follows(pad: int, array: Array) -> bool:
    try:
        kernels.validate(array, 2**32, pad=pad)
    except ValidationError:
        return False
    return True


def load_arrays(folder: files.StrPath) -> tuple[dict[str, Array], dict[str, Any]]:
    """Each split of an `npy` export as a read-only memory map, and the manifest.

    A split's mask, if it has one, is the array `SPLIT.mask`.
    Checks the hashes, shapes and dtypes, BOS in column 0, the ids' range and the padding first.
    """
    if url := files.url_in(folder):
        raise ArgumentError(
            f"{files.Url.shown(url)}: it is a URL, and load_arrays maps local files. Download the "
            "export first, or train from the bale, which tokbale.open reads at a URL"
        )
    export = Folder(files.local_path(folder))
    text = export.manifest_text()
    manifest = codec.decode_arrays(text, export.path / names.MANIFEST)
    _check_hash(export, names.TOKENIZER, manifest.tokenizer_sha256)
    loaded = {}
    for name, sha256 in manifest.hashes.items():
        path, split = export.path / f"{name}.npy", manifest.splits[name.removesuffix(MASK_SUFFIX)]
        if name in manifest.splits:
            loaded[name] = _load_ids(path, split, manifest)
        else:
            loaded[name] = _load(path, "bool", (split.windows, manifest.max_length))
        _check_hash(export, path.name, sha256)
    return loaded, json.loads(text)


def verify(export: ReadableFolder) -> ArraysManifest:
    """At a URL it checks only the hashes. The other rules held when those were taken."""
    manifest = codec.decode_arrays(export.manifest_text(), export.path / names.MANIFEST)
    if isinstance(export, Folder):
        load_arrays(export.path.absolute())
        return manifest
    from tokbale.storage.remote.folder import RemoteFolder
    from tokbale.storage.remote.hashing import has_sha256

    assert isinstance(export, RemoteFolder)
    listed = [ListedFile(names.TOKENIZER, 0, "sha256", manifest.tokenizer_sha256)]
    for name, sha256 in manifest.hashes.items():
        cells = manifest.splits[name.removesuffix(MASK_SUFFIX)].windows * manifest.max_length
        least_bytes = cells * ID_BYTES[manifest.dtype] if name in manifest.splits else cells
        listed.append(ListedFile(f"{name}.npy", least_bytes, "sha256", sha256))
    for file in listed:
        if not has_sha256(export.store, file.name, file.bytes, file.hash):
            raise export.differs(file)
    return manifest


def _check_hash(export: Folder, name: str, sha256: str) -> None:
    # This manifest lists no sizes.
    listed = ListedFile(name, export.size(name) or 0, "sha256", sha256)
    export.check(listed, _native.Control())


def _load(path: Path, dtype: str, shape: tuple[int, int]) -> Array:
    try:
        array: Array = np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-untyped-call,unused-ignore]
    except Exception as error:
        # numpy's header parser raises several kinds.
        raise BaleError(f"{path}: it is missing, cut, or no array ({error})") from None
    if array.shape != shape or array.dtype != np.dtype(dtype):
        raise BaleError(
            f"{path}: it is {array.dtype} {array.shape} where the manifest says {dtype} {shape}"
        )
    return array


def _load_ids(path: Path, split: ArrayEntry, manifest: ArraysManifest) -> Array:
    array = _load(path, manifest.dtype, (split.windows, manifest.max_length))
    try:
        if array.size:
            kernels.validate(array, manifest.vocab_size, split.checks.bos, split.checks.pad)
    except ValidationError as error:
        raise BaleError(f"{path}: {error}") from None
    return array
