"""Keeps credentials out of manifests and messages."""

import re

# A password may hold a slash. What follows a colon is a port only if it is all digits.
_USER = re.compile(r"(?<=://)([^/\s]*|[^/\s:\[]+:(?!\d*/)\S*)@")
_WEB_QUERY = re.compile(r"(https?://[^\s?#'\"]*)[?#]\S*", re.IGNORECASE)
# Outside the web a `?` is a glob's wildcard, unless a parameter follows it.
_OTHER_QUERY = re.compile(r"(://[^\s'\"]*?)\?[\w%&-]+=\S*")


def redacted(text: str) -> str:
    """`text` without the user, password and query of any URL in it."""
    text = _USER.sub("", text)
    return _OTHER_QUERY.sub(r"\1", _WEB_QUERY.sub(r"\1", text))


def first_line(error: BaseException) -> str:
    """Of a library's message, which may quote a URL."""
    return redacted(str(error)).strip().partition("\n")[0] or type(error).__name__
