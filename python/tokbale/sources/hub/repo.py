"""A data set on the Hugging Face Hub at one commit: its address, its files and their bytes."""

from __future__ import annotations

import os
from collections.abc import Generator, Mapping
from typing import BinaryIO, NamedTuple

from huggingface_hub import hf_hub_url, try_to_load_from_cache
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from tokbale.errors import Error, FileError
from tokbale.net import answers, hub_client
from tokbale.net.hub import TIMEOUT_SECONDS, Address, explained
from tokbale.sources import remote
from tokbale.sources.base import HubOrigin, Source
from tokbale.support.terminal import Notify


def source_name(repo: str, path: str) -> str:
    return f"hf://datasets/{repo}/{path}"


def cached(repo: str, commit: str, path: str) -> str | None:
    """Where huggingface_hub's cache has a copy of the file."""
    found = try_to_load_from_cache(repo, path, revision=commit, repo_type="dataset")
    return found if isinstance(found, str) else None


class Entry(NamedTuple):
    size: int
    # Git's hash of the file. Only the Hub's own listing has it.
    blob_id: str | None = None


class Snapshot(NamedTuple):
    """What is known of one commit."""

    commit: str
    # By path. They include all that the address may name, and perhaps others.
    files: dict[str, Entry]
    license: str | None = None
    # The card's metadata, where the Hub has parsed it for us.
    card: Mapping[str, object] | None = None


class HubFile(remote.RemoteFile):
    def __init__(self, address: Address, snapshot: Snapshot, path: str, notify: Notify) -> None:
        repo, commit, entry = address.repo, snapshot.commit, snapshot.files[path]
        stamp = entry.blob_id or f"{commit}:{path}"
        super().__init__(source_name(repo, path), entry.size, stamp, notify)
        # The home page is recorded as on the public Hub, since a mirror's address is a local fact.
        home = f"https://huggingface.co/datasets/{repo}"
        self.origin = HubOrigin(repo, home, commit, snapshot.license, address.path)
        self._repo, self._commit, self._path = repo, commit, path
        self._url = hf_hub_url(repo, path, repo_type="dataset", revision=commit)

    def _cached(self) -> str | None:
        """It is looked up on the machine that reads it."""
        path = cached(self._repo, self._commit, self._path)
        return path if path and os.path.getsize(path) == self.size else None

    def chunks(self) -> Generator[bytes, None, None]:
        return Source.chunks(self) if self._cached() else super().chunks()

    def seekable(self) -> BinaryIO:
        if path := self._cached():
            return open(path, "rb")
        return super().seekable()

    def request(self, start: int, stop: int | None) -> remote.Placed:
        headers = {**build_hf_headers(), **answers.range_header(start, stop)}
        with hub_client.get(self._url, headers, TIMEOUT_SECONDS) as answer:
            span, body = answers.span(self.name, answer.status, answer.headers), answer.body
            total = None if answers.compression(answer.headers) else span.total
            # At a commit a file never changes, so another size is a proxy's or a mirror's doing.
            if total != self.size and not self._path.lower().endswith((".html", ".htm")):
                is_page, body = answers.sniff_page(answer.headers, body)
                if is_page and span.start == 0:
                    raise answers.page_error(self.name)
            if total not in (None, self.size):
                raise FileError(f"{self.name}: it has {self.size} bytes, but {total} were sent")
            yield from answers.positioned(span.start, body)

    def explain(self, error: Exception) -> Error:
        return explained(self.name, error)
