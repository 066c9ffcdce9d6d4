"""The files of an export under a URL: those that are going up, and those that lie there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tokbale.export import claim, ownership
from tokbale.export.claim import Claim
from tokbale.export.output import NewFolder, Output, Piece, contents
from tokbale.export.ownership import END_BYTES, Written
from tokbale.storage import sealed
from tokbale.storage.remote.hashing import has_sha256
from tokbale.storage.remote.store import Store
from tokbale.storage.remote.writers.plain import BucketWriter, side_by_side
from tokbale.storage.remote.writers.streams import BrokenStreamError, Stream, stream_to

# A hidden name has this, the claim's holder and a number. No trainer's pattern matches one.
HIDDEN = f"{claim.NAME}-"
_TRIES = 3


class _Upload:
    """It keeps a file's ends as they pass, since they cannot be read back before it appears."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._size, self._head, self._tail = 0, b"", b""

    def write(self, piece: Piece) -> None:
        for content in contents(piece):
            self._stream.write(content)
            self._size += len(content)
            self._head += content[: END_BYTES - len(self._head)]
            self._tail = (self._tail + content[-END_BYTES:])[-END_BYTES:]

    def finish(self) -> Written:
        self._stream.finish()
        return Written.of_ends(self._size, self._head, self._tail)


class _Nowhere:
    def write(self, piece: Piece) -> None:
        pass


class UploadedFolder(NewFolder):
    def __init__(self, writer: BucketWriter, claim: Claim) -> None:
        self._writer, self._claim = writer, claim
        self._streams_begun = 0
        self.streams: dict[str, Stream] = {}
        # The files that have arrived, in the order of their writing.
        self.written: dict[str, Written] = {}

    def fill(self, write: Callable[[NewFolder], None]) -> None:
        """No copy of a file is kept, so one that has to be sent again is made again."""
        for tries_left in reversed(range(_TRIES)):
            try:
                return write(self)
            except BrokenStreamError:
                if not tries_left:
                    raise

    @contextmanager
    def created(self, name: str, size: int = 0) -> Iterator[Output]:
        if name in self.written:
            yield _Nowhere()
            return
        notes = self._claim.notes
        if name not in notes.begun:
            notes.begun.append(name)
        self._claim.save()
        if broken := self.streams.get(name):
            broken.discard()
        self._streams_begun += 1
        hidden_name = f"{HIDDEN}{notes.holder}-{self._streams_begun}"
        self.streams[name] = stream_to(self._writer, name, size, hidden_name)
        upload = _Upload(self.streams[name])
        yield upload
        self.written[name] = upload.finish()

    def discard(self) -> None:
        side_by_side(stream.discard for stream in self.streams.values())

    def write_record(self) -> None:
        self.write(ownership.RECORD, [sealed.encode(dict(sorted(self.written.items())))])


class StoredFiles(ownership.Files):
    def __init__(self, store: Store, reads_whole_files: bool) -> None:
        """Without `reads_whole_files` it takes their hashes on trust."""
        self._store, self._reads_whole_files, self.path = store, reads_whole_files, store.url

    def read(self, name: str, start: int, stop: int) -> bytes:
        return self._store.read(name, start, stop) if start < stop else b""

    def has_sha256(self, name: str, size: int, sha256: str) -> bool:
        return not self._reads_whole_files or has_sha256(self._store, name, size, sha256)
