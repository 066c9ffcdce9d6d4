"""Trains a pack's tokenizer on the pack's own train documents."""

from contextlib import ExitStack, closing
from pathlib import Path

from tokbale import _native
from tokbale.errors import DataError, warn
from tokbale.format.settings import PackSettings
from tokbale.packing import sampling
from tokbale.packing.host import Transform
from tokbale.packing.plan import Plan
from tokbale.packing.work import Trained
from tokbale.sources.objects import Replayed
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter, plural
from tokbale.tokenizer import training
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import TokenizerFile
from tokbale.tokenizer.word_pattern import word_finder


def spool_one_shot_sources(plan: Plan, work: Path, spools: ExitStack) -> None:
    """Lets packing read again what training has read, until `spools` closes."""
    plan.sources = [
        spools.enter_context(closing(Replayed(source, work))) if source.is_one_shot else source
        for source in plan.sources
    ]


def train(
    plan: Plan, transform: Transform | None, threads: int | None, reporter: Reporter
) -> Trained:
    sample = sampling.draw(plan, transform, threads, reporter)
    documents = len(sample)
    if not documents:
        raise DataError(f"{plan.sources[-1].name}: no train documents to train a tokenizer on")
    reporter.say(f"training the tokenizer on {plural(documents, 'document')}")
    counts, digest = _counted_and_hashed(sample, plan.settings.pattern, threads, reporter)
    # Learning the merges needs the memory that the sample holds.
    del sample
    return Trained(training.train(counts, documents, plan.settings, reporter), documents, digest)


def _counted_and_hashed(
    sample: _native.Sample, pattern: str, threads: int | None, reporter: Reporter
) -> tuple[_native.WordCounts, str]:
    from concurrent.futures import ThreadPoolExecutor

    finder, supervisor = word_finder(pattern), Supervisor()

    def work() -> tuple[_native.WordCounts, str]:
        with ThreadPoolExecutor(1) as pool:
            digest = pool.submit(sample.digest, supervisor.control)
            counts = sample.count_words(
                finder, threads or _native.usable_cores(), supervisor.control
            )
            return counts, digest.result()

    reporter.begin("counting", sample.text_bytes())
    return supervisor.run(work, reporter.tick)


def engine_for(content: bytes, settings: PackSettings) -> Engine:
    engine = Engine(TokenizerFile("trained", content), settings.parse_special)
    if engine.vocab_size != settings.train_tokenizer:
        warn(
            f"the text gave only {engine.vocab_size:,} of the {settings.train_tokenizer:,} "
            "tokens asked for"
        )
    return engine
