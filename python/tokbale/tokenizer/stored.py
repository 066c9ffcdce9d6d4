"""The files in which a bale keeps its tokenizer."""

from tokbale.format import names
from tokbale.storage.stored_bale import StoredBale
from tokbale.tokenizer import declared, markers
from tokbale.tokenizer.chat_template import ChatTemplate
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import GENERIC_CLASS, TokenizerFile, config_text

_OWN_ROLES = {
    "pad_token": names.PAD,
    "unk_token": names.UNK,
    "bos_token": names.BOS,
    "eos_token": names.EOS,
}


def files_of(engine: Engine, used: ChatTemplate | None = None) -> dict[str, bytes]:
    """Each file by its name. Those beside the tokenizer keep their bytes.

    A template that has rendered the bale is the one that a model trained on it needs.
    """
    file = engine.file
    files = {
        names.TOKENIZER: file.content,
        names.TOKENIZER_CONFIG: _config(engine),
    }
    if used and used.is_given:
        files[names.CHAT_TEMPLATE] = used.default.encode()
    elif template := file.beside.content(names.CHAT_TEMPLATE):
        files[names.CHAT_TEMPLATE] = template
    return files


def file_of(bale: StoredBale) -> TokenizerFile:
    """The bale's `tokenizer.json` as it is. No config adds tokens to it."""
    return TokenizerFile(bale.manifest.tokenizer.source, bale.read_checked(names.TOKENIZER))


def engine_of(bale: StoredBale) -> Engine:
    return Engine(file_of(bale), bale.manifest.settings.parses_special)


def _config(engine: Engine) -> bytes:
    """A bale is shared, so it must not carry a credential along."""
    config = engine.file.beside.config(names.TOKENIZER_CONFIG)
    if secrets := [key for key in declared.CREDENTIALS if isinstance(config.get(key), str)]:
        return config_text({key: config[key] for key in config if key not in secrets})
    return engine.file.beside.content(names.TOKENIZER_CONFIG) or _made_config(engine)


def _made_config(engine: Engine) -> bytes:
    """It names no marker that a pack chose, or the next pack with this folder would take it too."""
    roles = _OWN_ROLES if markers.is_own(engine) else {}
    return config_text({"tokenizer_class": GENERIC_CLASS, **roles})
