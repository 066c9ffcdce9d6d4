"""Training in stages, each of which may replay the sources of the earlier ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from math import fsum
from typing import TypedDict

from tokbale.data.bale import Bale, stored_of
from tokbale.data.documents import Documents, rows_of, store_of
from tokbale.data.layout import settings_for
from tokbale.data.mixing import Mixture, checked_weights, mix
from tokbale.data.overlaps import VALIDATION, has_validation, training_documents
from tokbale.data.rows import Rows
from tokbale.errors import ArgumentError, NoSuchNameError
from tokbale.format.rows import settled_layout
from tokbale.support import checks, files


@dataclass(frozen=True)
class Stage:
    """`tokens` tokens in rows of `seq_len`, from the train splits of `bales`.

    `weights` are their shares of the stage's own tokens, by default those of their sizes. `replay`
    is the share of all its tokens that comes from the earlier stages' sources.
    """

    name: str
    bales: Mapping[str, Bale]
    _: KW_ONLY
    tokens: int
    seq_len: int
    weights: Mapping[str, float] | None = None
    replay: float = 0.0

    def __post_init__(self) -> None:
        bales = self.bales
        if (
            not isinstance(bales, Mapping)
            or not bales
            or not all(isinstance(bale, Bale) for bale in bales.values())
        ):
            raise ArgumentError(f"stage {self.name!r} needs a dict from names to bales")
        for name, bale in bales.items():
            if not len(bale["train"]):
                raise ArgumentError(f"{name!r} of stage {self.name!r} has no train documents")
        checks.number("replay", self.replay, below=1)
        object.__setattr__(self, "tokens", checks.count("tokens", self.tokens))

    def _shares(self) -> dict[str, float]:
        sizes = {name: bale["train"].tokens for name, bale in self.bales.items()}
        weights = checked_weights(sizes if self.weights is None else self.weights, self.bales)
        return {name: weight / fsum(weights.values()) for name, weight in weights.items()}


def _name_for_replay(name: str, fingerprint: str, sources: Mapping[str, str]) -> str:
    """The stage's own name for that bale, or else `name`, made distinct from the stage's names."""
    for own_name, own_fingerprint in sources.items():
        if own_fingerprint == fingerprint:
            return own_name
    while name in sources:
        name = f"earlier {name}"
    return name


class _LayoutOptions(TypedDict):
    layout: str | None
    shift: bool
    isolate: bool
    overflow: str | None


class Curriculum:
    """Stages in turn. `Loader` serves them all; `rows` gives one, and `validation` their tests.

    `layout`, `shift`, `isolate` and `overflow` are those of `Documents.rows`, and have each bale's
    own defaults. With `disjoint`, shifted stream rows share no token. A stage's replay is divided
    among the earlier sources in proportion to the tokens that their own stages give them.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        *,
        layout: str | None = None,
        shift: bool = False,
        isolate: bool = True,
        overflow: str | None = None,
        disjoint: bool = False,
        seed: int = 0,
        shuffle_block: int | None = None,
    ) -> None:
        self.stages = tuple(stages)
        if not all(isinstance(stage, Stage) for stage in self.stages):
            raise ArgumentError("a curriculum takes a list of Stage")
        if not self.stages or len({stage.name for stage in self.stages}) < len(self.stages):
            raise ArgumentError(
                "a curriculum needs at least one stage, and a different name for each"
            )
        if self.stages[0].replay:
            raise ArgumentError(f"the first stage, {self.stages[0].name!r}, has nothing to replay")
        self._layout = _LayoutOptions(
            layout=layout, shift=shift, isolate=isolate, overflow=overflow
        )
        self._gap = bool(disjoint and shift)
        bales = [bale for stage in self.stages for bale in stage.bales.values()]
        if len({stored_of(bale).manifest.tokenizer.sha256 for bale in bales}) > 1:
            raise ArgumentError("the bales of a curriculum must share one tokenizer")
        training = training_documents(bales)
        seed = checks.integer("seed", seed)

        self._rows: dict[str, Mixture] = {}
        # For each earlier bale, by fingerprint: its name, and the tokens its stages gave it.
        earlier: dict[str, tuple[str, float]] = {}
        for number, stage in enumerate(self.stages):
            sources = {name: bale.fingerprint for name, bale in stage.bales.items()}
            weights = {name: share * (1 - stage.replay) for name, share in stage._shares().items()}
            if stage.replay:
                replayed = fsum(tokens for _, tokens in earlier.values())
                for fingerprint, (earlier_name, tokens) in earlier.items():
                    name = _name_for_replay(earlier_name, fingerprint, sources)
                    sources[name] = fingerprint
                    weights[name] = weights.get(name, 0) + stage.replay * tokens / replayed
            members = {
                name: self._lay_out(training[source], stage, "drop")
                for name, source in sources.items()
            }
            # Stages of neighbouring seeds must not share an order.
            stage_seed = int(files.digest([seed, number])[:15], 16)
            self._rows[stage.name] = mix(
                members, weights, tokens=stage.tokens, seed=stage_seed, shuffle_block=shuffle_block
            )
            for name, share in stage._shares().items():
                known, tokens = earlier.get(sources[name], (name, 0.0))
                earlier[sources[name]] = known, tokens + share * (1 - stage.replay) * stage.tokens

    def _lay_out(self, documents: Documents, stage: Stage, tail: str) -> Rows:
        store = store_of(documents)
        is_stream = settled_layout(self._layout["layout"], store.is_masked) == "stream"
        stride = stage.seq_len + 1 if self._gap and is_stream else None
        return rows_of(
            documents, settings_for(store, stage.seq_len, **self._layout, stride=stride, tail=tail)
        )

    def rows(self, name: str) -> Mixture:
        """One stage's rows, in their final order."""
        if name not in self._rows:
            raise NoSuchNameError(f"there is no stage {name!r}; there are {', '.join(self._rows)}")
        return self._rows[name]

    def validation(self) -> dict[str, Rows]:
        """For each stage, every row of its bales' `validation` splits once, at its own length."""
        found: dict[str, Rows] = {}
        for stage in self.stages:
            members = {
                name: self._lay_out(bale[VALIDATION], stage, "pad")
                for name, bale in stage.bales.items()
                if has_validation(bale)
            }
            if not members:
                raise ArgumentError(
                    f"stage {stage.name!r} has no validation documents. "
                    "Pack with --split validation=..."
                )
            sizes = [len(rows) for rows in members.values()]
            only, *others = members.values()
            found[stage.name] = Mixture(members, sizes, sum(sizes), 0) if others else only
        return found
