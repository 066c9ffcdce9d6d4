"""JSONL less its near copies, by rensa's batch calls on shingles made in Python: OUT FILE..."""

import string
import sys
from itertools import islice

import orjson
from rensa import RMinHash, RMinHashLSH

BANDS, ROWS = 12, 9
# On bytes this is fast, and it leaves accents and CJK text as they are.
PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))


def shingles(line):
    words = orjson.loads(line)["text"].lower().encode().translate(PUNCTUATION).split()
    return list(map(b" ".join, zip(*(words[at:] for at in range(5)), strict=False))) or [line]


out, *paths = sys.argv[1:]
index, count = RMinHashLSH(0.75, BANDS * ROWS, BANDS), 0
with open(out, "wb") as kept:
    for path in paths:
        with open(path, "rb") as file:
            while lines := list(islice(file, 64)):
                sketches = RMinHash.from_token_sets(list(map(shingles, lines)), BANDS * ROWS, 0)
                for line, sketch in zip(lines, sketches, strict=True):
                    if not index.query(sketch):
                        kept.write(line)
                    index.insert(count, sketch)
                    count += 1
