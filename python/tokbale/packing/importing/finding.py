"""Finds the files of tokens among what a user names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tokbale.errors import ArgumentError, DataError, warn
from tokbale.format import arrays, manifest
from tokbale.packing.importing import flat
from tokbale.packing.importing.options import TOKEN_FORMATS
from tokbale.sources.folders import file_kinds, leftovers
from tokbale.sources.folders.tree import Tree
from tokbale.sources.walking import Walker
from tokbale.storage.folder import Folder
from tokbale.support.files import local_name, with_slashes
from tokbale.support.terminal import Notify, plural, some

_TOKENS = (".bin", ".ds", ".npy")
# The ending of each file that belongs to one of tokens, and that one's.
_COMPANIONS = {".idx": ".bin", ".ds.index": ".ds", ".ds.metadata": ".ds", ".ds.loss": ".ds"}
_MASK = f"{arrays.MASK_SUFFIX}.npy"
# Megatron caches the orders of its samples beside the tokens.
_SAMPLE_ORDER = re.compile(r"[-_](doc|document|sample|shuffle|dataset)_(idx|index)\.npy$")
_NUMBERED = re.compile(r"(.*?)(\d+)\.bin")


class Found(NamedTuple):
    format: str
    # One file of tokens, or llm.c shards that follow one another.
    paths: list[str]


class TokenFinder(NamedTuple):
    format: str | None
    walker: Walker
    notify: Notify

    def find(self, given: object) -> list[str] | None:
        """The files that hold the ids, in order. None if `given` is for the readers of records."""
        if not isinstance(given, str | os.PathLike) or self.format not in (None, *TOKEN_FORMATS):
            return None
        name = os.fsdecode(given)
        is_of_tokens = bool(self.format or _tokens_of(name.partition("?")[0]))
        if "://" in name and not name.startswith("file://"):
            if is_of_tokens:
                raise ArgumentError(
                    "only records are imported from a URL. Download files of tokens first"
                )
            return None
        name = local_name(name)
        if os.path.isfile(name):
            if name.endswith(_MASK):
                raise DataError(f"{name}: it is a loss mask, and holds no tokens")
            if _is_summary(name):
                return []
            paths = [_tokens_of(name) or name] if is_of_tokens else []
        elif os.path.isfile(f"{name}.idx"):
            # Megatron knows a pair by what their names share.
            paths = [f"{name}.bin"]
        else:
            listed = self.walker.listed(name)
            paths = self._among(name, *listed) if listed else []
        for folder in {Path(path).parent for path in paths}:
            if Folder(folder).format() == manifest.FORMAT:
                raise DataError(
                    f"{folder} is a bale already. Use `tokbale merge` or `tokbale copy`"
                )
        if not paths and is_of_tokens:
            raise DataError(f"{name}: no file of tokens is there")
        return paths or None

    def _among(self, given: str, root: str, listed: list[str]) -> list[str]:
        """Those in a folder or glob. If there are any, it says what else is passed over."""
        takes_any_name = bool(self.format) and not os.path.isdir(given)
        found, others = set(), []
        for relative in Tree(root, listed, False, None, None).kept():
            path = with_slashes(os.path.normpath(os.path.join(root, relative)))
            tokens = _tokens_of(path) or (path if takes_any_name else None)
            if path.endswith(_MASK) or _SAMPLE_ORDER.search(path) or _is_summary(path):
                tokens = None
            if tokens:
                found.add(tokens)
            else:
                others.append(relative)
        if not found:
            return []
        if others:
            self.notify(f"{given}: passing over {plural(len(others), 'file')}: {some(others)}")
        # A JSON file beside tokens describes them.
        if records := [it for it in others if file_kinds.holds_records(it) and it[-5:] != ".json"]:
            warn(f"{given}: only its files of tokens are imported, and not {some(records)}")
        if unfinished := _unfinished(listed):
            warn(f"{given}: data may be missing, since these are unfinished: {some(unfinished)}")
        return sorted(found, key=_in_order)


def _is_summary(path: str) -> bool:
    """datatrove's merger describes all its files in one that belongs to none."""
    return path.endswith(".ds.metadata") and not os.path.exists(path.removesuffix(".metadata"))


def _unfinished(paths: list[str]) -> list[str]:
    present, found = set(paths), []
    for path in sorted(paths):
        finished = leftovers.finished_name(path)
        # aria2 writes under the final name.
        is_done = finished in present and not path.endswith(".aria2")
        if _tokens_of(finished) and not is_done:
            found.append(path)
    return found


def _tokens_of(name: str) -> str | None:
    """The file of tokens that `name` is, or belongs to."""
    for ending, of_tokens in _COMPANIONS.items():
        if name.endswith(ending):
            return name.removesuffix(ending) + of_tokens
    return name if name.endswith(_TOKENS) else None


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
    with_index = {Path(each.paths[0]).parent for each in found if each.format == "megatron"}
    for own, [path, *_] in found:
        if own == "bin" and Path(path).parent in with_index:
            warn(f"{path} has no .idx like the files beside it, so it is divided at its markers")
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
