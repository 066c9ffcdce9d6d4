"""The tokens that transformers is to take as `bos_token`, `eos_token` and their like."""

from tokbale.format.manifest import Markers
from tokbale.tokenizer import declared
from tokbale.tokenizer.chat_template import ChatTemplate
from tokbale.tokenizer.engine import Engine

# None says that no token has the role.
Roles = dict[str, str | None]


def of_markers(engine: Engine, markers: Markers, is_chat: bool) -> Roles:
    """A chat bale has no BOS or EOS of its own, and its template needs the tokenizer's."""
    pad = markers.pad
    # Id 0 pads then. If it is a piece of text, naming it would make transformers split at it.
    if pad is None and engine.vocabulary.token_of(0) in engine.special_tokens:
        pad = engine.vocabulary.token_of(0)
    if is_chat:
        return {"pad_token": pad}
    return {"bos_token": markers.bos, "eos_token": markers.eos, "pad_token": pad}


def of_configs(engine: Engine) -> Roles:
    """Some are named only in `special_tokens_map.json`, which a bale does not keep."""
    named = declared.roles(declared.merged_config(engine.file.beside))
    return {role: token for role, token in named.items() if token in engine.added_tokens}


def of_template(engine: Engine, template: ChatTemplate) -> Roles:
    """BOS and EOS as the template saw them, whether from a config or from `--template-var`."""
    found: Roles = {}
    for role in ("bos_token", "eos_token"):
        token = template.variables.get(role)
        if isinstance(token, str) and token in engine.added_tokens:
            found[role] = token
        elif role in template.variables or role in template.default:
            found[role] = None
    return found
