"""The texts that a pack trains its tokenizer on, and whether its inputs still give the same."""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from tokbale.format.names import TRAIN
from tokbale.format.settings import PackSettings
from tokbale.packing import bad_records, texts
from tokbale.packing.host import Transform
from tokbale.packing.plan import Plan
from tokbale.support.terminal import Reporter

_SAMPLE_BYTES = 256_000_000


class TrainingTexts:
    """They can be gone through once, and are hashed on the way."""

    def __init__(
        self, plan: Plan, transform: Transform | None, threads: int | None, reporter: Reporter
    ) -> None:
        import hashlib

        reporter.begin("sampling", plan.bytes_of(range(len(plan))))
        room = texts.EVERYTHING if plan.settings.tokenizer_docs else _SAMPLE_BYTES
        settings = _for_sampling(plan.settings)
        self._left = texts.sample(plan, settings, room, transform, threads, reporter.tick)
        self._hasher = hashlib.sha256()
        self.count = len(self._left)

    def __iter__(self) -> Iterator[str]:
        for text in self._left:
            self._hasher.update(f"{len(text)} {text}".encode())
            yield text

    def digest(self) -> str:
        """The hash of them all. It uses up any that are left."""
        for _ in self:
            pass
        return self._hasher.hexdigest()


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
        with bad_records.placed_in(self._plan):
            drawn = TrainingTexts(self._plan, self._transform, self._threads, self._reporter)
        return drawn.digest()
