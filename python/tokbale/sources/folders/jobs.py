"""The output of Spark, Databricks and datatrove, where only its neighbours tell what a file is."""

import re
from collections import defaultdict

import msgspec

from tokbale.errors import warn
from tokbale.sources.folders.leftovers import UNCOMMITTED, Reason
from tokbale.sources.folders.tree import Tree, by_folder, parent, split

REPLACED = Reason("file", "that a later job replaced")
RESERVED = Reason("file", "that Spark takes for bookkeeping, by the leading _")
DATATROVE = Reason("log file", "of datatrove")

# The look behind comes second, so that the search can skip to the word.
_PART = re.compile(r"part-(?<![^/]part-)(?:[mr]-)?\d[^/]*$")
_STREAMED_PART = re.compile(r"part-\d+-[0-9a-f]{8}-")
_TRANSACTION = re.compile(r"-tid-(\d+)-")
_JOB_MARKERS = ("_SUCCESS", "_spark_metadata", "_temporary")
_DATATROVE_LOG = re.compile(
    r"executor\.(json|pik)|(stats|ranks_to_run)\.json|launch_script\.slurm|slurm_logs/[^/]+"
    r"|completions/\d{5,}|stats/\d{5,}\.json|logs/task_\d{5,}\.log"
)


class _Commit(msgspec.Struct):
    added: list[str]
    removed: list[str] = []


class _StreamedFile(msgspec.Struct):
    path: str
    action: str = "add"


def pass_over_leftovers(tree: Tree) -> None:
    _pass_over_datatrove_logs(tree)
    parts = by_folder(path for path in tree.kept() if _PART.search(path))
    # The folders that jobs were told to write to, each with the parts in it or in its partitions.
    outputs: dict[str, list[str]] = defaultdict(list)
    for folder, names in parts.items():
        _follow_commits(tree, folder, names)
        if (output := _output_around(tree, folder)) is not None:
            outputs[output] += [folder + name for name in names]
    for output, paths in outputs.items():
        if "_spark_metadata" in tree.names_in(output):
            _follow_stream_log(tree, output, paths)
    if outputs:
        _pass_over_reserved_names(tree, set(outputs))


def _output_around(tree: Tree, start: str) -> str | None:
    for folder in tree.outwards(start):
        names = tree.names_in(folder)
        if any(marker in names for marker in _JOB_MARKERS):
            return folder
        if folder and "=" not in split(folder[:-1])[1] and not folder.startswith("../"):
            break
    return None


def _pass_over_reserved_names(tree: Tree, outputs: set[str]) -> None:
    """Spark reads no name that starts with _, but for a partition's. Elsewhere those are data."""
    for path in tree.kept():
        if path.startswith("_") or "/_" in path:
            for found in re.finditer(r"(?<![^/])_[^/=]*(?![^/])", path):
                if path[: found.start()] in outputs:
                    tree.pass_over([path], RESERVED)
                    break


def _follow_commits(tree: Tree, folder: str, names: list[str]) -> None:
    """Databricks writes files in place, named for their transaction, and commits a list of them."""
    present = tree.names_in(folder)
    if not any(name.startswith(("_started_", "_committed_")) for name in present):
        return
    commits = {
        marker.removeprefix("_committed_"): _commit(tree, folder + marker)
        for marker in present
        if marker.startswith("_committed_") and marker.removeprefix("_committed_").isdigit()
    }
    added = {number: set(commit.added) for number, commit in commits.items() if commit}
    removed = {name for commit in commits.values() if commit for name in commit.removed}
    for name in names:
        found = _TRANSACTION.search(name)
        if name in removed:
            tree.pass_over([folder + name], REPLACED)
        elif not found:
            continue
        elif found[1] in added:
            if name not in added[found[1]]:
                tree.pass_over([folder + name], UNCOMMITTED)
        elif found[1] not in commits and f"_started_{found[1]}" in present:
            tree.pass_over([folder + name], UNCOMMITTED)
    unread = sorted(commits.keys() - added.keys())
    if unread and any(map(_TRANSACTION.search, names)):
        _warn_of_unread_log(tree, f"{folder}_committed_{unread[0]}")


def _commit(tree: Tree, path: str) -> _Commit | None:
    try:
        return msgspec.json.decode(tree.read(path) or b"", type=_Commit)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def _follow_stream_log(tree: Tree, output: str, paths: list[str]) -> None:
    """A streaming query writes files in place too, and Spark reads only those in its log."""
    log = f"{output}_spark_metadata/"
    committed = _streamed_names(tree, log)
    unlisted = [path for path in paths if split(path)[1] not in committed]
    if len(unlisted) < len(paths):
        tree.pass_over(unlisted, UNCOMMITTED)
    elif any(_STREAMED_PART.match(split(path)[1]) for path in paths):
        _warn_of_unread_log(tree, log)


def _streamed_names(tree: Tree, log: str) -> set[str]:
    """Empty unless the whole log can be read. It has full URLs, and the folder may have moved."""
    batches = sorted(
        (int(found[1]), name)
        for name in tree.names_in(log)
        if (found := re.fullmatch(r"([0-9]+)(\.compact)?", name))
    )
    # A compacted batch holds all that came before it.
    first = max((number for number, name in batches if name.endswith(".compact")), default=0)
    needed = {number: name for number, name in batches if number >= first}
    if list(needed) != list(range(first, first + len(needed))):
        return set()
    names = set()
    for name in needed.values():
        version, _, entries = (tree.read(log + name) or b"").partition(b"\n")
        if version.strip() != b"v1":
            return set()
        try:
            files = msgspec.json.Decoder(_StreamedFile).decode_lines(entries)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return set()
        names |= {split(file.path)[1] for file in files if file.action == "add"}
    return names


def _warn_of_unread_log(tree: Tree, log: str) -> None:
    warn(
        f"{tree.shown(log)}: it does not show which files were committed, so all are packed, with "
        "any that failed tasks left. To be sure, read the folder with Spark and write it again"
    )


def _pass_over_datatrove_logs(tree: Tree) -> None:
    """Its logging folder may be the output folder itself, so only its own names go."""
    folders = {
        folder
        for folder in tree.kept_by_folder(("executor.json", "executor.pik"))
        if any(name in tree.names_in(folder) for name in ("logs", "completions", "stats"))
    }
    if not folders:
        return
    for path in tree.kept():
        own = split(path)[0]
        for folder in folders & {own, parent(own)}:
            if _DATATROVE_LOG.fullmatch(path, len(folder)):
                tree.pass_over([path], DATATROVE)
