"""A URL that a bale is written to.

All that a run decides rests on one look at the place, and its commit wins only if the manifest is
still the one of that look.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from tokbale import _native
from tokbale.errors import BaleError, FileError, FolderError
from tokbale.format import codec, names
from tokbale.format.manifest import FileEntry
from tokbale.format.values import ListedFile
from tokbale.storage.remote.bale_output.commit import LostError, RemoteCommit
from tokbale.storage.remote.bale_output.place import Place, is_in_foreign_folder
from tokbale.storage.remote.bale_output.sweeping import sweep
from tokbale.storage.remote.bale_output.work_folder import RemoteWorkFolder
from tokbale.storage.remote.folder import RemoteFolder
from tokbale.storage.remote.writers.plain import CLEARING_SECONDS, BucketWriter
from tokbale.storage.staging import Move, not_ours
from tokbale.storage.writable import WritableFolder, names_in
from tokbale.support import background
from tokbale.support.files import is_system_file


class RemoteBaleFolder(RemoteFolder, WritableFolder):
    work: RemoteWorkFolder

    def __init__(self, writer: BucketWriter, cache_bytes: int) -> None:
        super().__init__(writer.bucket, cache_bytes)
        self._writer = writer
        # The manifest that this run is to put in place, once it has one.
        self._new_text: bytes | None = None
        self._look()
        if self._others() or not self._vouched_for() <= self._own:
            # A look takes several requests, and a commit may have come between them.
            self._look()
        self.work = RemoteWorkFolder.among(writer, self._place.base, self._place.work)

    def _look(self) -> None:
        self._place = place = Place.look(self._writer, self._writer.listing(is_in_foreign_folder))
        found = {name for name in place.files if "/" not in name}
        self._own = self.own_among(found) | (place.journaled() & found)
        if place.is_withdrawn:
            self._own.add(names.MANIFEST)

    def _vouched_for(self) -> set[str]:
        """The files that the manifest lists, whether or not the listing has them."""
        listed = names_in(self._place.manifest_text)
        return {it for it in listed if names.is_shard_file(it) or it in names.TOKENIZER_FILES}

    def _others(self) -> set[str]:
        return {it for it in self._place.files if it not in self._own and not is_system_file(it)}

    def absolute(self) -> RemoteFolder:
        """One for reading, which sees what has changed since the look."""
        return RemoteFolder(self.store, self.cache_bytes)

    def bale_files(self) -> list[str]:
        place, others = self._place, self._others()
        if "" in others:
            raise FolderError(f"{self.path}: it is a file, not a folder")
        for name in sorted(others):
            folder, _, inner = name.partition("/")
            if folder == names.WORK_FOLDER and inner:
                raise not_ours(self.work.shown, f"it holds {inner}")
        self.refuse_any({name.partition("/")[0] for name in others})
        # What a commit had brought in before it was cut short is no bale yet.
        if place.is_withdrawn or (not place.manifest and self._own <= place.journaled()):
            return []
        return sorted(self._own)

    def manifest_text(self) -> bytes:
        if not self._place.manifest or self._place.is_withdrawn:
            raise self.no_bale()
        return self._place.manifest_text

    def size(self, name: str) -> int | None:
        listed = self._place.files.get(name)
        return listed.size if listed else None

    def check_sizes(self, files: Mapping[str, FileEntry]) -> None:
        for name, file in files.items():
            self.compare_size(name, self.size(name), file.bytes)

    def read(self, name: str) -> bytes:
        return b"".join(self.pieces(name, self.size(name) or 0))

    def format(self) -> str | None:
        return codec.format_in(self._place.manifest_text)

    def listed_names(self) -> set[str]:
        return names_in(self._place.manifest_text) | self._place.journaled()

    def was_committing(self) -> bool:
        return bool(self._place.journals)

    def is_at_rest(self) -> bool:
        return not self._place.work

    @contextmanager
    def claimed(self, refusal: str) -> Iterator[None]:
        with self.work.with_scratch():
            try:
                yield
            except BaseException as error:
                if not self._has_lost(error):
                    background.briefly(self.work.abort_uploads, CLEARING_SECONDS)
                    raise
                background.briefly(self._give_way, CLEARING_SECONDS)
                raise LostError.at(self.path) from None

    def _has_lost(self, error: BaseException) -> bool:
        """A winner removes files that this run needs, which shows as some other error first."""
        if isinstance(error, LostError):
            return True
        if not isinstance(error, FileError | BaleError):
            return False
        now = background.briefly(partial(Place.look, self._writer), CLEARING_SECONDS)
        if now is None or now.manifest_text == self._new_text:
            return False
        is_own_note = now.is_withdrawn and self._new_text is not None
        has_changed = now.manifest_text != self._place.manifest_text and not is_own_note
        return has_changed or self.work.was_taken_over(now.work)

    def _give_way(self) -> None:
        self.work.give_way()
        sweep(self._writer)

    def finish_commit(self) -> bool:
        """The manifest goes last, so there is never more to do than to clear up."""
        if any(file.base != self._place.base or file.is_journal for file in self._place.work):
            self.work.forget(sweep(self._writer))
        return False

    def check_for_work(self, files: Iterable[ListedFile], control: _native.Control) -> None:
        pass

    def commit(
        self,
        manifest_text: bytes,
        shard_files: Sequence[Move],
        tokenizer_files: Mapping[str, bytes],
        staying: Collection[str] = (),
    ) -> None:
        self._new_text = manifest_text
        added = [move.name for move in shard_files]
        commit = RemoteCommit(
            self._writer, self._place, self.work, manifest_text, added, tokenizer_files
        )
        commit.run(old_files=(self._own | self._vouched_for()) - {names.MANIFEST, *staying})
        self.work.end()
