"""The split that each source is for, by its name. Held-out files must not be trained on."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from tokbale.errors import DataError, warn
from tokbale.export import ownership
from tokbale.export.flat import META
from tokbale.format import names
from tokbale.packing.importing import flat
from tokbale.packing.importing.options import TOKEN_FORMATS
from tokbale.packing.importing.pieces import Incoming
from tokbale.sources.folders import split_names
from tokbale.sources.folders.split_names import Named
from tokbale.support import files
from tokbale.support.terminal import some


def splits_of(sources: Sequence[Incoming]) -> list[str]:
    paths = _without_shared_folders([each.source.name for each in sources])
    named = [
        _saved_split(each) or _exported_split(each) or split_names.named_in(path)
        for each, path in zip(sources, paths, strict=True)
    ]
    has_train = any(each and each.split == names.TRAIN for each in named)
    splits, doubtful = [], []
    for each, path in zip(named, paths, strict=True):
        if each and (has_train or each.is_bare):
            splits.append(each.split)
            continue
        splits.append(names.TRAIN)
        if each:
            doubtful.append(path)
    if doubtful:
        warn(
            f"{some(doubtful)} may be named for another split, but no file is named for train, "
            "so they go to train"
        )
    return splits


def _without_shared_folders(paths: Sequence[str]) -> list[str]:
    """A folder that all lie in, such as `dev/`, tells no source from another."""
    whole = [it if "://" in it else Path(os.path.abspath(it)).as_posix() for it in paths]
    while len({path.partition("/")[:2] for path in whole}) == 1 and "/" in whole[0]:
        whole = [path.partition("/")[2] for path in whole]
    return whole


def _saved_split(incoming: Incoming) -> Named | None:
    """A saved DatasetDict has a folder for each split, of any name."""
    folder = Path(incoming.source.path or "").parent
    if not (incoming.source.path and (folder.parent / "dataset_dict.json").is_file()):
        return None
    if not names.is_split_name(folder.name):
        raise DataError(f"{folder}: no split of a bale can have this one's name. Rename it")
    return Named(folder.name, is_bare=True)


def _exported_split(incoming: Incoming) -> Named | None:
    """tokbale's own exports are named for splits of any name."""
    if incoming.format not in TOKEN_FORMATS:
        return None
    path = Path(incoming.source.name)
    meta, folders = files.read_json(path.with_name(META)), (path.parent, path.parent.parent)
    is_own = (
        any((folder / ownership.RECORD).exists() for folder in folders)
        or flat.own_npy_export(path.parent)
        or (isinstance(meta, dict) and f"{path.stem}_tokens" in meta)
    )
    shard = re.fullmatch(r".+_([^_]+)_\d{6}", path.stem)
    stem = shard[1] if shard and incoming.format == "llmc" else path.stem
    if not (is_own and names.is_split_name(stem)):
        return None
    return Named("validation" if stem == "val" else stem, is_bare=True)
