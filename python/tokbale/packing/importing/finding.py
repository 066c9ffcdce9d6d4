"""Finds the files of tokens among what a user names, and the split that each is for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tokbale.errors import ArgumentError, DataError, warn
from tokbale.export import ownership
from tokbale.export.flat import META
from tokbale.format import arrays, manifest, names
from tokbale.packing.importing import flat
from tokbale.packing.importing.options import TOKEN_FORMATS
from tokbale.sources import listing
from tokbale.sources.folders import leftovers
from tokbale.storage.folder import Folder
from tokbale.support import files

_TOKENS = (".bin", ".ds", ".npy")
# The ending of each file that belongs to one of tokens, and that one's.
_COMPANIONS = {".idx": ".bin", ".ds.index": ".ds", ".ds.metadata": ".ds", ".ds.loss": ".ds"}
_NUMBERED = re.compile(r"(.*?)(\d+)\.bin")
_WORD = re.compile(r"[a-z]+")
_SPLITS = {
    "train": "train",
    "test": "test",
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
}


class Found(NamedTuple):
    format: str
    # One file of tokens, or llm.c shards that follow one another.
    paths: list[str]


def token_files(given: object, format: str | None) -> list[str] | None:
    """The files that hold the ids, in order. None if `given` is for the readers of records."""
    if not isinstance(given, str | os.PathLike) or format not in (None, *TOKEN_FORMATS):
        return None
    name = os.fsdecode(given)
    if "://" in name and not name.startswith("file://"):
        if format or _tokens_of(name.partition("?")[0]):
            raise ArgumentError(
                "only records are imported from a URL. Download files of tokens first"
            )
        return None
    name = os.path.expanduser(name.removeprefix("file://"))
    if os.path.isfile(name):
        paths = [_tokens_of(name) or name] if format or _tokens_of(name) else []
    elif os.path.isfile(f"{name}.idx"):
        # Megatron knows a pair by what their names share.
        paths = [f"{name}.bin"]
    else:
        matches = (
            [name]
            if os.path.isdir(name)
            else glob.glob(name, recursive=True) * listing.is_glob(name)
        )
        paths = sorted({path for match in matches for path in _within(match)}, key=_in_order)
    for folder in {Path(path).parent for path in paths}:
        if Folder(folder).format() == manifest.FORMAT:
            raise DataError(f"{folder} is a bale already. Use `tokbale merge` or `tokbale copy`")
    if not paths and (format or _tokens_of(name)):
        raise DataError(f"{name}: no file of tokens is there")
    return paths or None


def _tokens_of(name: str) -> str | None:
    """The file of tokens that `name` is, or belongs to."""
    for ending, of_tokens in _COMPANIONS.items():
        if name.endswith(ending):
            return name.removesuffix(ending) + of_tokens
    return name if name.endswith(_TOKENS) else None


def _within(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        if not path.endswith(f"{arrays.MASK_SUFFIX}.npy") and (tokens := _tokens_of(path)):
            yield tokens
        return
    for name in os.listdir(path):
        inner = os.path.join(path, name)
        is_passed_over = leftovers.folder_reason if os.path.isdir(inner) else leftovers.file_reason
        if not is_passed_over(name):
            yield from _within(inner)


def _in_order(path: str) -> list[str | int]:
    """Shard 10 follows shard 9."""
    return [
        int(part) if number % 2 else part for number, part in enumerate(re.split(r"(\d+)", path))
    ]


def grouped(paths: Sequence[str], format: str | None) -> list[Found]:
    found: list[Found] = []
    for path in paths:
        own = format or _format_of(path)
        last = found[-1] if found else None
        if last and own == last.format == "llmc" and _follows(last.paths[-1], path):
            last.paths.append(path)
        else:
            found.append(Found(own, [path]))
    return found


def _format_of(path: str) -> str:
    if path.endswith(".ds"):
        return "datatrove"
    if path.endswith(".npy"):
        return "npy"
    if os.path.exists(Path(path).with_suffix(".idx")):
        return "megatron"
    return "llmc" if os.path.isfile(path) and flat.is_llmc(path) else "bin"


def _follows(earlier: str, path: str) -> bool:
    before, after = _NUMBERED.fullmatch(earlier), _NUMBERED.fullmatch(path)
    if not (before and after and before[1] == after[1]):
        return False
    if int(after[2]) != int(before[2]) + 1:
        warn(f"{path} is not the shard that follows {earlier}, so a document may be cut at each")
        return False
    return True


def splits_of(paths: Sequence[str]) -> list[str]:
    """Files named for validation or test, beside some for train, must not be trained on."""
    named = [_split_in(Path(path)) for path in paths]
    if names.TRAIN not in named:
        return [names.TRAIN] * len(paths)
    return [split or names.TRAIN for split in named]


def _split_in(path: Path) -> str | None:
    if stem := _exported_split(path):
        return "validation" if stem == "val" else stem
    for name in (path.stem, path.parent.name):
        if words := [word for word in _WORD.findall(name.lower()) if word in _SPLITS]:
            return _SPLITS[words[-1]]
    return None


def _exported_split(path: Path) -> str | None:
    """tokbale's own exports are named for splits of any name."""
    meta, folders = files.read_json(path.with_name(META)), (path.parent, path.parent.parent)
    is_own = (
        any((folder / ownership.RECORD).exists() for folder in folders)
        or flat.own_npy_export(path.parent)
        or (isinstance(meta, dict) and f"{path.stem}_tokens" in meta)
    )
    shard = re.fullmatch(r".+_([^_]+)_\d{6}", path.stem)
    stem = shard[1] if shard else path.stem
    return stem if is_own and names.is_split_name(stem) else None
