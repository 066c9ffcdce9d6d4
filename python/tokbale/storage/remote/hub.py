"""A folder of a data set on the Hub, at one commit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from huggingface_hub import HfApi, constants, errors, hf_hub_url
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from tokbale.errors import BaleError, DataError, Error
from tokbale.net import answers, hub, hub_client, retrying
from tokbale.net.hub import Address
from tokbale.storage.remote.web import HttpStore
from tokbale.support.files import Url


class HubStore(HttpStore):
    known_options = ("token", "endpoint")

    def __init__(self, address: str, options: Mapping[str, Any]) -> None:
        super().__init__(address, options)
        self._parsed = Address.parse(address.rstrip("/"))
        self._endpoint = options.get("endpoint") or constants.ENDPOINT
        # Where the Hub has sent us for each file. Its own routes allow few requests.
        self._redirects: dict[str, str] = {}

    @classmethod
    def pinned(cls, address: str, options: Mapping[str, Any]) -> HubStore:
        """A branch stands for the commit that it is at now, in this process and any worker."""
        store = cls(address, options)
        if hub.is_commit(store._parsed.revision):
            return store
        commit = store.retried("", store._commit, retrying.FEW_WAITS)
        return cls(str(store._parsed._replace(typed_revision=commit)), options)

    def _commit(self, patience: float) -> str:
        api = HfApi(self._endpoint, token=self.options.get("token"))
        repo, revision = self._parsed.repo, self._parsed.revision
        return str(api.dataset_info(repo, revision=revision, timeout=patience).sha)

    def request(self, name: str, start: int, stop: int | None, patience: float) -> bytes:
        if redirect := self._redirects.get(name):
            try:
                return self._get(redirect, name, start, stop, patience)
            except errors.HfHubHTTPError as error:
                if retrying.is_passing(error):
                    raise
                # Its signature has run out.
                self._redirects.pop(name, None)
        repo, commit, folder = self._parsed
        path = f"{folder}/{name}".lstrip("/")
        url = hf_hub_url(repo, path, repo_type="dataset", revision=commit, endpoint=self._endpoint)
        return self._get(url, name, start, stop, patience)

    def _get(self, url: str, name: str, start: int, stop: int | None, patience: float) -> bytes:
        headers = answers.range_header(start, stop)
        if urlsplit(url).netloc == urlsplit(self._endpoint).netloc:
            headers |= build_hf_headers(token=self.options.get("token"))
        try:
            with hub_client.get(url, headers, patience) as answer:
                if answer.redirected_to:
                    self._redirects[name] = answer.redirected_to
                return self.taken(name, start, stop, answer.status, answer.headers, answer.body)
        except errors.HfHubHTTPError as error:
            if retrying.status_of(error) == 416:
                return b""
            raise

    def explained(self, shown: Url, error: Exception) -> Error:
        if hub.is_absence(error):
            return super().explained(shown, FileNotFoundError())
        refusal = hub.explained(shown, error)
        return BaleError(refusal) if isinstance(refusal, DataError) else refusal
