"""A loader's state: saving one, and going on from one."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from tokbale.data.servable_rows import ServableRows
from tokbale.errors import ArgumentError, warn
from tokbale.steering import continuing, exclusions, version_1
from tokbale.steering.course import Course, paced
from tokbale.steering.history import History, Place
from tokbale.steering.legs import Ordering, first_history, identity_of
from tokbale.steering.matching import refusal
from tokbale.steering.news import news
from tokbale.support import checks, files

_VERSION = 2
# The history's key for a digest of the rest of it and of the data's identity.
_DIGEST = "digest"


def state_of(course: Course, place: Place, ordering: Ordering) -> dict[str, Any]:
    data = identity_of(course.legs)
    # By way of JSON, which has lists for tuples.
    history = msgspec.json.decode(msgspec.json.encode(course.history))
    history[_DIGEST] = _digest(history, data)
    own = {"version": _VERSION, **place._asdict(), **ordering._asdict()}
    return {**own, "data": data, "history": history}


def _digest(history: Mapping[str, Any], data: object) -> str:
    return files.digest([history, data])[:16]


def resumed(
    state: Mapping[str, Any], course: Course, ordering: Ordering, may_change: bool
) -> tuple[Course, Place]:
    """Where `state` leaves a loader that has `course` now."""
    if not isinstance(state, Mapping) or not {"version", "data"} <= state.keys():
        raise ArgumentError("this is not the state of a tokbale Loader")
    what = "the state's version, for this tokbale to read it,"
    version = checks.integer(what, state["version"], 1, _VERSION)
    legs, data, last = course.legs, state["data"], course.history.changes[-1]
    is_changed = _is_changed(state, course, ordering, may_change)

    if version > 1:
        history = _saved_history(state)
    else:
        history = first_history(legs, ordering, last.size, course.drop_last)
        if is_changed:
            history = version_1.history_of(data, legs, ordering, history.changes[0])
    history, place = _placed(state, history)
    if version == 1:
        history = version_1.served_up_to(history, place)

    if is_changed:
        history, place = _continued(history, place, data, course, ordering)
    else:
        history = continuing.renamed(history, place, legs, ordering)
    loaded = course.with_history(paced(history, place, last.size, course.drop_last))
    _warn_of_lost_exclusions(course, loaded)
    return loaded, place


def _is_changed(
    state: Mapping[str, Any], course: Course, ordering: Ordering, may_change: bool
) -> bool:
    """Whether the data is. It refuses what may not be."""
    own = checks.differences({key: state.get(key) for key in Ordering._fields}, ordering._asdict())
    of_data = checks.differences({"data": state["data"]}, {"data": identity_of(course.legs)})
    if own and may_change:
        raise refusal("; ".join(own))
    if own or (of_data and not may_change):
        advice = (
            ". To go on with other weights, budget, members or stages, or after an append, give "
            'the Loader on_change="continue"'
        )
        if any("fingerprint was" in each for each in of_data):
            advice += ". To go on without what was appended, open the bale with that fingerprint="
        found = "; ".join([*own, *of_data][:3])
        raise ArgumentError(f"the state is of another loader: {found}{'' if own else advice}")
    return bool(of_data)


def _saved_history(state: Mapping[str, Any]) -> History:
    try:
        saved = dict(state["history"])
        if saved.pop(_DIGEST) == _digest(saved, state["data"]):
            return msgspec.convert(saved, History)
        why = "it is not as it was saved"
    except (KeyError, TypeError, ValueError) as error:
        why = f"it cannot be read ({error})"
    raise ArgumentError(f"the state's history is damaged: {why}")


def _placed(state: Mapping[str, Any], history: History) -> tuple[History, Place]:
    """A program may have set the state's place back, past changes of the batch size alone."""
    epoch = checks.integer("the state's epoch", state.get("epoch"))
    most = sum(blend.rows for blend in history.blends_of(history.changes_in(epoch)[-1]))
    place = Place(epoch, checks.integer("the state's position", state.get("position"), 0, most))
    kept = tuple(change for change in history.changes if change.place <= place)
    if any(it.grown or it.blends != kept[-1].blends for it in history.changes[len(kept) :]):
        raise ArgumentError("the state's position lies before a change in its own history")
    return replace(history, changes=kept), place


def _continued(
    history: History, place: Place, data: Mapping[str, Any], course: Course, ordering: Ordering
) -> tuple[History, Place]:
    legs = course.legs
    old, place = continuing.reopened(continuing.with_identities(history, data), place, legs)
    new = continuing.continued(old, place, data, legs, ordering)
    if new.exclusions:
        rows = [leg.servable for leg in legs if isinstance(leg.servable, ServableRows)]
        stores = [leaf.documents for each in rows for leaf in each.leaves]
        new = replace(new, exclusions=exclusions.renewed(new.exclusions, stores))
    lines = list(news(old, new, legs))
    lines = lines or checks.differences(data, identity_of(legs))[:3]
    step = course.with_history(new).grid(place.epoch).steps_before(place.position)
    warn(f"the run goes on with changes from step {step:,} of epoch {place.epoch}:", lines)
    return new, place


def _warn_of_lost_exclusions(before: Course, after: Course) -> None:
    def documents(course: Course) -> set[tuple[str, str | None, int]]:
        each = course.history.exclusions
        return {(it.fingerprint, it.split, number) for it in each for number in it.documents}

    if before.history.exclusions and (lost := documents(before) - documents(after)):
        warn(
            f"{len(lost):,} documents that this loader had excluded are not excluded in the state, "
            "and will be served. Exclude them after loading it"
        )
