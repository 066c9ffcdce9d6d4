"""A data set card's `configs`, which say what files are data, as `datasets` reads them."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec

from tokbale.errors import ArgumentError, DataError, warn
from tokbale.net.hub import Address
from tokbale.sources import globs, listing
from tokbale.support.terminal import Notify, some

CARD, _SEPARATE_METADATA = "README.md", ".huggingface.yaml"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*[\r\n](.*?)^---", re.DOTALL | re.MULTILINE)
# What `datasets` leaves out of a glob.
_NEVER_DATA = ("config.json", "dummy_data.zip")
_DATA_EXTENSION = re.compile(
    r"\.(jsonl?|ndjson|parquet|arrow|csv|tsv|txt|xml|zip|tar|gz|zstd?|xz|bz2|lz4)(\.[^/]*)?$",
    re.IGNORECASE,
)
# The settings of a config that change what records `datasets` reads from a file.
_READER_SETTINGS = (
    *("sep", "delimiter", "header", "names", "column_names", "skiprows"),
    *("quoting", "quotechar", "escapechar", "encoding", "field", "sample_by", "filters"),
)
_MOST_CHOICES = 12


class _SplitFiles(msgspec.Struct):
    split: str | int
    path: str | list[str]


class _Declared(msgspec.Struct):
    """A config as the card has it. YAML reads a name such as `2024` or `no` as no string."""

    config_name: object
    data_files: str | list[str | _SplitFiles] | None = None
    data_dir: str | int | None = None
    default: bool | None = None


class Config(NamedTuple):
    name: str
    is_default: bool
    # With no splits, the data is all that lies in this folder.
    folder: str
    # The globs of each split, from the root.
    splits: dict[str, list[str]]
    # Whether the card names its splits, or just lists files.
    names_splits: bool
    reader_settings: list[str]


def metadata(address: Address, files: Collection[str], read: listing.Read) -> dict[str, object]:
    """The card's metadata, read from the data set's own files."""
    found: dict[str, object] = {}
    for name in filter(files.__contains__, (CARD, _SEPARATE_METADATA)):
        text = read(name).decode("utf-8-sig", "replace")
        if name == CARD:
            front = _FRONT_MATTER.match(text)
            text = front[1] if front else ""
        try:
            found |= msgspec.yaml.decode(text, type=dict[str, object])
        except msgspec.DecodeError as error:
            # Metadata that is broken elsewhere does not bear on which files are data.
            if "configs" in text:
                raise _unusable(address, f"the metadata in {name}", error) from None
    return found


def has_separate_metadata(files: Collection[str]) -> bool:
    return _SEPARATE_METADATA in files


def _unusable(address: Address, what: str, error: Exception) -> DataError:
    why = " ".join(str(error).split())
    return DataError(
        f"{address}: {what} cannot be followed ({why:.200}). Name a folder or a glob, "
        f"as in '{address.of('**')}'"
    )


def configs_in(address: Address, card: Mapping[str, object]) -> list[Config]:
    listed = card.get("configs") or []
    # An older card only lists the names of its loader script's configs.
    if isinstance(listed, list) and all(isinstance(entry, str) for entry in listed):
        return []
    try:
        entries = msgspec.convert(listed, list[dict[str, object]])
        return [_config(entry) for entry in entries]
    except msgspec.ValidationError as error:
        raise _unusable(address, "its card's configs", error) from None


def default_config(address: Address, card: Mapping[str, object]) -> Config | None:
    """None if the card has no configs. Refuses one that leaves the choice open."""
    configs = configs_in(address, card)
    defaults = [config for config in configs if config.is_default or len(configs) == 1]
    if not configs:
        return None
    if len(defaults) != 1:
        choices = [f"{each.name}: {_main_addresses(address, each)}" for each in defaults or configs]
        problem = (
            "several default configs" if defaults else f"{len(configs)} configs and no default"
        )
        raise ArgumentError(
            f"{address}: its card has {problem}. Give the files of one. {_choices(choices)}"
        )
    config = defaults[0]
    if len(config.splits) > 1:
        choices = [f"{name}: {_addresses(address, each)}" for name, each in config.splits.items()]
        raise ArgumentError(
            f"{address}: its config {config.name} has several splits, and test data must not slip "
            f"into train. Name one split, and give another with --holdout. {_choices(choices)}"
        )
    if config.reader_settings:
        warn(
            f"{address}: its config {config.name} sets {', '.join(config.reader_settings)}. Only "
            "a config's choice of files is followed, so give the like as options of the pack"
        )
    return config


def _config(entry: Mapping[str, object]) -> Config:
    declared = msgspec.convert(entry, _Declared)
    name, folder = str(declared.config_name), _from_root(str(declared.data_dir or ""))
    splits: dict[str, list[str]] = {}
    names_splits = False
    listed = declared.data_files or []
    for item in [listed] if isinstance(listed, str) else listed:
        split, paths = ("train", item) if isinstance(item, str) else (str(item.split), item.path)
        names_splits = names_splits or isinstance(item, _SplitFiles)
        for path in [paths] if isinstance(paths, str) else paths:
            splits.setdefault(split, []).append(path if "://" in path else _from_root(folder, path))
    settings = [f"{key}={entry[key]!r}" for key in _READER_SETTINGS if key in entry]
    is_default = bool(declared.default) or name == "default"
    return Config(name, is_default, folder, splits, names_splits, settings)


def _from_root(*parts: str) -> str:
    return posixpath.normpath("/".join(["", *parts])).lstrip("/")


def _addresses(address: Address, paths: Iterable[str]) -> str:
    """As words for a shell."""
    return " ".join(shlex.quote(path if "://" in path else address.of(path)) for path in paths)


def _main_addresses(address: Address, config: Config) -> str:
    """The addresses of the config's train split, or else of its first."""
    if not config.splits:
        return _addresses(address, [config.folder or "**"])
    split = "train" if "train" in config.splits else next(iter(config.splits))
    label = "" if split == "train" else f" (its {split} split)"
    return _addresses(address, config.splits[split]) + label


def _choices(choices: list[str]) -> str:
    shown = " ; ".join(choices[:_MOST_CHOICES])
    more = len(choices) - _MOST_CHOICES
    return f"{shown} ; and {more:,} more in its {CARD}" if more > 0 else shown


def named_and_matched(
    address: Address, config: Config, files: Collection[str], notify: Notify
) -> tuple[list[str], list[str]]:
    """The files that a config names outright, and those that its globs match."""
    patterns = [pattern for split in config.splits.values() for pattern in split]
    named, matched = set(), set()
    for pattern in patterns:
        if "://" in pattern:
            raise ArgumentError(
                f"{address}: its config {config.name} takes files from elsewhere. "
                f"Give them as sources: {_addresses(address, patterns)}"
            )
        if pattern in files:
            named.add(pattern)
        elif found := _matches(pattern, files):
            data = set(filter(_DATA_EXTENSION.search, found)) or found
            if others := sorted(found - data):
                notify(
                    f"{address}: passing over files with no data extension, as `datasets` does: "
                    f"{some(others)}"
                )
            matched |= data
        else:
            raise DataError(
                f"{address}: its config {config.name} names {pattern}, which matches no data file"
            )
    return sorted(named), sorted(matched - named)


def _matches(pattern: str, files: Collection[str]) -> set[str]:
    """To `datasets` a glob names files. One that names only folders can only mean their content."""
    matches = listing.matcher(globs.normalised(pattern)).match
    direct, below = (
        {path for path in found if posixpath.basename(path) not in _NEVER_DATA}
        for found in (filter(matches, files), globs.matching(pattern, files))
    )
    return direct if any(map(_DATA_EXTENSION.search, direct)) else below
