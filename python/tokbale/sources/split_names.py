"""Tells files that are named for splits from those whose titles happen to hold such a word."""

import posixpath
import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from tokbale.errors import ArgumentError, warn
from tokbale.sources import file_kinds

_SPLITS = r"(train(?:ing)?|test(?:ing)?|eval(?:uation)?|val(?:id(?:ation)?)?|dev)"
_SPLIT_WORD = re.compile(rf"(?<![^\W\d_]){_SPLITS}(?![^\W\d_])", re.IGNORECASE)
# By its extension, or by a split's name among its extensions, as in `wiki.train.raw`.
_DATA_FILE = re.compile(
    r"\.(jsonl?|ndjson|parquet|arrow|feather|csv|tsv|txt|raw|wet|gz|zstd?|xz|bz2|lz4)$"
    rf"|\.{_SPLITS}(\.(?!py$)\w+)?$|(^|/){_SPLITS}$",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]+")
_SHARD_NUMBER = re.compile(r"\d+[-_]of[-_]\d+(-[0-9a-f]+)?")
# These add nothing to a split's name, as in `Training Set`.
_FILLERS = {"data", "dataset", "set", "split", "part", "shard", "chunk", "corpus", "text", "raw"}
_TITLE_WORDS = {"a", "an", "the", "of", "to", "and", "on", "in", "for", "with", "from", "at", "by"}


class _Mention(NamedTuple):
    """A split's word in the name of a file or folder."""

    word: str
    start: int
    # The name's other words, which the splits of one data set share.
    others: tuple[str, ...]
    reads_as_title: bool

    @property
    def split(self) -> str:
        return self.word.lower()[:3]


class _Example(NamedTuple):
    path: str
    mention: _Mention
    # Where in the path the name with the mention starts.
    offset: int


def check(given: str, root: str, paths: list[str]) -> None:
    """Refuses files that are named for several splits, and warns of those that may be."""
    everything = "/".join(paths).lower()
    if sum(word in everything for word in ("train", "test", "val", "eval", "dev")) < 2:
        return
    data_files = list(filter(_DATA_FILE.search, paths))
    mentions = [found for path in data_files if (found := _examples_in(path))]
    splits_with = defaultdict(set)
    for examples in mentions:
        for example in examples:
            splits_with[example.mention.others].add(example.mention.split)
    is_among_others = len(data_files) > 2 * len(mentions)

    certain: dict[str, _Example] = {}
    possible: dict[str, _Example] = {}
    named = 0
    for examples in mentions:
        sure = [each for each in examples if _is_certain(each, splits_with, is_among_others)]
        likely = sure or [each for each in examples if not each.mention.reads_as_title]
        # The innermost name counts, as in `train_data/test.jsonl`.
        if sure:
            certain.setdefault(sure[-1].mention.split, sure[-1])
        if likely:
            possible.setdefault(likely[-1].mention.split, likely[-1])
            named += 1

    if named == len(data_files):
        certain = {**possible, **certain}
    # Among other documents, a "dev" and a "test" are no sign of a data set.
    if len(certain) > 1 and ("tra" in certain or named == len(data_files)):
        raise ArgumentError(
            f"{given}: its files are named for several splits ({_listed(certain)}), and test data "
            f"must not slip into train. {_advice(root, certain)}"
        )
    if len(possible) > 1 and "tra" in possible:
        warn(
            f"{given}: some files may be named for splits ({_listed(possible)}), and all are "
            f"packed as one. If they are: {_advice(root, possible)}"
        )


def _examples_in(path: str) -> list[_Example]:
    if not _SPLIT_WORD.search(path):
        return []
    examples, offset = [], 0
    for name in path.split("/"):
        is_file = offset + len(name) == len(path)
        if mention := _mention_in(name, is_file):
            examples.append(_Example(path, mention, offset))
        offset += len(name) + 1
    return examples


@lru_cache(maxsize=1024)
def _mention_in(name: str, is_file: bool) -> _Mention | None:
    found = [*_SPLIT_WORD.finditer(name)]
    if not found:
        return None
    word = found[-1]
    before, after = name[: word.start()], name[word.end() :]
    if is_file:
        after = after.partition(".")[0]
    words = _WORD.findall(_SHARD_NUMBER.sub("", f"{before} {after}".lower()))
    others = tuple(each for each in words if each not in _FILLERS)
    has_spaces = " " in name and bool(others)
    # A lone letter may number a shard, as in `train_a`.
    reads_as_title = has_spaces or (others != ("a",) and not _TITLE_WORDS.isdisjoint(others))
    return _Mention(word[0], word.start(), others, reads_as_title)


def _is_certain(
    example: _Example, splits_with: dict[tuple[str, ...], set[str]], is_among_others: bool
) -> bool:
    path, mention, offset = example
    is_folder = "/" in path[offset:]
    is_records = file_kinds.holds_records(path)
    if is_among_others and mention.word.istitle() and not is_folder and not is_records:
        # An encyclopedia has a `Train.txt` and a `Test.txt`.
        return False
    if not mention.others:
        return True
    if len(splits_with[mention.others]) > 1 and not _TITLE_WORDS.issuperset(mention.others):
        return True
    if " " in path[offset:].partition("/")[0]:
        return False
    is_extension = path[offset + mention.start - 1] == "." and mention.start > 0
    if is_extension or (is_records and not path.lower().endswith(".json")):
        return True
    # A JSON file may be one document, and have its title for a name.
    return (is_folder or is_records) and not mention.reads_as_title


def _listed(examples: dict[str, _Example]) -> str:
    return " and ".join(sorted(example.path for example in examples.values()))


def _advice(root: str, examples: dict[str, _Example]) -> str:
    path, mention, offset = examples.get("tra") or next(iter(examples.values()))
    ending = "*/**" if "/" in path[offset:] else "*"
    pattern = posixpath.join(root, path[:offset], "*" * bool(mention.start) + mention.word + ending)
    return f"Name one split, as in '{pattern}', and give another with --holdout"
