"""A folder on a web server."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from tokbale.errors import ArgumentError, FileError, warn
from tokbale.net import answers, retrying, web_client
from tokbale.storage.remote.store import Store


class HttpStore(Store):
    """What a web server and the Hub share: taking the bytes asked for out of an answer."""

    known_options: tuple[str, ...]

    def __init__(self, address: str, options: Mapping[str, Any]) -> None:
        super().__init__(address, options)
        if unknown := [name for name in options if name not in self.known_options]:
            known = " and ".join(self.known_options)
            raise ArgumentError(f"{self.url}: its storage_options are {known}, not {unknown[0]!r}")

    def taken(
        self,
        name: str,
        start: int,
        stop: int | None,
        status: int,
        headers: Mapping[str, str],
        body: Iterable[bytes],
    ) -> bytes:
        span = answers.span(self.url / name, status, headers)
        if span.start > start:
            raise FileError(
                f"{self.url / name}: asked for byte {start}, the server began at {span.start}"
            )
        if start and status != 206 and self.honours_ranges:
            self.honours_ranges = False
            warn(
                f"{self.url}: the server ignores ranges, so each read downloads its file from the "
                "start. Fetch the bale once with `tokbale copy`"
            )
        chunks, position = [], span.start
        for chunk in body:
            chunks.append(chunk[max(start - position, 0) :])
            position += len(chunk)
            # An answer that ends at `stop` is read to its end, which frees the connection.
            if stop is not None and position > stop:
                break
        return b"".join(chunks)[: None if stop is None else stop - start]


class WebStore(HttpStore):
    known_options = ("headers",)

    def request(self, name: str, start: int, stop: int | None, patience: float) -> bytes:
        # Any query, such as a signature, holds for each file.
        parts = urlsplit(self.address)
        url = parts._replace(path=f"{parts.path.rstrip('/')}/{name}").geturl()
        headers = {**self.options.get("headers", {}), **answers.range_header(start, stop)}
        try:
            with web_client.ask("GET", url, headers, patience) as answer:
                return self.taken(name, start, stop, answer.status, answer.headers, answer.body)
        except Exception as error:
            if retrying.status_of(error) == 416:
                return b""
            raise
