"""The texts that a pack trains its tokenizer on, and whether its inputs still give the same."""

from functools import cached_property

from msgspec.structs import replace

from tokbale import _native
from tokbale.format.names import TRAIN
from tokbale.format.settings import PackSettings
from tokbale.packing import bad_records, texts
from tokbale.packing.host import Transform
from tokbale.packing.plan import Plan
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter

_SAMPLE_BYTES = 256_000_000


def draw(
    plan: Plan, transform: Transform | None, threads: int | None, reporter: Reporter
) -> _native.Sample:
    reporter.begin("sampling", plan.bytes_of(range(len(plan))))
    room = texts.EVERYTHING if plan.settings.tokenizer_docs else _SAMPLE_BYTES
    settings = _for_sampling(plan.settings)
    return texts.sample(plan, settings, room, transform, threads, reporter.tick)


def _for_sampling(settings: PackSettings) -> PackSettings:
    # Tokens cannot be counted yet. Without their limits a holdout only keeps more out of train.
    max_docs = {
        split: most for split, most in settings.max_docs.items() if split not in settings.split
    }
    if settings.tokenizer_docs:
        max_docs[TRAIN] = min(settings.tokenizer_docs, max_docs.get(TRAIN, texts.EVERYTHING))
    return replace(settings, max_docs=max_docs, max_tokens={})


class Resampler:
    """Draws the training texts again, at most once, and only when asked."""

    def __init__(
        self, plan: Plan, transform: Transform | None, threads: int | None, reporter: Reporter
    ) -> None:
        self._plan, self._transform = plan, transform
        self._threads, self._reporter = threads, reporter

    def gives(self, digest: str | None) -> bool:
        """False also where that cannot be told."""
        lacks_transform = self._plan.settings.transform and self._transform is None
        if lacks_transform or any(source.is_one_shot for source in self._plan.sources):
            return False
        return digest is not None and digest == self._digest

    @cached_property
    def _digest(self) -> str:
        with bad_records.placed_in(self._plan.sources):
            drawn = draw(self._plan, self._transform, self._threads, self._reporter)
        supervisor = Supervisor()
        return supervisor.run(lambda: drawn.digest(supervisor.control))
