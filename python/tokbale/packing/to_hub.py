"""`tokbale.copy` to a data set on the Hub.

The files go up in as many commits as they need, and a later one makes them a bale by adding the
manifest. Until all is done, a record beside them says which files are tokbale's.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import msgspec
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    are_progress_bars_disabled,
    disable_progress_bars,
    enable_progress_bars,
)

from tokbale import _native
from tokbale.errors import BaleError, FolderError, file_errors
from tokbale.format import codec, names
from tokbale.format.manifest import FORMAT, Manifest
from tokbale.format.values import ListedFile
from tokbale.packing import card, summary
from tokbale.storage.folder import Folder
from tokbale.storage.opening import DEFAULT_CACHE_BYTES
from tokbale.storage.readable import ReadableFolder
from tokbale.storage.remote.folder import RemoteFolder
from tokbale.storage.remote.writers.hub_branch import HubBranch, Upload
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import threads
from tokbale.support.terminal import Reporter, plural, short

_RECORD = ".tokbale-upload"

# The Hub may time out on a commit of over 100 files. This leaves room for the record and the card.
FILES_IN_A_COMMIT = 90
MOST_FILES_IN_A_FOLDER = 10_000
# The Hub serves no larger file by plain HTTP.
_MOST_FILE_BYTES = 50 * 10**9
# How much is checked and sent at once. A bale at a URL takes that much of the local disk.
_GROUP_FILES, _GROUP_BYTES = 16, 10**9


class _Record(msgspec.Struct, forbid_unknown_fields=True):
    # Of the manifest that is to come.
    checksum: str
    # Each file that tokbale has put there, with the hash that its manifest gives.
    files: dict[str, str]


def copy_to_hub(
    source: ReadableFolder,
    manifest_text: bytes,
    url: str,
    overwrite: bool,
    reporter: Reporter,
) -> StoredBale:
    """The bale that it returns is pinned to its commit."""
    bale = StoredBale(source, codec.decode_bale(manifest_text, source.path / names.MANIFEST))
    bale.check_sizes()
    branch = HubBranch(url, reporter.say)
    with file_errors(source.path), _progress_bars(reporter.is_terminal):
        is_changed = _HubCopy(bale, manifest_text, branch, overwrite, reporter).run()
    copied = StoredBale(RemoteFolder(branch.store(), DEFAULT_CACHE_BYTES), bale.manifest)
    if is_changed:
        reporter.say(
            [f"copied to {copied.folder.path}:", *summary.splits_and_counts(bale.manifest)]
        )
    else:
        reporter.say(f"{branch.url} is up to date")
    return copied


class _HubCopy:
    def __init__(
        self, bale: StoredBale, text: bytes, branch: HubBranch, overwrite: bool, reporter: Reporter
    ) -> None:
        self._bale, self._text, self._branch = bale, text, branch
        self._overwrite, self._reporter = overwrite, reporter
        self._manifest = bale.manifest
        self._bytes_sent = 0
        self._old = self._old_manifest()
        self._record = _Record(self._manifest.checksum, self._unfinished_files())
        self._old_files = _hashes(self._old) if self._old else {}

    def run(self) -> bool:
        """Whether there was anything to do."""
        self._check_limits()
        branch, files = self._branch, self._manifest.files
        differing = self._differing([name for name in files if name in branch.files])
        self._check_replaceable(differing)
        branch.make()
        is_same = self._old is not None and self._old.checksum == self._manifest.checksum
        wanted = [name for name in files if name not in branch.files] + differing
        if is_same and not wanted and _RECORD not in branch.files:
            return False

        # Another bale stays whole until the commit that replaces its manifest.
        last = [] if is_same else [name for name in differing if name in self._old_files]
        self._reporter.begin("uploading", sum(files[name].bytes for name in wanted))
        for batch in _batches([name for name in wanted if name not in last]):
            uploads = self._sent(batch)
            self._record.files |= {name: files[name].hash for name in batch}
            branch.commit(f"Add {plural(len(batch), 'file')} of a bale", [*uploads, self._noted()])

        own = {**self._record.files, **self._old_files}
        obsolete = [name for name in own if name in branch.files and name not in files]
        self._record.files = {name: own[name] for name in obsolete}
        self._finish([] if is_same else self._making_it_whole(last), obsolete)
        return True

    def _making_it_whole(self, last: list[str]) -> list[Upload]:
        manifest = self._branch.upload_of(names.MANIFEST, self._text)
        return [*self._sent(last), *self._card(), manifest]

    def _finish(self, uploads: list[Upload], obsolete: list[str]) -> None:
        """One commit, unless there is more to remove than fits. The record goes with the last."""
        branch, clearing = self._branch, "Remove what an earlier bale has left"
        message = f"Add the bale {self._manifest.fingerprint[:12]}" if uploads else clearing
        *earlier, final = _batches(obsolete) or [[]]
        for batch in earlier:
            for name in batch:
                del self._record.files[name]
            branch.commit(message, [*uploads, self._noted()], batch)
            uploads, message = [], clearing
        branch.commit(message, uploads, [*final, _RECORD] if _RECORD in branch.files else final)

    def _noted(self) -> Upload:
        return self._branch.upload_of(_RECORD, msgspec.json.encode(self._record))

    def _card(self) -> list[Upload]:
        branch = self._branch
        if old := branch.files.get(card.NAME):
            is_ours = old.size <= card.MOST_BYTES and card.is_ours(branch.store().read(card.NAME))
            if not is_ours:
                self._reporter.say(f"{branch.url / card.NAME} is not tokbale's, and stays as it is")
                return []
        return [branch.upload_of(card.NAME, card.text_of(self._manifest, branch.url))]

    def _old_manifest(self) -> Manifest | None:
        if names.MANIFEST not in self._branch.files:
            return None
        folder = RemoteFolder(self._branch.store(), DEFAULT_CACHE_BYTES)
        text = folder.manifest_text()
        if codec.format_in(text) != FORMAT:
            raise self._not_ours(names.MANIFEST)
        try:
            old = codec.decode_bale(text, folder.path / names.MANIFEST)
        except BaleError as error:
            self._need_overwrite(f"its bale does not open ({error})")
            return None
        if old.checksum != self._manifest.checksum:
            self._need_overwrite("it holds a bale of something else")
        return old

    def _unfinished_files(self) -> dict[str, str]:
        if _RECORD not in self._branch.files:
            return {}
        with suppress(msgspec.DecodeError):
            record = msgspec.json.decode(self._branch.store().read(_RECORD), type=_Record)
            if record.checksum != self._manifest.checksum:
                self._need_overwrite("it holds an unfinished copy of another bale")
            return record.files
        raise self._not_ours(_RECORD)

    def _check_limits(self) -> None:
        url, files = self._branch.url, self._manifest.files
        count = len({*files, *self._branch.files, names.MANIFEST, card.NAME, _RECORD})
        if count > MOST_FILES_IN_A_FOLDER:
            raise FolderError(
                f"{url}: it would hold {count:,} files, and the Hub takes "
                f"{MOST_FILES_IN_A_FOLDER:,} in a folder. Choose an empty folder, or pack into "
                "fewer shards with a larger --unit-bytes"
            )
        for name, file in files.items():
            if file.bytes > _MOST_FILE_BYTES:
                raise FolderError(
                    f"{url / name}: it has {short(file.bytes, 'B')}, and the Hub serves no file of "
                    f"over {short(_MOST_FILE_BYTES, 'B')} in ranges. Pack into smaller shards"
                )

    def _differing(self, present: list[str]) -> list[str]:
        """Those of the bale's files that the Hub has with other content."""
        files, on_hub = self._manifest.files, self._branch.files
        differing = [name for name in present if on_hub[name].size != files[name].bytes]
        in_doubt = [name for name in present if on_hub[name].size == files[name].bytes]
        if not isinstance(self._bale.folder, Folder) and not self._overwrite:
            # To compare these with the Hub's own hashes would be to download them all again.
            known = {**self._record.files, **self._old_files}
            in_doubt = [name for name in in_doubt if known.get(name) != files[name].hash]
        for group in self._groups(in_doubt):
            with self._checked(group) as uploads:
                differing += [it.name for it in uploads if not it.equals(on_hub[it.name])]
        return differing

    def _check_replaceable(self, differing: list[str]) -> None:
        for name in differing:
            if name in self._old_files:
                self._need_overwrite(f"its {name} is not as its manifest says")
            elif name not in self._record.files:
                raise self._not_ours(name)

    def _sent(self, files: list[str]) -> list[Upload]:
        sent = []
        for group in self._groups(files):
            with self._checked(group) as uploads:
                self._branch.send(uploads)
            sent += uploads
            self._bytes_sent += sum(file.bytes for file in group)
            # On a terminal the Hub's library draws bars of its own.
            if not self._reporter.is_terminal:
                self._reporter.tick(self._bytes_sent, 0)
        return sent

    def _groups(self, files: list[str]) -> Iterator[list[ListedFile]]:
        group: list[ListedFile] = []
        for file in map(self._manifest.listed_file, files):
            size = sum(each.bytes for each in [*group, file])
            if group and (len(group) == _GROUP_FILES or size > _GROUP_BYTES):
                yield group
                group = []
            group.append(file)
        if group:
            yield group

    @contextmanager
    def _checked(self, group: list[ListedFile]) -> Iterator[list[Upload]]:
        control = _native.Control()
        with self._bale.folder.on_disk(group, control) as folder:

            def checked(file: ListedFile) -> Upload:
                _native.check_file(folder, file, control)
                return self._branch.upload_of(file.name, folder / file.name)

            yield threads.run_all([partial(checked, file) for file in group], control)

    def _need_overwrite(self, problem: str) -> None:
        if not self._overwrite:
            raise FolderError(
                f"{self._branch.url}: {problem}. "
                "Replace it with --overwrite, or choose another folder"
            )

    def _not_ours(self, name: str) -> FolderError:
        return FolderError(
            f"{self._branch.url / name}: the bale needs this name, and nothing proves the file "
            "there tokbale's. Choose another folder, or remove it yourself"
        )


def _hashes(manifest: Manifest) -> dict[str, str]:
    return {name: file.hash for name, file in manifest.files.items()}


def _batches(files: list[str]) -> list[list[str]]:
    return [files[at : at + FILES_IN_A_COMMIT] for at in range(0, len(files), FILES_IN_A_COMMIT)]


@contextmanager
def _progress_bars(are_wanted: bool) -> Iterator[None]:
    """Hides the Hub library's bars unless they are wanted. It has one switch for the process."""
    if are_wanted or are_progress_bars_disabled():
        yield
        return
    disable_progress_bars()
    try:
        yield
    finally:
        enable_progress_bars()
