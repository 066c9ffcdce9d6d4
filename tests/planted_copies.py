"""Copies of texts at a chosen Jaccard similarity, and which of them a pack drops."""

import re
import tempfile
from collections import Counter
from pathlib import Path

from likeness_reference import SHINGLE_WORDS, jaccard, shingles, words
from support import pack, write_jsonl

# Every script of the tests from here on has a word in each character, and may be wrapped anywhere.
FIRST_UNSPACED = "\u3040"


def unrelated(texts, least_words=20):
    """The texts that have little in common with any before them."""
    owners, kept = {}, []
    for text in texts:
        own = shingles(text)
        overlaps = Counter(owner for shingle in own for owner in owners.get(shingle, ()))
        if len(own) >= least_words and max(overlaps.values(), default=0) <= len(own) / 20:
            for shingle in own:
                owners.setdefault(shingle, []).append(len(kept))
            kept.append(text)
    return kept


def rewrapped(text, chance):
    """With other line ends, wherever it has a space or needs none."""
    width = chance.randrange(20, 80)
    line = rf"(.{{{width}}}.*?(?: |[{FIRST_UNSPACED}-\ud7a3]))"
    return re.sub(line, "\\1\n  ", " ".join(text.split()))


def recased(text, chance):
    return chance.choice([str.upper, str.lower, str.title])(text)


def with_header(text, chance):
    return f"Posted #{chance.getrandbits(32):x}\n\n{text}"


def with_typos(text, count, chance):
    """Replaces a letter in each of so many words."""
    first_letters = re.finditer(rf"(?<![a-z0-9])[a-z]|[{FIRST_UNSPACED}-\ud7a3]", text, re.I)
    places, letters = [letter.start() for letter in first_letters], list(text)
    for at in chance.sample(places, min(count, len(places))):
        is_unspaced = text[at] >= FIRST_UNSPACED
        letters[at] = chr(chance.randrange(*(0x4E00, 0x9FA6) if is_unspaced else (0x61, 0x7B)))
    return "".join(letters)


def planted_copy(text, aim, chance):
    """A copy whose similarity is near `aim`, and that similarity exactly."""
    spared_shingles = 2 * aim / (1 + aim)
    typos = len(words(text)) * (1 - spared_shingles ** (1 / SHINGLE_WORDS))
    copy = with_typos(text, int(typos + chance.random()), chance)
    for change in (with_header, recased, rewrapped):
        if chance.random() < 0.5:
            copy = change(copy, chance)
    return copy, jaccard(text, copy)


def packed_numbers(texts, **options):
    """The numbers of the texts that a pack with `near_dedup` keeps, and its counts of the rest."""
    with tempfile.TemporaryDirectory() as folder:
        records = ({"text": text, "number": number} for number, text in enumerate(texts))
        source = write_jsonl(Path(folder, "texts.jsonl"), records)
        bale = pack(source, Path(folder, "bale"), near_dedup=True, keep=["number"], **options)
        return bale["train"].column("number").tolist(), bale.info()["dropped"]


def dropped_copies(originals, copies, **options):
    """Whether each copy is dropped. With one copy of each original, it has no other to match."""
    kept = set(packed_numbers([*originals, *copies], **options)[0])
    return [len(originals) + number not in kept for number in range(len(copies))]


def outcomes(originals, aim, chance, **options):
    """For a copy of each original, its similarity and whether it is dropped."""
    copies, similarities = zip(
        *(planted_copy(text, aim, chance) for text in originals), strict=True
    )
    return list(zip(similarities, dropped_copies(originals, copies, **options), strict=True))
