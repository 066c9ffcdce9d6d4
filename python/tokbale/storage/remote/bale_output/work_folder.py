"""The work of an unfinished bale at a URL. Files pass through a local scratch folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from tokbale import _native
from tokbale.errors import Error, FileError, file_errors
from tokbale.format import names
from tokbale.format.values import ListedFile
from tokbale.storage import sealed
from tokbale.storage.folder import Folder
from tokbale.storage.readable import ReadableFolder
from tokbale.storage.remote.bale_output.kept_files import KeptFiles, kept_name
from tokbale.storage.remote.bale_output.outbox import Outbox
from tokbale.storage.remote.bale_output.place import WorkFile, new_tag, split_listing
from tokbale.storage.remote.folder import RemoteFolder
from tokbale.storage.remote.store import MissingFileError
from tokbale.storage.remote.writers.choosing import writer_at
from tokbale.storage.remote.writers.plain import (
    CLEARING_SECONDS,
    REQUESTS_AT_ONCE,
    BucketWriter,
    Listed,
    Outgoing,
    side_by_side,
)
from tokbale.storage.work_folder import REQUEST, Keep, Opener, WorkFolder
from tokbale.support import background
from tokbale.support.scratch import scratch_folder

T = TypeVar("T")


class RemoteWorkFolder(WorkFolder):
    # Each may take its size of the local disk.
    files_at_once: int = 8

    def __init__(self, writer: BucketWriter, base: str, run: str) -> None:
        self._writer, self._base, self._run = writer, base, run
        self.shown = writer.url / names.WORK_FOLDER
        # Whichever run they are of.
        self._files = KeptFiles()
        # This run's, with the content of those that have been read or written.
        self._records: dict[str, bytes | None] = {}
        # All records that were there before, of any run.
        self._found: list[WorkFile] = []
        self._has_begun = self._has_unseen_work = False

    @classmethod
    def among(
        cls, writer: BucketWriter, base: str, found: dict[WorkFile, Listed]
    ) -> RemoteWorkFolder:
        """It stands for the run that has come furthest, until one is started afresh."""
        records = [file for file in found if file.base == base and file.is_record]
        counts = Counter(file.run for file in records)
        with_request = {file.run for file in records if file.name == REQUEST}
        run = max(counts, key=lambda it: (it in with_request, counts[it], it), default=new_tag())
        work = cls(writer, base, run)
        work._found = records
        work._take_in(found)
        return work

    def _take_in(self, listing: dict[WorkFile, Listed]) -> None:
        for file, listed in listing.items():
            if file.base != self._base:
                continue
            if file.is_kept_file:
                self._files.take_in(file, listed, self._has_begun and file.run == self._run)
            elif file.is_record and file.run == self._run:
                self._records.setdefault(file.name, None)

    def forget(self, removed: list[WorkFile]) -> None:
        keys = {file.key for file in removed}
        self._files.forget(keys)
        self._records = {it: self._records[it] for it in self._records if self.key(it) not in keys}

    @contextmanager
    def with_scratch(self) -> Iterator[RemoteWorkFolder]:
        """`path` exists only in this."""
        with scratch_folder() as scratch:
            self.path = scratch / names.WORK_FOLDER
            self.path.mkdir()
            yield self

    def key(self, name: str) -> str:
        return WorkFile(self._base, self._run, name).key

    def key_of(self, file: ListedFile) -> str:
        key = self._files.key_of(file)
        if key is None:
            raise MissingFileError(f"{self.shown}: {file.name} has gone missing")
        return key

    def exists(self) -> bool:
        return bool(self._has_begun or self._records or self._files)

    def start_afresh(self) -> None:
        # The others' files stay until a commit, so a run that is still alive may yet win.
        self._writer.delete(file.key for file in self._found)
        self._run, self._records, self._found = new_tag(), {}, []
        self._has_begun = True

    def resume(self, forgotten: Iterable[str]) -> None:
        self.remove(name for name in forgotten if name in self._records)
        self._has_begun = True

    def remove(self, records: Iterable[str], files: Iterable[ListedFile] = ()) -> None:
        gone, keys = list(records), [self.key_of(file) for file in files]
        self._writer.delete([*map(self.key, gone), *keys])
        self._files.forget(keys)
        for name in gone:
            self._records.pop(name, None)

    def discard(self) -> None:
        """Only this run's work, since nothing shows whether another is still alive."""
        if self._has_begun:
            background.briefly(self._remove_own, CLEARING_SECONDS)
            self._records, self._has_begun = {}, False

    def _remove_own(self) -> None:
        self.abort_uploads()
        self._writer.delete(file.key for file in self._own_now() if not file.is_journal)
        self._writer.remove_if_empty(names.WORK_FOLDER)

    def _own_now(self) -> list[WorkFile]:
        _, work = split_listing(self._writer.listing())
        return [file for file in work if (file.base, file.run) == (self._base, self._run)]

    def abort_uploads(self) -> None:
        if self._has_begun:
            uploads = self._writer.unfinished_uploads()
            self._writer.abort(each for each in uploads if each.name.startswith(self.key("")))

    def give_way(self) -> None:
        """After losing: the winner may be killed yet, and must then find its own work to resume."""
        if self._has_begun:
            self._writer.delete(file.key for file in self._own_now() if file.is_record)

    def was_taken_over(self, work: dict[WorkFile, Listed]) -> bool:
        """Whether a listing shows that another run has started afresh in this one's stead."""
        has_request = self._has_begun and REQUEST in self._records
        return has_request and WorkFile(self._base, self._run, REQUEST) not in work

    def end(self) -> None:
        """The commit has removed the work."""
        self._records, self._files, self._has_begun = {}, KeptFiles(), False

    def abandon(self, error: BaseException) -> None:
        # The same command gets past these, and then need not upload everything again.
        if not isinstance(error, FileError | KeyboardInterrupt):
            self.discard()

    def has_pending_commit(self) -> bool:
        return False

    def records(self) -> list[str]:
        if self._has_unseen_work:
            self._take_in(split_listing(self._writer.listing())[1])
        return list(self._records)

    def has(self, record: str) -> bool:
        return record in self._records

    def read(self, record: str, kind: type[T]) -> T | None:
        if record not in self._records:
            return None
        content = self._records[record]
        if content is None:
            content = self._records[record] = self._fetch(record) or b""
        return sealed.decode(content, kind)

    def _fetch(self, record: str) -> bytes | None:
        found = self._writer.get(self.key(record), sealed.is_sound)
        return found.content if found else None

    def read_all(self, records: Iterable[str], kind: type[T]) -> list[T | None]:
        return side_by_side(partial(self.read, record, kind) for record in records)

    def write(self, record: str, value: object) -> None:
        self._put(record, sealed.encode(value))

    def _put(self, record: str, content: bytes) -> None:
        self._writer.put(self.key(record), content)
        self._records[record] = content

    def mark(self, record: str) -> None:
        self.write(record, None)

    @contextmanager
    def keeping(self, control: _native.Control) -> Iterator[Keep]:
        outbox = Outbox(control)

        def keep(files: Iterable[ListedFile], record: str | None = None) -> None:
            listed = list(files)
            upload = partial(self._keep, listed, record, control)
            outbox.add(upload, sum(file.bytes for file in listed))

        try:
            yield keep
        except BaseException:
            # What was finished before bad data was met is of use to the next run.
            with suppress(Error, KeyboardInterrupt):
                outbox.close()
            raise
        outbox.close()

    def _keep(self, files: list[ListedFile], record: str | None, control: _native.Control) -> None:
        def move(file: ListedFile) -> None:
            if not self._files.is_known_sound(file):
                self._upload(file, self._writer.prepare(self.path / file.name), control)
            (self.path / file.name).unlink()

        with file_errors(self.path):
            list(background.results((partial(move, it) for it in files), REQUESTS_AT_ONCE, control))
            if record:
                self._put(record, (self.path / record).read_bytes())
                (self.path / record).unlink()

    def _upload(self, file: ListedFile, outgoing: Outgoing, control: _native.Control) -> None:
        key = self.key(kept_name(file, outgoing.checksum))
        self._writer.upload(key, outgoing, control)
        self._files.note_sound(file, key)

    def has_whole(self, file: ListedFile) -> bool:
        return self._files.has_whole(file)

    def check(self, file: ListedFile, control: _native.Control) -> None:
        if not self._files.is_known_sound(file):
            with self.fetched([self.located(file)], control):
                self._files.note_sound(file, self.key_of(file))
        control.advance(file.bytes, 0)

    def located(self, file: ListedFile) -> ListedFile:
        return replace(file, name=self.key_of(file))

    @contextmanager
    def fetched(self, files: Sequence[ListedFile], control: _native.Control) -> Iterator[list[str]]:
        folder = RemoteFolder(self._writer.bucket, cache_bytes=0)
        # Two tasks of one process may want the same file.
        paths = [self.path / f"{new_tag()}{_native.PARTIAL_SUFFIX}" for _ in files]
        downloads = [
            partial(folder.download, *each, control) for each in zip(files, paths, strict=True)
        ]
        try:
            list(background.results(downloads, self.files_at_once, control))
            yield [path.name for path in paths]
        finally:
            for path in paths:
                path.unlink(missing_ok=True)

    def take_directly(
        self, folder: ReadableFolder, file: ListedFile, control: _native.Control
    ) -> bool:
        if self._files.is_known_sound(file):
            control.advance(file.bytes, 0)
            return True
        if not isinstance(folder, Folder):
            return False
        folder.check_size(file.name, file.bytes)
        # Its digests are taken before the check, so the store refuses any later change.
        outgoing = self._writer.prepare(folder.path / file.name)
        folder.check(file, control)
        self._upload(file, outgoing, control)
        return True

    def for_workers(self) -> Opener:
        self._has_unseen_work = True
        return partial(_opened_by_worker, self._writer.bucket.address, self._base, self._run)

    def share(self, record: str) -> None:
        self._writer.upload(self.key(record), self.path / record, _native.Control())
        (self.path / record).unlink()
        self._records.setdefault(record, None)

    def read_shared(self, record: str, start: int, stop: int) -> bytes:
        return self._writer.bucket.read(self.key(record), start, stop)

    def sees(self, record: str) -> bool:
        return self._fetch(record) is not None


@contextmanager
def _opened_by_worker(address: str, base: str, run: str) -> Iterator[WorkFolder]:
    with RemoteWorkFolder(writer_at(address), base, run).with_scratch() as work:
        yield work
