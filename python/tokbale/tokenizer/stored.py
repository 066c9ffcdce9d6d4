"""The files in which a bale keeps its tokenizer."""

from pathlib import Path
from typing import Any

from tokbale.format import names
from tokbale.format.manifest import Markers
from tokbale.storage.stored_bale import StoredBale
from tokbale.tokenizer import amending, chat_template, declared, roles
from tokbale.tokenizer.chat_template import ChatTemplate
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import (
    GENERIC_CLASS,
    TokenizerFile,
    config_text,
    find,
    templates_listed,
)
from tokbale.tokenizer.markers import is_own
from tokbale.tokenizer.side_files import Config, SideFiles

_OWN_ROLES = {
    "pad_token": names.PAD,
    "unk_token": names.UNK,
    "bos_token": names.BOS,
    "eos_token": names.EOS,
}
# These point to files that a bale does not keep.
_POINTERS = ("auto_map", "fast_tokenizer_files")


def plain_files(engine: Engine) -> dict[str, bytes]:
    """Each file by its name, with nothing in it that a pack chose."""
    file = engine.file
    files = {names.TOKENIZER: file.content, names.TOKENIZER_CONFIG: _own_config_text(engine)}
    if template := file.beside.content(names.CHAT_TEMPLATE):
        files[names.CHAT_TEMPLATE] = template
    return files


def files_of(
    engine: Engine, markers: Markers, used: ChatTemplate | None = None, *, is_chat: bool = False
) -> dict[str, bytes]:
    """Each file of a bale by its name. `is_chat` is for conversations that came as ids.

    A template that has rendered the bale is the one that a model trained on it needs.
    """
    files, beside = plain_files(engine), engine.file.beside
    if used and used.is_given:
        files[names.CHAT_TEMPLATE] = used.default.encode()
    if beside.content(names.TOKENIZER_CONFIG) and names.TOKENIZER_CONFIG in beside.unreadable:
        # It stays as it is, so that the next pack is refused too, and does not guess the EOS.
        return files

    named = roles.of_configs(engine)
    if used:
        named |= roles.of_template(engine, used)
    named |= roles.of_markers(engine, markers, is_chat or used is not None)
    own = _own_config(engine)
    config = _for_transformers(own, named)
    if used and not _gives_only(used, own, names.CHAT_TEMPLATE in files):
        config["chat_template"] = templates_listed(used.by_name)
    if config != own:
        files[names.TOKENIZER_CONFIG] = config_text(amending.amended(own, config))
    return files


def files_in(bale: StoredBale) -> dict[str, bytes]:
    """Format 1 has no config, so it is given the one that a new bale would have."""
    if bale.manifest.format_version == 1:
        return files_of(engine_of(bale), bale.manifest.tokenizer.markers)
    return bale.tokenizer_files()


def file_of(bale: StoredBale) -> TokenizerFile:
    """The bale's `tokenizer.json` as it is. No config adds tokens to it."""
    return TokenizerFile(bale.manifest.tokenizer.source, bale.read_checked(names.TOKENIZER))


def found_in(bale: StoredBale) -> TokenizerFile:
    """What `--tokenizer` finds when it is given the bale's folder, also at a URL."""
    path = bale.folder.path
    if isinstance(path, Path):
        return find(path)
    files = bale.tokenizer_files()
    return TokenizerFile(path.name, files[names.TOKENIZER], SideFiles(path.name, files.get))


def engine_of(bale: StoredBale) -> Engine:
    return Engine(file_of(bale), bale.manifest.settings.parses_special)


def _own_config(engine: Engine) -> Config:
    """What the next pack with this folder is to read. It names no marker that a pack chose."""
    beside = engine.file.beside
    if not beside.content(names.TOKENIZER_CONFIG):
        return {"tokenizer_class": GENERIC_CLASS, **(_OWN_ROLES if is_own(engine) else {})}
    config = beside.config(names.TOKENIZER_CONFIG)
    # A bale is shared, so it must not carry a credential along.
    secrets = [key for key in declared.CREDENTIALS if isinstance(config.get(key), str)]
    return {key: config[key] for key in config if key not in secrets}


def _own_config_text(engine: Engine) -> bytes:
    """It keeps its bytes if they say just that."""
    own, beside = _own_config(engine), engine.file.beside
    content = beside.content(names.TOKENIZER_CONFIG)
    if content and own == beside.config_as_written(names.TOKENIZER_CONFIG):
        return content
    return config_text(own)


def _for_transformers(own: Config, named: roles.Roles) -> dict[str, Any]:
    config = {key: own[key] for key in own if key not in _POINTERS}
    # Another class would rebuild the pipeline, and has markers of its own to fall back on.
    config["tokenizer_class"] = GENERIC_CLASS
    for role, token in named.items():
        if declared.text_of(own.get(role)) != token:
            config[role] = token
    return config


def _gives_only(used: ChatTemplate, config: Config, has_file: bool) -> bool:
    """Whether a bale with this config has the templates that were used, and no others."""
    in_config = chat_template.named_in(config)
    if has_file:
        # The file holds the default, and outranks the config's.
        return used.tool_use is None and "tool_use" not in in_config
    return bool(in_config)
