"""The folder of an export, which appears whole or not at all."""

import os
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from tokbale.errors import ArgumentError, FolderError
from tokbale.export import ownership
from tokbale.export.request import ExportRequest
from tokbale.storage.whole_folder import WholeFolder, file_sizes


def staged(request: ExportRequest) -> AbstractContextManager[Path]:
    """An empty folder that takes the place of the export's if all goes well."""
    out = request.out
    if Path(os.path.realpath(out)).is_relative_to(request.folder.path.resolve()):
        raise ArgumentError(f"{out}: it lies in the bale. Export to another folder")
    return WholeFolder(out, "export", "exporting", partial(_check_replaceable, request)).staged()


def _check_replaceable(request: ExportRequest, path: Path, names: set[str]) -> None:
    out, sizes = request.out, file_sizes(path)
    own = ownership.own_files(path, sizes, request) & sizes.keys()
    if others := sorted(names - own):
        raise FolderError(
            f"{out}: it holds other things than an export, or nothing proves them tokbale's "
            f"({others[0]}). Choose another folder, or remove them yourself"
        )
    if names and not request.options.overwrite:
        raise FolderError(
            f"{out}: it holds an export. Replace it with --overwrite, or choose another folder"
        )
