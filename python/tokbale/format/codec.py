"""Manifests to bytes, and bytes to manifests that have been checked whole."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import TypeVar

import msgspec

from tokbale import _native
from tokbale.errors import BaleError
from tokbale.format import arrays, consistency, identities, manifest, version1
from tokbale.format.arrays import ArraysManifest
from tokbale.format.manifest import Manifest
from tokbale.format.values import Json
from tokbale.support.files import Url

T = TypeVar("T")

# Stands in the place of a hash that is yet to be worked out.
BLANK_HASH = "0" * 64

_FORMAT = re.compile(rb'"format":\s*"(tokbale[\w-]*)"')
_VERSION = re.compile(rb'"format_version":\s*(\d{1,9})\b')
_CHECKSUM = re.compile(rb'"checksum":\s*"([0-9a-f]{64})"')
_NEWEST_VERSIONS = {manifest.FORMAT: manifest.VERSION, arrays.FORMAT: arrays.VERSION}
_USES = {
    manifest.FORMAT: "a bale, for tokbale.open",
    arrays.FORMAT: "an npy export, for tokbale.load_arrays",
}


def format_in(text: bytes) -> str | None:
    """What the start of a manifest calls it, with no check."""
    found = _FORMAT.search(text)
    return found[1].decode() if found else None


def encode(content: Manifest | ArraysManifest) -> bytes:
    """The file's bytes. The checksum is that of the file with zeros in the checksum's place."""
    whole = {**msgspec.to_builtins(content), "checksum": BLANK_HASH}
    if isinstance(content, Manifest):
        whole["settings"] = identities.of_settings(content.settings)
    text = (_laid_out(whole, "") + "\n").encode()
    return text.replace(BLANK_HASH.encode(), _native.sha256(text).encode(), 1)


def _laid_out(value: Json, indent: str) -> str:
    """JSON with one line for each source, shard and file."""
    inner = indent + "  "
    if isinstance(value, list) and value and isinstance(value[0], dict):
        lines, brackets = [json.dumps(item) for item in value], "[]"
    elif isinstance(value, dict) and value and (len(indent) < 4 or "shards" in value):
        lines = [f"{json.dumps(key)}: {_laid_out(item, inner)}" for key, item in value.items()]
        brackets = "{}"
    else:
        return json.dumps(value)
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{brackets[1]}"


def decode_bale(text: bytes, path: PurePath | Url) -> Manifest:
    """`path` is for messages."""
    if _checked_version(text, path, manifest.FORMAT) == 1:
        return _parsed(version1.parse, consistency.problems, text, path)
    return _parsed(msgspec.json.Decoder(Manifest).decode, consistency.problems, text, path)


def decode_arrays(text: bytes, path: PurePath | Url) -> ArraysManifest:
    _checked_version(text, path, arrays.FORMAT)

    def parse(text: bytes) -> ArraysManifest:
        return msgspec.convert(json.loads(text), ArraysManifest)

    return _parsed(parse, arrays.problems, text, path)


def has_sound_checksum(text: bytes) -> bool:
    found = _CHECKSUM.search(text)
    if not found:
        return False
    return _native.sha256(text.replace(found[1], BLANK_HASH.encode(), 1)) == found[1].decode()


def _checked_version(text: bytes, path: PurePath | Url, wanted: str) -> int:
    """Checks the three keys that every version has, and that say how to read the rest."""
    unreadable = BaleError(f"{path}: it is damaged, or not tokbale's")
    format, version_key = format_in(text), _VERSION.search(text)
    if not (format and version_key):
        raise unreadable
    version = int(version_key[1])
    newest = _NEWEST_VERSIONS.get(format, version)
    # This comes first, since a newer format may have another kind of checksum.
    if version > newest:
        raise BaleError(
            f"{path}: its format version {version} is newer than this tokbale's ({newest}). "
            "Upgrade tokbale"
        )
    if not _CHECKSUM.search(text):
        raise unreadable
    if not has_sound_checksum(text):
        raise BaleError(f"{path}: its content does not match its checksum")
    if format != wanted:
        raise BaleError(f"{path.parent}: it is {_USES.get(format, format)}")
    if version < 1:
        raise BaleError(f"{path}: there is no format version {version}")
    return version


def _parsed(
    parse: Callable[[bytes], T],
    problems: Callable[[T], Iterator[str]],
    text: bytes,
    path: PurePath | Url,
) -> T:
    try:
        content = parse(text)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise BaleError(f"{path}: it is not a valid manifest: {error}") from None
    if problem := next(problems(content), None):
        raise BaleError(f"{path}: {problem}")
    return content
