"""`tokbale.pack`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokbale import checks, files
from tokbale.bale import Bale
from tokbale.errors import ArgumentError, file_errors, require
from tokbale.packing import options
from tokbale.packing.folder import Folder
from tokbale.packing.host import Transform
from tokbale.packing.options import Limit, Settings
from tokbale.packing.plan import Plan
from tokbale.packing.run import RECORD, STOPPED, Run
from tokbale.sources.base import Pipe, Source
from tokbale.sources.finding import Finder
from tokbale.terminal import Reporter
from tokbale.tokenizer import markers, training
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import find
from tokbale.tokenizer.markers import AUTO, Choice

_MAX_VOCAB_SIZE = 2**24
_MAX_THREADS = 1024


def pack(
    sources: Any,
    out: files.StrPath,
    *,
    tokenizer: Any = None,
    train_tokenizer: int | None = None,
    tokenizer_docs: int | str | None = None,
    special_tokens: Sequence[str] = (),
    bos: Choice = AUTO,
    eos: Choice = AUTO,
    pad: Choice = AUTO,
    parse_special: bool = False,
    field: str | Sequence[str] = "text",
    format: str | None = None,
    separator: str | None = None,
    lines: bool = False,
    chunk_bytes: int | str | None = None,
    where: str | Sequence[str] | None = None,
    transform: Transform | None = None,
    strip: bool = False,
    min_chars: int = 0,
    dedup: bool = False,
    split: Mapping[str, float] | None = None,
    holdout: Mapping[str, Any] | None = None,
    max_docs: Limit = None,
    max_tokens: Limit = None,
    on_error: str = "fail",
    unit_bytes: int | str | None = None,
    cache_key: str | None = None,
    threads: int | None = None,
    executor: str = "local",
    overwrite: bool = False,
    quiet: bool = False,
) -> Bale:
    """Tokenize `sources` into a bale in the folder `out`, or finish or reuse the one there.

    A source is a file, folder, glob, `-`, URL, `Texts` or `datasets` data set; `sources` is one or
    a list. `docs/packing.md` describes every option.
    """
    if (tokenizer is None) == (train_tokenizer is None):
        raise ArgumentError("give either --tokenizer or --train-tokenizer")
    if transform is not None and not callable(transform):
        raise ArgumentError(f"transform must be a function, not {transform!r:.60}")
    extra_tokens = [
        token
        for token in options.texts("special_tokens", special_tokens)
        if token not in markers.OWN_TOKENS
    ]
    if train_tokenizer is not None:
        name = "the vocabulary size, with all 256 bytes and the special tokens,"
        least = training.least_vocab_size(extra_tokens)
        train_tokenizer = checks.integer(
            name, checks.count(name, train_tokenizer), least, _MAX_VOCAB_SIZE
        )
    held_out = options.mapping("holdout", holdout)
    settings = Settings(
        field=options.names("field", field),
        format=None if format is None else checks.choice("format", format, options.FORMATS),
        separator=separator,
        lines=bool(lines),
        chunk_bytes=options.chunk_size(chunk_bytes),
        where=sorted(options.texts("where", where or ())),
        transform=transform is not None,
        strip=bool(strip),
        min_chars=checks.integer("min_chars", min_chars),
        dedup=bool(dedup),
        split=options.fractions(split),
        holdout=[options.names("holdout", names) for names in held_out],
        max_docs=options.limits("max_docs", max_docs),
        max_tokens=options.limits("max_tokens", max_tokens),
        on_error=checks.choice("on_error", on_error, ("fail", "skip")),
        parse_special=bool(parse_special),
        train_tokenizer=train_tokenizer,
        tokenizer_docs=None
        if tokenizer_docs is None
        else checks.count("tokenizer_docs", tokenizer_docs),
        special_tokens=extra_tokens,
        unit_bytes=None if unit_bytes is None else checks.count("unit_bytes", unit_bytes, 2**48),
        cache_key=None if cache_key is None else str(cache_key),
    ).checked()
    threads = None if threads is None else checks.integer("threads", threads, 1, _MAX_THREADS)
    if checks.choice("executor", executor, ("local", "ray")) == "ray":
        require("ray", "--executor ray")

    folder, reporter = Folder(Path(out).expanduser()), Reporter(quiet)
    with file_errors(out):
        folder.bale_files()
        finder = Finder(settings.fields_read, reporter.say, folder.path, _recorded_commits(folder))
        plan = Plan(_find_sources(finder, sources, held_out, executor), settings)
        engine = None if tokenizer is None else Engine(find(tokenizer), settings.parse_special)
        chosen = (
            markers.choose(engine, bos, eos, pad)
            if engine
            else markers.for_trained(bos, eos, pad, extra_tokens)
        )
        return Run(
            plan,
            folder,
            engine,
            chosen,
            transform,
            finder.commits,
            threads,
            executor,
            overwrite,
            reporter,
        ).complete()


def _recorded_commits(folder: Folder) -> dict[str, str]:
    """An unfinished pack goes on at its Hub commits, unless bad data there is what stopped it."""
    record = None if (folder.work / STOPPED).exists() else files.read_json(folder.work / RECORD)
    return dict(record["commits"]) if record else {}


def _find_sources(
    finder: Finder, main: Any, held_out: dict[str, Any], executor: str
) -> list[Source]:
    found = []
    for number, given in enumerate(held_out.values()):
        for source in finder.find(given):
            source.holdout = number
            found.append(source)
    found += finder.find(main)
    pipes = [source.name for source in found if isinstance(source, Pipe)]
    if len(set(pipes)) < len(pipes):
        raise ArgumentError("standard input, or any pipe, can be read only once")
    if executor == "ray" and (
        local := next((source for source in found if source.is_one_shot), None)
    ):
        raise ArgumentError(
            f"{local.name} cannot be divided among Ray workers. Save it to files first"
        )
    return found
