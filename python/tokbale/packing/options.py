"""The options that decide a bale's bytes: checked, in plain JSON types, and as Rust takes them."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from tokbale import checks
from tokbale.errors import ArgumentError

TRAIN = "train"
FORMATS = ("jsonl", "json", "csv", "tsv", "text")

Limit = int | float | str | Mapping[str, int | float | str] | None

_BLOCK_BYTES = 1 << 19
_MAX_DOCUMENT_BYTES = 256 << 20
_MAX_FIELDS = 64
_MAX_SPLITS = 100
_CONDITION = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*(>=|<=|!=|==|=|<|>)\s*([^<>=\s].*?)\s*")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Settings(NamedTuple):
    """The manifest's `settings`. A repeated pack must match all of them."""

    field: list[str]
    format: str | None = None
    separator: str | None = None
    lines: bool = False
    chunk_bytes: int | None = None
    where: Sequence[str] = ()
    transform: bool = False
    strip: bool = False
    min_chars: int = 0
    dedup: bool = False
    split: Mapping[str, float] = {}
    holdout: Sequence[Sequence[str]] = ()
    max_docs: Mapping[str, int] = {}
    max_tokens: Mapping[str, int] = {}
    on_error: str = "fail"
    parse_special: bool = False
    train_tokenizer: int | None = None
    tokenizer_docs: int | None = None
    special_tokens: Sequence[str] = ()
    unit_bytes: int | None = None
    cache_key: str | None = None

    @property
    def split_names(self) -> list[str]:
        return [TRAIN, *self.split, *(name for names in self.holdout for name in names)]

    @property
    def has_limits(self) -> bool:
        return bool(self.max_docs or self.max_tokens)

    @property
    def is_ordered(self) -> bool:
        """Whether a document's fate can depend on the ones before it."""
        return bool(self.dedup or self.holdout or self.has_limits)

    @property
    def fields_read(self) -> list[str]:
        return list(
            dict.fromkeys([*self.field, *(_condition(text)["field"] for text in self.where)])
        )

    def reading(self) -> dict[str, Any]:
        division: Any = "lines" if self.lines else "file"
        if self.separator is not None:
            division = {"separator": re.sub(r"\r\n?", "\n", self.separator)}
        elif self.chunk_bytes:
            division = {"chunk_bytes": self.chunk_bytes}
        block_bytes = min(_BLOCK_BYTES, self.unit_bytes or _BLOCK_BYTES)
        return {
            "fields": self.fields_read,
            "text_fields": len(self.field),
            "division": division,
            "block_bytes": block_bytes,
        }

    def selection(self) -> dict[str, Any]:
        splits = {
            name: {
                "name": name,
                "max_docs": self.max_docs.get(name),
                "max_tokens": self.max_tokens.get(name),
            }
            for name in self.split_names
        }
        share = Fraction(0)
        for name, fraction in self.split.items():
            share += Fraction(fraction)
            splits[name]["hash_below"] = int(share * 2**64)
        for number, names in enumerate(self.holdout):
            for name in names:
                splits[name]["holdout"] = number
        conditions = [
            {**found, "field": self.fields_read.index(found["field"])}
            for found in map(_condition, self.where)
        ]
        plain = {"strip": self.strip, "min_chars": self.min_chars, "dedup": self.dedup}
        return {**plain, "conditions": conditions, "splits": list(splits.values())}

    def checked(self) -> "Settings":
        """Refuses options that contradict one another."""
        names = self.split_names
        for name in names:
            if not isinstance(name, str) or not re.fullmatch(
                r"[A-Za-z0-9][\w-]{0,63}", name, re.ASCII
            ):
                raise ArgumentError(f"a split's name is letters, digits, - and _, not {name!r}")
        if len({name.lower() for name in names}) < len(names) or len(names) > _MAX_SPLITS:
            raise ArgumentError(
                f"there can be up to {_MAX_SPLITS} splits, each named once, "
                f"and train is what is left: {names[1:]}"
            )
        if sum(map(Fraction, self.split.values())) >= 1 - Fraction(1, 10**12):
            raise ArgumentError(
                "the --split fractions must sum to less than 1, to leave some for train"
            )
        if unknown := [name for name in (*self.max_docs, *self.max_tokens) if name not in names]:
            raise ArgumentError(
                f"a limit names the split {unknown[0]!r}, but the splits are {', '.join(names)}"
            )
        if (self.separator is not None) + self.lines + bool(self.chunk_bytes) > 1:
            raise ArgumentError("choose one of --separator, --lines and --chunk-bytes")
        if self.separator is not None:
            texts("separator", [self.separator])
        if not 1 <= len(self.field) <= len(self.fields_read) <= _MAX_FIELDS:
            raise ArgumentError(
                f"--field needs a name, and with --where may name up to {_MAX_FIELDS}"
            )
        if self.train_tokenizer is None and (self.tokenizer_docs or self.special_tokens):
            raise ArgumentError("--tokenizer-docs and --special-token are for --train-tokenizer")
        if self.train_tokenizer and self.max_tokens and not self.tokenizer_docs:
            raise ArgumentError(
                "--max-tokens with --train-tokenizer needs --tokenizer-docs: "
                "tokens cannot be counted before training"
            )
        return self


def texts(name: str, given: str | Sequence[str]) -> list[str]:
    """One string or several, without repeats."""
    several: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    for text in several:
        if not isinstance(text, str) or not text or text.encode(errors="replace").decode() != text:
            raise ArgumentError(f"{name} takes text that is not empty, not {text!r}")
    return list(dict.fromkeys(several))


def names(name: str, given: str | Sequence[str]) -> list[str]:
    """Like `texts`, where one string may list several with commas."""
    return texts(
        name, [part.strip() for part in given.split(",")] if isinstance(given, str) else given
    )


def mapping(name: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    if given is not None and not (
        isinstance(given, Mapping) and all(isinstance(key, str) for key in given)
    ):
        raise ArgumentError(f"{name} must be a dict keyed by the splits' names, not {given!r:.60}")
    return dict(given or {})


def fractions(given: Mapping[str, float] | None) -> dict[str, float]:
    """Sorted by name, so that the order they are given in moves no document."""
    found = {
        name: checks.number(f"the fraction of {name}", share, below=1)
        for name, share in sorted(mapping("split", given).items())
    }
    if not all(found.values()):
        raise ArgumentError("a --split fraction must be above 0")
    return found


def chunk_size(given: int | str | None) -> int | None:
    return None if given is None else checks.count("chunk_bytes", given, _MAX_DOCUMENT_BYTES)


def limits(name: str, given: Limit) -> dict[str, int]:
    by_split = mapping(
        name, given if isinstance(given, Mapping) or given is None else {TRAIN: given}
    )
    return {split: checks.count(name, most) for split, most in sorted(by_split.items())}


def _condition(text: str) -> dict[str, Any]:
    found = _CONDITION.fullmatch(text)
    if not found:
        raise ArgumentError(
            "--where takes FIELD, one of = != < <= > >=, and a value, as in 'score>=3', "
            f"not {text!r}"
        )
    field, operator, value = found.groups()
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return {
        "field": field,
        "operator": "=" if operator == "==" else operator,
        "value": value[1:-1] if is_quoted else value,
        "numeric": bool(_NUMBER.fullmatch(value)),
    }
