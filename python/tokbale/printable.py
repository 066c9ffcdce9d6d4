"""Keeps users' text, such as a file's name, from controlling a terminal or forging a line."""

import re

# Controls, surrogates, the separators of lines and paragraphs, and the controls of bidi text.
# The excerpts of a search are made inert in Rust, by the same rule.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def inert(text: str, keep: str = "") -> str:
    """`text` with whatever could control a terminal spelt out, but for the characters in `keep`."""
    if text.isprintable():
        return text
    for character in set(_CONTROLS.findall(text)).difference(keep):
        text = text.replace(character, character.encode("unicode_escape").decode())
    return text
