"""A file at an http or https URL. Every answer is checked against the first."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tokbale.errors import DataError, FileError, warn
from tokbale.net import answers, retrying, web_client
from tokbale.net.web_client import Answer
from tokbale.sources import remote
from tokbale.support import files
from tokbale.support.redaction import redacted_url
from tokbale.support.terminal import Notify

_DATE = "Last-Modified"
# The headers that tell one version of a file from another, the surest first.
_VERSION_HEADERS = ("x-goog-generation", "ETag", _DATE)
_DATA_NAME = re.compile(
    r"\.(jsonl?|ndjson|jsonlines|jl|csv|tsv|txt|raw|wet|parquet|arrow|feather|gz|zstd?|xz|bz2)$",
    re.IGNORECASE,
)
_PAGE_NAME = re.compile(r"\.x?html?$", re.IGNORECASE)
_LOGIN_PATH = re.compile(r"log[_-]?[io]n|sign[_-]?in|\b(o?auth2?|sso|saml)\b", re.IGNORECASE)
_PASSWORD_FIELD = re.compile(rb"type\s*=\s*[\"']?password", re.IGNORECASE)
_LOGIN_FORM_BYTES = 1 << 18


class _Found(NamedTuple):
    """What the first answer said of a file."""

    # Of the content, so None where that is compressed for the way.
    size: int | None
    versions: dict[str, str]
    # Whether the server says how many bytes it will send, compressed or not.
    states_length: bool = True
    is_page: bool = False


def _versions(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name in _VERSION_HEADERS if headers.get(name)}


def _is_stored_compressed(headers: Mapping[str, str]) -> bool:
    """Google Cloud Storage decompresses such an object on the way, and says so."""
    return headers.get("x-goog-stored-content-encoding") == "gzip"


class WebFile(remote.RemoteFile):
    def __init__(self, name: str, url: str, found: _Found, notify: Notify) -> None:
        # A date is too coarse to vouch for content. An ETag is unique only for one address.
        etag = found.versions.get("ETag")
        stamp = files.digest([url, found.size, [etag]]) if etag else None
        super().__init__(name, found.size, stamp, notify)
        self._url, self._found = url, found
        # The date that counts is that of the first bytes, since mirrors may differ in it.
        self._versions = {key: value for key, value in found.versions.items() if key != _DATE}
        self._has_been_read = False

    def request(self, start: int, stop: int | None) -> remote.Placed:
        with self._answer(start, stop) as answer:
            span, body = answers.span(self.name, answer.status, answer.headers), answer.body
            if span.start == 0 and not (self._found.is_page or _PAGE_NAME.search(self.name)):
                is_page, body = answers.sniff_page(answer.headers, body)
                if is_page:
                    raise answers.page_error(self.name)
            self._check_version(answer.headers)
            self._check_length(span, answer.headers)
            yield from answers.positioned(span.start, body)

    @contextmanager
    def _answer(self, start: int, stop: int | None) -> Iterator[Answer]:
        """A range counts the bytes as they are sent, so compressed content is asked for whole."""
        if self.length is not None and (start or stop):
            try:
                with web_client.ask("GET", self._url, answers.range_header(start, stop)) as answer:
                    if answer.status != 206 or not answers.compression(answer.headers):
                        yield answer
                        return
            except Exception as error:
                if retrying.status_of(error) == 416:
                    raise self.changed(f"it now ends before byte {start}") from None
                raise
        with web_client.ask("GET", self._url, answers.range_header(0, None)) as answer:
            yield answer

    def _check_version(self, headers: Mapping[str, str]) -> None:
        versions = _versions(headers)
        if header := next((each for each in versions if each in self._versions), None):
            was, now = self._versions[header], versions[header]
            # A server weakens an ETag when it compresses.
            if was.removeprefix("W/") != now.removeprefix("W/"):
                raise self.changed(f"its {header} was {was} and is {now}")
        if not self._has_been_read:
            # Some servers date every answer with the time at which they give it.
            if versions.get(_DATE) == headers.get("Date"):
                versions.pop(_DATE, None)
            self._versions, self._has_been_read = versions | self._versions, True

    def _check_length(self, span: answers.Span, headers: Mapping[str, str]) -> None:
        is_compressed = answers.compression(headers) is not None
        if _is_stored_compressed(headers) or (is_compressed and span.total == self.size):
            self.length = None
        if self.length is None:
            if span.stop != span.total:
                raise FileError(f"{self.name}: asked for all of it, the server sent a part")
        elif not is_compressed and span.total not in (None, self.length):
            raise self.changed(f"it had {self.length} bytes and has {span.total}")


def find(url: str, notify: Notify) -> WebFile:
    name = redacted_url(url)
    try:
        found = retrying.retried(lambda: _by_head(name, url) or _by_get(name, url), name, notify)
    except Exception as error:
        if "*" in name and retrying.status_of(error) == 404:
            raise DataError(
                f"{name}: no such file. A web server cannot be listed, so give each file's URL"
            ) from None
        raise retrying.explained(name, error) from None
    if not found.states_length:
        warn(
            f"{name}: the server does not give its length, so a download that is cut short "
            "may pass for the whole file"
        )
    if found.is_page and not _PAGE_NAME.search(name):
        warn(f"{name}: it is a web page. If it stands for a file, give the file's direct link")
    return WebFile(name, url, found, notify)


def _by_head(name: str, url: str) -> _Found | None:
    """None where the answer to HEAD settles nothing. Many servers refuse it, or give length 0."""
    with suppress(Exception), web_client.ask("HEAD", url, answers.range_header(0, None)) as answer:
        headers = answer.headers
        size = answers.span(name, answer.status, headers).total
        is_compressed = answers.compression(headers) or _is_stored_compressed(headers)
        if size and not is_compressed and not answers.has_page_type(headers):
            return _Found(size, _versions(headers))
    return None


def _by_get(name: str, url: str) -> _Found:
    with web_client.ask("GET", url, answers.range_header(0, None)) as answer:
        headers = answer.headers
        total = answers.span(name, answer.status, headers).total
        is_page, body = answers.sniff_page(headers, answer.body)
        if is_page and _stands_in_for_data(name, answer.redirected_to, body):
            raise answers.page_error(name)
    size = None if answers.compression(headers) else total
    return _Found(size, _versions(headers), total is not None, is_page)


def _stands_in_for_data(name: str, redirected_to: str | None, page: Iterator[bytes]) -> bool:
    """Whether a web page is surely not what the URL was meant to give."""
    if _DATA_NAME.search(name):
        return True
    if redirected_to is None and _PAGE_NAME.search(name):
        return False
    if _LOGIN_PATH.search(redirected_to or "") and not _LOGIN_PATH.search(name):
        return True
    return bool(_PASSWORD_FIELD.search(answers.peeked(page, _LOGIN_FORM_BYTES)[0]))
