"""An append packs as its bale was packed. Whatever else it is given must agree with that."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from tokbale import _native
from tokbale.errors import Error, FolderError
from tokbale.format.settings import GPT2_PATTERN, PackSettings
from tokbale.packing import rereading
from tokbale.sources.base import Source
from tokbale.sources.benchmarks import Benchmarks, load_benchmarks
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import checks
from tokbale.support.options import options_of
from tokbale.support.terminal import Reporter, some
from tokbale.tokenizer.comparing import Compared, difference
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import find
from tokbale.tokenizer.markers import AUTO

# The keywords that `pack` was called with.
Given = Mapping[str, Any]


def refusal(bale: StoredBale, problem: str) -> FolderError:
    return FolderError(f"{bale.folder.path}: nothing is appended, since {problem}")


def settings_for(bale: StoredBale, given: Given) -> PackSettings:
    """The bale's settings, without those for training a tokenizer, since it has one now."""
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
    if manifest.format_version == 1 and (
        found := rereading.condition_difference(_native.Recipe(manifest.settings))
    ):
        raise refusal(bale, f"{found}. Pack it all again with --overwrite")
    now = {
        name: option.check(name, given[name])
        for name, option in options_of(PackSettings).items()
        if given.get(name) is not None
    }
    # These are about this run's input alone.
    cache_key, on_error = now.pop("cache_key", None), now.pop("on_error", None)
    # These are known by their content.
    for name in ("chat_template", "holdout", "decontaminate"):
        now.pop(name, None)
    _check_agrees(bale, {"transform": False, **now}, given)
    return replace(
        manifest.settings,
        train_tokenizer=None,
        tokenizer_docs=None,
        special_tokens=[],
        pattern=GPT2_PATTERN,
        on_error=on_error or manifest.settings.on_error,
        cache_key=cache_key,
    )


def _check_agrees(bale: StoredBale, settings: Mapping[str, Any], given: Given) -> None:
    was, now = asdict(bale.manifest.settings), dict(settings)
    for role, token in asdict(bale.manifest.tokenizer.markers).items():
        # No pad token asks for the usual one.
        if given.get(role, AUTO) is not AUTO and (role != "pad" or given[role] is not None):
            was[role], now[role] = token, given[role]
    if found := checks.differences({name: was[name] for name in now}, now):
        lacks_transform = was["transform"] and not now["transform"]
        raise refusal(
            bale,
            f"{'; '.join(found[:3])}. An append packs as the bale was packed. "
            f"{'Give its transform again' if lacks_transform else 'Leave that out'}, or pack the "
            "new sources into a bale of their own, and use `tokbale merge`",
        )


def holdout_numbers(bale: StoredBale, given: Given) -> list[int]:
    """The bale's number for each holdout that is given."""
    known = bale.manifest.settings.holdout
    named = options_of(PackSettings)["holdout"].check("holdout", given.get("holdout"))
    for splits in named:
        if splits not in known:
            raise refusal(
                bale,
                f"its holdouts are {known}, without {splits}. A new holdout would have "
                "to be kept out of the documents that are there already",
            )
    return [known.index(splits) for splits in named]


def names_benchmarks(given: Given) -> bool:
    option = options_of(PackSettings)["decontaminate"]
    return bool(option.check("decontaminate", given.get("decontaminate")))


def benchmarks_for(
    bale: StoredBale,
    given: Given,
    corpus: Sequence[Source],
    reporter: Reporter,
    hub_commits: dict[str, str],
) -> Benchmarks | None:
    """The bale's benchmarks: as they are given again, or else by the names that it recorded."""
    settings = bale.manifest.settings
    names = {entry.digest: entry.name for entry in bale.manifest.benchmarks or ()}
    advice = "Give all of its benchmarks with --decontaminate, wherever they are now"

    def load(sources: Any) -> Benchmarks:
        return load_benchmarks(
            sources, settings.ngram, reporter, corpus=corpus, hub_commits=hub_commits
        )

    if names_benchmarks(given):
        benchmarks = load(given["decontaminate"])
    elif not settings.decontaminate:
        return None
    else:
        try:
            benchmarks = load(list(names.values()))
        except Error as error:
            problem = f"new documents must be checked against its benchmarks ({error})"
            raise refusal(bale, f"{problem}. {advice}") from None
    new = [it.name for it in benchmarks.entries if it.digest not in settings.decontaminate]
    if changed := [name for name in new if name in names.values()]:
        raise refusal(
            bale,
            f"its benchmark {some(changed)} has changed. Give it as it was with --decontaminate, "
            "or pack it all again with --overwrite",
        )
    if new:
        raise refusal(
            bale,
            f"{some(new)} is a new benchmark, against which the documents that are there already "
            "were not checked. Pack it all again with --overwrite",
        )
    if lacking := [
        names.get(it, it) for it in settings.decontaminate if it not in benchmarks.digests
    ]:
        raise refusal(bale, f"it was also checked against {some(lacking)}. {advice}")
    return benchmarks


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
