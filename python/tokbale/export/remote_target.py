"""The place of an export in a store, which cannot swap one folder for another.

The files go up out of sight. Once all are there and the bale is verified, the old ones are removed
and the new ones appear, in an order that leaves a trainer nothing to start on until the last.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial

from tokbale.errors import FileError, FolderError
from tokbale.export import claim, flat, indexed, ownership
from tokbale.export.claim import Claim
from tokbale.export.ownership import Written
from tokbale.export.remote_folder import HIDDEN, StoredFiles, UploadedFolder
from tokbale.format import names
from tokbale.storage.remote.store import MissingFileError
from tokbale.storage.remote.writers.plain import (
    CLEARING_SECONDS,
    BucketWriter,
    Listed,
    side_by_side,
)
from tokbale.support import background
from tokbale.support.files import is_system_file

# Each of these lists an export's files, and so says that it is whole.
_LISTS = (names.MANIFEST, flat.META, ownership.RECORD)
_OF_TRAIN = re.compile(rf"{names.TRAIN}[./].*|.*_{names.TRAIN}_\d{{6}}\.bin")
# llm.c takes whatever shards it finds, but stops at one without its header.
_NO_SHARD = b"This export is unfinished. Run it again.\n"


class RemoteTarget:
    def __init__(
        self, writer: BucketWriter, overwrite: bool, refuse: Callable[[set[str], set[str]], None]
    ) -> None:
        """`refuse` is given the files there and those that are ours, and raises to keep them."""
        self._writer, self._overwrite, self._refuse = writer, overwrite, refuse
        # The listing comes first, since it best explains a wrong address.
        self._listed = self._listing()
        self._claim = Claim(writer)
        self._files = StoredFiles(writer.bucket, reads_whole_files=overwrite)
        self._check()

    @contextmanager
    def staged(self) -> Iterator[UploadedFolder]:
        new = UploadedFolder(self._writer, self._claim)
        self._claim.take()
        try:
            self._clear_hidden()
            yield new
            self._commit(new)
        except BaseException as error:
            # An export that takes over clears these uploads, which shows as another error first.
            may_have_lost = isinstance(error, MissingFileError | FileError)
            has_lost = may_have_lost and background.briefly(self._claim.is_lost, CLEARING_SECONDS)
            background.briefly(partial(self._give_up, new), CLEARING_SECONDS)
            if has_lost:
                raise self._claim.lost() from None
            raise

    def _listing(self) -> dict[str, Listed]:
        listed = self._writer.listing(_is_in_foreign_folder)
        if "" in listed:
            raise FolderError(f"{self._writer.url}: it is a file, not a folder")
        return {
            name: file
            for name, file in listed.items()
            if not (_is_for_work(name) or _is_the_systems(name))
        }

    def _check(self) -> None:
        sizes = {name: file.size for name, file in self._listed.items()}
        placed = self._claim.notes.placed
        # What an export left as it was stopped needs no --overwrite.
        for name, found in self._as_written(sizes.keys() & placed.keys()).items():
            if found in placed[name]:
                del sizes[name]
        self._refuse(set(sizes), ownership.own_files(self._files, sizes))

    def _as_written(self, files: Collection[str]) -> dict[str, Written]:
        reads = (partial(Written.of, self._files, name, self._listed[name].size) for name in files)
        return dict(zip(files, side_by_side(reads), strict=True))

    def _commit(self, new: UploadedFolder) -> None:
        checked, self._listed = self._listed, self._listing()
        if self._listed != checked:
            self._claim.check()
            self._check()
        old = list(self._listed)
        guarded = {*flat.first_of_several_shards(old), *flat.first_of_several_shards(new.written)}
        self._note_placed(self._as_written(old), new.written, guarded)

        for name in sorted(guarded):
            self._writer.put(name, _NO_SHARD)
        self._remove([name for name in old if name not in guarded])
        for name in _in_order_of_appearing(list(new.written)):
            self._claim.check()
            self._reveal(new, name)
        self._remove(guarded - new.written.keys())
        for folder in {posixpath.dirname(name) for name in old} - {""}:
            self._writer.remove_if_empty(folder)
        self._clear_hidden()
        self._claim.release()

    def _note_placed(
        self, old: dict[str, Written], new: dict[str, Written], guarded: set[str]
    ) -> None:
        """From here on no list beside the files proves them tokbale's, so the claim must."""
        guard = Written.of_ends(len(_NO_SHARD), _NO_SHARD, _NO_SHARD)
        placed: dict[str, list[Written]] = {}
        for files in (old, new, dict.fromkeys(guarded, guard)):
            for name, written in files.items():
                placed.setdefault(name, []).append(written)
        self._claim.notes.placed = placed
        self._claim.save()

    def _remove(self, files: Collection[str]) -> None:
        """What says that an export is whole goes first, and then what its trainer looks for."""
        lists = [name for name in files if name in _LISTS]
        train = [name for name in files if _is_train(name)]
        rest = [name for name in files if name not in lists and name not in train]
        for some in filter(None, (lists, train, rest)):
            self._claim.check()
            self._writer.delete(some)

    def _reveal(self, new: UploadedFolder, name: str) -> None:
        try:
            new.streams[name].reveal()
        except MissingFileError:
            # A try whose answer was lost may have done it.
            self._listed = self._listing()
            if name not in self._listed or self._as_written([name])[name] != new.written[name]:
                raise

    def _clear_hidden(self) -> None:
        """Clears the uploads that have not appeared: this export's, and any earlier one's."""
        begun = set(self._claim.notes.begun)
        uploads = [it for it in self._writer.unfinished_uploads() if it.name in begun]
        hidden = [name for name in self._writer.listing() if name.startswith(HIDDEN)]
        if uploads or hidden:
            # They were there while the claim was ours, so none is a later export's.
            self._claim.check()
            self._writer.abort(uploads)
            self._writer.delete(hidden)

    def _give_up(self, new: UploadedFolder) -> None:
        """It gets no further than its own uploads if the claim is lost."""
        new.discard()
        self._clear_hidden()
        if not self._claim.notes.placed:
            self._claim.release()


def _in_order_of_appearing(files: list[str]) -> list[str]:
    """A split's first file is the one that a trainer looks for, and it cannot do without train."""
    lists = [name for name in files if name in _LISTS]
    rest = [name for name in reversed(files) if name not in lists]
    return [*sorted(rest, key=_is_train), *lists]


def _is_train(name: str) -> bool:
    return bool(_OF_TRAIN.fullmatch(name))


def _is_in_foreign_folder(name: str) -> bool:
    """Only nanotron's format has folders."""
    folder, _, inner = name.partition("/")
    is_expected = inner in indexed.datatrove_files(folder) or _is_the_systems(name)
    return bool(inner) and not is_expected


def _is_the_systems(name: str) -> bool:
    return is_system_file(posixpath.basename(name))


def _is_for_work(name: str) -> bool:
    return name == claim.NAME or name.startswith(HIDDEN)
