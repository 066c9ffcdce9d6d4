"""Blocking HTTP requests, over one pool of connections for the whole process."""

import gzip
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import fsspec
from fsspec.asyn import sync

from tokbale.errors import require
from tokbale.net import answers

_CHUNK_BYTES = 1 << 18
_TIMEOUT_SECONDS = 60
_GZIP = ("gzip", "x-gzip")


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    # The path of the URL that a redirect led to.
    redirected_to: str | None
    # With any `Content-Encoding` undone.
    body: Iterator[bytes]


@cache
def _client(process: int) -> tuple[Any, Any]:
    """fsspec's HTTP system and its aiohttp session. A forked process needs its own."""
    require("aiohttp", "reading http URLs")
    system = fsspec.filesystem("http", client_kwargs={"trust_env": True})
    return system, sync(system.loop, system.set_session)


class _Body:
    """A response's content, as a blocking file."""

    def __init__(self, response: Any, loop: Any) -> None:
        self._content, self._loop = response.content, loop

    def read(self, size: int) -> bytes:
        chunk: bytes = sync(self._loop, self._content.read, size)
        return chunk


def _gunzipped(body: Any) -> Iterator[bytes]:
    """aiohttp's own decoder does not notice a stream that is cut short."""
    file = gzip.GzipFile(fileobj=body, mode="rb")
    try:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"its gzip encoding is damaged: {error}") from None


@contextmanager
def ask(
    method: str, url: str, headers: Mapping[str, str], patience: float = _TIMEOUT_SECONDS
) -> Iterator[Answer]:
    """Follows redirects. It raises for a status of 400 or more, or `patience` silent seconds."""
    system, session = _client(os.getpid())
    # aiohttp would otherwise end every download after five minutes.
    timeout = type(session.timeout)(sock_connect=patience, sock_read=patience)

    async def send() -> Any:
        options = {"headers": headers, "raise_for_status": True, "timeout": timeout}
        response = await session.request(method, url, auto_decompress=False, **options)
        if method == "GET" and answers.compression(response.headers) not in (None, *_GZIP):
            # aiohttp undoes the rarer encodings, but must be told to beforehand.
            response.close()
            response = await session.request(method, url, **options)
        return response

    response = sync(system.loop, send)
    try:
        body = _Body(response, system.loop)
        if answers.compression(response.headers) in _GZIP:
            chunks = _gunzipped(body)
        else:
            chunks = iter(lambda: body.read(_CHUNK_BYTES), b"")
        redirected_to = response.url.path if response.history else None
        yield Answer(response.status, response.headers, redirected_to, chunks)
    finally:
        # A response that was read to its end has given its connection back already.
        system.loop.call_soon_threadsafe(response.close)
