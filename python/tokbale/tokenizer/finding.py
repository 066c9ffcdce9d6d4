"""Finds a tokenizer's `tokenizer.json`, or makes it, and finds the files beside it."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tokbale.errors import ArgumentError, TokenizerError, file_errors
from tokbale.format.names import CHAT_TEMPLATE, TOKENIZER, TOKENIZER_CONFIG
from tokbale.support.checks import encodable
from tokbale.tokenizer import converting
from tokbale.tokenizer.converting import MERGES, VOCAB
from tokbale.tokenizer.side_files import Config, OutOfReachError, SideFiles

# The `transformers` class that takes any `tokenizer.json` as it is.
GENERIC_CLASS = "PreTrainedTokenizerFast"


class TokenizerFile(NamedTuple):
    name: str
    content: bytes
    beside: SideFiles = SideFiles("")


def find(tokenizer: Any) -> TokenizerFile:
    """The file behind a path, a Hub name, or a `tokenizers` or `transformers` tokenizer."""
    if hasattr(tokenizer, "backend_tokenizer"):
        found = find(tokenizer.backend_tokenizer)
        return found._replace(beside=SideFiles(found.name, _files_of(tokenizer).get))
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
    return _on_disk(path)


def _on_disk(path: Path) -> TokenizerFile:
    name = encodable(path.absolute().name)
    if path.is_dir():
        path = _main_file(path)
    if not path.exists():
        raise TokenizerError(
            f"{path}: no such file. Give a tokenizer.json, its folder, or a Hub name"
        )
    # Beside a file of another name, config files may well be another model's.
    has_usual_name = path.name in (TOKENIZER, VOCAB, MERGES)
    beside = SideFiles(name, _reader(path.parent)) if has_usual_name else SideFiles(name)
    with file_errors(path):
        if pair := _pair_with(path):
            vocab, merges = (each.read_bytes() for each in pair)
            content = converting.from_vocab_and_merges(str(path.parent), vocab, merges, beside)
        else:
            content = path.read_bytes()
    if path.suffix in converting.FOREIGN_SUFFIXES and not content.lstrip().startswith(b"{"):
        raise TokenizerError(
            f"{path}: tokbale reads no SentencePiece or tiktoken file. "
            f"{converting.advice(str(path.parent))}"
        )
    return TokenizerFile(name, content, beside)


def _main_file(folder: Path) -> Path:
    """The best that a folder has. If that is nothing, the file that it should have had."""
    if (folder / TOKENIZER).exists():
        return folder / TOKENIZER
    if _pair_with(folder / VOCAB):
        return folder / VOCAB
    with file_errors(folder):
        foreign = (path for path in folder.iterdir() if path.suffix in converting.FOREIGN_SUFFIXES)
        return min(foreign, default=folder / TOKENIZER)


def _pair_with(path: Path) -> tuple[Path, Path] | None:
    """The vocabulary and merges, if `path` is either. They may share a prefix, such as `gpt2-`."""
    for ending in (VOCAB, MERGES):
        if path.name.endswith(ending):
            prefix = path.name.removesuffix(ending)
            vocab, merges = path.with_name(prefix + VOCAB), path.with_name(prefix + MERGES)
            if vocab.is_file() and merges.is_file():
                return vocab, merges
    return None


def _files_of(tokenizer: Any) -> dict[str, bytes]:
    """The config and chat template of a `transformers` tokenizer."""
    config = {"tokenizer_class": GENERIC_CLASS, **tokenizer.special_tokens_map}
    template, files = getattr(tokenizer, "chat_template", None), {}
    if isinstance(template, str):
        files[CHAT_TEMPLATE] = template.encode()
    elif template:
        config["chat_template"] = templates_listed(template)
    return {**files, TOKENIZER_CONFIG: config_text(config)}


def templates_listed(by_name: Mapping[str, str]) -> list[dict[str, str]]:
    """As a config spells several chat templates."""
    return [{"name": name, "template": text} for name, text in by_name.items()]


def config_text(config: Config) -> bytes:
    return json.dumps(config, indent=2, default=str).encode() + b"\n"


def _reader(folder: Path) -> Callable[[str], bytes | None]:
    def read(name: str) -> bytes | None:
        path = folder / name
        with file_errors(path):
            # A link to nothing is a file that is lost, not one that never was.
            if path.is_symlink() and not path.exists():
                raise OutOfReachError(f"{path} is a broken link")
            return path.read_bytes() if path.is_file() else None

    return read


def _on_the_hub(name: str) -> TokenizerFile:
    from tokbale.tokenizer.hub import HubFolder

    folder = HubFolder(name)
    beside = SideFiles(name, folder.read)

    def needed(file: str) -> bytes | None:
        try:
            return folder.read(file)
        except OutOfReachError as error:
            raise TokenizerError(f"{name}: {error}, and its {file} is not in the cache") from None

    content = needed(TOKENIZER)
    if content is None:
        vocab, merges = needed(VOCAB), needed(MERGES)
        if vocab is None or merges is None:
            raise TokenizerError(
                f"{name}: the Hub has neither a {TOKENIZER} nor a {MERGES} for it. "
                f"{converting.advice(name)}"
            )
        content = converting.from_vocab_and_merges(name, vocab, merges, beside)
    return TokenizerFile(name, content, beside)
