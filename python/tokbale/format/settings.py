"""The options of `pack` that decide a bale's bytes, each with its check and its flag.

To add one, give it a field here with a default, a field in Rust's `PackSettings`, and a keyword in
`pack`. A field that has a default is saved and compared only where it differs from that, so bales
from before it stay up to date. The first release's fields have none.
"""

import json
import os
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from tokbale import _native
from tokbale.errors import ArgumentError
from tokbale.format.names import OWN_TOKENS, SOURCE_COLUMN, TOKENS_COLUMN, TRAIN
from tokbale.format.values import Count, Positive, Strict
from tokbale.support import checks
from tokbale.support.options import Option, name_and_value, optional, switch

Limit = int | float | str | Mapping[str, int | float | str] | None

# The sections of `pack --help`.
GROUPS = TOKENIZING, FINE_TUNING, READING, SELECTION, RUNNING = (
    "tokenizer and markers",
    "fine-tuning, with a loss mask",
    "reading sources",
    "choosing documents",
    "running",
)
VOCAB_SIZE = "the vocabulary size, with all 256 bytes and the special tokens,"
GPT2_PATTERN = "gpt2"
SIMILARITY = 0.75
NGRAM = 13

_FORMATS = ("jsonl", "json", "csv", "tsv", "wet", "text")
_LEAST_SIMILARITY, _MOST_SIMILARITY = 0.5, 0.95
_MOST_NGRAM = 1000
_ON_ERROR = ("fail", "skip")
_TRAIN_ON = ("assistant", "last", "all")
_PYTHON_WORDS = {"True": True, "False": False, "None": None}


def _extra_tokens(name: str, given: Any) -> list[str]:
    return [token for token in checks.texts(name, given) if token not in OWN_TOKENS]


def _delimiter(name: str, given: Any) -> str:
    text = checks.text(name, given)
    delimiter = "\t" if text.lower() in ("tab", "\\t") else text
    if len(delimiter) > 1 or not delimiter.isascii() or delimiter in '"\\\r\n':
        raise ArgumentError(
            f"--delimiter takes tab, or one ASCII character that is no quote, backslash or "
            f"line end, not {given!r:.60}"
        )
    return delimiter


def _conditions(name: str, given: Any) -> list[str]:
    return sorted(checks.texts(name, given or ()))


def _column_names(name: str, given: Any) -> list[str]:
    columns = checks.names(name, given or ())
    for column in columns:
        if column in (SOURCE_COLUMN, TOKENS_COLUMN):
            raise ArgumentError(f"every bale has a column {column} of its own, with no --keep")
    return columns


def _is_given_function(name: str, given: object) -> bool:
    if given is not None and not callable(given):
        raise ArgumentError(f"{name} must be a function, not {given!r:.60}")
    return given is not None


def _template_file(name: str, given: Any) -> str:
    return checks.text(name, os.fspath(given) if isinstance(given, os.PathLike) else given)


def _variables(name: str, given: Any) -> dict[str, Any]:
    is_named = isinstance(given, Mapping) and all(str(key).isidentifier() for key in given)
    if given is not None and not is_named:
        raise ArgumentError(f"{name} takes values by the names of variables, not {given!r:.60}")
    try:
        copy: dict[str, Any] = json.loads(json.dumps(dict(given or {}), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{name} takes only what JSON can hold ({error})") from None
    return dict(sorted(copy.items()))


def _flag_variables(flag: str, texts: list[str]) -> dict[str, Any]:
    """A value is JSON if it can be, and else text."""
    variables = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise ArgumentError(f"{flag} takes NAME=VALUE, not {text!r}")
        try:
            variables[name] = json.loads(value)
        except ValueError:
            variables[name] = _PYTHON_WORDS.get(value, value)
    return variables


def _similarity(name: str, given: Any) -> float:
    similarity = checks.number(name, given)
    if not _LEAST_SIMILARITY <= similarity <= _MOST_SIMILARITY:
        raise ArgumentError(
            f"--similarity must be from {_LEAST_SIMILARITY} to {_MOST_SIMILARITY}, "
            f"not {given!r:.60}"
        )
    return similarity


def _benchmark_names(name: str, given: Any) -> list[str]:
    """They only stand in until the benchmarks are read, which also checks them."""
    several = given if isinstance(given, list | tuple) else [given]
    return [] if given is None else [checks.encodable(f"{each!s:.60}") for each in several]


def checked_ngram(name: str, given: Any) -> int:
    return checks.integer(name, given, least=1, most=_MOST_NGRAM)


def _holdout_names(name: str, given: Any) -> list[list[str]]:
    return [checks.names(name, splits) for splits in checks.by_split(name, given)]


def _fractions(name: str, given: Any) -> dict[str, float]:
    """Sorted by name, so that the order they are given in moves no document."""
    return {
        split: checks.share(
            f"the share of {split}",
            share,
            if_a_count=f"For a number of documents, give an ample share and --max-docs {split}=N",
        )
        for split, share in sorted(checks.by_split(name, given).items())
    }


def _limits(name: str, given: Limit) -> dict[str, int]:
    if given is not None and not isinstance(given, Mapping):
        given = {TRAIN: given}
    limits = sorted(checks.by_split(name, given).items())
    return {split: checks.count(name, most) for split, most in limits}


def _flag_by_split(flag: str, texts: list[str], default_name: str | None) -> dict[str, str]:
    found = dict(name_and_value(flag, text, default_name) for text in texts)
    if len(found) < len(texts):
        raise ArgumentError(f"{flag} names one split twice")
    return found


def _flag_holdouts(flag: str, texts: list[str]) -> dict[str, list[str]]:
    sources: dict[str, list[str]] = {}
    for text in texts:
        splits, source = name_and_value(flag, text)
        sources.setdefault(splits, []).append(source)
    return sources


def _limit_option(help: str) -> Option:
    return Option(
        _limits,
        help=help,
        group=SELECTION,
        metavar="[SPLIT=]N",
        is_repeatable=True,
        from_flag=partial(_flag_by_split, default_name=TRAIN),
    )


class PackSettings(Strict, frozen=True, kw_only=True):
    """The manifest's `settings`. A repeated pack must match all of them."""

    train_tokenizer: Annotated[
        Positive | None,
        Option(
            optional(lambda name, size: checks.count(VOCAB_SIZE, size)),
            help="in place of --tokenizer, train a byte-level BPE of N tokens",
            group=TOKENIZING,
            metavar="N",
        ),
    ]
    tokenizer_docs: Annotated[
        Positive | None,
        Option(
            optional(checks.count),
            help="train on the first N train documents; default: a sample of 256 MB",
            group=TOKENIZING,
            metavar="N",
        ),
    ]
    special_tokens: Annotated[
        list[str],
        Option(
            _extra_tokens,
            default=(),
            help="add it to the trained tokenizer (repeatable)",
            group=TOKENIZING,
            metavar="TOKEN",
            flag="--special-token",
            is_repeatable=True,
        ),
    ]
    pattern: Annotated[
        str,
        Option(
            checks.text,
            default=GPT2_PATTERN,
            help="how the trained tokenizer divides text into words; default: gpt2",
            group=TOKENIZING,
            metavar="gpt2|gpt4|REGEX",
        ),
    ] = GPT2_PATTERN
    parse_special: Annotated[
        bool,
        Option(
            switch,
            default=False,
            help="special-token text in a document becomes that token",
            group=TOKENIZING,
        ),
    ]
    chat: Annotated[
        bool,
        Option(
            switch,
            default=False,
            help="records are conversations; the assistant's turns are trained on",
            group=FINE_TUNING,
        ),
    ] = False
    completion: Annotated[
        bool,
        Option(
            switch, default=False, help="records have a prompt and a completion", group=FINE_TUNING
        ),
    ] = False
    preference: Annotated[
        bool,
        Option(
            switch,
            default=False,
            help="records have a chosen and a rejected answer",
            group=FINE_TUNING,
        ),
    ] = False
    # Once the template is found, a hash of it and its variables stands here, whatever its file.
    chat_template: Annotated[
        str | None,
        Option(
            optional(_template_file),
            help="a Jinja template; default: the tokenizer's",
            group=FINE_TUNING,
            metavar="FILE",
        ),
    ] = None
    template_var: Annotated[
        dict[str, Any],
        Option(
            _variables,
            help="for the template, as in enable_thinking=false (repeatable)",
            group=FINE_TUNING,
            metavar="K=V",
            is_repeatable=True,
            from_flag=_flag_variables,
        ),
    ] = msgspec.field(default_factory=dict)
    train_on: Annotated[
        Literal["assistant", "last", "all"],
        Option(
            partial(checks.choice, choices=_TRAIN_ON),
            default="assistant",
            help="which turns are supervised; default: assistant",
            group=FINE_TUNING,
            choices=_TRAIN_ON,
        ),
    ] = "assistant"
    split_turns: Annotated[
        bool,
        Option(switch, default=False, help="a document for each assistant turn", group=FINE_TUNING),
    ] = False
    field: Annotated[
        list[str],
        Option(
            checks.names,
            default="text",
            help="the field that holds the text; default: text. Of several, the first that is not "
            "empty. Or a conversation's field, or PROMPT,COMPLETION",
            group=READING,
            metavar="A[,B]",
        ),
    ]
    keep: Annotated[
        list[str],
        Option(
            _column_names,
            help="store these fields as columns, to filter by later (repeatable)",
            group=READING,
            metavar="A[,B]",
            is_repeatable=True,
            from_flag=lambda flag, texts: ",".join(texts),
        ),
    ] = msgspec.field(default_factory=list)
    format: Annotated[
        str | None,
        Option(
            optional(partial(checks.choice, choices=_FORMATS)),
            help="jsonl, json, csv, tsv, wet or text; default: by name and content",
            group=READING,
            metavar="FORMAT",
        ),
    ]
    encoding: Annotated[
        str | None,
        Option(
            optional(checks.text),
            help="as in latin1 or shift_jis; default: UTF-8",
            group=READING,
            metavar="NAME",
        ),
    ] = None
    delimiter: Annotated[
        str | None,
        Option(
            optional(_delimiter),
            help="between CSV cells: one character, or tab",
            group=READING,
            metavar="C",
        ),
    ] = None
    no_quotes: Annotated[
        bool, Option(switch, default=False, help="quotes in CSV or TSV are text", group=READING)
    ] = False
    backslash_escapes: Annotated[
        bool,
        Option(
            switch,
            default=False,
            help="CSV or TSV has them, as from Spark or a database",
            group=READING,
        ),
    ] = False
    no_header: Annotated[
        bool,
        Option(
            switch,
            default=False,
            help="CSV or TSV has none, and its columns are named 1, 2, ...",
            group=READING,
        ),
    ] = False
    separator: Annotated[
        str | None,
        Option(optional(checks.text), help="divide plain text at S", group=READING, metavar="S"),
    ]
    lines: Annotated[
        bool,
        Option(switch, default=False, help="each line of plain text is a document", group=READING),
    ]
    chunk_bytes: Annotated[
        Positive | None,
        Option(
            optional(partial(checks.count, most=_native.MAX_RECORD_BYTES)),
            help="divide plain text at line ends, into at most N bytes",
            group=READING,
            metavar="N",
        ),
    ]
    on_error: Annotated[
        Literal["fail", "skip"],
        Option(
            partial(checks.choice, choices=_ON_ERROR),
            default="fail",
            help="for a bad record; default: fail",
            group=READING,
            choices=_ON_ERROR,
        ),
    ]
    where: Annotated[
        list[str],
        Option(
            _conditions,
            help="keep records that match, as in 'score>=3 and lang in (en, de)'",
            group=SELECTION,
            metavar="TEST",
            is_repeatable=True,
        ),
    ]
    transform: Annotated[bool, Option(_is_given_function)]
    strip: Annotated[
        bool, Option(switch, default=False, help="trim outer whitespace", group=SELECTION)
    ]
    min_chars: Annotated[
        Count,
        Option(
            checks.integer,
            default=0,
            help="drop shorter documents",
            group=SELECTION,
            metavar="N",
            flag_type=int,
        ),
    ]
    # Once the benchmarks are read, their digests stand here, in sorted order.
    decontaminate: Annotated[
        list[str],
        Option(
            _benchmark_names,
            help="drop what shares a passage with any text of this benchmark (repeatable)",
            group=SELECTION,
            metavar="SOURCE",
            is_repeatable=True,
        ),
    ] = msgspec.field(default_factory=list)
    ngram: Annotated[
        Annotated[int, Meta(ge=1, le=_MOST_NGRAM)],
        Option(
            checked_ngram,
            default=NGRAM,
            help=f"the words of such a passage; default: {NGRAM}",
            group=SELECTION,
            metavar="N",
            flag_type=int,
        ),
    ] = NGRAM
    dedup: Annotated[
        bool,
        Option(
            switch,
            default=False,
            help="drop documents that repeat an earlier one, whitespace aside",
            group=SELECTION,
        ),
    ]
    near_dedup: Annotated[
        bool,
        Option(switch, default=False, help="drop near copies too, by MinHash", group=SELECTION),
    ] = False
    similarity: Annotated[
        Annotated[float, Meta(ge=_LEAST_SIMILARITY, le=_MOST_SIMILARITY)],
        Option(
            _similarity,
            default=SIMILARITY,
            help=f"about where a near copy begins; default: {SIMILARITY}",
            group=SELECTION,
            metavar="J",
            flag_type=float,
        ),
    ] = SIMILARITY
    # For each holdout, the splits that it deals to. Its sources are among the manifest's.
    holdout: Annotated[
        list[list[str]],
        Option(
            _holdout_names,
            help="fill these splits from SOURCE, and keep it out of the others (repeatable)",
            group=SELECTION,
            metavar="NAME[,NAME]=SOURCE",
            is_repeatable=True,
            from_flag=_flag_holdouts,
        ),
    ]
    split: Annotated[
        dict[str, Annotated[float, Meta(gt=0, lt=1)]],
        Option(
            _fractions,
            help="hold out a share of the documents, as in validation=1% or test=0.01 (repeatable)",
            group=SELECTION,
            metavar="NAME=SHARE",
            is_repeatable=True,
            from_flag=partial(_flag_by_split, default_name=None),
        ),
    ]
    max_docs: Annotated[
        dict[str, Positive],
        _limit_option("stop train, or SPLIT, at N documents, as in 10M (repeatable)"),
    ]
    max_tokens: Annotated[
        dict[str, Positive],
        _limit_option("stop train, or SPLIT, at N tokens, as in 2B (repeatable)"),
    ]
    unit_bytes: Annotated[
        Positive | None,
        Option(
            optional(partial(checks.count, most=2**48)),
            help="input for each shard and each step of a resume; default: 64 MiB to 4 GiB",
            group=RUNNING,
            metavar="N",
        ),
    ]
    cache_key: Annotated[
        str | None,
        Option(
            optional(lambda name, key: checks.encodable(str(key))),
            help="standard input under the same KEY counts as unchanged",
            group=RUNNING,
            metavar="KEY",
        ),
    ]

    @property
    def is_masked(self) -> bool:
        return self.chat or self.completion or self.preference

    @property
    def needs_keys(self) -> bool:
        """Whether later documents are compared with earlier ones."""
        return self.dedup or bool(self.holdout)

    @property
    def parses_special(self) -> bool:
        """Whether any text gives special tokens. A template's own always does."""
        return self.parse_special or self.chat
