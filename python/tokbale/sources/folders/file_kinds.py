"""What a file's name suggests that it holds. This words warnings, and decides no reading."""

import re

COMPRESSIONS = (".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2", ".lz4")
_RECORDS = {
    *("jsonl", "ndjson", "jsonlines", "jl", "json"),
    *("parquet", "arrow", "feather", "csv", "tsv", "tab", "wet"),
}
_DIGIT = re.compile(r"\d")


def _extension(name: str) -> str | None:
    """The last extension that is neither a number nor a compression's, in lower case."""
    stem, dot, last = name.lower().rpartition(".")
    while dot and (last.isdigit() or dot + last in COMPRESSIONS):
        stem, dot, last = stem.rpartition(".")
    return last if dot else None


def holds_records(path: str) -> bool:
    return _extension(path.rpartition("/")[2]) in _RECORDS


def holds_text(path: str) -> bool:
    """A shard such as `part-00000` may hold either."""
    name = path.rpartition("/")[2]
    extension = _extension(name)
    if extension is None:
        return "." not in name and not _DIGIT.search(name)
    return extension not in _RECORDS
