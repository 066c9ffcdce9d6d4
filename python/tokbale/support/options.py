"""Options that are declared once: as a field of a struct, annotated with an `Option`.

The check of a function's keywords and the command line's flags are both made from that.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from tokbale.errors import ArgumentError

T = TypeVar("T")

# Takes an option's name and what was given for it, and returns that in its checked form.
Check = Callable[[str, Any], Any]


class Option(NamedTuple):
    check: Check
    # The keyword's default. An option whose default is False is a flag that takes no value.
    default: object = None
    # Without help it has no flag.
    help: str | None = None
    group: str | None = None
    metavar: str | None = None
    # Only where the flag is not the keyword with hyphens.
    flag: str | None = None
    flag_type: type | None = None
    choices: Sequence[str] | None = None
    is_repeatable: bool = False
    # Makes the keyword's value of the flag's text, or of its texts if it is repeatable.
    from_flag: Check | None = None

    def flag_for(self, name: str) -> str:
        return self.flag or "--" + name.replace("_", "-")


def options_of(kind: type) -> dict[str, Option]:
    return {
        name: annotation
        for name, hint in kind.__annotations__.items()
        for annotation in getattr(hint, "__metadata__", ())
        if isinstance(annotation, Option)
    }


def checked(kind: type[T], given: Mapping[str, object]) -> T:
    """A `kind` of those entries of `given` that are its options, and of defaults for the rest."""
    values = {
        name: option.check(name, given.get(name, option.default))
        for name, option in options_of(kind).items()
    }
    return kind(**values)


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def as_given(name: str, value: T) -> T:
    """For an option that can only be checked where it is used."""
    return value


def switch(name: str, value: object) -> bool:
    return bool(value)


def name_and_value(flag: str, text: str, default_name: str | None = None) -> tuple[str, str]:
    """The parts of a flag's `NAME=VALUE`."""
    name, equals, value = text.partition("=")
    if not equals and default_name:
        return default_name, text
    if not (name and value):
        raise ArgumentError(f"{flag} takes NAME=VALUE, not {text!r}")
    return name, value
