"""Words, shingles and bands as docs/format.md gives them, slowly."""

import math
import re
import unicodedata
from functools import cache, reduce

import numpy as np
from reference import MASK, derive

BANDS, SHINGLE_WORDS = 12, 5

ACCENT_BLOCKS = re.compile(
    r"[\u0300-\u077f\u0870-\u08ff\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u309a\ufb1e-\ufe2f]"
)
APOSTROPHE_OR_TATWEEL = re.compile(r"['\u02bc\u2018\u2019\u0640]")
DEFAULT_IGNORABLE = re.compile(
    r"[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    r"\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    r"\U000e0000-\U000e0fff]"
)
UNSPACED_BLOCKS = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1100-\u115f\u1780-\u17ff\u3000-\ua4cf\uf900-\ufaff"
    r"\U0001aff0-\U0001b2ff\U00020000-\U0003ffff]"
)


def kind_of(part):
    """`s` for a sign, `a` for a word alone, `l` for a letter, a space, or nothing if ignored."""
    category = unicodedata.category(part)[0]
    is_accent = category == "M" and ACCENT_BLOCKS.match(part)
    if is_accent or APOSTROPHE_OR_TATWEEL.match(part) or DEFAULT_IGNORABLE.match(part):
        return ""
    if category == "M" or "\u1160" <= part <= "\u11ff":
        return "s"
    if category not in "LN":
        return " "
    return "a" if UNSPACED_BLOCKS.match(part) else "l"


@cache
def respelt(character):
    """What is left of a character, and the kind of each part of that."""
    if unicodedata.category(character) == "Cn":
        return " ", " "
    kept = "".join(filter(kind_of, unicodedata.normalize("NFKD", character)))
    folded = kept.casefold().replace("ı", "i")
    return folded, "".join(map(kind_of, folded))


def words(text):
    letters = "".join(respelt(character)[0] for character in text)
    kinds = "".join(respelt(character)[1] for character in text)
    return [letters[word.start() : word.end()] for word in re.finditer("as*|[ls]+", kinds)]


def shingles(text):
    found = words(text)
    return {tuple(found[at : at + SHINGLE_WORDS]) for at in range(len(found) - SHINGLE_WORDS + 1)}


def jaccard(left, right):
    left, right = shingles(left), shingles(right)
    return len(left & right) / len(left | right)


@cache
def word_hash(word):
    value, content = 0, word.encode()
    for at in range(0, len(content), 16):
        high, low = divmod(int.from_bytes(content[at : at + 16], "little"), 2**64)
        product = (low ^ value ^ 0x9E3779B97F4A7C15) * (high ^ 0xBF58476D1CE4E5B9)
        value = (product ^ product >> 64) & MASK
    return value


def shingle_hash(shingle):
    total = 0
    for word in shingle:
        total = ((total << 13 | total >> 51) + word_hash(word)) & MASK
    return derive(total, 0)


def band_rows(similarity):
    return round(math.log(BANDS) / -math.log(similarity))


def bands(text, similarity=0.75):
    """No keys for a text that has no shingle."""
    hashes = np.array([shingle_hash(shingle) for shingle in shingles(text)], np.uint64)
    if not len(hashes):
        return []
    rows = range(BANDS * band_rows(similarity))
    multipliers = np.array([[derive(0, row) % 2**32 | 1] for row in rows], np.uint64)
    least = ((hashes * multipliers + (hashes >> 32)) % 2**32).min(axis=1)
    by_band = least.reshape(BANDS, -1).tolist()
    return [reduce(derive, values, band << 32) | 1 for band, values in enumerate(by_band)]


def reasons(texts, similarity=0.75):
    """For each text, why `near_dedup` drops it, or None."""
    seen_texts, seen_keys = set(), set()
    for text in texts:
        collapsed, keys = " ".join(text.split()), bands(text, similarity)
        if collapsed in seen_texts:
            yield "duplicate"
        else:
            yield None if seen_keys.isdisjoint(keys) else "near_duplicate"
        seen_texts.add(collapsed)
        seen_keys.update(keys)
