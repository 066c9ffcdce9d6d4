"""What a misspelt name may have meant."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_LEAST_LIKENESS = 0.7
_MOST_SUGGESTIONS = 4


def bare(name: str) -> str:
    """`name` without what people mix up: case, hyphens and underscores."""
    return name.lower().replace("-", "").replace("_", "")


def did_you_mean(given: str, names: Iterable[str]) -> str:
    """A sentence to end a message with, or nothing if no name is like `given`."""
    from difflib import get_close_matches

    typed = bare(given)
    # A short flag, such as -o, would be like too many words.
    known = {bare(name): name for name in names if len(bare(name)) > 1}
    if not typed:
        return ""
    likely = (
        [name for name in known if name == typed]
        or [name for name in known if name.startswith(typed)]
        or get_close_matches(typed, known, n=1, cutoff=_LEAST_LIKENESS)
        or [name for name in known if typed.startswith(name) or typed.endswith(name)]
    )
    suggestions = [known[name] for name in likely[:_MOST_SUGGESTIONS]]
    return f". Did you mean {' or '.join(suggestions)}?" if suggestions else ""


def suggests_keywords(function: Callable[P, T]) -> Callable[P, T]:
    """Adds a suggestion to the `TypeError` for an unknown keyword, as Python does from 3.13."""

    @wraps(function)
    def suggesting(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except TypeError:
            from inspect import signature

            known = signature(function).parameters.keys() - {"self"}
            unknown = next((name for name in keywords if name not in known), None)
            if unknown is None:
                raise
        raise TypeError(
            f"{function.__qualname__}() got an unexpected keyword argument {unknown!r}"
            f"{did_you_mean(unknown, sorted(known))}"
        )

    return suggesting
