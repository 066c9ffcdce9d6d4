"""Downloads through huggingface_hub's own HTTP client, which has a user's settings.

That client is a `requests` session before huggingface_hub 1.0, and an `httpx` client since.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from huggingface_hub import get_session
from huggingface_hub.utils import hf_raise_for_status  # type: ignore[attr-defined]

# `requests` loses the chunk in which a download breaks.
_CHUNK_BYTES = 1 << 14


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    # The URL that a redirect led to.
    redirected_to: str | None
    # With any `Content-Encoding` undone.
    body: Iterator[bytes]


@contextmanager
def get(url: str, headers: Mapping[str, str], patience: float) -> Iterator[Answer]:
    """Follows redirects. It raises for a status of 400 or more, or `patience` silent seconds."""
    client: Any = get_session()
    is_httpx = hasattr(client, "build_request")
    if is_httpx:
        _make_safe_to_fork(client)
        sent = client.stream("GET", url, headers=headers, timeout=patience, follow_redirects=True)
    else:
        sent = client.get(url, headers=headers, timeout=patience, stream=True)
        # urllib3 1 would take a body that is cut short for the whole.
        sent.raw.enforce_content_length = True
    with sent as response:
        hf_raise_for_status(response)
        body = response.iter_bytes() if is_httpx else response.iter_content(_CHUNK_BYTES)
        redirected_to = str(response.url) if response.history else None
        yield Answer(response.status_code, response.headers, redirected_to, body)


def _make_safe_to_fork(client: Any) -> None:
    """The library closes it in a forked child. That takes a lock, and hangs if a thread that was
    making a request held it. So only this process gets to close it.
    """
    if "close" not in vars(client):
        close, process = client.close, os.getpid()
        client.close = lambda: close() if os.getpid() == process else None
