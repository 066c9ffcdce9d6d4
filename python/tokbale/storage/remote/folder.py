"""The folder of a bale at a URL, for reading."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from tokbale import _native
from tokbale.errors import ArgumentError, BaleError, file_errors
from tokbale.format import codec, names
from tokbale.format.manifest import FileEntry
from tokbale.format.values import ListedFile
from tokbale.net import retrying
from tokbale.storage import cache
from tokbale.storage.readable import ReadableFolder, is_as_listed
from tokbale.storage.remote import pickling
from tokbale.storage.remote.downloads import TRIES_FOR_SOUND_BYTES, Downloader
from tokbale.storage.remote.store import MissingFileError, Store
from tokbale.support import background
from tokbale.support.files import Url
from tokbale.support.scratch import scratch_folder

_PIECE_BYTES = 8 << 20
_PIECES_AT_ONCE = 4
# How the note starts that stands in a manifest's place while a commit replaces the tokenizer.
WITHDRAWN_START = b'{"withdrawn": '


class RemoteFolder(ReadableFolder):
    path: Url
    checks_reads = True
    # Each takes its size of the local disk.
    files_at_once = 8

    def __init__(self, store: Store, cache_bytes: int) -> None:
        self.store, self.cache_bytes, self.path = store, cache_bytes, store.url
        self.downloader = Downloader(self._read_range)

    def __reduce__(self) -> tuple[Any, ...]:
        return restored, (*pickling.kept_of(self.store), self.cache_bytes)

    def access(self, files: Mapping[str, FileEntry], has_block_hashes: bool) -> _native.Access:
        largest = 0 if has_block_hashes else max(file.bytes for file in files.values())
        if 2 * largest > self.cache_bytes:
            raise ArgumentError(
                f"{self.path}: it has format 1, whose files are fetched whole, so cache_bytes must "
                f"be at least {2 * largest:,}. Or give it format 2 with `tokbale merge`"
            )
        blocks, complete = cache.folder_for("blocks"), self.downloader.complete_all
        return _native.Access.remote(self.path, blocks, self.cache_bytes, complete)

    def _read_range(self, name: str, start: int, stop: int) -> bytes:
        if stop - start <= _PIECE_BYTES or not self.store.honours_ranges:
            return self.store.read(name, start, stop)
        # A whole file of format 1, or a document that the cache has no room for.
        return b"".join(self._between(name, range(start, stop, _PIECE_BYTES), stop))

    def absolute(self) -> RemoteFolder:
        return self

    def holds(self, path: Path | Url) -> bool:
        return isinstance(path, Url) and f"{path}/".startswith(f"{self.path}/")

    def manifest_text(self) -> bytes:
        for _ in range(TRIES_FOR_SOUND_BYTES):
            try:
                text = self.store.read(names.MANIFEST, most_waits=retrying.FEW_WAITS)
            except MissingFileError:
                raise self.no_bale() from None
            if text.startswith(WITHDRAWN_START):
                raise self.no_bale()
            if codec.has_sound_checksum(text):
                break
        return text

    def no_bale(self) -> BaleError:
        return BaleError(
            f"{self.path}: there is no bale, or its pack is unfinished "
            f"({names.MANIFEST} is missing)"
        )

    def read_checked(self, file: ListedFile) -> bytes:
        for _ in range(TRIES_FOR_SOUND_BYTES):
            content = b"".join(self.pieces(file.name, file.bytes))
            if is_as_listed(content, file):
                return content
        self.compare_size(file.name, len(content), file.bytes)
        raise self.differs(file)

    def check_sizes(self, files: Mapping[str, FileEntry]) -> None:
        sizes = self.store.sizes()
        # A listing that lacks even the manifest tells nothing. fsspec gives such for a web server.
        if sizes is None or names.MANIFEST not in sizes:
            return
        for name, file in files.items():
            self.compare_size(name, sizes.get(name), file.bytes)

    def pieces(
        self, name: str, size: int, control: _native.Control | None = None
    ) -> Iterator[bytes]:
        """The file that is listed with `size`, unchecked, and to its end even if that is later."""
        starts = range(0, max(size, 1), _PIECE_BYTES) if self.store.honours_ranges else [0]
        return self._between(name, starts, None, control)

    def _between(
        self,
        name: str,
        starts: Sequence[int],
        last_stop: int | None,
        control: _native.Control | None = None,
    ) -> Iterator[bytes]:
        stops = [*starts[1:], last_stop]
        reads = (partial(self.store.read, name, *each) for each in zip(starts, stops, strict=True))
        return background.results(reads, _PIECES_AT_ONCE, control)

    def download(self, file: ListedFile, path: Path, control: _native.Control) -> None:
        """Writes the file to `path`, and raises `BaleError` unless it is as listed."""
        if not self._arrives_sound(file, path, control):
            self.compare_size(file.name, path.stat().st_size, file.bytes)
            raise self.differs(file)

    def _arrives_sound(self, file: ListedFile, path: Path, control: _native.Control) -> bool:
        as_written = ListedFile(path.name, file.bytes, file.algorithm, file.hash)
        for _ in range(TRIES_FOR_SOUND_BYTES):
            with file_errors(path), path.open("wb") as out:
                out.writelines(self.pieces(file.name, file.bytes, control))
            with suppress(BaleError):
                _native.check_file(path.parent, as_written, _native.Control())
                return True
        return False

    @contextmanager
    def on_disk(self, files: Iterable[ListedFile], control: _native.Control) -> Iterator[Path]:
        with scratch_folder() as folder:
            listed = list(files)
            downloads = [
                partial(self._arrives_sound, it, folder / it.name, control) for it in listed
            ]
            list(background.results(downloads, len(downloads), control))
            try:
                yield folder
            except BaleError as error:
                # It is the stored file that is at fault.
                raise BaleError(str(error).replace(str(folder), self.path)) from None


def restored(address: str, options: dict[str, Any], cache_bytes: int) -> RemoteFolder:
    """Pickles name this."""
    return RemoteFolder(pickling.restored(address, options), cache_bytes)
