"""A loader's state: saving one, and going on from one."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import msgspec
from msgspec.structs import replace

from tokbale import _native
from tokbale.data.servable_rows import ServableRows
from tokbale.errors import ArgumentError, warn
from tokbale.format.values import Strict
from tokbale.steering import continuing, exclusions, version_1
from tokbale.steering.course import Course, paced
from tokbale.steering.history import History, Place
from tokbale.steering.legs import MIXTURES_OWN, Leg, Ordering, first_history, identity_of
from tokbale.steering.news import earlier_versions, news
from tokbale.support import checks

_VERSION = 2


class _Saved(Strict, frozen=True, omit_defaults=True):
    """What a state of version 2 has under `history`."""

    history: History
    # The state's own copy may come back with only the keys that the present data has.
    data: dict[str, Any]
    # The loader's own. It is here so that a state has the same keys with it and without.
    shuffle_window: int | None = None


def state_of(course: Course, place: Place, ordering: Ordering) -> dict[str, Any]:
    data = identity_of(course.legs)
    arguments = ordering._asdict()
    saved = _Saved(course.history, data, arguments.pop("shuffle_window"))
    # One value, since `torch.distributed.checkpoint` loads only the keys that a new loader has.
    text = msgspec.json.encode(saved, order="deterministic").decode()
    own = {"version": _VERSION, **place._asdict(), **arguments}
    return {**own, "data": _without_windows(data), "history": f"{_digest(text)} {text}"}


def _without_windows(data: Mapping[str, Any]) -> dict[str, Any]:
    """Only the history has a mixture's window, so that no key depends on whether there is one."""
    return {
        key: _without_windows(value) if isinstance(value, dict) else value
        for key, value in data.items()
        if key != "mixture shuffle_window"
    }


def _digest(text: str) -> str:
    return _native.sha256(text.encode(errors="replace"))[:16]


def _saved_in(state: Mapping[str, Any]) -> _Saved:
    digest, _, text = str(state.get("history")).partition(" ")
    if digest != _digest(text):
        raise ArgumentError("the state's history is damaged: it is not as it was saved")
    return msgspec.json.decode(text, type=_Saved)


def resumed(
    state: Mapping[str, Any], course: Course, ordering: Ordering, may_change: bool
) -> tuple[Course, Place]:
    """Where `state` leaves a loader that has `course` now."""
    if not isinstance(state, Mapping) or not {"version", "data"} <= state.keys():
        raise ArgumentError("this is not the state of a tokbale Loader")
    what = "the state's version, for this tokbale to read it,"
    saved = _saved_in(state) if checks.integer(what, state["version"], 1, _VERSION) > 1 else None
    data = saved.data if saved else state["data"]
    _check_ordering(state, saved, ordering, course.legs[0])
    differences = checks.differences({"data": data}, {"data": identity_of(course.legs)})
    if differences and not may_change:
        _refuse_change(state, saved, differences, course, ordering)

    if saved:
        history, place = _placed(state, saved.history)
    else:
        history, place = _placed(
            state, _history_of_version_1(data, course, ordering, bool(differences))
        )
        history = version_1.served_up_to(history, place, course.drop_last)
    if differences:
        old, history, place = _continued(history, place, data, course.legs, ordering)
        _warn_of_changes(old, course.with_history(history), place, data)
    else:
        history = continuing.renamed(history, place, course.legs, ordering)
    size = course.history.changes[-1].size
    loaded = course.with_history(paced(history, place, size, course.drop_last))
    _warn_of_lost_exclusions(course, loaded)
    return loaded, place


def _check_ordering(
    state: Mapping[str, Any], saved: _Saved | None, ordering: Ordering, first: Leg
) -> None:
    now = ordering._asdict()
    was = {key: state.get(key) for key in now}
    was["shuffle_window"] = saved.shuffle_window if saved else None
    if first.mixture:
        # These have no effect on its order, so a run may drop them.
        for key in MIXTURES_OWN:
            del was[key], now[key]
    if found := checks.differences(was, now):
        raise _of_another_loader(found, advice=[])


def _of_another_loader(changes: Sequence[str], advice: Sequence[str]) -> ArgumentError:
    return ArgumentError(
        ". ".join([f"the state is of another loader: {'; '.join(changes)}", *advice])
    )


def _refuse_change(
    state: Mapping[str, Any],
    saved: _Saved | None,
    differences: list[str],
    course: Course,
    ordering: Ordering,
) -> NoReturn:
    """It tries to go on, so as to name each change as the user made it, and give sound advice."""
    to_go_on = 'To go on from the state with these changes, give the Loader on_change="continue"'
    to_go_back = []
    if any("fingerprint was" in each for each in differences):
        to_go_back.append("To go on with the bale as it was, open it with that fingerprint=")
    if not saved:
        # Version 1 has neither names nor weights to tell of.
        raise _of_another_loader(differences[:3], [to_go_on, *to_go_back])
    if found := continuing.other_kind_of_data(saved.history, course.legs, ordering):
        raise _of_another_loader([found], advice=[])
    history, place = _placed(state, saved.history)
    try:
        old, new, _ = _continued(history, place, saved.data, course.legs, ordering)
    except ArgumentError as why_not:
        raise _of_another_loader(differences[:3], to_go_back) from why_not
    continued = course.with_history(new)
    versions = [f"The bale of {name!r} was {was}" for name, was in earlier_versions(old, continued)]
    advice = [to_go_on, *versions, *to_go_back] if versions else [to_go_on]
    raise _of_another_loader(_told_changes(old, continued, saved.data), advice)


def _history_of_version_1(
    data: Any, course: Course, ordering: Ordering, is_changed: bool
) -> History:
    size = course.history.changes[-1].size
    history = first_history(course.legs, ordering, size, course.drop_last)
    if not is_changed:
        return history
    try:
        return version_1.history_of(data, course.legs, ordering, history.changes[0])
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ArgumentError(f"the state's data is damaged ({error!r})") from None


def _placed(state: Mapping[str, Any], history: History) -> tuple[History, Place]:
    """The state's place, and its history up to there.

    A program may have set the place back, but only past changes of the batch size.
    """
    epoch = checks.integer("the state's epoch", state.get("epoch"))
    most = history.bounds_of(history.changes_in(epoch)[-1])[-1]
    place = Place(epoch, checks.integer("the state's position", state.get("position"), 0, most))
    kept = tuple(change for change in history.changes if change.place <= place)
    if any(it.grown or it.blends != kept[-1].blends for it in history.changes[len(kept) :]):
        raise ArgumentError("the state's position lies before a change in its own history")
    return replace(history, changes=kept), place


def _continued(
    history: History, place: Place, data: Mapping[str, Any], legs: Sequence[Leg], ordering: Ordering
) -> tuple[History, History, Place]:
    """The history before the change and after it, and the place from which the run goes on."""
    old, place = continuing.reopened(continuing.with_identities(history, data), place, legs)
    new = continuing.continued(old, place, data, legs, ordering)
    if new.exclusions:
        rows = [leg.servable for leg in legs if isinstance(leg.servable, ServableRows)]
        stores = [leaf.documents for each in rows for leaf in each.leaves]
        new = replace(new, exclusions=exclusions.renewed(new.exclusions, stores))
    return old, new, place


def _told_changes(old: History, course: Course, data: Mapping[str, Any]) -> list[str]:
    """What has changed in the user's terms, or failing that, as the identities differ."""
    lines = list(news(old, course.history, course.legs))
    return lines or checks.differences(data, identity_of(course.legs))[:3]


def _warn_of_changes(old: History, course: Course, place: Place, data: Mapping[str, Any]) -> None:
    lines = _told_changes(old, course, data)
    if course.legs[0].mixture and old.ended and not place.position:
        lines.append("the last epoch had ended, so the mixture starts again and repeats its rows")
    step = course.grid(place.epoch).steps_before(place.position)
    warn(f"the run goes on with changes from step {step:,} of epoch {place.epoch}:", lines)


def _warn_of_lost_exclusions(before: Course, after: Course) -> None:
    def documents(course: Course) -> set[tuple[str, str | None, int]]:
        each = course.history.exclusions
        return {(it.fingerprint, it.split, number) for it in each for number in it.documents}

    if before.history.exclusions and (lost := documents(before) - documents(after)):
        warn(
            f"{len(lost):,} documents that this loader had excluded are not excluded in the state, "
            "and will be served. Exclude them after loading it"
        )
