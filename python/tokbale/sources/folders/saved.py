"""Folders that Hugging Face's libraries write: saved data sets, and caches."""

import re
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from tokbale.errors import DataError, warn
from tokbale.sources.folders.leftovers import CACHE, Reason
from tokbale.sources.folders.tree import Tree, by_folder, parent, split

T = TypeVar("T")

UNLISTED = Reason("file", "that the saved data set does not list")

# What `map`, `filter` and `shuffle` leave beside the data, and its name while it is written.
CACHE_FILE = re.compile(r"cache-[0-9a-f]{16}(_\d{5}_of_\d{5})?\.arrow")
_UNFINISHED_CACHE_FILE = re.compile(r"tmp[a-z0-9_]{8}")
_DOWNLOAD = re.compile(r"(?:^|/)downloads/(?:extracted/)?[0-9a-f]{64}")
_HUB_SNAPSHOT = re.compile(r"(.*/|)snapshots/[0-9a-f]{40}/", re.DOTALL)


class _DataFile(msgspec.Struct):
    filename: str


class _State(msgspec.Struct):
    data_files: list[_DataFile] | None = msgspec.field(default=None, name="_data_files")


class _DatasetDict(msgspec.Struct):
    splits: list[str]


class SavedDataSets:
    """Passes over what `datasets` itself would not load."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        # The files kept of each saved data set, in its own order.
        self._orders: list[list[str]] = []
        # For each DatasetDict, the splits of which files are kept.
        self._splits: dict[str, list[str]] = {}
        self._pass_over_hub_cache()
        folders = tree.kept_by_folder(".arrow")
        if not folders:
            return
        for folder, names in tree.kept_by_folder().items():
            if folder in folders:
                self._choose(folder, names)
        if any("dataset_info.json" in tree.names_in(folder) for folder in folders):
            # `load_dataset` keeps the files that it made the Arrow files from.
            tree.pass_over(filter(_DOWNLOAD.search, tree.kept()), CACHE)

    def in_order(self, paths: list[str]) -> list[str]:
        """Each data set's files swap places among themselves."""
        swaps = {
            place: path
            for order in self._orders
            for place, path in zip(sorted(order), order, strict=True)
        }
        return [swaps.get(path, path) for path in paths] if swaps else paths

    def doubts(self) -> Iterator[str]:
        for folder, splits in self._splits.items():
            if len(splits) > 1:
                yield (
                    f"{self._tree.shown(folder)} is a DatasetDict, and its splits "
                    f"{', '.join(splits)} are packed as one. To keep them apart, name one, as in "
                    f"'{self._tree.shown(folder + splits[0])}', and give another with --holdout"
                )

    def _choose(self, folder: str, names: list[str]) -> None:
        tree = self._tree
        caches = {name for name in names if CACHE_FILE.fullmatch(name)}
        if all(name in caches for name in names if name.endswith(".arrow")):
            # With nothing that they could be caches of, they are what was asked for.
            return
        caches.update(filter(_UNFINISHED_CACHE_FILE.fullmatch, names))
        listed = self._listed(folder)
        given = set(names)
        order = [name for name in dict.fromkeys(listed) if name in given]
        caches.difference_update(order)
        tree.pass_over((folder + name for name in caches), CACHE)
        if not order:
            return
        tree.pass_over((folder + name for name in given - caches - set(order)), UNLISTED)
        paths = [folder + name for name in order]
        if self._is_stale_split(folder):
            tree.pass_over(paths, UNLISTED)
        else:
            self._orders.append(paths)

    def _listed(self, folder: str) -> list[str]:
        """The files that `state.json` names. None are named where there is no such state."""
        present = self._tree.names_in(folder)
        state = self._parsed(folder, "state.json", _State)
        listed = [file.filename for file in state.data_files or ()] if state else []
        missing = [name for name in listed if name not in present]
        if missing and self._tree.sees_all:
            lack = (
                f"{self._tree.shown(folder)}: the saved data set lacks {missing[0]}, which its "
                "state.json lists"
            )
            if self._tree.is_whole:
                raise DataError(f"{lack}. Copy or save it again, or choose its files with a glob")
            warn(lack)
        return listed

    def _is_stale_split(self, folder: str) -> bool:
        """Saving a DatasetDict over another leaves the folders of the splits that it lacks."""
        if not folder:
            return False
        above, name = parent(folder), split(folder[:-1])[1]
        dictionary = self._parsed(above, "dataset_dict.json", _DatasetDict)
        if dictionary is None:
            return False
        if name in dictionary.splits:
            self._splits.setdefault(above, []).append(name)
        return name not in dictionary.splits

    def _parsed(self, folder: str, name: str, shape: type[T]) -> T | None:
        text = self._tree.read(folder + name) if name in self._tree.names_in(folder) else None
        if text is None:
            return None
        try:
            return msgspec.json.decode(text, type=shape)
        except msgspec.ValidationError:
            # Sound JSON of another shape is another program's.
            return None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise DataError(
                f"{self._tree.shown(folder + name)}: it says which files are data, and is damaged "
                f"({error}). Save the data set again, or name its files one by one"
            ) from None

    def _pass_over_hub_cache(self) -> None:
        """The Hub's cache has each file under `blobs/`, and a link to it under `snapshots/`."""
        kept = self._tree.kept()
        in_snapshots = by_folder(path for path in kept if "snapshots/" in path)
        repos = {found[1] for found in map(_HUB_SNAPSHOT.match, in_snapshots) if found}
        stores = tuple(f"{repo}{name}/" for repo in repos for name in ("blobs", "refs", "trees"))
        if stores:
            self._tree.pass_over((path for path in kept if path.startswith(stores)), CACHE)
