"""Reads a format 1 manifest into today's types.

Format 1 lists SHA-256 hashes, lacks a few keys, and promises that unknown keys are ignored.
"""

import json
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import msgspec
from msgspec.structs import replace

from tokbale.format import manifest
from tokbale.format.names import TOKENIZER
from tokbale.format.settings import PackSettings
from tokbale.format.values import Count, Hash256
from tokbale.support import checks


class _Settings(PackSettings, frozen=True, forbid_unknown_fields=False):
    pass


class _Markers(manifest.Markers, frozen=True, forbid_unknown_fields=False):
    pass


class _Tokenizer(manifest.TokenizerEntry, frozen=True, forbid_unknown_fields=False):
    markers: _Markers
    sha256: str = ""


class _Segment(manifest.SegmentEntry, frozen=True, forbid_unknown_fields=False):
    pass


class _Source(manifest.SourceEntry, frozen=True, kw_only=True, forbid_unknown_fields=False):
    format: manifest.SourceFormat | None = None
    segments: Sequence[_Segment]


class _Shard(manifest.ShardEntry, frozen=True, forbid_unknown_fields=False):
    pass


class _Split(manifest.SplitEntry, frozen=True, kw_only=True, forbid_unknown_fields=False):
    text_bytes: Count | None = None
    shards: Sequence[_Shard]


class _File(manifest.FileEntry, frozen=True, forbid_unknown_fields=False):
    algorithm: ClassVar[Literal["blake3", "sha256"]] = "sha256"

    hash: Hash256 = msgspec.field(name="sha256")


class _Manifest(manifest.Manifest, frozen=True, kw_only=True, forbid_unknown_fields=False):
    tokenizer: _Tokenizer
    settings: _Settings
    sources: Sequence[_Source]
    splits: Mapping[str, _Split]
    files: Mapping[str, _File]


def parse(text: bytes) -> manifest.Manifest:
    # msgspec's own parser refuses a lone surrogate, which a file's name may have brought in.
    found = msgspec.convert(json.loads(text), _Manifest)
    tokenizer, settings = found.tokenizer, found.settings
    if TOKENIZER in found.files:
        tokenizer = replace(tokenizer, sha256=found.files[TOKENIZER].hash)
    if settings.cache_key is not None:
        settings = replace(settings, cache_key=checks.encodable(settings.cache_key))
    return replace(found, tokenizer=tokenizer, settings=settings)
