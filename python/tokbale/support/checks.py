"""Checks of plain arguments, with messages that name them."""

import math
import operator
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, TypeVar

from tokbale.errors import ArgumentError, OutOfRangeError
from tokbale.support.spelling import did_you_mean

T = TypeVar("T")

_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}


def integer(name: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or not least <= number <= most:
        is_bounded = most < 2**63 - 1 or (number or 0) > most
        bounds = f"from {least} to {most}" if is_bounded else f"of at least {least}"
        raise ArgumentError(f"{name} must be a whole number {bounds}, not {value!r:.60}")
    return number


def block_and_window(shuffle_block: Any, shuffle_window: Any) -> tuple[int | None, int | None]:
    block = None if shuffle_block is None else integer("shuffle_block", shuffle_block, 1)
    window = None if shuffle_window is None else integer("shuffle_window", shuffle_window, 1)
    if window and not block:
        raise ArgumentError(
            "shuffle_window counts blocks of rows, so give their size too, as in shuffle_block=256"
        )
    return block, window


def count(name: str, value: Any, most: int = 2**63 - 1) -> int:
    """A positive integer, which may be written `1e9`, `"10M"` or `"1.5B"`."""
    if isinstance(value, str):
        found = re.fullmatch(
            r"(\d+)(?:\.(\d+))?(?:e(\d\d?))?([kmbgt]?)", value.lower().replace("_", "")
        )
        if found:
            whole, fraction, power, suffix = found.groups("")
            scaled = int(whole + fraction) * 10 ** int(power or 0) * _SUFFIXES[suffix]
            number, rest = divmod(scaled, 10 ** len(fraction))
            value = value if rest else number
        elif value[:1].isdecimal():
            raise ArgumentError(
                f"{name} must be a whole number, which may end in k, M, G or T, not {value!r:.60}"
            )
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    return integer(name, value, 1, most)


def length(name: str, value: Any, most: int) -> int:
    """The tokens of a row, which may be written `"32k"`. Here alone, k is 1,024."""
    if not isinstance(value, str):
        return integer(name, value, 1, most)
    found = re.fullmatch(
        r"\+?(\d{1,20})(?:\.(\d{1,20}))?([km]?)", value.strip().lower().replace("_", "")
    )
    if found:
        whole, fraction, suffix = found.groups("")
        if suffix == "m":
            raise ArgumentError(
                f"{name} takes no M, which could mean two things: "
                "write 1024k for 1,048,576, or all the digits"
            )
        tokens, rest = divmod(int(whole + fraction) * (1024 if suffix else 1), 10 ** len(fraction))
        # Without a k, a point may be meant to divide thousands, as in 2.000.
        if not rest and (suffix or not fraction):
            return integer(name, tokens, 1, most)
    raise ArgumentError(
        f"{name} must be a whole number such as 2048, or 32k for 32,768, not {value!r:.60}"
    )


def share(name: str, value: Any, if_a_count: str = "") -> float:
    """A fraction above 0 and below 1, which may be written `"0.5%"`.

    `if_a_count` is advice for someone who gives a number of things instead.
    """
    fraction: Any = _fraction_in(value) if isinstance(value, str) else value
    is_number = isinstance(fraction, Real) and not isinstance(fraction, bool)
    if is_number and 0 < fraction < 1:
        return float(fraction)
    advice = ""
    if is_number and fraction >= 1 and "%" not in str(value):
        advice = f". For a percentage, write {value}%" if fraction < 100 else ""
        advice += f". {if_a_count}" if if_a_count else ""
    raise ArgumentError(
        f"{name} must be a fraction above 0 and below 1, such as 0.01 or 1%, "
        f"not {value!r:.60}{advice}"
    )


def _fraction_in(text: str) -> float | None:
    text = text.strip()
    try:
        # Dividing by 100 would round twice, and 0.7% would then not be 0.007.
        return float(f"{text[:-1].rstrip()}e-2" if text.endswith("%") else text)
    except ValueError:
        return None


def number(name: str, value: Any, below: float = math.inf) -> float:
    """A real number from 0 up to, but not including, `below`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < below:
        bounds = (
            "a finite number of at least 0" if below == math.inf else f"from 0 to below {below:g}"
        )
        raise ArgumentError(f"{name} must be {bounds}, not {value!r:.60}")
    return float(value)


def exact_str(text: str) -> str:
    """A subclass of `str`, such as numpy's or an enum, as the `str` that can be saved."""
    return str.__str__(text)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        suggestion = did_you_mean(value, choices) if isinstance(value, str) else ""
        raise ArgumentError(
            f"{name} must be one of {', '.join(choices)}, not {value!r:.60}{suggestion}"
        )
    return exact_str(value)


def several(given: Any) -> list[Any]:
    """One name, or a list of them, as a list."""
    return [given] if isinstance(given, str) else list(given)


def encodable(text: str) -> str:
    """`text` with any lone surrogate spelt as its escape, so that UTF-8 can hold it."""
    return text.encode(errors="backslashreplace").decode()


def text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value or encodable(value) != value:
        raise ArgumentError(f"{name} takes text that is not empty, not {value!r:.60}")
    return exact_str(value)


def texts(name: str, given: str | Sequence[str]) -> list[str]:
    """One string or several, without repeats."""
    listed = given if isinstance(given, list | tuple) else [given]
    return list(dict.fromkeys(text(name, value) for value in listed))


def names(name: str, given: str | Sequence[str]) -> list[str]:
    """Like `texts`, where one string may list several with commas."""
    if isinstance(given, str):
        given = [part.strip() for part in given.split(",")]
    return texts(name, given)


def by_split(name: str, given: Mapping[str, T] | None) -> Mapping[str, T]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise ArgumentError(f"{name} must be a dict keyed by the splits' names, not {given!r:.60}")
    return {exact_str(split): value for split, value in given.items()}


def position(what: str, index: Any, length: int) -> int:
    """`index` into a sequence of `length`, counting from the end if it is negative."""
    try:
        found = operator.index(index)
    except TypeError:
        raise ArgumentError(f"a {what}'s index must be one integer, not {index!r:.60}") from None
    if not -length <= found < length:
        raise OutOfRangeError(f"{what} {found} is out of range: there are {length}")
    return found % length


def sliced(what: str, given: slice, length: int) -> range:
    """The indices that a slice takes of a sequence of `length`."""
    try:
        return range(length)[given]
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{given} is no slice of {what}: {error}") from None


def differences(old: Any, new: Any) -> list[str]:
    return [f"{place} was {was} and is now {now}" for place, was, now in differing(old, new)]


def differing(one: Any, other: Any, path: str = "") -> Iterator[tuple[str, str, str]]:
    """Each place where two nests of dicts differ, and what each has there."""
    if one == other:
        return
    are_dicts = isinstance(one, Mapping) and isinstance(other, Mapping)
    # Dicts that each have keys of their own are different kinds of thing, and are shown whole.
    if not (are_dicts and (one.keys() <= other.keys() or other.keys() <= one.keys())):
        yield path, f"{one!r:.200}", f"{other!r:.200}"
        return
    for key in {**one, **other}:
        place = f"{path} {key}".strip()
        if key not in one:
            yield place, "not set", f"{other[key]!r:.200}"
        elif key not in other:
            yield place, f"{one[key]!r:.200}", "not set"
        else:
            yield from differing(one[key], other[key], place)
