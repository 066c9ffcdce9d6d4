"""Changes a `tokenizer_config.json` for transformers, in a way that tokbale can undo.

A bale's config names the markers that its pack chose. The next pack with that folder as its
tokenizer must not take them for the tokenizer's own, so it reads the config as it was before.
"""

from collections.abc import Mapping
from typing import Any

from tokbale.support.files import digest

_KEY = "tokbale"


def amended(own: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """`wanted`, with a record of how it differs from `own`."""
    config = {key: value for key, value in wanted.items() if key != _KEY}
    record = {
        "added": [key for key in config if key not in own],
        "replaced": {key: own[key] for key in own if key not in config or config[key] != own[key]},
        "sha256": digest(config),
    }
    return {**config, _KEY: record}


def undone(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """The config that was amended. Any other is returned as it is."""
    match config.get(_KEY):
        case {"added": list(added), "replaced": dict(replaced), "sha256": sha256}:
            rest = {key: value for key, value in config.items() if key != _KEY}
            # `save_pretrained` carries the record along, and a user may edit the file. Such a
            # config means what it says.
            if digest(rest) == sha256:
                return {key: rest[key] for key in rest if key not in added} | replaced
    return config
