"""The Hugging Face Hub: addresses of data sets, and what its refusals mean."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote

from huggingface_hub import constants, errors

from tokbale.errors import ArgumentError, DataError, Error, FileError
from tokbale.net import retrying
from tokbale.support.files import is_glob
from tokbale.support.redaction import redacted

TIMEOUT_SECONDS = 60

_ADDRESS = re.compile(
    r"hf://datasets/([\w.-]+/[\w.-]+)(?:@(refs/(?:convert|pr)/\w+|[^/]+))?(?:/(.*))?"
)
_REFUSALS = (
    (
        errors.GatedRepoError,
        "the data set is gated. Accept its terms on the Hub and run `hf auth login`",
    ),
    (errors.RevisionNotFoundError, "the data set has no such revision"),
    (
        errors.RepositoryNotFoundError,
        "the data set was not found. If it is private, run `hf auth login`",
    ),
)


def is_absence(error: Exception) -> bool:
    """Whether the Hub itself has said that there is no such file or folder."""
    # The library raises this kind of `EntryNotFoundError` when the Hub gave no answer.
    is_unanswered = isinstance(error, errors.LocalEntryNotFoundError)
    return isinstance(error, errors.EntryNotFoundError) and not is_unanswered


def is_commit(revision: str) -> bool:
    """Whether it is a commit's whole name, and so cannot move as a branch does."""
    return bool(re.fullmatch("[0-9a-f]{40}", revision))


def explained(name: str, error: Exception) -> Error:
    for kind, why in _REFUSALS:
        if isinstance(error, kind):
            return DataError(f"{name}: {why}")
    if is_absence(error):
        return DataError(f"{name}: the data set has no such file or folder")
    if isinstance(error, errors.OfflineModeIsEnabled):
        return FileError(f"{name}: it is not in the Hub's cache, and HF_HUB_OFFLINE is set")
    return retrying.explained(name, error)


class Address(NamedTuple):
    repo: str
    # As it was typed, and empty if it was not.
    typed_revision: str
    # A file, a folder or a glob. Empty for the whole data set.
    path: str

    @classmethod
    def parse(cls, text: str) -> Address:
        found = _ADDRESS.fullmatch(text)
        if not found:
            raise ArgumentError(
                f"{redacted(text)}: a Hub source is "
                "hf://datasets/OWNER/NAME[@REVISION]/PATH_OR_GLOB"
            )
        path = (found[3] or "").lstrip("/")
        # A glob's last slash means "folders only".
        return cls(found[1], found[2] or "", path if is_glob(path) else path.rstrip("/"))

    @property
    def revision(self) -> str:
        return unquote(self.typed_revision) or constants.DEFAULT_REVISION

    def of(self, path: str) -> str:
        """The address of another path at the same revision."""
        revision = f"@{self.typed_revision}" if self.typed_revision else ""
        return f"hf://datasets/{self.repo}{revision}/{path}"

    def __str__(self) -> str:
        return redacted(self.of(self.path) if self.path else self.of("").rstrip("/"))
