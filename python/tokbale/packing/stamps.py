"""The stamps of a bale's inputs, as this machine last saw them. They are local facts, so they lie
in the cache and not in the manifest.

They are plain JSON, as every release has written them. A damaged stamp just vouches for nothing.
"""

import json
from contextlib import suppress

from tokbale import _native
from tokbale.storage import cache
from tokbale.support import files

_TOPIC = "inputs"
_TRAINING_TOPIC = "training-texts"


def recall(checksum: str, count: int) -> list[str | None]:
    """The stamps of the `count` inputs of the manifest with that checksum, or Nones."""
    path = cache.path_for(_TOPIC, checksum)
    stamps = files.read_json(path) if path else None
    return stamps if isinstance(stamps, list) and len(stamps) == count else [None] * count


def remember(checksum: str, stamps: list[str | None]) -> None:
    if path := cache.path_for(_TOPIC, checksum):
        with suppress(OSError):
            _native.write_file(path, json.dumps(stamps).encode(), False)


def recall_training_texts(checksum: str) -> str | None:
    """The hash of the texts that the bale's tokenizer was trained on."""
    return cache.recall(_TRAINING_TOPIC, checksum, str)


def remember_training_texts(checksum: str, digest: str) -> None:
    cache.remember(_TRAINING_TOPIC, checksum, digest)
