"""`tokbale.train_tokenizer`."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokbale import _native
from tokbale.errors import DataError, file_errors
from tokbale.format.names import TRAIN
from tokbale.format.settings import GPT2_PATTERN, NGRAM, SIMILARITY, VOCAB_SIZE, Limit
from tokbale.packing import counting, doubts, summary
from tokbale.packing.host import Transform
from tokbale.packing.inputs import plan_for
from tokbale.packing.options import RunOptions, checked_settings
from tokbale.packing.training import engine_for
from tokbale.sources.finding import Finder
from tokbale.storage import tokenizer_folder
from tokbale.support import checks, files
from tokbale.support.options import checked
from tokbale.support.spelling import suggests_keywords
from tokbale.support.terminal import Reporter
from tokbale.tokenizer import stored, training


@suggests_keywords
def train_tokenizer(
    sources: Any,
    out: files.StrPath,
    *,
    vocab_size: int | str,
    pattern: str = GPT2_PATTERN,
    special_tokens: Sequence[str] = (),
    field: str | Sequence[str] = "text",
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
    on_error: str = "fail",
    threads: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Path:
    """Train a byte-level BPE on all train documents of `sources`, and return its folder `out`.

    Sources are given, read and chosen from as by `pack`. `docs/tokenizer-training.md` has the rest.
    """
    keywords = locals()
    size = checks.count(VOCAB_SIZE, vocab_size)
    settings = checked_settings({**keywords, "train_tokenizer": size})
    options = checked(RunOptions, keywords)

    path, reporter = files.local_path(out), Reporter(options.quiet)
    with file_errors(out):
        location = path.absolute()
        # A folder that is not ours is refused before anything is fetched.
        folder = tokenizer_folder.at(path, options.overwrite)
        finder = Finder(_native.Recipe(settings).fields, reporter.say, path, {})
        plan = plan_for(finder, sources, holdout, decontaminate, settings, reporter)
        started = time.perf_counter()
        with folder.staged() as new:
            try:
                counts, outcome = counting.count_words(plan, transform, options.threads, reporter)
                documents = outcome.kept[TRAIN].documents
                if not documents:
                    raise DataError(summary.nothing_to_train_on(outcome, plan.recipe))
                content = training.train(counts, documents, settings, reporter)
            finally:
                reporter.clear()
            engine = engine_for(content, settings)
            tokenizer_folder.write(new, stored.plain_files(engine))
    seconds = time.perf_counter() - started
    closing = summary.closing_of_training(outcome, engine.vocab_size, str(path), seconds)
    reporter.say([*closing, *summary.of_benchmarks(plan.benchmarks, outcome)])
    doubts.warn_of_surprises(outcome, plan.recipe)
    return location
