"""The data of a run together with its history: which rows each step has, and what serves them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from tokbale import _native
from tokbale.data.layout import ServableLayout
from tokbale.data.servable import Servable
from tokbale.data.servable_rows import Leaf, ServableRows
from tokbale.errors import ArgumentError
from tokbale.steering import replay
from tokbale.steering.exclusions import excluded_from
from tokbale.steering.grid import Grid, Step
from tokbale.steering.history import History, Place, Skip
from tokbale.steering.legs import Leg
from tokbale.steering.replay import Standing, Stretch


class Portion(NamedTuple):
    """Some of a source's indices, and the documents that are laid out for them."""

    first_index: int
    rows: int
    documents: range
    # The `row_index` of its first row.
    first_row: int


class Span:
    """A stretch of an epoch, with its order."""

    def __init__(self, stretch: Stretch, standings: list[Standing]) -> None:
        self.stretch, self.standings = stretch, standings
        # What serves the indices of `order.at_each`, once that is needed.
        self.servable: Servable | None = None

    @cached_property
    def order(self) -> _native.Order:
        cursors = [standing.cursor for standing in self.standings]
        return _native.Order(cursors, self.stretch.blend.weights, self.stretch.start)


class Course:
    """A run's legs and history. It never changes, so iterators and workers can hold on to it."""

    def __init__(self, legs: Sequence[Leg], history: History, drop_last: bool) -> None:
        self.legs, self.history, self.drop_last = legs, history, drop_last
        # The epoch that was asked for last, its spans, and the leg and start of each.
        self._spans: tuple[int, list[Span], list[tuple[int, int]]] | None = None
        self._layouts: dict[tuple[int, range], ServableRows] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Course, (self.legs, self.history, self.drop_last)

    def with_history(self, history: History) -> Course:
        return Course(self.legs, history, self.drop_last)

    def grid(self, epoch: int, step: int | None = None) -> Grid:
        """The grid that `step` is on, by default the epoch's last. Each change starts another."""
        changes = self.history.changes_in(epoch)
        change = [each for each in changes if step is None or each.step <= step][-1]
        is_current = change is changes[-1] and epoch >= self.history.changes[-1].place.epoch
        return Grid(self.history, change, self.drop_last if is_current else change.drops)

    def steps_left(self, place: Place) -> int:
        grid = self.grid(place.epoch)
        return grid.count - grid.steps_before(place.position)

    def leaving(self, place: Place, epoch: int) -> Course:
        """The course after a move from `place` to the start of `epoch`."""
        history = self.history
        if epoch != place.epoch and place.position:
            skips = tuple(skip for skip in history.skips if skip.epoch == place.epoch)
            history = replay.with_served(history, replay.rows_served(history, place))
            history = replace(history, ended=place, skips=skips)
        return self.with_history(history.rewound(Place(epoch, 0), 0))

    def skipping(self, place: Place, steps: int) -> tuple[Course, Place]:
        """The course and place after `steps` are passed over, in later epochs too if need be."""
        left = self.steps_left(place)
        if steps <= left:
            return self._skipping_within(place, steps)
        course, place = self._skipping_within(place, left)
        if not (steps_each := self.grid(place.epoch + 1).count):
            raise ArgumentError("the loader has no steps to skip")
        whole_epochs, rest = divmod(steps - left - 1, steps_each)
        epoch = place.epoch + 1 + whole_epochs
        return course.leaving(place, epoch)._skipping_within(Place(epoch, 0), rest + 1)

    def _skipping_within(self, place: Place, steps: int) -> tuple[Course, Place]:
        if not steps:
            return self, place
        grid = self.grid(place.epoch)
        after = grid.place_after(grid.numbered(grid.steps_before(place.position) + steps - 1))
        skips, start = self.history.skips, place.position
        if skips and (skips[-1].epoch, skips[-1].stop) == place:
            skips, start = skips[:-1], skips[-1].start
        skips += (Skip(place.epoch, start, after.position),)
        return self.with_history(replace(self.history, skips=skips)), after

    def span(self, step: Step) -> Span:
        found = self._spans
        if found is None or found[0] != step.epoch:
            spans = [Span(*each) for each in replay.replayed(self.history, step.epoch)]
            starts = [(span.stretch.leg, span.stretch.start) for span in spans]
            found = self._spans = step.epoch, spans, starts
        _, spans, starts = found
        return spans[bisect_right(starts, (step.leg, step.start)) - 1]

    @cached_property
    def members(self) -> dict[int, Servable]:
        """The data of each source that is a member now."""
        return {
            track.members[name]: member
            for leg, track in zip(self.legs, self.history.tracks, strict=False)
            for name, member in leg.members.items()
        }

    def portions(self, source: int, standing: Standing) -> Iterator[Portion]:
        """In the order of the source's indices: the parts of its pass, then any later pass."""
        parts, sizes = standing.cursor.parts, self.history.sources[source].sizes
        versions = sizes[standing.version + 1 - len(parts) : standing.version + 1]
        index = documents = 0
        for part, size in zip(parts, versions, strict=True):
            yield Portion(index, part.rows, range(documents, size.documents), first_row=index)
            index, documents = index + part.rows, size.documents
        if len(parts) > 1:
            yield Portion(index, standing.cursor.rows, range(documents), first_row=0)

    def laid_out(self, source: int, documents: range) -> Servable:
        """The rows that some of a source's documents have by themselves."""
        member = self.members[source]
        if documents == range(self.history.sources[source].sizes[-1].documents):
            return member
        if (source, documents) not in self._layouts:
            assert isinstance(member, ServableLayout), "nothing else can grow"
            self._layouts[source, documents] = member.of_documents(documents.start, documents.stop)
        return self._layouts[source, documents]

    def servable(self, span: Span) -> Servable:
        """What serves a span's indices. It must be of the last change, so no source has gone."""
        if span.servable is None:
            span.servable = self._joined(span)
        return span.servable

    def _joined(self, span: Span) -> Servable:
        leg = self.legs[span.stretch.leg].servable
        if not isinstance(leg, ServableRows):
            return leg
        views, labels, leaves = [], [], list[Leaf]()
        for member, source in enumerate(span.stretch.blend.sources):
            for portion in self.portions(source, span.standings[member]):
                rows = self.laid_out(source, portion.documents)
                assert isinstance(rows, ServableRows)
                views.append(rows.view)
                labels.append((member, portion.first_row))
                leaves += rows.leaves
        view = _native.View.joined(views, labels)
        if exclusions := self.history.exclusions:
            wholes = {leaf.documents.whole for leaf in leaves}
            numbers = {whole: sorted(excluded_from(whole, exclusions)) for whole in wholes}
            view = view.excluding([numbers[leaf.documents.whole] for leaf in leaves])
        return leg.over(view, leaves)


def paced(history: History, place: Place, size: int, drop_last: bool) -> History:
    """`history`, with steps of `size` rows from `place` on."""
    last = history.changes_in(place.epoch)[-1]
    # With one leg, `drop_last` moves no step. Without it, states are alike on any number of ranks.
    drops = drop_last and len(last.blends) > 1
    grid = Grid(history, last, last.drops)
    if (last.size, last.drops) == (size, drops) and grid.lies_between_steps(place.position):
        return history
    step = grid.steps_before(place.position)
    return history.changed(replace(last.at(place, step), size=size, drops=drops))
