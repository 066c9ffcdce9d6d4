"""The files that one folder or glob gives, and a view of what lies around them."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

from tokbale.sources.folders import leftovers
from tokbale.sources.folders.leftovers import Reason

# Both take a path from the root, which may start with `../` and need not be among those given.
# This gives the whole of a small file.
Read = Callable[[str], bytes]
# This gives the names of the files and folders directly in a folder.
NamesIn = Callable[[str], Iterable[str]]

# The folders that lie between a table's own and its files.
_INSIDE_A_TABLE = re.compile(r"[^=]+=.*|data|bucket-\d+|_change_data")


def split(path: str) -> tuple[str, str]:
    """The folder and the name. Here a folder's path ends with a slash, and the root's is empty."""
    folder, slash, name = path.rpartition("/")
    return folder + slash, name


def parent(folder: str) -> str:
    return split(folder[:-1])[0]


class Tree:
    """Sorts paths into those kept and those passed over, at first by their names alone.

    A path that ends with a slash is a folder that was not worth entering. `is_whole` says that
    `paths` are all there is under `root`, which a glob's are not.
    """

    def __init__(
        self,
        root: str,
        paths: Iterable[str],
        is_whole: bool,
        read: Read | None,
        names_in: NamesIn | None,
    ) -> None:
        self.root, self.is_whole, self._read, self._names_in = root, is_whole, read, names_in
        self._paths = sorted(paths)
        self._listed: dict[str, Collection[str]] = {}
        # A folder stands for all that is in it.
        self.passed: dict[Reason, set[str]] = defaultdict(set)
        self._kept: list[str] = []
        self._dropped: set[str] = set()
        self._sort_by_name()

    def _sort_by_name(self) -> None:
        open_folders = {""}
        for path in self._paths:
            folder, name = split(path)
            if folder not in open_folders and not self._enter(folder, open_folders):
                continue
            if reason := leftovers.file_reason(name):
                self.passed[reason].add(path)
            else:
                self._kept.append(path)

    def _enter(self, folder: str, open_folders: set[str]) -> bool:
        """Whether the folder may hold data. If not, the outermost that may not is passed over."""
        above, name = split(folder[:-1])
        if above not in open_folders and not self._enter(above, open_folders):
            return False
        if reason := leftovers.folder_reason(name):
            self.passed[reason].add(folder)
            return False
        open_folders.add(folder)
        return True

    def kept(self) -> list[str]:
        """In sorted order."""
        if self._dropped:
            self._kept = [path for path in self._kept if path not in self._dropped]
            self._dropped = set()
        return self._kept

    def kept_by_folder(self, endings: str | tuple[str, ...] = "") -> dict[str, list[str]]:
        """The names kept that end so."""
        return by_folder([path for path in self.kept() if path.endswith(endings)])

    def pass_over(self, paths: Iterable[str], reason: Reason) -> None:
        for path in paths:
            self._dropped.add(path)
            self.passed[reason].add(path)

    def read(self, path: str) -> bytes | None:
        """None where this kind of storage gives no way to."""
        return self._read(path) if self._read else None

    @property
    def sees_all(self) -> bool:
        """Whether a name that `names_in` lacks is truly absent."""
        return self.is_whole or self._names_in is not None

    def names_in(self, folder: str) -> Collection[str]:
        """All that is directly in a folder, whether or not a glob matched it."""
        if self._names_in is None or self._is_given_whole(folder):
            return self._given_names.get(folder, ())
        if folder not in self._listed:
            try:
                self._listed[folder] = set(self._names_in(folder))
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                # One may be allowed to read a folder's files and not to list those around it.
                self._listed[folder] = self._given_names.get(folder, ())
        return self._listed[folder]

    def _is_given_whole(self, folder: str) -> bool:
        if not self.is_whole or folder.startswith("../"):
            return False
        # The path of a folder that was not entered has an empty last name.
        return "" not in self._given_names.get(folder, ())

    @cached_property
    def _given_names(self) -> dict[str, set[str]]:
        names = {folder: set(found) for folder, found in by_folder(self._paths).items()}
        for folder in list(names):
            while folder:
                folder, name = split(folder[:-1])
                if name in names.setdefault(folder, set()):
                    break
                names[folder].add(name)
        return names

    def outwards(self, folder: str) -> Iterator[str]:
        """A folder and those around it: up to the root, and on while that is a table's part."""
        yield folder
        while folder:
            folder = parent(folder)
            yield folder
        for name in reversed(self._root_names):
            if not _INSIDE_A_TABLE.fullmatch(name):
                return
            folder += "../"
            yield folder

    @cached_property
    def _root_names(self) -> list[str]:
        if "://" in self.root:
            # The first name is a bucket, and nothing lies above that.
            return self.root.partition("://")[2].strip("/").split("/")[1:]
        return os.path.realpath(self.root).split(os.sep)

    def shown(self, path: str) -> str:
        """A path as the user would type it."""
        scheme, mark, root = self.root.rpartition("://")
        return scheme + mark + posixpath.normpath(posixpath.join(root, path))


def by_folder(paths: Iterable[str]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for path in paths:
        folder, slash, name = path.rpartition("/")
        names[folder + slash].append(name)
    return dict(names)
