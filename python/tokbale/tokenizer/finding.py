"""Finds a `tokenizer.json`, and the config files beside it."""

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tokbale import files
from tokbale.errors import ArgumentError, TokenizerError, file_errors
from tokbale.manifest import TOKENIZER
from tokbale.sources.secrets import redacted


class TokenizerFile(NamedTuple):
    """`config` gives a file beside the tokenizer by name, or an empty dict."""

    name: str
    content: bytes
    config: Callable[[str], dict[str, Any]] = lambda name: {}


def find(tokenizer: Any) -> TokenizerFile:
    """From a path, a Hub name, or a `tokenizers` or `transformers` tokenizer."""
    if hasattr(tokenizer, "backend_tokenizer"):
        named = dict(tokenizer.special_tokens_map)
        return find(tokenizer.backend_tokenizer)._replace(config=lambda name: named)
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
    name = path.absolute().name
    if path.is_dir():
        path /= TOKENIZER
    if not path.exists():
        raise TokenizerError(
            f"{path}: no such file. Give a tokenizer.json, its folder, or a Hub name"
        )
    with file_errors(path):
        found = TokenizerFile(name, path.read_bytes())
    # Beside a file of another name, config files may well be another model's.
    return (
        found._replace(config=lambda name: _config(path.with_name(name)))
        if path.name == TOKENIZER
        else found
    )


def _config(path: Path) -> dict[str, Any]:
    content = files.read_json(path)
    return content if isinstance(content, dict) else {}


def _on_the_hub(name: str) -> TokenizerFile:
    from huggingface_hub import errors, hf_hub_download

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
    def config(file: str) -> dict[str, Any]:
        # The snapshot's folder is named for its commit, at which cached files need no request.
        try:
            return _config(Path(hf_hub_download(repo, file, revision=path.parent.name)))
        except errors.EntryNotFoundError:
            return {}
        except Exception as error:
            raise TokenizerError(
                f"{name}: {file} cannot be fetched ({redacted(str(error))})"
            ) from None

    return TokenizerFile(name, path.read_bytes(), config)
