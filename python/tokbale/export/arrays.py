"""The `npy` export: a 2-D array for each split, with a manifest that lets a reader check them."""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET, UnsetType

from tokbale import _native, kernels
from tokbale.errors import BaleError, ValidationError
from tokbale.export.output import created, write_file
from tokbale.export.request import ExportRequest
from tokbale.format import arrays, codec, identities, names
from tokbale.format.arrays import MASK_SUFFIX, ArrayEntry, ArrayRules, ArraysManifest
from tokbale.format.values import ListedFile
from tokbale.storage.folder import Folder
from tokbale.support import files
from tokbale.support.buffers import Array, as_bytes


def write(request: ExportRequest, folder: Path) -> None:
    bale, options = request.manifest, request.options
    write_file(folder / names.TOKENIZER, [request.folder.read(names.TOKENIZER)])
    splits = {name: _write_split(request, name, folder) for name in request.splits}

    # The main sources come last, after any that were held out.
    from_hub = [source for source in bale.sources if source.dataset]
    origin = from_hub[-1] if from_hub else bale.sources[-1]
    only_name = origin.name if len(bale.sources) == 1 else None
    assert options.seq_len is not None
    described = ArraysManifest(
        format=arrays.FORMAT,
        format_version=arrays.VERSION if request.carries_mask else arrays.PLAIN_VERSION,
        checksum=codec.BLANK_HASH,
        dataset=origin.dataset or None,
        source=origin.url or only_name,
        revision=origin.revision or None,
        license=origin.license or None,
        selection=identities.of_settings(bale.settings),
        tokenizer_source=bale.tokenizer.source,
        tokenizer_sha256=bale.tokenizer.sha256,
        tokenizer_train_documents=bale.tokenizer.trained_on,
        max_length=options.seq_len,
        layout=request.row_settings.layout,
        shuffle_seed=options.shuffle_seed,
        vocab_size=bale.vocab_size,
        dtype=bale.dtype,
        bos=bale.bos,
        eos=bale.eos,
        pad=bale.pad,
        fingerprint=bale.fingerprint,
        splits=splits,
    )
    write_file(folder / names.MANIFEST, [codec.encode(described)])


def _write_split(request: ExportRequest, split: str, folder: Path) -> ArrayEntry:
    bale, rows = request.manifest, request.rows(split)
    rows.warn_if_empty()
    # Pad can also be EOS, or occur in text, and then a reader cannot hold the ids to it.
    pad_only_pads = True

    def watched_ids() -> Iterator[Array]:
        nonlocal pad_only_pads
        for array in request.row_arrays(rows, range(len(rows))):
            pad_only_pads = pad_only_pads and _nothing_follows(bale.pad, array)
            yield array

    shape = len(rows), rows.width
    array_sha256 = _write_array(folder / f"{split}.npy", rows.dtype, shape, watched_ids())
    mask_sha256: str | UnsetType = UNSET
    if request.carries_mask:
        path = folder / f"{split}{MASK_SUFFIX}.npy"
        mask_sha256 = _write_array(path, np.dtype(bool), shape, request.row_masks(rows))

    documents, stats = request.splits[split], rows.stats
    not_whole = stats.documents_cut + stats.documents_truncated + stats.documents_dropped
    return ArrayEntry(
        documents=len(documents),
        windows=len(rows),
        text_tokens=documents.tokens - bale.ids.marker_count * len(documents),
        complete_story_windows=len(documents) - not_whole,
        documents_fingerprint=files.digest(documents.documents_hash()),
        array_sha256=array_sha256,
        checks=ArrayRules(
            bos=bale.bos if request.row_settings.layout == "padded" else None,
            pad=bale.pad if pad_only_pads else None,
        ),
        mask_sha256=mask_sha256,
    )


def _write_array(
    path: Path, dtype: np.dtype[Any], shape: tuple[int, int], parts: Iterable[Array]
) -> str:
    """Returns the file's SHA-256."""
    header = io.BytesIO()
    described = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, described)  # type: ignore[no-untyped-call,unused-ignore]
    hasher = hashlib.sha256(header.getvalue())
    with created(path) as output, ThreadPoolExecutor(1) as pool:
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
