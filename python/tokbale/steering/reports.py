"""What a run has served: the documents of one step, and each source's totals."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tokbale.data.mixing import Share, Summary
from tokbale.data.servable_rows import ServableRows
from tokbale.data.stores import DocumentStore
from tokbale.errors import ArgumentError, warn
from tokbale.steering.course import Course
from tokbale.steering.exclusions import excluded_from
from tokbale.steering.history import History, Place, Track
from tokbale.steering.replay import rows_served, with_served
from tokbale.support import checks


class Location(NamedTuple):
    """A piece of a document in a step, as `Loader.locate` gives it and `Loader.exclude` takes it.

    `batch_row` is its row in the batch of `rank`, and `row` that row's number in the loader's data.
    `stage` and `member` are None where there are none. `document` is its index in the whole split,
    `tokens` the length of this piece, and `source` and `line` are where it was read from.
    A pair has one location, with the place of its chosen row.
    """

    rank: int
    batch_row: int
    row: int
    stage: str | None
    member: str | None
    document: int
    tokens: int
    source: str
    line: int


def _check_has_documents(course: Course, what: str) -> None:
    if not isinstance(course.legs[0].servable, ServableRows):
        raise ArgumentError(f"only rows, pairs, mixtures and curricula know {what}")


def _name_in(track: Track, history: History, source: int) -> str:
    names = (name for name, number in track.members.items() if number == source)
    return next(names, history.sources[source].name)


def locate(course: Course, epoch: int, number: int, world_size: int) -> list[Location]:
    _check_has_documents(course, "their documents' origins")
    history = course.history
    number = checks.position("step", number, course.grid(epoch).count)
    grid = course.grid(epoch, number)
    step = grid.numbered(number)
    span, track, place = course.span(step), history.tracks[step.leg], grid.place_before(step)
    if history.unsure_until and place < history.unsure_until:
        warn(
            f"step {number} may have had other rows: the run has had another batch size, "
            "and its state of version 1 did not record when"
        )
    batch_size = -(-span.stretch.change.size // world_size)
    found, gone = [], Counter[str]()
    excluded: dict[DocumentStore, set[int]] = {}
    for offset, position in enumerate(range(step.start, step.stop)):
        member, index = span.order.at(position)
        source = span.stretch.blend.sources[member]
        name = _name_in(track, history, source)
        if source not in course.members:
            gone[name] += 1
            continue
        portions = course.portions(source, span.standings[member])
        portion = next(it for it in portions if index < it.first_index + it.rows)
        rows = course.laid_out(source, portion.documents)
        assert isinstance(rows, ServableRows)
        row, path = (position, [name]) if track.is_mixture else (index, [])
        for members, documents, document, _, tokens in rows.pieces(index - portion.first_index):
            whole, document = documents.whole, documents.number(document)
            if whole not in excluded:
                excluded[whole] = excluded_from(whole, history.exclusions, place)
            if document not in excluded[whole]:
                where = (*divmod(offset, batch_size), row, track.name)
                member_path = "/".join([*path, *members]) or None
                found.append(
                    Location(*where, member_path, document, tokens, *whole.origin(document))
                )
    for name, count in gone.items():
        warn(
            f"step {number} also had {count} rows of {name!r}, which is no member now. "
            "Put it back with a weight of 0 to locate them"
        )
    return found


def documents_at(course: Course, locations: Iterable[Location]) -> dict[DocumentStore, set[int]]:
    """The numbers of the documents at `locations`, by whole split."""
    _check_has_documents(course, "their documents")
    stores = defaultdict(list)
    for stage, member, whole in _named_stores(course):
        stores[stage, member].append(whole)
    found = defaultdict(set)
    for location in locations:
        if not isinstance(location, Location):
            raise ArgumentError(f"exclude takes what locate gives, not {location!r:.60}")
        number = checks.integer("a location's document", location.document)
        for whole in stores[location.stage, location.member]:
            if number < len(whole) and whole.origin(number) == (location.source, location.line):
                found[whole].add(number)
                break
        else:
            raise ArgumentError(f"this loader has no such document: {location}")
    return found


def _named_stores(course: Course) -> Iterator[tuple[str | None, str | None, DocumentStore]]:
    for track in course.history.tracks:
        for name, source in track.members.items():
            rows = course.members.get(source)
            for path, leaf in rows.named_leaves() if isinstance(rows, ServableRows) else ():
                member = "/".join([name, *path]) if track.is_mixture else None
                yield track.name, member, leaf.documents.whole


def summary(course: Course, place: Place) -> Summary:
    _check_has_documents(course, "their tokens")
    history = with_served(course.history, rows_served(course.history, place))
    rows, tokens, epochs = Counter[str](), Counter[str](), dict[str, float]()
    for label, source in zip(_labels(course), history.sources, strict=True):
        if source.served or source.identity is None:
            size = source.sizes[-1].rows
            own_epochs = source.served / size if size else 0.0
            rows[label] += source.served
            tokens[label] += round(own_epochs * source.tokens)
            epochs[label] = epochs.get(label, 0.0) + own_epochs
    total = tokens.total() or 1
    return Summary({it: Share(tokens[it] / total, rows[it], tokens[it], epochs[it]) for it in rows})


def _labels(course: Course) -> list[str]:
    """A source's name, with its stage's where other documents have that name too."""
    history, documents = course.history, defaultdict(set)
    for number, source in enumerate(history.sources):
        identity = source.identity or course.members[number].identity
        documents[source.name].add(
            str([identity.get(key) for key in ("fingerprint", "split", "view")])
        )
    stages = {number: it.name for it in history.tracks[::-1] for number in it.members.values()}
    return [
        f"{stages[number]}/{source.name}"
        if len(documents[source.name]) > 1 and stages.get(number)
        else source.name
        for number, source in enumerate(history.sources)
    ]
