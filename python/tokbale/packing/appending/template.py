"""Finds again the chat template that rendered a bale, with the variables that it had then."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from tokbale.errors import TokenizerError
from tokbale.format.names import TOKENIZER_CONFIG
from tokbale.packing.appending.recipe import Given, refusal
from tokbale.storage.stored_bale import StoredBale
from tokbale.tokenizer import chat_template, declared, stored
from tokbale.tokenizer.chat_template import ChatTemplate
from tokbale.tokenizer.engine import Engine

# A pack may write these into the bale's config although its template was not given them.
_UNCERTAIN_ROLES = ("bos_token", "eos_token", "pad_token", "unk_token")


def template_for(bale: StoredBale, given: Given, engine: Engine | None) -> ChatTemplate | None:
    """The template that rendered the bale: from its folder, or else from the given `engine`."""
    settings, file = bale.manifest.settings, given.get("chat_template")
    if not settings.chat:
        if file is not None:
            raise refusal(bale, "--chat-template is for a bale that was packed with --chat")
        return None
    for each in filter(None, [Engine(stored.found_in(bale), parse_special=True), engine]):
        try:
            found = chat_template.find(each, file, settings.template_var)
        except TokenizerError:
            if file is not None:
                raise
            continue
        for template in _as_it_may_have_been(found, each, settings.template_var):
            if template.digest == settings.chat_template:
                return template
    what = f"{file} is not" if file else "the tokenizer does not give"
    raise refusal(
        bale,
        f"{what} the chat template, with its variables, that the bale was packed with. "
        "Give the --tokenizer and any --chat-template that it was packed with",
    )


def _as_it_may_have_been(
    found: ChatTemplate, engine: Engine, template_var: Mapping[str, Any]
) -> Iterator[ChatTemplate]:
    """Each way in which the pack may have had it. The bale's digest tells which.

    A bale keeps neither `config.json`, `special_tokens_map.json` nor the file of a template for
    tools. What those held is in the part of its config that the pack wrote, where the tokens look
    like the ones that the pack chose.
    """
    yield found
    config = engine.file.beside.config_as_written(TOKENIZER_CONFIG)
    if not found.is_given:
        found = found._replace(tool_use=chat_template.named_in(config).get("tool_use"))
    written = declared.roles(config)
    choices = [(found.variables.get(role), written.get(role), None) for role in _UNCERTAIN_ROLES]
    for chosen in product(*choices):
        tokens = {**found.variables, **written, **dict(zip(_UNCERTAIN_ROLES, chosen, strict=True))}
        named = {role: token for role, token in tokens.items() if token}
        yield found._replace(variables={**named, **template_var})
