"""The files in which a bale keeps its tokenizer."""

from tokbale.format import names
from tokbale.tokenizer import markers
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import GENERIC_CLASS, config_text

_OWN_ROLES = {
    "pad_token": names.PAD,
    "unk_token": names.UNK,
    "bos_token": names.BOS,
    "eos_token": names.EOS,
}


def files_of(engine: Engine) -> dict[str, bytes]:
    """Each file by its name. Those beside the tokenizer keep their bytes."""
    file = engine.file
    files = {
        names.TOKENIZER: file.content,
        names.TOKENIZER_CONFIG: file.beside.content(names.TOKENIZER_CONFIG) or _made_config(engine),
    }
    if template := file.beside.content(names.CHAT_TEMPLATE):
        files[names.CHAT_TEMPLATE] = template
    return files


def _made_config(engine: Engine) -> bytes:
    """It names no marker that a pack chose, or the next pack with this folder would take it too."""
    roles = _OWN_ROLES if markers.is_own(engine) else {}
    return config_text({"tokenizer_class": GENERIC_CLASS, **roles})
