"""Which files of a folder or glob are data, wherever they are stored."""

import posixpath
import re
from collections.abc import Callable, Iterable

from tokbale.errors import ArgumentError, DataError
from tokbale.support.terminal import plural

Notify = Callable[[str], None]
# Gives the whole of a small file, by its path from the root.
Read = Callable[[str], bytes]

_METADATA = re.compile(
    r"(readme|licen[sc]e|citation)([_-][\w-]{1,8})?(\.(md|rst|txt|cff|bib))?"
    r"|(dataset_infos?|dataset_dict|state|metadata|croissant)\.json|_success|(_common)?_metadata|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)
_SPLITS = r"(train(?:ing)?|test(?:ing)?|eval|val(?:id(?:ation)?)?|dev)"
_SPLIT_WORD = re.compile(rf"(?<![a-z]){_SPLITS}(?![a-z])", re.IGNORECASE)
# By its extension, or by a split's name among its extensions, as in `wiki.train.raw`.
_DATA_FILE = re.compile(
    rf"\.(jsonl?|ndjson|parquet|arrow|csv|tsv|txt|raw|gz|zst|xz|bz2)$|\.{_SPLITS}(\.(?!py$)\w+)?$"
    rf"|(^|/){_SPLITS}$",
    re.IGNORECASE,
)


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def fixed_part(pattern: str) -> str:
    """The folders of `pattern` before the first with a wildcard, with their last slash."""
    return re.split(r"[^/]*[*?[]", pattern, maxsplit=1)[0]


def matcher(pattern: str) -> re.Pattern[str]:
    from fsspec.utils import glob_translate

    return re.compile(glob_translate(pattern))


def is_hidden(name: str) -> bool:
    return name.startswith(".")


def data_files(
    given: str, root: str, paths: Iterable[str], notify: Notify, read: Read | None = None
) -> list[str]:
    """The data among `paths`, sorted. They are relative to `root`, and `given` is the argument."""
    kept: list[str] = []
    passed: list[str] = []
    for path in sorted(paths):
        parts = path.split("/")
        is_data = not any(map(is_hidden, parts)) and not _METADATA.fullmatch(parts[-1])
        (kept if is_data else passed).append(path)
    if passed:
        names = ", ".join(passed[:4]) + ", ..." * (len(passed) > 4)
        notify(f"{given}: passing over {plural(len(passed), 'hidden or metadata file')}: {names}")
    if not kept:
        raise DataError(f"{given}: no data files found")
    _refuse_several_splits(given, root, kept)
    return kept


def _refuse_several_splits(given: str, root: str, paths: list[str]) -> None:
    examples: dict[str, tuple[str, re.Match[str]]] = {}
    unnamed = 0
    for path in filter(_DATA_FILE.search, paths):
        if found := [*_SPLIT_WORD.finditer(path)]:
            examples.setdefault(found[-1][0].lower()[:3], (path, found[-1]))
        unnamed += not found
    # Among other documents, a "dev" and a "test" are no sign of a data set.
    if len(examples) < 2 or ("tra" not in examples and unnamed):
        return
    path, word = examples.get("tra") or next(iter(examples.values()))
    folder, _, start = path[: word.start()].rpartition("/")
    ending = "*/**" if "/" in path[word.end() :] else "*"
    pattern = posixpath.join(root, folder, "*" * bool(start) + word[0] + ending)
    listed = " and ".join(path for path, _ in examples.values())
    raise ArgumentError(
        f"{given}: its files are named for several splits ({listed}), and test data must not slip "
        f"into train. Name one split, as in '{pattern}', and give another with --holdout"
    )
