"""An append packs as its bale was packed. Whatever else it is given must agree with that."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict, replace

from tokbale.errors import FolderError, TokenizerError
from tokbale.format.settings import GPT2_PATTERN, PackSettings
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import checks
from tokbale.support.options import options_of
from tokbale.tokenizer import chat_template
from tokbale.tokenizer.chat_template import ChatTemplate
from tokbale.tokenizer.comparing import Compared, difference
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import find
from tokbale.tokenizer.markers import AUTO

# The keywords that `pack` was called with.
Given = Mapping[str, Any]


def refusal(bale: StoredBale, problem: str) -> FolderError:
    return FolderError(f"{bale.folder.path}: nothing is appended, since {problem}")


def settings_for(bale: StoredBale, given: Given) -> PackSettings:
    """The bale's, for a run that has its tokenizer already."""
    manifest = bale.manifest
    if manifest.has_other_settings:
        made = (
            "imported"
            if manifest.made_by == "import"
            else "merged from bales that were made differently"
        )
        raise refusal(
            bale,
            f"it was {made}, and so has no settings to pack with. "
            "Pack the new sources into a bale of their own, and use `tokbale merge`",
        )
    was, options = asdict(manifest.settings), options_of(PackSettings)
    now = {
        name: option.check(name, given[name])
        for name, option in options.items()
        if given.get(name) is not None
    }
    # A key is about this run's input, and a template is known by its content.
    cache_key = now.pop("cache_key", None)
    now.pop("chat_template", None)
    if now.get("holdout", was["holdout"]) != was["holdout"]:
        raise refusal(
            bale,
            f"its holdouts are {was['holdout']} and not {now['holdout']}. A new holdout would have "
            "to be kept out of the documents that are there already",
        )
    now.setdefault("transform", False)
    markers = asdict(manifest.tokenizer.markers)
    for role in markers:
        # No pad token asks for the usual one.
        if given.get(role, AUTO) is not AUTO and (role != "pad" or given[role] is not None):
            was[role], now[role] = markers[role], given[role]
    if found := checks.differences({name: was[name] for name in now}, now):
        advice = (
            "Give its transform again" if was["transform"] > now["transform"] else "Leave that out"
        )
        raise refusal(
            bale, f"{'; '.join(found[:3])}. {advice}: an append packs as the bale was packed"
        )
    return replace(
        manifest.settings,
        train_tokenizer=None,
        tokenizer_docs=None,
        special_tokens=[],
        pattern=GPT2_PATTERN,
        cache_key=cache_key,
    )


def given_engine(bale: StoredBale, given: Given) -> Engine | None:
    """Any tokenizer that is given, once it is known to do what the bale's does."""
    if given.get("tokenizer") is None:
        return None
    engine = Engine(find(given["tokenizer"]), bale.manifest.settings.parses_special)
    is_same_file = engine.given_sha256 == bale.manifest.tokenizer.sha256
    if not is_same_file and (
        found := difference(Compared.of_bale(bale), Compared.of_engine(engine))
    ):
        raise refusal(bale, f"its tokenizer differs from {engine.file.name}: {found}")
    return engine


def template_for(bale: StoredBale, given: Given, engine: Engine | None) -> ChatTemplate | None:
    """The one that rendered the bale: from its own folder, or else from the given `engine`."""
    settings, file = bale.manifest.settings, given.get("chat_template")
    if not settings.chat:
        if file is not None:
            raise refusal(bale, "--chat-template is for a bale that was packed with --chat")
        return None
    for each in filter(None, [Engine(find(bale.folder.path), parse_special=True), engine]):
        try:
            template = chat_template.find(each, file, settings.template_var)
        except TokenizerError:
            if file is not None:
                raise
            continue
        if template.digest == settings.chat_template:
            return template
    what = f"{file} is not" if file else "the tokenizer does not give"
    raise refusal(
        bale,
        f"{what} the chat template, with its variables, that the bale was packed with. "
        "Give the --tokenizer and any --chat-template of then",
    )
