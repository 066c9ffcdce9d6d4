"""Warns of sources that are read as they were named, though that may not be what was meant."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from tokbale.errors import DataError, warn
from tokbale.sources import listing, on_disk
from tokbale.sources.base import LocalFile, Source
from tokbale.sources.folders import file_kinds, leftovers, tables
from tokbale.sources.folders.tree import Tree, by_folder, parent, split
from tokbale.support.files import with_slashes
from tokbale.support.terminal import plural, some


def warn_of_text_beside_records(given: str, names: Sequence[str]) -> None:
    """`names` are all that one folder or glob gave."""
    records = next(filter(file_kinds.holds_records, names), None)
    texts = list(filter(file_kinds.holds_text, names)) if records else []
    if texts:
        warn(
            f"{given}: beside files of records, such as {records}, it has "
            f"{plural(len(texts), 'text file')} that will be packed too: {some(texts)}. "
            "Choose the data with a glob, or give the two kinds as separate sources"
        )


def warn_of_repeats(sources: Sequence[Source]) -> None:
    """A holdout's documents are dropped from the main sources, so a file may be in both."""
    main = [source for source in sources if source.holdout is None]
    held_out = [source for source in sources if source.holdout is not None]
    for group in (held_out, main):
        if repeats := repeated(group):
            warn(
                f"{plural(len(repeats), 'file')} will be read more than once: "
                f"{some(repeats)}. Give each file once, or drop the copies with --dedup"
            )
        if pairs := _archive_pairs(group):
            warn(
                f"{plural(len(pairs), 'file')} will be read along with what seems a compressed "
                f"copy: {some(pairs)}. Choose one of each with a glob, or drop the copies "
                "with --dedup"
            )


def repeated(sources: Sequence[Source]) -> list[str]:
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
    if len(paths) < 2:
        return
    whole = [with_slashes(os.path.abspath(path)) for path in paths]
    matched = [
        folder + name + "/" * os.path.isdir(folder + name)
        for folder, names in by_folder(whole).items()
        if _are_all_of_their_kind(folder, names)
        for name in names
    ]
    if len(matched) < 2:
        return
    # It is empty if they lie on several drives.
    root, _ = split(matched[0].rstrip("/"))
    while not all(each.rstrip("/").startswith(root) for each in matched):
        root = parent(root)
    below = [path.removeprefix(root) for path in matched]
    shown_root = root
    if not os.path.isabs(paths[0]):
        # No relative path leads to another drive.
        with suppress(ValueError):
            shown_root = with_slashes(os.path.relpath(root)) + "/"
    read, names_in = partial(on_disk.read, root), partial(on_disk.names_in, root)
    tree = Tree(shown_root, below, is_whole=False, read=read, names_in=names_in)
    if table := tables.find(tree):
        warn(f"all the files named are packed, but {table.problem()}")
        return
    # What is named is read, whatever is wrong with the files around it.
    with suppress(DataError):
        listing.pass_over_by_neighbours(tree)
    odd = [
        f"{tree.shown(path)} ({reason})"
        for reason, passed in tree.passed.items()
        for path in sorted(passed)
        # An empty marker such as `_SUCCESS` adds no document.
        if reason != leftovers.METADATA and not _is_empty_file(root + path)
    ]
    if odd and tree.kept():
        warn(
            f"whatever is named is packed, and so will these be: {some(odd)}. To pass "
            "over them, name their folder, or put the glob in quotes"
        )


def _are_all_of_their_kind(folder: str, names: list[str]) -> bool:
    """As a glob's matches are. Otherwise they were picked."""
    endings = {os.path.splitext(name)[1] for name in names}
    try:
        with os.scandir(folder) as entries:
            files = [entry.name for entry in entries if entry.is_file()]
    except OSError:
        return False
    alike = {name for name in files if os.path.splitext(name)[1] in endings}
    return {name for name in alike if not name.startswith((".", "_"))} <= set(names)


def _is_empty_file(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) == 0
