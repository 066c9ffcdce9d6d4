"""Trains a pack's tokenizer on the pack's own train documents."""

from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from tokbale.errors import DataError, warn
from tokbale.format.names import TRAIN
from tokbale.format.settings import PackSettings
from tokbale.packing import texts
from tokbale.packing.host import Transform
from tokbale.packing.plan import Plan
from tokbale.packing.work import Trained
from tokbale.sources.objects import Replayed
from tokbale.support.terminal import Reporter, plural
from tokbale.tokenizer import training
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import TokenizerFile

_SAMPLE_BYTES = 256_000_000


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
    reporter.begin("sampling", plan.bytes_of(range(len(plan))))
    room = texts.EVERYTHING if settings.tokenizer_docs else _SAMPLE_BYTES
    sample = texts.sample(plan, _for_sampling(settings), room, transform, threads, reporter.tick)
    count = len(sample)
    if not count:
        raise DataError(f"{plan.sources[-1].name}: no train documents to train a tokenizer on")
    reporter.say(f"training the tokenizer on {plural(count, 'document')}")
    content = training.train(
        sample, count, settings.train_tokenizer, settings.special_tokens, reporter.is_terminal
    )
    return Trained(content, count)


def _for_sampling(settings: PackSettings) -> PackSettings:
    # Tokens cannot be counted yet. Without their limits a holdout only keeps more out of train.
    max_docs = {
        split: most for split, most in settings.max_docs.items() if split not in settings.split
    }
    if settings.tokenizer_docs:
        max_docs[TRAIN] = min(settings.tokenizer_docs, max_docs.get(TRAIN, texts.EVERYTHING))
    return replace(settings, max_docs=max_docs, max_tokens={})


def engine_for(trained: Trained, settings: PackSettings) -> Engine:
    engine = Engine(TokenizerFile("trained", trained.content), settings.parse_special)
    if engine.vocab_size != settings.train_tokenizer:
        warn(
            f"the text gave only {engine.vocab_size:,} of the {settings.train_tokenizer:,} "
            "tokens asked for"
        )
    return engine
