"""What an HTTP answer says of the bytes that it carries."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from tokbale.errors import DataError, FileError

# Servers also put character sets and the like in `Content-Encoding`. Those change no byte.
_COMPRESSIONS = ("gzip", "x-gzip", "deflate", "br", "zstd")
_CONTENT_RANGE = re.compile(r"bytes[ =](\d+)-(\d+)/(\d+|\*)")
_PAGE_TYPES = ("text/html", "application/xhtml+xml")
_BEFORE_A_PAGE = rb"(?i)(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?"
_WHOLE_PAGE = re.compile(_BEFORE_A_PAGE + rb"<(!doctype\s+html|html)[\s>]")
_PIECE_OF_A_PAGE = re.compile(
    _BEFORE_A_PAGE + rb"<(!--|(head|body|title|meta|link|script|style|form|input|div|span|center"
    rb"|table|img|br|h\d|p|a|b)[\s>])"
)
_PAGE_START_BYTES = 1024


def range_header(start: int, stop: int | None) -> dict[str, str]:
    wanted = {"Range": f"bytes={start}-{'' if stop is None else stop - 1}"} if start or stop else {}
    return {"Accept-Encoding": "identity", **wanted}


def compression(headers: Mapping[str, str]) -> str | None:
    named = headers.get("Content-Encoding", "").strip().lower()
    return named if named in _COMPRESSIONS else None


def has_page_type(headers: Mapping[str, str]) -> bool:
    return headers.get("Content-Type", "").lower().startswith(_PAGE_TYPES)


class Span(NamedTuple):
    """Where in the file an answer's body lies, and the file's size as it is sent."""

    start: int
    stop: int | None
    total: int | None


def span(name: str, status: int, headers: Mapping[str, str]) -> Span:
    if status in (200, 203):
        stated = headers.get("Content-Length", "")
        total = int(stated) if stated.isdecimal() else None
        return Span(0, total, total)
    if status != 206:
        raise FileError(f"{name}: it cannot be read (HTTP status {status})")
    found = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", "").strip())
    if not found:
        raise FileError(f"{name}: the server sent a part of it, and did not say which")
    return Span(int(found[1]), int(found[2]) + 1, None if found[3] == "*" else int(found[3]))


def peeked(body: Iterator[bytes], count: int) -> tuple[bytes, Iterator[bytes]]:
    """At least `count` bytes if there are so many, and the body with them put back."""
    head = b""
    while len(head) < count and (chunk := next(body, None)) is not None:
        head += chunk
    return head, chain([head], body)


def sniff_page(headers: Mapping[str, str], body: Iterator[bytes]) -> tuple[bool, Iterator[bytes]]:
    """Whether the answer is a web page, and its body as it was.

    The type alone does not tell, since some servers call everything HTML.
    """
    if "Content-Type" in headers and not has_page_type(headers):
        return False, body
    head, body = peeked(body, _PAGE_START_BYTES)
    is_piece = has_page_type(headers) and _PIECE_OF_A_PAGE.match(head)
    return bool(is_piece or _WHOLE_PAGE.match(head)), body


def page_error(name: str) -> DataError:
    return DataError(
        f"{name}: the server sent a web page, such as a login page, in place of the data. "
        "Give a direct link with its credentials, or download the file first"
    )


def positioned(position: int, chunks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    for chunk in chunks:
        yield position, chunk
        position += len(chunk)
