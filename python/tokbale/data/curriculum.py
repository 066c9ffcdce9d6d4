"""Training in stages, each of which may replay the sources of the earlier ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from math import fsum
from typing import TypedDict

from tokbale.data.agreement import check_ids_agree
from tokbale.data.bale import Bale
from tokbale.data.cursors import Cursor, SourceKey, source_keys
from tokbale.data.documents import Documents, lay_out, store_of
from tokbale.data.layout import settings_for
from tokbale.data.mixing import Mixture, carried_over, checked_weights, mix, servable_mixture_of
from tokbale.data.overlaps import validation_for, without_held_out
from tokbale.data.repeats import Use, warn_of_repeats
from tokbale.data.rows import Rows, servable_rows_of
from tokbale.data.servable import servable_of
from tokbale.data.stores import DocumentStore
from tokbale.errors import ArgumentError, NoSuchNameError
from tokbale.format.rows import checked_seq_len, settled_layout
from tokbale.support import checks, files
from tokbale.support.spelling import suggests_keywords


@dataclass(frozen=True)
class Stage:
    """One stage of a `Curriculum`: `tokens` tokens, in rows of `seq_len`.

    `bales` names its sources: bales, whose train splits it uses, or any documents.
    `weights` are their shares of the stage's own tokens, by default those of their sizes. `replay`
    is the share of all its tokens that comes from the earlier stages' sources.
    """

    name: str
    bales: Mapping[str, Bale | Documents]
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
            or not all(isinstance(bale, Bale | Documents) for bale in bales.values())
        ):
            raise ArgumentError(
                f"stage {self.name!r} needs a dict from names to bales or documents"
            )
        for name, store in _stores_of(self).items():
            if not len(store):
                raise ArgumentError(f"{name!r} of stage {self.name!r} has no train documents")
        checks.number("replay", self.replay, below=1)
        object.__setattr__(self, "tokens", checks.count("tokens", self.tokens))
        object.__setattr__(self, "seq_len", checked_seq_len(self.seq_len))

    def _shares(self) -> dict[str, float]:
        """Each source's share of the tokens that are no replay."""
        sizes = {name: store.tokens for name, store in _stores_of(self).items()}
        weights = checked_weights(sizes if self.weights is None else self.weights, self.bales)
        return {name: weight / fsum(weights.values()) for name, weight in weights.items()}


def _stores_of(stage: Stage) -> dict[str, DocumentStore]:
    return {
        name: store_of(source["train"] if isinstance(source, Bale) else source)
        for name, source in stage.bales.items()
    }


def _key_of(store: DocumentStore) -> str:
    """Equal for the same documents, whatever they are called in each stage."""
    return files.digest(store.identity)


def stage_seed(seed: int, number: int) -> int:
    """The seed of a stage's mixture. It is a hash, so that neighbouring seeds share no order."""
    return int(files.digest([seed, number])[:15], 16)


def _name_for_replay(name: str, key: str, sources: Mapping[str, str]) -> str:
    """The stage's own name for that source, or else `name`, made distinct from its others."""
    for own_name, own_key in sources.items():
        if own_key == key:
            return own_name
    while name in sources:
        name = f"earlier {name}"
    return name


def _carrying_over(mixed: Mixture, cursors: dict[SourceKey, Cursor]) -> Mixture:
    """`mixed`, with each member going on from its cursor. It moves `cursors` to where they end."""
    keys = source_keys({name: servable_of(rows).identity for name, rows in mixed.members.items()})
    mixed = carried_over(
        mixed, {name: cursors[key] for name, key in keys.items() if key in cursors}
    )
    for name, cursor in servable_mixture_of(mixed).cursors_at_end().items():
        cursors[keys[name]] = cursor
    return mixed


def _uses(stage: Stage, mixed: Mixture) -> Iterator[Use]:
    for name, share in mixed.summary().items():
        documents = servable_rows_of(mixed.members[name]).leaves[0].documents
        yield Use(
            stage.name,
            name,
            _key_of(documents),
            documents,
            stage.seq_len,
            share.rows,
            share.epochs,
            is_only_replayed=name not in stage.bales,
        )


class _LayoutOptions(TypedDict):
    layout: str | None
    shift: bool
    isolate: bool
    overflow: str | None


class Curriculum:
    """A run in stages, each with its own sources, budget and row length. `Loader` serves it.

    `layout`, `shift`, `isolate` and `overflow` are those of `Documents.rows`, and have each bale's
    own defaults. With `disjoint`, shifted stream rows share no token. A stage's replay is divided
    among the earlier sources in proportion to the tokens that their own stages give them.

    With `carry_over`, a source goes on where the last stage of that `seq_len` left it. Otherwise
    each stage shuffles it afresh, and unless that is asked for with False, repeats get a warning.
    """

    # For the pickles of release 0.1.
    _carries_over = False

    @suggests_keywords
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
        shuffle_window: int | None = None,
        carry_over: bool | None = None,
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
        # Whether a stream's rows start one token further apart, so that they share none.
        self._gap = bool(disjoint and shift)
        named = [each for stage in self.stages for each in _stores_of(stage).items()]
        check_ids_agree(named)
        stores = {_key_of(store): store for _, store in named}
        training = dict(zip(stores, without_held_out(list(stores.values())), strict=True))
        seed = checks.integer("seed", seed)

        self._carries_over = bool(carry_over)
        self._rows: dict[str, Mixture] = {}
        cursors: dict[SourceKey, Cursor] = {}
        uses: list[Use] = []
        # For each earlier source, by its key: its name, and the tokens its stages gave it.
        earlier: dict[str, tuple[str, float]] = {}
        for number, stage in enumerate(self.stages):
            sources = {name: _key_of(store) for name, store in _stores_of(stage).items()}
            weights = {name: share * (1 - stage.replay) for name, share in stage._shares().items()}
            if stage.replay:
                replayed = fsum(tokens for _, tokens in earlier.values())
                for key, (earlier_name, tokens) in earlier.items():
                    name = _name_for_replay(earlier_name, key, sources)
                    sources[name] = key
                    weights[name] = weights.get(name, 0) + stage.replay * tokens / replayed
            members = {
                name: self._lay_out(training[source], stage, "drop")
                for name, source in sources.items()
            }
            mixed = mix(
                members,
                weights,
                tokens=stage.tokens,
                seed=stage_seed(seed, number),
                shuffle_block=shuffle_block,
                shuffle_window=shuffle_window,
            )
            self._rows[stage.name] = _carrying_over(mixed, cursors) if carry_over else mixed
            uses += _uses(stage, mixed)
            for name, share in stage._shares().items():
                known, tokens = earlier.get(sources[name], (name, 0.0))
                earlier[sources[name]] = known, tokens + share * (1 - stage.replay) * stage.tokens
        warn_of_repeats(uses, None if carry_over is None else bool(carry_over))

    def __repr__(self) -> str:
        return f"<Curriculum: {', '.join(stage.name for stage in self.stages)}>"

    def _lay_out(self, store: DocumentStore, stage: Stage, tail: str) -> Rows:
        is_stream = settled_layout(self._layout["layout"], store.is_masked) == "stream"
        stride = stage.seq_len + 1 if self._gap and is_stream else None
        settings = settings_for(store, stage.seq_len, **self._layout, stride=stride, tail=tail)
        return lay_out(Documents(store), settings)

    def rows(self, name: str) -> Mixture:
        """One stage's rows, in their final order."""
        if name not in self._rows:
            raise NoSuchNameError(f"there is no stage {name!r}; there are {', '.join(self._rows)}")
        return self._rows[name]

    def validation(self) -> dict[str, Rows]:
        """For each stage, every row of its bales' `validation` splits once, at its own length.

        A view of a train split brings the validation documents that meet its `where`.
        """
        found: dict[str, Rows] = {}
        for stage in self.stages:
            # Several views of one bale may bring the same documents.
            distinct: dict[str, tuple[str, DocumentStore]] = {}
            for name, store in _stores_of(stage).items():
                if held_out := validation_for(store):
                    distinct.setdefault(_key_of(held_out), (name, held_out))
            members = {name: self._lay_out(it, stage, "pad") for name, it in distinct.values()}
            if not members:
                raise ArgumentError(
                    f"stage {stage.name!r} has no validation documents. "
                    "Pack with --split validation=..."
                )
            sizes = [len(rows) for rows in members.values()]
            only, *others = members.values()
            found[stage.name] = Mixture(members, sizes, sum(sizes), 0) if others else only
        return found


def carries_over(curriculum: Curriculum) -> bool:
    return curriculum._carries_over
