"""Finds a `tokenizer.json`, and the config files beside it."""

import json
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tokbale.errors import ArgumentError, TokenizerError, file_errors, warn
from tokbale.format.names import CHAT_TEMPLATE, TOKENIZER, TOKENIZER_CONFIG, TOKENIZER_FILES
from tokbale.support.checks import encodable
from tokbale.support.redaction import redacted

# JSON in another library's format.
Config = Mapping[str, Any]

# The `transformers` class that takes any `tokenizer.json` as it is.
GENERIC_CLASS = "PreTrainedTokenizerFast"


class TokenizerFile(NamedTuple):
    name: str
    content: bytes
    # Gives a file beside the tokenizer by its name, or None if there is none.
    beside: Callable[[str], bytes | None] = lambda name: None

    def config(self, name: str) -> Config:
        """Empty unless the file is there and holds a JSON object."""
        try:
            content = json.loads(self.beside(name) or b"{}")
        except ValueError:
            return {}
        return content if isinstance(content, dict) else {}


def find(tokenizer: Any) -> TokenizerFile:
    """From a path, a Hub name, or a `tokenizers` or `transformers` tokenizer."""
    if hasattr(tokenizer, "backend_tokenizer"):
        return find(tokenizer.backend_tokenizer)._replace(beside=_files_of(tokenizer).get)
    if hasattr(tokenizer, "to_str"):
        return TokenizerFile("<object>", tokenizer.to_str().encode())
    if not isinstance(tokenizer, str | os.PathLike):
        raise ArgumentError(
            f"tokenizer must be a path, a Hub name or a tokenizer, not {tokenizer!r:.60}"
        )
    path = Path(os.path.expanduser(tokenizer))
    is_hub_name = isinstance(tokenizer, str) and re.fullmatch(
        r"\w[\w.-]*(/[\w.-]+)?(@\S+)?", tokenizer
    )
    if is_hub_name and not path.exists() and path.suffix != ".json":
        return _on_the_hub(str(tokenizer))
    name = encodable(path.absolute().name)
    if path.is_dir():
        path /= TOKENIZER
    if not path.exists():
        raise TokenizerError(
            f"{path}: no such file. Give a tokenizer.json, its folder, or a Hub name"
        )
    with file_errors(path):
        found = TokenizerFile(name, path.read_bytes())
    # Beside a file of another name, config files may well be another model's.
    if path.name != TOKENIZER:
        return found
    return found._replace(beside=lambda name: _read_if_there(path.with_name(name)))


def _files_of(tokenizer: Any) -> dict[str, bytes]:
    """The config and chat template of a `transformers` tokenizer."""
    config = {"tokenizer_class": GENERIC_CLASS, **tokenizer.special_tokens_map}
    template, files = getattr(tokenizer, "chat_template", None), {}
    if isinstance(template, str):
        files[CHAT_TEMPLATE] = template.encode()
    elif template:
        config["chat_template"] = [
            {"name": name, "template": text} for name, text in template.items()
        ]
    return {**files, TOKENIZER_CONFIG: config_text(config)}


def config_text(config: Config) -> bytes:
    return json.dumps(config, indent=2, default=str).encode() + b"\n"


def _read_if_there(path: Path) -> bytes | None:
    with file_errors(path):
        return path.read_bytes() if path.is_file() else None


def _on_the_hub(name: str) -> TokenizerFile:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    repo, _, revision = name.partition("@")
    try:
        path = Path(hf_hub_download(repo, TOKENIZER, revision=revision or None))
    except errors.GatedRepoError:
        raise TokenizerError(
            f"{name}: it is gated. Accept its terms on the Hub and run `hf auth login`"
        ) from None
    except Exception as error:
        why = redacted(str(error)).strip().partition("\n")[0]
        raise TokenizerError(
            f"{name}: it is no local file, and the Hub gave no {TOKENIZER} for it ({why})"
        ) from None

    @cache
    def beside(file: str) -> bytes | None:
        # The snapshot's folder is named for its commit, at which cached files need no request.
        commit = path.parent.name
        cached = try_to_load_from_cache(repo, file, revision=commit)
        is_known_absent = cached is not None and not isinstance(cached, str)
        if is_known_absent:
            return None
        try:
            return Path(hf_hub_download(repo, file, revision=commit)).read_bytes()
        except errors.LocalEntryNotFoundError as error:
            # A mirror's plain 404 arrives as this error too.
            cause = error.__cause__
            is_absent = (
                isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == 404
            )
            if file in TOKENIZER_FILES and not is_absent:
                warn(f"{name}: the Hub is out of reach, so any {file} that it has is left out")
            return None
        except errors.EntryNotFoundError:
            return None
        except Exception as error:
            raise TokenizerError(
                f"{name}: {file} cannot be fetched ({redacted(str(error))})"
            ) from None

    return TokenizerFile(name, path.read_bytes(), beside)
