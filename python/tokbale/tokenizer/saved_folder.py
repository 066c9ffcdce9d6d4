"""Puts a tokenizer's files into a folder that may hold a model, and replaces only its own.

A record lists the hash of every file that was ever saved there. It is written first and never
shrinks, so neither a crash nor another rank that saves at the same time leaves a file unlisted.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from tokbale import _native
from tokbale.errors import FolderError, file_errors
from tokbale.format import manifest, names
from tokbale.storage import sealed
from tokbale.storage.folder import Folder
from tokbale.support.terminal import some
from tokbale.tokenizer.side_files import ADDED_TOKENS, SPECIAL_TOKENS_MAP

# Not the record of `train-tokenizer`, since a save must not replace the tokenizer that it wrote.
_RECORD = ".tokbale-saved"
# transformers lets these override or extend what is saved.
_OVERRIDING = (SPECIAL_TOKENS_MAP, ADDED_TOKENS, "additional_chat_templates", "tekken.json")


def write(path: Path, files: Mapping[str, bytes]) -> None:
    with file_errors(path):
        _check_place(path)
        wanted = {name: _native.blake3(content) for name, content in files.items()}
        # The files are read before the record, which by then lists those of another rank.
        found = _hashes_in(path)
        saved = _saved_hashes(path)
        outdated = [name for name in found if found[name] != wanted.get(name)]
        _refuse_others(path, [name for name in outdated if found[name] not in saved])

        path.mkdir(parents=True, exist_ok=True)
        to_write = [name for name in files if found.get(name) != wanted[name]]
        if unlisted := {wanted[name] for name in to_write} - saved:
            sealed.write(path / _RECORD, sorted(saved | unlisted))
        for name in to_write:
            Folder(path).write(name, files[name])
        for name in outdated:
            if name not in files:
                (path / name).unlink(missing_ok=True)


def _check_place(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise FolderError(f"{path}: it is a file, not a folder")
    place = path.resolve()
    for folder in (place, *place.parents):
        if Folder(folder).format() == manifest.FORMAT or os.path.isdir(folder / names.WORK_FOLDER):
            raise FolderError(
                f"{path}: it is, or lies in, the bale {folder}, whose files must not change. "
                "Choose another folder"
            )


def _hashes_in(path: Path) -> dict[str, str | None]:
    """Of each tokenizer file that is there. A folder or a link has none, and is never ours."""
    found: dict[str, str | None] = {}
    for name in names.TOKENIZER_FILES:
        try:
            is_plain = not (path / name).is_symlink() and not (path / name).is_dir()
            found[name] = _native.blake3((path / name).read_bytes()) if is_plain else None
        except FileNotFoundError:
            continue
    return found


def _saved_hashes(path: Path) -> set[str]:
    if not os.path.lexists(path / _RECORD):
        return set()
    hashes = sealed.read(path / _RECORD, list[str])
    if hashes is None:
        raise FolderError(
            f"{path / _RECORD}: it is damaged, or tokbale did not write it. "
            "Choose another folder, or remove it yourself"
        )
    return set(hashes)


def _refuse_others(path: Path, in_the_way: list[str]) -> None:
    others = [*in_the_way, *(name for name in _OVERRIDING if os.path.lexists(path / name))]
    if others:
        raise FolderError(
            f"{path}: it holds tokenizer files that save_tokenizer did not write, or that have "
            f"changed since ({some(others, len(others))}). Choose another folder, or remove them "
            "yourself"
        )
