"""What a data set holds, when the Hub cannot be asked: by a bale's manifest, or the Hub's cache."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import huggingface_hub
from huggingface_hub import constants

from tokbale.format.manifest import SourceEntry
from tokbale.net.hub import Address, is_commit
from tokbale.sources import globs
from tokbale.sources.hub.repo import Entry, Snapshot, source_name

_SHORT_COMMIT = re.compile(r"[0-9a-f]{7,40}")


class Recalled(NamedTuple):
    snapshot: Snapshot
    # Where it is from, in words.
    witness: str
    # Its files are those that a pack chose, in their order. Otherwise they are yet to be chosen.
    is_chosen: bool
    # Whether it surely has all that the address names.
    is_whole: bool


def recall(address: Address, revision: str, packed: Sequence[SourceEntry]) -> Recalled | None:
    """`packed` are the sources of the bale in the output folder."""
    packed = [entry for entry in packed if entry.dataset == address.repo]
    commit = _commit(address.repo, revision, packed)
    if commit is None:
        return None
    packed = [entry for entry in packed if entry.revision == commit]
    witnesses: list[Callable[[], Recalled | None]] = [
        lambda: _from_manifest(address, commit, packed),
        lambda: _from_cached_listing(address, commit),
        lambda: _from_older_manifest(address, commit, packed),
        lambda: _from_cached_files(address, commit),
    ]
    return next(filter(None, (ask() for ask in witnesses)), None)


def is_pinned(revision: str, commit: str) -> bool:
    return bool(_SHORT_COMMIT.fullmatch(revision)) and commit.startswith(revision)


def commit_in(repo: str, packed: Sequence[SourceEntry]) -> str | None:
    return next((str(entry.revision) for entry in packed if entry.dataset == repo), None)


def _cache_folder(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE, f"datasets--{repo.replace('/', '--')}")


def _commit(repo: str, revision: str, packed: Sequence[SourceEntry]) -> str | None:
    if is_commit(revision):
        return revision
    for entry in packed:
        if is_pinned(revision, str(entry.revision)):
            return str(entry.revision)
    try:
        noted = (_cache_folder(repo) / "refs" / revision).read_text("ascii").strip()
    except (OSError, ValueError):
        return None
    return noted if is_commit(noted) else None


def _packed(repo: str, commit: str, entries: Sequence[SourceEntry], is_whole: bool) -> Recalled:
    files = {_path(repo, entry): Entry(entry.size or 0) for entry in entries}
    snapshot = Snapshot(commit, files, entries[0].license or None)
    return Recalled(snapshot, "the bale's manifest", is_chosen=True, is_whole=is_whole)


def _path(repo: str, entry: SourceEntry) -> str:
    return entry.name.removeprefix(source_name(repo, ""))


def _from_manifest(address: Address, commit: str, packed: Sequence[SourceEntry]) -> Recalled | None:
    """The same path at the same commit gives the same files."""
    same = [
        entry for entry in packed if address.path in (entry.selection, _path(address.repo, entry))
    ]
    return _packed(address.repo, commit, same, is_whole=True) if same else None


def _from_older_manifest(
    address: Address, commit: str, packed: Sequence[SourceEntry]
) -> Recalled | None:
    """Format 1 did not record what path was asked for, so it may have been a narrower one."""
    older = {
        _path(address.repo, each): each for each in packed if not isinstance(each.selection, str)
    }
    within = [older[path] for path in _within(address, older)]
    return _packed(address.repo, commit, within, is_whole=False) if within else None


def _within(address: Address, files: Mapping[str, object]) -> list[str]:
    if address.path in files:
        return [address.path]
    return globs.matching(address.path or "**", files)


def _from_cached_listing(address: Address, commit: str) -> Recalled | None:
    """`hf download` keeps a commit's listing, in the huggingface_hub releases that can read it."""
    read_listing = getattr(huggingface_hub, "get_cached_repo_tree", None)
    if read_listing is None:
        return None
    try:
        listed = read_listing(address.repo, repo_type="dataset", revision=commit)
    except huggingface_hub.errors.CachedRepoTreeNotFoundError:
        return None
    files = {file.path: Entry(file.size, file.blob_id) for file in listed}
    return Recalled(Snapshot(commit, files), "the Hub's cache", is_chosen=False, is_whole=True)


def _from_cached_files(address: Address, commit: str) -> Recalled | None:
    folder = _cache_folder(address.repo) / "snapshots" / commit
    files = {
        path.relative_to(folder).as_posix(): Entry(path.stat().st_size)
        for path in folder.rglob("*")
        if path.is_file()
    }
    if not _within(address, files):
        return None
    is_whole = address.path in files
    return Recalled(Snapshot(commit, files), "the Hub's cache", is_chosen=False, is_whole=is_whole)
