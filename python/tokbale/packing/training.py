"""Trains a pack's tokenizer on the pack's own train documents."""

from contextlib import ExitStack, closing
from pathlib import Path

from tokbale.errors import DataError, warn
from tokbale.format.settings import PackSettings
from tokbale.packing.host import Transform
from tokbale.packing.plan import Plan
from tokbale.packing.sampling import TrainingTexts
from tokbale.packing.work import Trained
from tokbale.sources.objects import Replayed
from tokbale.support.terminal import Reporter, plural
from tokbale.tokenizer import training
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import TokenizerFile


def spool_one_shot_sources(plan: Plan, work: Path, spools: ExitStack) -> None:
    """Lets packing read again what training has read, until `spools` closes."""
    plan.sources = [
        spools.enter_context(closing(Replayed(source, work))) if source.is_one_shot else source
        for source in plan.sources
    ]


def train(
    plan: Plan, transform: Transform | None, threads: int | None, reporter: Reporter
) -> Trained:
    settings = plan.settings
    assert settings.train_tokenizer
    sample = TrainingTexts(plan, transform, threads, reporter)
    count = sample.count
    if not count:
        raise DataError(f"{plan.sources[-1].name}: no train documents to train a tokenizer on")
    reporter.say(f"training the tokenizer on {plural(count, 'document')}")
    content = training.train(
        sample, count, settings.train_tokenizer, settings.special_tokens, reporter.is_terminal
    )
    return Trained(content, count, sample.digest())


def engine_for(trained: Trained, settings: PackSettings) -> Engine:
    engine = Engine(TokenizerFile("trained", trained.content), settings.parse_special)
    if engine.vocab_size != settings.train_tokenizer:
        warn(
            f"the text gave only {engine.vocab_size:,} of the {settings.train_tokenizer:,} "
            "tokens asked for"
        )
    return engine
