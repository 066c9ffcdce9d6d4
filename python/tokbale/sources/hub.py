"""Data sets on the Hugging Face Hub, read at one commit."""

import re
from collections.abc import Generator
from typing import Any
from urllib.parse import unquote

from huggingface_hub import HfApi, constants, errors, get_session, hf_hub_url
from huggingface_hub.hf_api import DatasetInfo, RepoFile
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from tokbale.errors import ArgumentError, DataError, Error
from tokbale.sources import listing, remote
from tokbale.sources.base import HubOrigin, Source
from tokbale.support.redaction import redacted

_ADDRESS = re.compile(
    r"hf://datasets/([\w.-]+/[\w.-]+)(?:@(refs/(?:convert|pr)/\w+|[^/]+))?(?:/(.*))?"
)
_TIMEOUT_SECONDS = 60


def _explained(name: str, error: Exception) -> Error:
    for kind, why in (
        (
            errors.GatedRepoError,
            "the data set is gated. Accept its terms on the Hub and run `hf auth login`",
        ),
        (errors.RevisionNotFoundError, "the data set has no such revision"),
        (
            errors.RepositoryNotFoundError,
            "the data set was not found. If it is private, run `hf auth login`",
        ),
        (errors.EntryNotFoundError, "the data set has no such file or folder"),
    ):
        if isinstance(error, kind):
            return DataError(f"{name}: {why}")
    return remote.explained(name, error)


class HubFile(remote.RemoteFile):
    def __init__(self, repo: str, commit: str, file: RepoFile, license: str | None) -> None:
        # The home page is recorded as on the public Hub, since a mirror's address is a local fact.
        url = f"https://huggingface.co/datasets/{repo}"
        name = f"hf://datasets/{repo}/{file.path}"
        super().__init__(name, file.size, file.blob_id)
        self.origin = HubOrigin(repo, url, commit, license)
        self._url = hf_hub_url(repo, file.path, repo_type="dataset", revision=commit)

    def request(self, start: int, stop: int | None) -> Generator[tuple[int, bytes], None, None]:
        headers = {**build_hf_headers(), **remote.range_header(start, stop)}
        request = get_session().stream(
            "GET", self._url, headers=headers, timeout=_TIMEOUT_SECONDS, follow_redirects=True
        )
        with request as response:
            hf_raise_for_status(response)
            yield from remote.positioned(
                start if response.status_code == 206 else 0, response.iter_bytes()
            )

    def explain(self, error: Exception) -> Error:
        return _explained(self.name, error)


def find(address: str, commits: dict[str, str], notify: listing.Notify) -> list[Source]:
    found = _ADDRESS.fullmatch(address)
    if not found:
        raise ArgumentError(
            f"{redacted(address)}: a Hub source is hf://datasets/OWNER/NAME[@REVISION]/PATH_OR_GLOB"
        )
    repo, revision, path = (
        found[1],
        unquote(found[2] or constants.DEFAULT_REVISION),
        (found[3] or "").strip("/"),
    )
    api, key = HfApi(), f"{repo}@{revision}"
    try:
        info = remote.retried(
            lambda: api.dataset_info(
                repo, revision=commits.get(key, revision), timeout=_TIMEOUT_SECONDS
            )
        )
        commit = commits.setdefault(key, str(info.sha))
        files = remote.retried(lambda: _list(api, repo, commit, path))
    except Exception as error:
        raise _explained(address, error) from None
    if path in files:
        chosen = [path]
    else:
        root = listing.fixed_part(path) if listing.is_glob(path) else f"{path}/".lstrip("/")
        matches = listing.matcher(path).match if listing.is_glob(path) else bool
        relative = [name[len(root) :] for name in files if matches(name)]
        shown = f"hf://datasets/{repo}{f'@{found[2]}' if found[2] else ''}/{root}"
        chosen = [root + name for name in listing.data_files(address, shown, relative, notify)]
    license = _license_of(info)
    return [HubFile(repo, commit, files[name], license) for name in chosen]


def _license_of(info: DatasetInfo) -> str | None:
    tagged = [tag.removeprefix("license:") for tag in info.tags or () if tag.startswith("license:")]
    named = (info.card_data and info.card_data.get("license")) or tagged
    licenses = named if isinstance(named, list) else [named]
    return ", ".join(map(str, licenses)) or None


def _list(api: HfApi, repo: str, commit: str, path: str) -> dict[str, RepoFile]:
    """The file at `path`, or else the files in which its folder or glob may lie."""
    entries: list[Any] = (
        api.get_paths_info(repo, [path], revision=commit, repo_type="dataset")
        if path and "*" not in path
        else []
    )
    if not any(isinstance(entry, RepoFile) for entry in entries):
        folder = listing.fixed_part(path).rstrip("/") or None
        entries = list(
            api.list_repo_tree(repo, folder, recursive=True, revision=commit, repo_type="dataset")
        )
    return {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}
