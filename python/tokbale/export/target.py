"""The folder of an export, which appears whole or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from tokbale.errors import ArgumentError, FolderError
from tokbale.export import ownership
from tokbale.export.output import NewFolder, Output, created
from tokbale.export.request import ExportRequest
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.whole_folder import WholeFolder, file_sizes
from tokbale.support.files import StrPath, Url, local_path, url_in


def place_of(given: StrPath) -> Path | Url:
    """The export's folder or URL, as messages and metadata call it."""
    url = url_in(given)
    if url is None:
        return local_path(given)
    if url.startswith("hf://"):
        raise ArgumentError(
            f"{Url.shown(url)}: an export cannot go to the Hub. Export to a folder and send that "
            "with `hf upload`, or put the bale itself there with `tokbale copy`"
        )
    return Url.shown(url)


def sizes_at(given: StrPath) -> dict[str, int]:
    """The size of each file of an export."""
    url = url_in(given)
    if url is None:
        return file_sizes(local_path(given))
    from tokbale.storage.remote.writers.choosing import writer_at

    return {name: file.size for name, file in sorted(writer_at(url).listing().items())}


class _LocalFolder(NewFolder):
    def __init__(self, path: Path) -> None:
        self._path = path

    def created(self, name: str, size: int = 0) -> AbstractContextManager[Output]:
        path = self._path / name
        path.parent.mkdir(exist_ok=True)
        return created(path)

    def write_record(self) -> None:
        ownership.write_record(self._path, file_sizes(self._path))


class Target(NamedTuple):
    # As the user gave it, with any credential.
    given: StrPath
    overwrite: bool
    # Those that the export is made of.
    bales: Sequence[StoredBale]
    # Only for the export of one bale, whose tokens can prove files that have no record ours.
    request: ExportRequest | None = None

    @property
    def out(self) -> Path | Url:
        return place_of(self.given)

    def staged(self) -> AbstractContextManager[NewFolder]:
        """An empty folder that takes the place of the export's if all goes well."""
        for folder, _ in self.bales:
            if folder.holds(self.out):
                raise ArgumentError(
                    f"{self.out}: it lies in the bale {folder.path}. Export to another folder"
                )
        url = url_in(self.given)
        if url is None:
            return self._staged_locally()
        from tokbale.export.remote_target import RemoteTarget
        from tokbale.storage.remote.writers.choosing import writer_at

        return RemoteTarget(writer_at(url), self.overwrite, self._check_replaceable).staged()

    @contextmanager
    def _staged_locally(self) -> Iterator[NewFolder]:
        def check(path: Path, names: set[str]) -> None:
            own = ownership.own_files(ownership.LocalFiles(path), file_sizes(path), self.request)
            self._check_replaceable(names, own)

        with WholeFolder(local_path(self.given), "export", "exporting", check).staged() as path:
            yield _LocalFolder(path)

    def _check_replaceable(self, names: set[str], own: set[str]) -> None:
        if others := sorted(names - own):
            raise FolderError(
                f"{self.out}: it holds other things than an export, or nothing proves them "
                f"tokbale's ({others[0]}). Choose another folder, or remove them yourself"
            )
        if names and not self.overwrite:
            raise FolderError(
                f"{self.out}: it holds an export. "
                "Replace it with --overwrite, or choose another folder"
            )
