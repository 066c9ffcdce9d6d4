"""Warns of sources that are read as they were named, though that may not be what was meant."""

import os
from collections.abc import Sequence

from tokbale.errors import warn
from tokbale.sources import file_kinds, listing, tables
from tokbale.sources.base import LocalFile, Source
from tokbale.sources.tree import Tree, by_folder
from tokbale.support.terminal import plural


def warn_of_text_beside_records(given: str, names: Sequence[str]) -> None:
    """`names` are all that one folder or glob gave."""
    records = next(filter(file_kinds.holds_records, names), None)
    texts = list(filter(file_kinds.holds_text, names)) if records else []
    if texts:
        warn(
            f"{given}: beside files of records, such as {records}, it has "
            f"{plural(len(texts), 'text file')} that will be packed too: {listing.some(texts)}. "
            "Choose the data with a glob, or give the two kinds as separate sources"
        )


def warn_of_repeats(sources: Sequence[Source]) -> None:
    """A holdout's documents are dropped from the main sources, so a file may be in both."""
    main = [source for source in sources if source.holdout is None]
    held_out = [source for source in sources if source.holdout is not None]
    for group in (held_out, main):
        if repeats := _repeats(group):
            warn(
                f"{plural(len(repeats), 'file')} will be read more than once: "
                f"{listing.some(repeats)}. Give each file once, or drop the copies with --dedup"
            )
        if pairs := _archive_pairs(group):
            warn(
                f"{plural(len(pairs), 'file')} will be read along with what seems a compressed "
                f"copy: {listing.some(pairs)}. Choose one of each with a glob, or drop the copies "
                "with --dedup"
            )


def _repeats(sources: Sequence[Source]) -> list[str]:
    first_with: dict[object, Source] = {}
    repeats = []
    for source in sources:
        if source.stamp is None or source.size == 0:
            continue
        # Links to a local file share its stamp. On the Hub, so do files that are merely equal.
        key = source.stamp if isinstance(source, LocalFile) else (source.name, source.stamp)
        first = first_with.setdefault(key, source)
        if first is source:
            continue
        if first.name == source.name:
            repeats.append(source.name)
        else:
            repeats.append(f"{source.name} (which is {first.name})")
    return list(dict.fromkeys(repeats))


def _archive_pairs(sources: Sequence[Source]) -> list[str]:
    archives = [each.name for each in sources if each.name.endswith(file_kinds.COMPRESSIONS)]
    if not archives:
        return []
    first_named = {source.name.removeprefix("./"): source.name for source in sources}
    pairs = []
    for archive in archives:
        other = first_named.setdefault(archive.removeprefix("./").rpartition(".")[0], archive)
        if other != archive:
            pairs.append(f"{other} and {archive}")
    return list(dict.fromkeys(pairs))


def warn_of_shell_globs(paths: Sequence[str]) -> None:
    """`paths` are the local files and folders that were named one by one.

    A shell turns `out/*` into such names, so the rules for a glob never see them.
    """
    for folder, names in by_folder(path.replace(os.sep, "/").rstrip("/") for path in paths).items():
        if len(names) > 1:
            _warn_of_shell_glob(folder, names)


def _warn_of_shell_glob(folder: str, names: list[str]) -> None:
    def names_in(path: str) -> list[str]:
        return os.listdir(os.path.join(folder, path) or os.curdir)

    try:
        present = names_in("")
    except OSError:
        return
    endings = tuple({os.path.splitext(name)[1] for name in names})
    visible = {name for name in present if name.endswith(endings) and not name.startswith(".")}
    if not visible <= set(names):
        # These were picked.
        return
    named = [name + "/" * os.path.isdir(folder + name) for name in names]
    if table := tables.find(Tree(folder, named, is_whole=False, read=None, names_in=names_in)):
        warn(f"all the files named are packed, but {table.problem()}")
        return
    reasons = {folder + name: why for name in named if (why := listing.why_not_data(name))}
    # An empty marker such as `_SUCCESS` adds no document.
    odd = [f"{path} ({why})" for path, why in reasons.items() if not _is_empty_file(path)]
    if odd and len(reasons) < len(names):
        warn(
            f"whatever is named is packed, and so will these be: {listing.some(odd)}. To pass "
            "over them, name their folder, or put the glob in quotes"
        )


def _is_empty_file(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) == 0
