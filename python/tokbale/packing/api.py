"""`tokbale.pack`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, ParamSpec

from msgspec.structs import replace

from tokbale import _native
from tokbale.data.bale import Bale, bale_of
from tokbale.errors import ArgumentError, BaleError, file_errors, require
from tokbale.format.manifest import SourceEntry
from tokbale.format.settings import GPT2_PATTERN, NGRAM, SIMILARITY, Limit
from tokbale.packing.drop_log import check_apart_from_inputs
from tokbale.packing.executor import Executor
from tokbale.packing.host import Transform
from tokbale.packing.inputs import plan_for
from tokbale.packing.locally import LocalExecutor
from tokbale.packing.options import RunOptions, checked_settings
from tokbale.packing.run import Packer
from tokbale.packing.work import Work
from tokbale.sources.finding import Finder
from tokbale.storage.output import output_at
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.writable import WritableFolder
from tokbale.support import files
from tokbale.support.options import checked
from tokbale.support.spelling import suggests_keywords
from tokbale.support.terminal import Reporter
from tokbale.tokenizer import markers
from tokbale.tokenizer.chat_template import find as find_template
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import find
from tokbale.tokenizer.markers import AUTO, Choice

P = ParamSpec("P")


def _or_append(pack: Callable[P, Bale]) -> Callable[P, Bale]:
    """An append takes from the bale whatever is not given, so it must know what was."""

    @wraps(pack)
    def pack_or_append(*arguments: P.args, **keywords: P.kwargs) -> Bale:
        if keywords.get("append"):
            import inspect

            from tokbale.packing.appending.run import append

            given = inspect.signature(pack).bind(*arguments, **keywords).arguments
            if bale := append(given, _executor):
                return bale_of(bale)
        return pack(*arguments, **keywords)

    return pack_or_append


@suggests_keywords
@_or_append
def pack(
    sources: Any,
    out: files.StrPath,
    *,
    tokenizer: Any = None,
    train_tokenizer: int | None = None,
    tokenizer_docs: int | str | None = None,
    special_tokens: Sequence[str] = (),
    pattern: str = GPT2_PATTERN,
    bos: Choice = AUTO,
    eos: Choice = AUTO,
    pad: Choice = AUTO,
    parse_special: bool = False,
    chat: bool = False,
    completion: bool = False,
    preference: bool = False,
    chat_template: files.StrPath | None = None,
    template_var: Mapping[str, Any] | None = None,
    train_on: str = "assistant",
    split_turns: bool = False,
    field: str | Sequence[str] = "text",
    keep: str | Sequence[str] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    no_quotes: bool = False,
    backslash_escapes: bool = False,
    no_header: bool = False,
    separator: str | None = None,
    lines: bool = False,
    chunk_bytes: int | str | None = None,
    where: str | Sequence[str] | None = None,
    transform: Transform | None = None,
    strip: bool = False,
    min_chars: int = 0,
    decontaminate: Any = None,
    ngram: int = NGRAM,
    dedup: bool = False,
    near_dedup: bool = False,
    similarity: float = SIMILARITY,
    split: Mapping[str, float | str] | None = None,
    holdout: Mapping[str, Any] | None = None,
    max_docs: Limit = None,
    max_tokens: Limit = None,
    on_error: str = "fail",
    unit_bytes: int | str | None = None,
    cache_key: str | None = None,
    threads: int | None = None,
    executor: str = "local",
    memory: int | str | None = None,
    drop_log: files.StrPath | None = None,
    append: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Bale:
    """Tokenize `sources` into a bale in the folder or URL `out`, or finish or reuse the one there.

    A source is a file, folder, glob, `-`, URL, `Texts` or `datasets` data set; `sources` is one or
    a list. It returns the open `Bale`:

        bale = tokbale.pack("data/", "bale", tokenizer="openai-community/gpt2")

    The options that most packs need:

        tokenizer        a name on the Hub, a path, or a tokenizer object
        train_tokenizer  or else the vocabulary size of one to train on the sources
        field            the field of a record that holds its text
        chat             each record is a conversation, for the tokenizer's chat template
        split            shares to hold out, as in {"validation": "1%"}
        dedup            drop exact repeats
        keep             fields to keep as columns
        append           add new sources to the bale that is there (`docs/growing.md`)
        overwrite        replace a bale of something else, which is otherwise refused

    `docs/options.md` describes every option.
    """
    keywords = locals()
    if (tokenizer is None) == (train_tokenizer is None):
        raise ArgumentError("give either --tokenizer or --train-tokenizer")
    settings, options = checked_settings(keywords), checked(RunOptions, keywords)
    check_apart_from_inputs(options.drop_log, keywords)
    chosen_executor = _executor(options)

    folder, reporter = output_at(out), Reporter(options.quiet)
    with file_errors(folder.path):
        # A folder that is not ours is refused before anything is fetched.
        folder.bale_files()
        work = Work(folder, reporter)
        fields, packed = _native.Recipe(settings).fields, partial(_packed_sources, folder)
        finder = Finder(fields, reporter.say, folder.path, work.hub_commits(), packed)
        plan = plan_for(
            finder, sources, holdout, decontaminate, settings, reporter, options.executor
        )
        engine = template = None
        if tokenizer is None:
            chosen_markers = markers.for_trained(bos, eos, pad, settings.special_tokens)
        else:
            engine = Engine(find(tokenizer), settings.parses_special)
            usual = partial(markers.choose, warns_of_chat_eos=not settings.is_masked)
            choose = markers.for_chat if settings.chat else usual
            chosen_markers = choose(engine, bos, eos, pad)
        if engine and settings.chat:
            template = find_template(engine, settings.chat_template, settings.template_var)
            plan = plan.with_settings(replace(plan.settings, chat_template=template.digest))
        packer = Packer(
            plan=plan,
            folder=folder,
            work=work,
            engine=engine,
            template=template,
            markers=chosen_markers,
            transform=transform,
            hub_commits=finder.commits,
            executor=chosen_executor,
            options=options,
            reporter=reporter,
        )
        return bale_of(packer.complete())


def _executor(options: RunOptions) -> Executor:
    if options.executor == "local":
        return LocalExecutor(options.threads, options.memory)
    require("ray", "--executor ray")
    from tokbale.packing.on_ray import RayExecutor

    return RayExecutor(options.threads, options.memory)


def _packed_sources(folder: WritableFolder) -> Sequence[SourceEntry]:
    try:
        return StoredBale.open(folder).manifest.sources
    except BaleError:
        return ()
