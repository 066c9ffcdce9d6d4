"""Which files of a folder or glob are data, wherever they are stored."""

import re
from collections.abc import Iterable

from tokbale.errors import DataError, warn
from tokbale.format import names
from tokbale.sources.folders import jobs, leftovers, packed, saved, split_names, tables
from tokbale.sources.folders.tree import NamesIn as NamesIn
from tokbale.sources.folders.tree import Read as Read
from tokbale.sources.folders.tree import Tree, split
from tokbale.support.files import is_glob
from tokbale.support.terminal import Notify, some


def fixed_part(pattern: str) -> str:
    """The folders of `pattern` before the first with a wildcard, with their last slash."""
    return re.split(r"[^/]*[*?[]", pattern, maxsplit=1)[0]


def matcher(pattern: str) -> re.Pattern[str]:
    from fsspec.utils import glob_translate

    return re.compile(glob_translate(pattern))


def data_files(
    given: str,
    root: str,
    paths: Iterable[str],
    notify: Notify,
    read: Read | None = None,
    names_in: NamesIn | None = None,
    *,
    is_one_split: bool = False,
) -> list[str]:
    """The data among `paths`, in order. They are relative to `root`, and `given` is the argument.

    `read` and `names_in` show what a glob did not match, such as a table's log. Without them the
    rules go by `paths` alone. `is_one_split` vouches that no splits will be mixed up.
    """
    tree = Tree(root, paths, not is_glob(given), read, names_in)
    if table := tables.find(tree):
        raise DataError(table.problem())
    unfinished = _pass_over_unfinished_downloads(tree)
    data_sets = pass_over_by_neighbours(tree)

    passed = [
        f"{reason.of(len(found))}: {some(sorted(found))}" for reason, found in tree.passed.items()
    ]
    if not tree.kept():
        others = f", only {'; '.join(passed)}. A file that is named by itself is always read"
        raise DataError(f"{given}: no data files found{others if passed else ''}")
    for each in passed:
        notify(f"{given}: passing over {each}")
    if not is_one_split:
        split_names.check(given, root, tree.kept())
        for doubt in data_sets.doubts():
            warn(doubt)
    if unfinished:
        warn(f"{given}: data may be missing, since these are unfinished: {some(unfinished)}")
    return data_sets.in_order(tree.kept())


def pass_over_by_neighbours(tree: Tree) -> saved.SavedDataSets:
    """Applies the rules that a file's own name cannot settle."""
    jobs.pass_over_leftovers(tree)
    data_sets = saved.SavedDataSets(tree)
    packed.pass_over_trained_tokenizers(tree)
    packed.pass_over_tokens(tree)
    return data_sets


def why_not_data(path: str) -> str | None:
    """What a folder or glob would pass over this file as, so far as its name tells.

    It takes a source's whole name, in which a hidden folder may lie above the one that was given.
    So it tells nothing of hidden and metadata files.
    """
    *folders, name = path.replace("\\", "/").split("/")
    reasons = [*map(leftovers.folder_reason, folders), leftovers.file_reason(name)]
    if saved.CACHE_FILE.fullmatch(name):
        reasons.append(leftovers.CACHE)
    if names.is_shard_file(name):
        reasons.append(packed.BALE)
    return next((str(each) for each in reasons if each and each != leftovers.METADATA), None)


def _pass_over_unfinished_downloads(tree: Tree) -> list[str]:
    """Gives the downloads that have no finished file beside them."""
    downloads = sorted(tree.passed.get(leftovers.DOWNLOAD, ()))
    if not downloads:
        return []
    # aria2 writes under the final name, and keeps its own file there until it is done.
    written_in_place = {path.removesuffix(".aria2") for path in downloads}
    tree.pass_over(written_in_place.intersection(tree.kept()), leftovers.DOWNLOAD)

    def is_finished(download: str) -> bool:
        folder, name = split(leftovers.finished_name(download))
        # Firefox keeps an empty file under the final name.
        return name in tree.names_in(folder) and not download.endswith((".aria2", ".part"))

    return [path for path in downloads if not is_finished(path)]
