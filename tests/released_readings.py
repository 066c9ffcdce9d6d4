"""Bales that the first release packed from inputs that are now read differently, or just the same.

`python tests/released_readings.py FOLDER`, with that release installed, writes them.
"""

import io
import os
import shutil
import sys
import warnings
from pathlib import Path

import tokbale

TOKENIZER = Path(__file__).resolve().parent / "fixtures/bale-v1/tokenizer.json"
SKIP = {"on_error": "skip"}
GOOD = '{"text": "good", "n": 1, "lang": "en"}\n'
WET = "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 4\r\n\r\npage\r\n\r\n"


def _repetitive_parquet():
    import pyarrow as pa
    from pyarrow import parquet

    out = io.BytesIO()
    texts = [None if row % 7 == 0 else f"text {row % 5} " * (row % 5) * 40 for row in range(9000)]
    table = pa.table({"text": texts, "n": [row // 3 for row in range(9000)]})
    parquet.write_table(table, out, row_group_size=8500, compression="zstd")
    return out.getvalue()


# For each: its files, `pack`'s options, and why it is not up to date, if it is not.
CASES = {
    "compound": ({"a.jsonl": GOOD}, {"where": "lang!=de and n>5"}, "as a single comparison"),
    "partition": (
        {"a.jsonl": GOOD, "lang=en/b.jsonl": '"more"\n'},
        {"where": "lang=en"},
        "dropped 1 record by --where where there are now 0",
    ),
    "recased": (
        {"a.jsonl": '{"text": "a", "über": 1}\n{"text": "b", "ÜBER": 1}\n'},
        {"where": "über=1"},
        "dropped 1 record by --where",
    ),
    "wet": ({"a.wet.txt": WET}, {}, "read the WET file .*a.wet.txt as plain text"),
    "tsv": ({"a.tsv": 'text\n"one\ntwo"\n'}, {}, "found 0 records to be bad where there are now 1"),
    "wrapped": (
        {"a.json": '{"data": {"text": "a"}}', "b.json": '{"data": [{"text": "b"}]}'},
        {"field": "data.text", **SKIP},
        "found 1 record to be bad where there are now 0",
    ),
    "checksums": ({"a.jsonl": GOOD, "SHA256SUMS": "0  a.jsonl\n"}, {}, "SHA256SUMS.*a checksum"),
    "lone": ({"a.jsonl": GOOD}, {"where": "lang!=War and Peace"}, None),
    "own-field": (
        {"lang=en/a.jsonl": GOOD + GOOD.replace('"en"', '"de"')},
        {"where": "lang=en"},
        None,
    ),
    "code": ({"a.py": "pass", "b.tsv": 'text\n"one"\n', "c.jsonl": GOOD + "{\n"}, SKIP, None),
    "limited": ({"a.md": "a<>b<>c\nd<>e\n<>f"}, {"separator": "<>", "max_docs": 2}, None),
    "parquet": ({"a.parquet": _repetitive_parquet}, {"where": "n=2900"}, None),
}


def write_fixtures():
    # A manifest names its tokenizer, and must not hold a path of this machine.
    tokenizer = shutil.copy(TOKENIZER, ".")
    for name, (files, options, _) in CASES.items():
        for path, content in files.items():
            path = Path(name, "data", path)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content() if callable(content) else content.encode())
        tokbale.pack(f"{name}/data", f"{name}/bale", tokenizer=tokenizer, quiet=True, **options)
        # One copy serves them all.
        Path(name, "bale/tokenizer.json").unlink()
    os.remove(tokenizer)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.makedirs(sys.argv[1])
    os.chdir(sys.argv[1])
    write_fixtures()
