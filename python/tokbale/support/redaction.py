"""Keeps credentials out of manifests and messages."""

import re


def redacted(text: str) -> str:
    """`text` without the user, password and query of any URL in it."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(://[^\s?#'\"]*)[?#]\S*", r"\1", text)
