"""Keeps credentials out of manifests and messages."""

import re

# Azure names the container where others have the user.
_NOT_AZURE = r"(?<!abfs://)(?<!abfss://)(?<!az://)"
# `me:123/x@` is spelt like a host, a port and a path. It is taken for a user and password in a
# store that has no ports, or where what follows it looks like a host and `me` does not.
_HOST = r"(?:[\w.-]+\.[A-Za-z]{2,}/|\d+(?:\.\d+){3}/|[\w.-]+:\d+/)"
_PASSWORD_LIKE_PORT = re.compile(
    r"(?:(?<=s3://)|(?<=gs://))[^/\s:]+:\d*/\S*@"
    rf"|(?<=://)(?!localhost:)[\w-]+:\d*/[^/\s]*@(?={_HOST})"
)


def _without_credentials(text: str, space: str, quote: str, user_start: str = "") -> str:
    """A character of the class `space` ends a URL, and one of `quote` ends its path."""
    rest, in_path = f"[^{space}]*", f"{space}{quote}"
    # A password may hold a slash. What follows a colon is a port only if it is all digits, and two
    # colons chain URLs.
    user = rf"(?<=://){user_start}([^/{space}]*|[^/{space}:\[]+:(?!\d*/|:){rest})@"
    web_query = rf"(?i)(https?://[^{in_path}?#]*)[?#]{rest}"
    # Outside the web a `?` is a glob's wildcard, unless a parameter follows it.
    other_query = rf"(://[^{in_path}]*?)\?[\w%&-]+={rest}"
    text = re.sub(user, "", text)
    return re.sub(other_query, r"\1", re.sub(web_query, r"\1", text))


def redacted(text: str) -> str:
    """`text` without the user, password and query of any URL in it."""
    return _without_credentials(_PASSWORD_LIKE_PORT.sub("", text), space=r"\s", quote="'\"")


def redacted_url(url: str) -> str:
    """As `redacted`, where all of the text is the URL."""
    return redacted_working_url(_PASSWORD_LIKE_PORT.sub("", url))


def redacted_working_url(url: str) -> str:
    """For a URL that has answered, and so has a true port. What is left names the same place."""
    return _without_credentials(url, space=r"\x00", quote="", user_start=_NOT_AZURE)


def first_line(error: BaseException) -> str:
    """The first line of a library's message, without any credential that it quotes."""
    text = re.sub(r"Bearer [^'\"]+", "Bearer …", redacted(str(error)))
    # `requests` quotes a URL without its start, and a redirect's query is a signature.
    text = re.sub(r"(with url: [^\s?]*)\?\S*", r"\1", text)
    return text.strip().partition("\n")[0] or type(error).__name__
