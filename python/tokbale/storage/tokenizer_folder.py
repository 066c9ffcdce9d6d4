"""The folder of a trained tokenizer. Its files have common names, so a record proves them ours."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from tokbale import _native
from tokbale.errors import FolderError
from tokbale.format.names import TOKENIZER_RECORD
from tokbale.storage import sealed
from tokbale.storage.folder import Folder
from tokbale.storage.whole_folder import WholeFolder, file_sizes


def at(out: Path, overwrite: bool) -> WholeFolder:
    return WholeFolder(out, "training", "training", partial(_check_replaceable, out, overwrite))


def write(path: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        Folder(path).write(name, content)
    hashes = {name: _native.blake3(content) for name, content in files.items()}
    sealed.write(path / TOKENIZER_RECORD, hashes)


def _own_files(path: Path) -> set[str]:
    """The files that are still as a training wrote them."""
    sizes = file_sizes(path)
    if TOKENIZER_RECORD not in sizes:
        return set()
    hashes = sealed.read(path / TOKENIZER_RECORD, dict[str, str])
    if hashes is None:
        return set()
    present = hashes.keys() & sizes.keys()
    unchanged = {
        name for name in present if _native.blake3(Folder(path).read(name)) == hashes[name]
    }
    return {TOKENIZER_RECORD, *unchanged}


def _check_replaceable(out: Path, overwrite: bool, path: Path, names: set[str]) -> None:
    if others := sorted(names - _own_files(path)):
        raise FolderError(
            f"{out}: it holds other things than a tokenizer as train-tokenizer wrote it "
            f"({others[0]}). Choose another folder, or remove them yourself"
        )
    if names and not overwrite:
        raise FolderError(
            f"{out}: it holds a tokenizer. Replace it with --overwrite, or choose another folder"
        )
