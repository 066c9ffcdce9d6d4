"""The folder of an export, which appears whole or not at all."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from tokbale.errors import ArgumentError, FolderError
from tokbale.export import ownership
from tokbale.export.request import ExportRequest
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.whole_folder import WholeFolder, file_sizes


class Target(NamedTuple):
    out: Path
    overwrite: bool
    # Those that the export is made of.
    bales: Sequence[StoredBale]
    # Only for the export of one bale, whose tokens can prove files that have no record ours.
    request: ExportRequest | None = None

    def staged(self) -> AbstractContextManager[Path]:
        """An empty folder that takes the place of the export's if all goes well."""
        for folder, _ in self.bales:
            if folder.holds(self.out):
                raise ArgumentError(
                    f"{self.out}: it lies in the bale {folder.path}. Export to another folder"
                )
        return WholeFolder(self.out, "export", "exporting", self._check_replaceable).staged()

    def _check_replaceable(self, path: Path, names: set[str]) -> None:
        out, sizes = self.out, file_sizes(path)
        own = ownership.own_files(path, sizes, self.request) & sizes.keys()
        if others := sorted(names - own):
            raise FolderError(
                f"{out}: it holds other things than an export, or nothing proves them tokbale's "
                f"({others[0]}). Choose another folder, or remove them yourself"
            )
        if names and not self.overwrite:
            raise FolderError(
                f"{out}: it holds an export. Replace it with --overwrite, or choose another folder"
            )
