"""Tells files that are named for splits from those whose titles happen to hold such a word."""

import posixpath
import re
from collections import Counter, defaultdict
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from tokbale.errors import ArgumentError, warn
from tokbale.sources.folders import file_kinds

_SPLITS = r"(train(?:ing)?|test(?:ing)?|eval(?:uation)?|val(?:id(?:ation)?)?|dev)"
_SPLIT_WORD = re.compile(rf"(?<![^\W\d_]){_SPLITS}(?![^\W\d_])", re.IGNORECASE)
# By its extension, as a job's part, or by a split's name among its extensions: `wiki.train.raw`.
_DATA_FILE = re.compile(
    r"\.(txt|raw|gz|zstd?|xz|bz2|lz4)$|(^|/)part-[\d-]+$"
    rf"|\.{_SPLITS}(\.(?!py$)\w+)?$|(^|/){_SPLITS}$",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]+")
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_SHARD_NUMBER = re.compile(r"\d+[-_]of[-_]\d+(-[0-9a-f]+)?")
# These add nothing to a split's name, as in `Training Set`.
_FILLERS = {"data", "dataset", "set", "split", "part", "shard", "chunk", "corpus", "text", "raw"}
_ARTICLES = {"a", "an", "the"}
# Words such as "for" and "on" are as common in the names of splits as in titles.
_TITLE_WORDS = {*_ARTICLES, "of", "to", "and"}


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
    everything = "\0".join(paths)
    lowered = everything.lower()
    if sum(word in lowered for word in ("train", "test", "val", "eval", "dev")) < 2:
        return
    # Shards differ only in their numbers, so the first of each shape stands for all.
    shapes = everything.translate(_DIGITS_TO_ZERO).split("\0")
    firsts = dict(zip(reversed(shapes), reversed(paths), strict=True))
    counts = {firsts[shape]: count for shape, count in Counter(shapes).items()}
    data_files = list(filter(_is_data_file, counts))
    if all(_SPLIT_WORD.search(path) and not path.endswith(".py") for path in counts):
        # With nothing beside them, `train.en` and `test.en` are data too.
        data_files = list(counts)
    mentions = [found for path in data_files if (found := _examples_in(path))]
    mentioning = sum(counts[examples[0].path] for examples in mentions)
    is_among_others = sum(counts[path] for path in data_files) > 2 * mentioning
    certain, possible = _by_certainty(mentions, is_among_others)
    are_all_named = len(certain) + len(possible) == len(data_files)
    splits = _one_of_each_split(certain + possible if are_all_named else certain)
    # Among other documents, a "dev" and a "test" are no sign of a data set.
    if len(splits) > 1 and ("tra" in splits or are_all_named):
        raise ArgumentError(
            f"{given}: its files are named for several splits ({_listed(splits)}), and test data "
            f"must not slip into train. {_advice(root, splits, paths)}"
        )
    splits = _one_of_each_split(certain + possible)
    if len(splits) > 1 and "tra" in splits:
        warn(
            f"{given}: some files may be named for splits ({_listed(splits)}), and all are "
            f"packed as one. Is that wrong? {_advice(root, splits, paths)}"
        )


class Named(NamedTuple):
    split: str
    # Whether the name says nothing else.
    is_bare: bool


def named_in(path: str) -> Named | None:
    """The split that the file, or a folder above it, is named for."""
    mentions = [each.mention for each in _examples_in(path) if not each.mention.reads_as_title]
    if not mentions:
        return None
    # `validation/train-0.parquet` is no training data.
    bare = sorted((it for it in mentions if not it.others), key=lambda it: it.split == "tra")
    mention = bare[0] if bare else mentions[-1]
    return Named({"tra": "train", "tes": "test"}.get(mention.split, "validation"), bool(bare))


def _is_data_file(path: str) -> bool:
    return file_kinds.holds_records(path) or bool(_DATA_FILE.search(path))


def _by_certainty(
    mentions: list[list[_Example]], is_among_others: bool
) -> tuple[list[_Example], list[_Example]]:
    """Of each file's mentions, the innermost that is certain, or else that is possible."""
    splits_with: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for examples in mentions:
        for example in examples:
            splits_with[example.mention.others].add(example.mention.split)
    certain, doubtful = [], []
    for examples in mentions:
        if sure := [each for each in examples if _is_certain(each, splits_with, is_among_others)]:
            certain.append(sure[-1])
        else:
            doubtful.append(examples)
    possible = []
    for examples in doubtful:
        # Beside a real split, even `Test with answers.txt` may be one.
        if likely := [each for each in examples if certain or not each.mention.reads_as_title]:
            possible.append(likely[-1])
    return certain, possible


def _one_of_each_split(examples: list[_Example]) -> dict[str, _Example]:
    first: dict[str, _Example] = {}
    for example in examples:
        first.setdefault(example.mention.split, example)
    return first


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
    return _Mention(word[0], word.start(), others, _reads_as_title(name, word, words))


def _reads_as_title(name: str, word: re.Match[str], others: list[str]) -> bool:
    """As do `Night Train` and `a-test-of-nerve`, but not `wiki test` or `My Train Split`."""
    if not _TITLE_WORDS.isdisjoint(others):
        return " " in name or word.start() > 0 or word[0].istitle()
    return " " in name and not name.islower() and bool(others) and _FILLERS.isdisjoint(others)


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
    if len(splits_with[mention.others]) > 1 and not _ARTICLES.issuperset(mention.others):
        return True
    if mention.reads_as_title and " " in path[offset:].partition("/")[0]:
        return False
    is_extension = path[offset + mention.start - 1] == "." and mention.start > 0
    if is_extension or (is_records and not path.lower().endswith(".json")):
        return True
    # A JSON file may be one document, and have its title for a name.
    return (is_folder or is_records) and not mention.reads_as_title


def _listed(examples: dict[str, _Example]) -> str:
    return " and ".join(sorted(example.path for example in examples.values()))


def _advice(root: str, examples: dict[str, _Example], paths: list[str]) -> str:
    path, mention, offset = examples.get("tra") or next(iter(examples.values()))
    before = path[offset : offset + mention.start]
    name = "*" * bool(before) + mention.word + "*"
    if mention.word in before:
        # `*train*` would match `pretrain-test` too.
        name = f"*{before[-1]}{mention.word}*"
    depth = path[:offset].count("/")
    alike = [parts for each in paths if len(parts := each.split("/")) > depth]
    folders = zip(
        *(parts[:depth] for parts in alike if fnmatchcase(parts[depth], name)), strict=True
    )
    way = [names[0] if len(set(names)) == 1 else "*" for names in folders]
    pattern = posixpath.join(root, *way, name) + "/**" * ("/" in path[offset:])
    return f"Name one split, as in '{pattern}', and give another with --holdout"
