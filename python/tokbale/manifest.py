"""`manifest.json`: reading, writing, its checksum and the fingerprint. See `docs/format.md`."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokbale import files
from tokbale.errors import BaleError, file_errors

Manifest = dict[str, Any]

NAME = "manifest.json"
TOKENIZER = "tokenizer.json"
WORK_FOLDER = ".packing"
FORMAT = "tokbale"
ARRAYS_FORMAT = "tokbale-arrays"
FORMAT_VERSION = 1
ID_BYTES = {"uint16": 2, "uint32": 4}

_BLANK = "0" * 64
_PRIME = 2**127 - 1
_BASE = 0x243F6A8885A308D313198A2E03707344


def dumps(content: Manifest, format: str = FORMAT) -> bytes:
    """The file's bytes. The checksum is that of the file with zeros in the checksum's place."""
    whole = {"format": format, "format_version": FORMAT_VERSION, "checksum": _BLANK, **content}
    text = (_layout(whole, "") + "\n").encode()
    return text.replace(_BLANK.encode(), hashlib.sha256(text).hexdigest().encode(), 1)


def checksum_in(text: bytes) -> str:
    """The checksum of what `dumps` has made."""
    return text.partition(b'"checksum": "')[2][: len(_BLANK)].decode()


def _layout(value: Any, indent: str) -> str:
    """JSON with one line for each source, shard and file."""
    inner = indent + "  "
    if isinstance(value, list) and value and isinstance(value[0], dict):
        lines, brackets = [json.dumps(item) for item in value], "[]"
    elif isinstance(value, dict) and value and (len(indent) < 4 or "shards" in value):
        lines = [f"{json.dumps(key)}: {_layout(item, inner)}" for key, item in value.items()]
        brackets = "{}"
    else:
        return json.dumps(value)
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{brackets[1]}"


def format_of(folder: Path) -> str | None:
    """What a folder's manifest calls itself, without checking it."""
    try:
        with (folder / NAME).open("rb") as file:
            found = re.search(rb'"format": "([\w-]+)"', file.read(100))
    except OSError:
        return None
    return found[1].decode() if found else None


def load(folder: Path, format: str = FORMAT) -> Manifest:
    path = folder / NAME
    if not path.is_file():
        if (folder / WORK_FOLDER).is_dir():
            raise BaleError(
                f"{folder}: its pack is unfinished. Run the same pack again to finish it"
            )
        raise BaleError(f"{path} is missing" if folder.is_dir() else f"{folder}: no such folder")
    with file_errors(path):
        text = path.read_bytes()
    try:
        content: Manifest = json.loads(text)
        found, version, checksum = content["format"], content["format_version"], content["checksum"]
        is_newer = version > FORMAT_VERSION
        blanked = text.replace(checksum.encode(), _BLANK.encode(), 1)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise BaleError(f"{path}: it is damaged, or not tokbale's") from None
    if is_newer:
        raise BaleError(
            f"{path}: its format version {version} is newer than this tokbale's "
            f"({FORMAT_VERSION}). Upgrade tokbale"
        )
    if hashlib.sha256(blanked).hexdigest() != checksum:
        raise BaleError(f"{path}: its content does not match its checksum")
    if found != format:
        kinds = {
            FORMAT: "a bale, for tokbale.open",
            ARRAYS_FORMAT: "an npy export, for tokbale.load_arrays",
        }
        raise BaleError(f"{folder}: it is {kinds.get(found, found)}")
    return content


def documents_hash(split: Manifest) -> str:
    """The hash of a split's documents in order, from those of its shards."""
    total = 0
    for shard in split["shards"]:
        total = total * pow(_BASE, shard["documents"], _PRIME) + int(shard["documents_hash"], 16)
        total %= _PRIME
    return f"{total:032x}"


def fingerprint(content: Manifest) -> str:
    splits = {
        name: [split["documents"], split["tokens"], documents_hash(split)]
        for name, split in content["splits"].items()
    }
    covered = {key: content[key] for key in ("dtype", "bos", "eos")}
    return files.digest(
        {**covered, "tokenizer": content["files"][TOKENIZER]["sha256"], "splits": splits}
    )


def shards(folder: Path, split: Manifest) -> Iterator[tuple[str, str, int, int]]:
    """A split's shards as the extension takes them."""
    root = str(folder)
    for shard in split["shards"]:
        tokens, offsets = (f"{root}/{shard['files'][kind]}" for kind in ("tokens", "offsets"))
        yield tokens, offsets, shard["documents"], shard["tokens"]


def ids(content: Manifest) -> tuple[int, int | None, int | None]:
    """The width of an id and the markers, as the extension takes them."""
    return ID_BYTES[content["dtype"]], content["bos"], content["eos"]
