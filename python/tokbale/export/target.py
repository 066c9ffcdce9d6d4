"""The folder of an export, which appears whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokbale.errors import ArgumentError, FolderError
from tokbale.format import arrays
from tokbale.format.names import MANIFEST, TOKENIZER
from tokbale.storage.folder import Folder
from tokbale.storage.staging import Commit, Move, Staging
from tokbale.support import files


@contextmanager
def staged(out: Path, bale: Path, overwrite: bool) -> Iterator[Path]:
    """An empty folder that takes the place of `out` if all goes well."""
    target = out.resolve()
    if target.is_relative_to(bale.resolve()):
        raise ArgumentError(f"{out}: it lies in the bale. Export to another folder")
    _check(out, overwrite)
    work = target.with_name(f".{target.name}.exporting")
    staging = Staging(target.parent, work, lock=work.with_name(f"{work.name}.lock"))
    with staging.locked(f"{out}: another export is writing to it"):
        # An export that was killed may have taken the old one away, which this puts back.
        staging.abandon()
        _check(out, overwrite)
        new = work / "new"
        try:
            new.mkdir(parents=True)
            yield new
            files.sync_folder(new)
            _check(out, overwrite)
            if target.exists():
                shutil.copymode(target, new)
            staging.commit(Commit(withdrawn=(target.name,), switch=Move(new.name, target.name)))
        finally:
            staging.abandon()


def _check(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise FolderError(f"{out}: it is a file, not a folder")
    names = set(os.listdir(out))
    if others := sorted(names - _exported(out, names)):
        raise FolderError(
            f"{out}: it holds other things than an export ({others[0]}). Choose another folder"
        )
    if os.path.ismount(out) or out.samefile(os.curdir):
        raise FolderError(
            f"{out}: an export replaces its folder, and this one is in use. "
            "Name a new one within it"
        )
    if names and not overwrite:
        raise FolderError(
            f"{out}: it holds an export. Replace it with --overwrite, or choose another folder"
        )


def _exported(folder: Path, names: set[str]) -> set[str]:
    """The files that an earlier export accounts for."""
    if Folder(folder).format() == arrays.FORMAT:
        splits = (files.read_json(folder / MANIFEST) or {}).get("splits", ())
        return {MANIFEST, TOKENIZER, *(f"{split}.npy" for split in splits)}
    meta = files.read_json(folder / "meta.json")
    if isinstance(meta, dict) and "train_tokens" in meta:
        return {
            "meta.json",
            *(key.removesuffix("_tokens") + ".bin" for key in meta if key.endswith("_tokens")),
        }
    found = {name for name in names if re.fullmatch(r".+_[\w-]+_\d{6}\.bin", name)}
    for stem in {name.partition(".")[0] for name in names}:
        for endings in (("bin", "idx"), ("ds", "ds.index", "ds.metadata")):
            if (group := {f"{stem}.{ending}" for ending in endings}) <= names:
                found |= group
    return found
