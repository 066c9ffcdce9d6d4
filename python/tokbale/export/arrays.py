"""The `npy` export: a 2-D array for each split, with a manifest that lets a reader check them."""

import hashlib
import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from tokbale import files, kernels, manifest, verification
from tokbale.buffers import Array, as_bytes
from tokbale.errors import BaleError, ValidationError
from tokbale.export.output import created, write_file
from tokbale.export.request import Request
from tokbale.manifest import Manifest


def write(request: Request, folder: Path) -> None:
    bale, content = request.bale, request.bale._manifest
    write_file(folder / manifest.TOKENIZER, [(bale.path / manifest.TOKENIZER).read_bytes()])
    sources = content["sources"]
    origin: Manifest = next((source for source in reversed(sources) if "dataset" in source), {})
    described = {
        "dataset": origin.get("dataset"),
        "source": origin.get("url", sources[-1]["name"] if len(sources) == 1 else None),
        "revision": origin.get("revision"),
        "license": origin.get("license"),
        "selection": content["settings"],
        "tokenizer_source": content["tokenizer"]["source"],
        "tokenizer_sha256": content["files"][manifest.TOKENIZER]["sha256"],
        "tokenizer_train_documents": content["tokenizer"]["trained_on"],
        "max_length": request.seq_len,
        "layout": request.layout,
        "shuffle_seed": request.seed,
        **{
            key: content[key] for key in ("vocab_size", "dtype", "bos", "eos", "pad", "fingerprint")
        },
        "splits": {
            split: _write_split(request, split, folder / f"{split}.npy") for split in bale.splits
        },
    }
    write_file(folder / manifest.NAME, [manifest.dumps(described, manifest.ARRAYS_FORMAT)])


def _write_split(request: Request, split: str, path: Path) -> dict[str, Any]:
    bale, rows = request.bale, request.rows(split)
    rows._warn_if_empty()
    header = io.BytesIO()
    shape = {"descr": rows.dtype.str, "fortran_order": False, "shape": (len(rows), rows.width)}
    np.lib.format.write_array_header_1_0(header, shape)  # type: ignore[no-untyped-call,unused-ignore]
    hasher = hashlib.sha256(header.getvalue())
    # The rules that a reader may hold the ids to. Pad can also be EOS, or occur in text.
    rules = {"bos": bale.bos if request.layout == "padded" else None, "pad": bale.pad}
    with created(path) as output, ThreadPoolExecutor(1) as pool:
        output.write(header.getvalue())
        for array in request.row_arrays(rows, range(len(rows))):
            hashed = pool.submit(hasher.update, as_bytes(array).data)
            output.write(array)
            if rules["pad"] is not None and not _passes(array, rules["pad"]):
                rules["pad"] = None
            hashed.result()

    documents, stats = bale[split], rows.stats
    markers = (bale.bos is not None) + (bale.eos is not None)
    return {
        "documents": len(documents),
        "windows": len(rows),
        "text_tokens": documents.tokens - markers * len(documents),
        "complete_story_windows": len(documents)
        - stats.documents_cut
        - stats.documents_truncated
        - stats.documents_dropped,
        "documents_fingerprint": files.digest(
            manifest.documents_hash(bale._manifest["splits"][split])
        ),
        "array_sha256": hasher.hexdigest(),
        "checks": rules,
    }


def _passes(array: Array, pad: int) -> bool:
    try:
        kernels.validate(array, 2**32, pad=pad)
    except ValidationError:
        return False
    return True


def load_arrays(folder: files.StrPath) -> tuple[dict[str, Array], Manifest]:
    """Each split of an `npy` export as a read-only memory map, and the manifest.

    Checks the hashes, shapes and dtypes, BOS in column 0, the ids' range and the padding first.
    """
    folder = Path(folder)
    content = manifest.load(folder, manifest.ARRAYS_FORMAT)
    verification.check_hash(folder / manifest.TOKENIZER, content["tokenizer_sha256"])
    return {
        name: _load(folder / f"{name}.npy", split, content)
        for name, split in content["splits"].items()
    }, content


def _load(path: Path, split: Manifest, content: Manifest) -> Array:
    try:
        array: Array = np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-untyped-call,unused-ignore]
    except Exception as error:
        # numpy's header parser raises several kinds.
        raise BaleError(f"{path}: it is missing, cut, or no array ({error})") from None
    shape = (split["windows"], content["max_length"])
    if (array.shape, array.dtype) != (shape, content["dtype"]):
        raise BaleError(
            f"{path}: it is {array.dtype} {array.shape} where the manifest says {content['dtype']} "
            f"{shape}"
        )
    try:
        if array.size:
            kernels.validate(array, content["vocab_size"], **split["checks"])
    except ValidationError as error:
        raise BaleError(f"{path}: {error}") from None
    verification.check_hash(path, split["array_sha256"])
    return array
