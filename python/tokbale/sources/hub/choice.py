"""Which files of a data set on the Hub an address stands for."""

import posixpath
import re
from collections.abc import Callable, Iterable

from tokbale.errors import DataError, warn
from tokbale.net.hub import Address
from tokbale.sources import globs, listing
from tokbale.sources.folders import file_kinds
from tokbale.sources.hub import card as hub_card
from tokbale.sources.hub.repo import HubFile, Snapshot
from tokbale.support.files import is_glob
from tokbale.support.terminal import Notify, some

# The names directly in a folder that the snapshot may not cover, by its path from the root.
NamesIn = Callable[[str], Iterable[str]]

_BUILDER_CLASS = re.compile(rb"class \w+\([\w.]*(Generator|Arrow|Beam)BasedBuilder\)")
# With more Python files than this at its root, a data set is a corpus of code.
_MOST_SCRIPTS = 3


class Choice:
    def __init__(
        self,
        address: Address,
        snapshot: Snapshot,
        notify: Notify,
        names_in: NamesIn | None,
        is_benchmark: bool,
    ) -> None:
        """A benchmark has the files of all splits and configs."""
        self._address, self._snapshot, self._files = address, snapshot, snapshot.files
        self._notify, self._names_in, self._is_benchmark = notify, names_in, is_benchmark

    def paths(self) -> list[str]:
        """The chosen files, from the data set's root, in the order in which they are packed."""
        path = self._address.path
        if not path and self._is_benchmark:
            return self._of_all_configs()
        if not path:
            return self._of_whole_data_set()
        if path in self._files:
            return [path]
        if is_glob(path) and not self._below(f"{path}/"):
            return self._data(listing.fixed_part(path), globs.matching(path, self._files))
        return self._of_folder(path)

    def card(self) -> dict[str, object]:
        parsed = self._snapshot.card
        if parsed is not None and not hub_card.has_separate_metadata(self._files):
            return dict(parsed)
        return hub_card.metadata(self._address, self._files, self._read)

    def _read(self, path: str) -> bytes:
        if path not in self._files:
            # It is a folder that has the name of a log.
            return b""
        return b"".join(HubFile(self._address, self._snapshot, path, self._notify).chunks())

    def _below(self, root: str) -> list[str]:
        return [path for path in self._files if path.startswith(root)]

    def _of_folder(self, folder: str) -> list[str]:
        root = f"{folder}/" if folder else ""
        if not (found := self._below(root)):
            raise DataError(f"{self._address.of(folder)}: the data set has no such file or folder")
        return self._data(root, found)

    def _data(self, root: str, paths: Iterable[str], is_one_split: bool = False) -> list[str]:
        """The rules for any folder or glob, over `paths` that all start with `root`."""

        def from_root(path: str) -> str:
            return posixpath.normpath(f"/{root}{path}").lstrip("/")

        names_in = self._names_in
        kept = listing.data_files(
            str(self._address),
            self._address.of(root),
            [path.removeprefix(root) for path in paths],
            self._notify,
            read=lambda path: self._read(from_root(path)),
            names_in=names_in and (lambda folder: names_in(from_root(folder))),
            is_one_split=is_one_split or self._is_benchmark,
        )
        return [root + path for path in kept]

    def _of_whole_data_set(self) -> list[str]:
        config = hub_card.default_config(self._address, self.card())
        if config is None:
            return self._without_loader_script(self._of_folder(""))
        following = f"{self._address}: following its card's config {config.name}"
        if config.splits:
            ((split, patterns),) = config.splits.items()
            self._notify(f"{following} (split {split}: {some(patterns, 3)})")
        else:
            self._notify(f"{following} (all of {config.folder or 'the data set'})")
        return self._of_config(config)

    def _of_all_configs(self) -> list[str]:
        configs = hub_card.configs_in(self._address, self.card())
        if not configs:
            return self._without_loader_script(self._of_folder(""))
        names = [config.name for config in configs]
        self._notify(f"{self._address}: taking every split of its card's configs: {some(names)}")
        return sorted({path for config in configs for path in self._of_config(config)})

    def _of_config(self, config: hub_card.Config) -> list[str]:
        if not config.splits:
            return self._without_loader_script(self._of_folder(config.folder))
        named, matched = hub_card.named_and_matched(
            self._address, config, self._files, self._notify
        )
        if not matched:
            return named
        root = posixpath.join(posixpath.commonpath(list(map(posixpath.dirname, matched))), "")
        kept = self._data(root, matched, is_one_split=config.names_splits)
        return sorted([*named, *kept]) if named else kept

    def _without_loader_script(self, paths: list[str]) -> list[str]:
        """Such a script fetches and shapes the data. `datasets` no longer runs one, nor do we."""
        has_records = any(map(file_kinds.holds_records, paths))
        script = self._loader_script(paths, by_content=not has_records)
        if script is None:
            return paths
        problem = f"{self._address}: it is made by a loader script ({script}), which is not run"
        others = [path for path in paths if not path.endswith(".py")]
        if has_records:
            warn(
                f"{problem}. Its other files are packed as they are, and may not be its data. "
                "Name the data with a folder or a glob"
            )
            return others
        converted = self._address._replace(typed_revision="refs/convert/parquet")
        advice = f"The Hub may have a Parquet copy, under '{converted.of('CONFIG/train')}'"
        if others:
            advice += f". To pack a file of its own, name it, as in '{self._address.of(others[0])}'"
        raise DataError(f"{problem}. {advice}")

    def _loader_script(self, paths: list[str], by_content: bool) -> str | None:
        """`datasets` looks for the data set's own name, but a renamed copy keeps the old one."""
        scripts = [path for path in paths if path.endswith(".py") and "/" not in path]
        own_name = f"{posixpath.basename(self._address.repo)}.py"
        for script in scripts:
            if script.lower().replace("-", "_") == own_name.lower().replace("-", "_"):
                return script
        if by_content and len(scripts) <= _MOST_SCRIPTS:
            return next((each for each in scripts if _BUILDER_CLASS.search(self._read(each))), None)
        return None
