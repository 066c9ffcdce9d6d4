"""Keeps users' text, such as a file's name, from steering a terminal or forging a line."""

import unicodedata

_BIDI_CONTROLS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def inert(text: str, keep: str = "") -> str:
    """`text` with whatever could steer a terminal spelled out, but for the characters in `keep`."""
    if text.isprintable():
        return text
    return "".join(
        character.encode("unicode_escape").decode()
        if character not in keep
        and (
            unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
            or character in _BIDI_CONTROLS
        )
        else character
        for character in text
    )
