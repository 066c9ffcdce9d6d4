"""The config files and chat template that lie beside a tokenizer."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from tokbale.errors import TokenizerError, warn
from tokbale.format.names import TOKENIZER_CONFIG
from tokbale.tokenizer import amending

# JSON in another library's format.
Config = Mapping[str, Any]

SPECIAL_TOKENS_MAP = "special_tokens_map.json"
ADDED_TOKENS = "added_tokens.json"
MODEL_CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"


class OutOfReachError(TokenizerError):
    """There is no telling whether the file exists. The message says why."""


class SideFiles:
    """Reads each file once, and keeps one that cannot be read apart from one that is absent.

    `read` takes a file's name, and gives None only if there is certainly no such file.
    """

    def __init__(self, tokenizer: str, read: Callable[[str], bytes | None] = lambda name: None):
        self._tokenizer, self._read = tokenizer, read
        # All that has been asked for so far.
        self.contents: dict[str, bytes | None] = {}
        # Why each of these could not be read. The user has been warned.
        self.unreadable: dict[str, str] = {}
        self._configs: dict[str, Config] = {}

    def content(self, name: str) -> bytes | None:
        if name not in self.contents:
            try:
                self.contents[name] = self._read(name)
            except OutOfReachError as error:
                self.contents[name], self.unreadable[name] = None, str(error)
                warn(f"{self._tokenizer}: {error}, so any {name} that it has is left out")
        return self.contents[name]

    def config(self, name: str) -> Config:
        """The config file `name`, without what a pack has written into it."""
        config = self.config_as_written(name)
        return amending.undone(config) if name == TOKENIZER_CONFIG else config

    def config_as_written(self, name: str) -> Config:
        """Empty unless the file is there and holds a JSON object."""
        if name not in self._configs:
            self._configs[name] = self._parsed(name)
        return self._configs[name]

    def _parsed(self, name: str) -> Config:
        content = self.content(name)
        if content is None:
            return {}
        try:
            config = json.loads(content)
        except (ValueError, RecursionError) as error:
            why = f"it is not JSON: {lfs_advice(content) or error}"
        else:
            if isinstance(config, dict):
                return config
            why = "it is not a JSON object"
        self.unreadable[name] = why
        warn(f"{self._tokenizer}: the tokens that its {name} may name are left out ({why})")
        return {}


def lfs_advice(content: bytes) -> str | None:
    if content.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer. Run `git lfs pull`"
    return None
