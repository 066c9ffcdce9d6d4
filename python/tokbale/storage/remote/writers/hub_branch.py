"""A folder on a branch of a data set on the Hub, for writing."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors
from huggingface_hub.hf_api import RepoFile

from tokbale.errors import ArgumentError, Error, FileError, FolderError
from tokbale.net import hub, retrying
from tokbale.net.hub import Address
from tokbale.storage.remote.hub import HubStore
from tokbale.support.files import Url, is_glob
from tokbale.support.redaction import first_line, redacted
from tokbale.support.terminal import Notify

T = TypeVar("T")

# The Hub keeps no larger file in git itself. Which of the smaller ones go to LFS is its choice.
_MOST_GIT_BYTES = 10 << 20
# The Hub adds a line to it for each file that goes to LFS.
_ATTRIBUTES = ".gitattributes"
# Each of these follows a commit that somebody made elsewhere in the repository.
_MOST_TRIES = 20


class CommittedFile(NamedTuple):
    size: int
    # The content's SHA-256 if it is in LFS, and else git's name for it.
    hash: str


class Upload:
    """A file on its way to the Hub."""

    def __init__(self, name: str, path_in_repo: str, content: Path | bytes) -> None:
        self.name, self.operation = name, CommitOperationAdd(path_in_repo, content)
        self._hashes = {self.operation.upload_info.sha256.hex()}
        if self.size <= _MOST_GIT_BYTES:
            whole = content if isinstance(content, bytes) else content.read_bytes()
            # The commit may have to carry it, by when a downloaded file is gone.
            self.operation.path_or_fileobj = whole
            blob = b"blob %d\0%b" % (len(whole), whole)
            self._hashes |= {hashlib.new(kind, blob).hexdigest() for kind in ("sha1", "sha256")}

    @property
    def size(self) -> int:
        return self.operation.upload_info.size

    def equals(self, file: CommittedFile | None) -> bool:
        return file is not None and file.hash in self._hashes


class HubBranch:
    """It knows the folder as of one commit, and changes it only if nobody else has since."""

    def __init__(self, url: str, notify: Notify) -> None:
        self._address = _writable(url)
        self.url, self._notify = Url(self._address), notify
        self._api = HfApi()
        self._repo: dict[str, Any] = {"repo_id": self._address.repo, "repo_type": "dataset"}
        self._branch = self._address.revision
        self._has_branch = False
        # Empty while there is no repository.
        self._commit = ""
        # Those that lie directly in the folder.
        self.files: dict[str, CommittedFile] = {}
        self._asked(self._find)

    def _find(self) -> None:
        try:
            self._look(self._branch)
            self._has_branch = True
        except errors.RevisionNotFoundError:
            # The branch will start from the default one.
            self._look(None)
        except errors.RepositoryNotFoundError:
            pass

    def _look(self, branch: str | None) -> None:
        info = self._api.repo_info(**self._repo, revision=branch, timeout=hub.TIMEOUT_SECONDS)
        folder = self._address.path or None
        try:
            entries = self._api.list_repo_tree(**self._repo, path_in_repo=folder, revision=info.sha)
            self.files = self._files_among(entries)
        except Exception as error:
            if not hub.is_absence(error):
                raise
            self.files = {}
        self._commit = str(info.sha)

    def _files_among(self, entries: Iterable[object]) -> dict[str, CommittedFile]:
        files = {}
        for entry in entries:
            if isinstance(entry, RepoFile):
                folder, _, name = entry.path.rpartition("/")
                if folder == self._address.path and name != _ATTRIBUTES:
                    hash = entry.lfs.sha256 if entry.lfs else entry.blob_id
                    files[name] = CommittedFile(entry.size, hash)
        return files

    def _path(self, name: str) -> str:
        return f"{self._address.path}/{name}".lstrip("/")

    def store(self) -> HubStore:
        """For reading the folder as it is now."""
        pinned = self._address._replace(typed_revision=self._commit)
        return HubStore(str(pinned), {})

    def upload_of(self, name: str, content: Path | bytes) -> Upload:
        return Upload(name, self._path(name), content)

    def make(self) -> None:
        """Makes the repository and the branch, where they are absent."""
        if not self._commit:
            # What has once been public cannot be taken back.
            self._asked(lambda: self._api.create_repo(**self._repo, private=True, exist_ok=True))
            self._asked(self._find)
            if self.files:
                raise self._lost()
            self._notify(
                f"made the data set {self._address.repo}, which is private. "
                "To publish it, change that in its settings on the Hub"
            )
        if not self._has_branch:
            start = {"branch": self._branch, "revision": self._commit}
            self._asked(lambda: self._api.create_branch(**self._repo, **start, exist_ok=True))
            self._has_branch = True

    def send(self, uploads: Sequence[Upload]) -> None:
        """Sends those that go to LFS, for a later commit. No file is read after this."""
        additions = [upload.operation for upload in uploads]
        self._asked(
            lambda: self._api.preupload_lfs_files(
                **self._repo, additions=additions, revision=self._branch
            )
        )
        for upload in uploads:
            # The library puts empty bytes in the place of a path whose file it has sent.
            if not isinstance(upload.operation.path_or_fileobj, bytes):
                raise self._not_taken(upload)

    def commit(
        self, message: str, uploads: Sequence[Upload], removed: Collection[str] = ()
    ) -> None:
        for _ in range(_MOST_TRIES):
            if self._asked(lambda: self._try_commit(message, uploads, removed)):
                self._take_in(uploads, removed)
                return
            before = self.files
            self._asked(lambda: self._look(self._branch))
            has_uploads = all(upload.equals(self.files.get(upload.name)) for upload in uploads)
            if has_uploads and self.files.keys().isdisjoint(removed):
                # It was this very commit, whose answer was lost.
                return
            if self.files != before:
                break
        raise self._lost()

    def _try_commit(self, message: str, uploads: Sequence[Upload], removed: Iterable[str]) -> bool:
        """False if the branch has moved on."""
        deletions = [CommitOperationDelete(self._path(name)) for name in removed]
        try:
            made = self._api.create_commit(
                **self._repo,
                operations=[*(upload.operation for upload in uploads), *deletions],
                commit_message=message,
                revision=self._branch,
                parent_commit=self._commit,
            )
        except errors.HfHubHTTPError as error:
            if hub.is_absence(error) or retrying.status_of(error) in (409, 412):
                return False
            raise
        self._commit = made.oid
        return True

    def _take_in(self, uploads: Sequence[Upload], removed: Iterable[str]) -> None:
        """A commit succeeds even if it has left files out, so the Hub is asked what it has."""
        for name in removed:
            del self.files[name]
        if not uploads:
            return
        paths = [self._path(upload.name) for upload in uploads]
        self.files |= self._files_among(
            self._asked(
                lambda: self._api.get_paths_info(**self._repo, paths=paths, revision=self._commit)
            )
        )
        for upload in uploads:
            if not upload.equals(self.files.get(upload.name)):
                raise self._not_taken(upload)

    def _not_taken(self, upload: Upload) -> FileError:
        return FileError(
            f"{self.url / upload.name}: the Hub did not store it as it was sent. "
            "If the data set's .gitignore matches it, change that"
        )

    def _lost(self) -> FolderError:
        return FolderError(
            f"{self.url}: another job has written to it meanwhile, so this one has stopped"
        )

    def _asked(self, request: Callable[[], T]) -> T:
        most_waits = None if self._commit else retrying.FEW_WAITS
        try:
            return retrying.retried(
                request, self.url, self._notify, most_waits=most_waits, unwrapped=_unwrapped
            )
        except Error:
            raise
        except Exception as error:
            raise self._explained(_unwrapped(error)) from None

    def _explained(self, error: Exception) -> Error:
        status = retrying.status_of(error)
        if isinstance(error, errors.OfflineModeIsEnabled):
            why = "nothing can be uploaded while HF_HUB_OFFLINE is set"
        elif status == 401:
            why = (
                "uploading needs a login, and the Hub got none that it accepts. "
                "Run `hf auth login`, or set HF_TOKEN"
            )
        elif status == 403 or isinstance(error, errors.RepositoryNotFoundError):
            why = (
                f"this login may not write to {self._address.repo} ({self._said(error)}). "
                "Check the owner's name, and that the token has write access"
            )
        else:
            why = f"the upload failed ({self._said(error)}). Run the same copy again to finish it"
        return FileError(f"{self.url}: {why}")

    def _said(self, error: Exception) -> str:
        """The Hub's own words tell of such things as a full quota."""
        words = getattr(error, "server_message", None)
        reason = retrying.reason(error)
        return f"{reason}: {first_line(Exception(words))}" if words else reason


def _writable(url: str) -> Address:
    try:
        address = Address.parse(url.rstrip("/"))
    except ArgumentError:
        raise ArgumentError(
            f"{redacted(url)}: a place on the Hub is hf://datasets/OWNER/NAME[@BRANCH][/FOLDER]"
        ) from None
    if hub.is_commit(address.revision):
        raise ArgumentError(f"{address}: a commit cannot be changed. Name a branch, or no revision")
    parts = address.path.split("/") if address.path else []
    if is_glob(address.path) or {"", ".", "..", ".git", ".cache"}.intersection(parts):
        raise ArgumentError(f"{address}: the Hub can have no folder of that name")
    return address


def _unwrapped(error: Exception) -> Exception:
    """The library wraps what goes wrong with a file for LFS."""
    cause = error.__cause__ if isinstance(error, RuntimeError) else None
    return cause if isinstance(cause, Exception) else error
