"""Writes a bale in the formats that other trainers read."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tokbale import _native, checks, files, manifest, verification
from tokbale.errors import ArgumentError, FolderError, file_errors
from tokbale.export import arrays, flat, indexed
from tokbale.export.request import Request

__all__ = ["FORMATS", "Request", "export"]

FORMATS = {
    "npy": arrays.write,
    "bin": flat.write_bin,
    "megatron": indexed.write_megatron,
    "llmc": flat.write_llmc,
    "datatrove": indexed.write_datatrove,
}

_EXPORTED_FILE = re.compile(
    r"[\w.-]+\.(npy|bin|idx|ds|ds\.index|ds\.metadata)|(meta|manifest|tokenizer)\.json"
)


def export(request: Request, out: Path, format: str, overwrite: bool) -> Path:
    """The files are made beside `out`, and take its place once the bale has been verified."""
    checks.choice("format", format, FORMATS)
    request.check(format)
    with file_errors(out):
        _check_target(out, request.bale.path, overwrite)
        target = out.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
        staging.mkdir()
        control = _native.Control()
        try:
            with ThreadPoolExecutor(1) as pool:
                # An export is often the last copy with a checksum, so damage must not get past it.
                verified = pool.submit(verification.verify, request.bale.path, control)
                try:
                    FORMATS[format](request, staging)
                    verified.result()
                finally:
                    control.cancel()
            files.sync_folder(staging)
            _check_target(out, request.bale.path, overwrite)
            _swap(staging, target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return out


def _check_target(out: Path, bale: Path, overwrite: bool) -> None:
    if out.resolve().is_relative_to(bale.resolve()):
        raise ArgumentError(f"{out}: it lies in the bale. Export to another folder")
    if not out.exists():
        return
    if not out.is_dir():
        raise FolderError(f"{out}: it is a file, not a folder")
    names = sorted(os.listdir(out))
    others = [
        name for name in names if not _EXPORTED_FILE.fullmatch(name) or not (out / name).is_file()
    ]
    if manifest.NAME in names and manifest.format_of(out) != manifest.ARRAYS_FORMAT:
        others.append(manifest.NAME)
    if others or (names and all(name.endswith(".json") for name in names)):
        raise FolderError(
            f"{out}: it holds other things than an export ({(others or names)[0]}). "
            "Choose another folder"
        )
    if names and not overwrite:
        raise FolderError(
            f"{out}: it is not empty. Replace it with --overwrite, or choose another folder"
        )


def _swap(staging: Path, target: Path) -> None:
    old = staging.with_suffix(".old")
    if target.exists():
        target.rename(old)
    try:
        staging.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
    files.sync_folder(target.parent)
    shutil.rmtree(old, ignore_errors=True)
