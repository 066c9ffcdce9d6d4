"""The options of `pack` beside its settings, and the check of all of them against one another."""

import os
from collections.abc import Mapping
from functools import partial
from math import fsum
from pathlib import Path
from typing import Annotated, Any

from msgspec.structs import replace

from tokbale import _native
from tokbale.errors import ArgumentError, warn
from tokbale.format import names
from tokbale.format.settings import (
    GPT2_PATTERN,
    NGRAM,
    READING,
    RUNNING,
    SELECTION,
    SIMILARITY,
    TOKENIZING,
    VOCAB_SIZE,
    PackSettings,
)
from tokbale.format.values import Strict
from tokbale.sources.folders.file_kinds import COMPRESSIONS
from tokbale.support import checks, files
from tokbale.support.options import Option, as_given, checked, optional, options_of, switch
from tokbale.tokenizer import word_pattern
from tokbale.tokenizer.markers import AUTO, Choice
from tokbale.tokenizer.training import least_vocab_size

_EXECUTORS = ("local", "ray")
_MAX_SPLITS = 100
_MAX_THREADS = 1024
_MAX_VOCAB_SIZE = 2**24


def _marker_option(help: str) -> Option:
    return Option(
        as_given,
        default=AUTO,
        help=help,
        group=TOKENIZING,
        metavar="TOKEN",
        from_flag=lambda flag, token: None if token == "none" else token,
    )


def _log_path(name: str, given: Any) -> Path:
    path = files.local_path(given)
    if os.fspath(given) == "-" or path.suffix.lower() in COMPRESSIONS:
        raise ArgumentError(f"{given}: --drop-log takes the name of a plain, uncompressed file")
    return path


class RunOptions(Strict, frozen=True, kw_only=True):
    """The manifest records what the first four come to. The others never change the bytes."""

    tokenizer: Annotated[
        Any,
        Option(
            as_given,
            help="a Hub name, a tokenizer.json or vocab.json, or its folder",
            group=TOKENIZING,
            metavar="NAME",
        ),
    ]
    bos: Annotated[
        Choice, _marker_option("the token before each document, or none; default: the tokenizer's")
    ]
    eos: Annotated[
        Choice, _marker_option("the token after each document, or none; default: the tokenizer's")
    ]
    pad: Annotated[
        Choice,
        _marker_option("the token that fills rows; default: the tokenizer's, else EOS")._replace(
            from_flag=None
        ),
    ]
    threads: Annotated[
        int | None,
        Option(
            optional(partial(checks.integer, least=1, most=_MAX_THREADS)),
            help="default: the usable cores, or 1 for each Ray task",
            group=RUNNING,
            metavar="N",
            flag_type=int,
        ),
    ]
    executor: Annotated[
        str,
        Option(
            partial(checks.choice, choices=_EXECUTORS),
            default="local",
            help="on this machine, or on a Ray cluster; default: local",
            group=RUNNING,
            choices=_EXECUTORS,
        ),
    ]
    memory: Annotated[
        int | None,
        Option(
            optional(checks.count),
            help="for dedup's keys, past which they go to disk; default: half of the machine's, "
            "or 1G for each Ray task",
            group=RUNNING,
            metavar="SIZE",
        ),
    ]
    drop_log: Annotated[
        Path | None,
        Option(
            optional(_log_path),
            help="write each dropped document's place and reason there, as JSONL",
            group=RUNNING,
            metavar="FILE",
        ),
    ]
    append: Annotated[
        bool,
        Option(
            switch,
            default=False,
            help="add new sources to the bale, with its tokenizer and settings",
            group=RUNNING,
        ),
    ]
    overwrite: Annotated[
        bool, Option(switch, default=False, help="replace a bale of something else", group=RUNNING)
    ]
    quiet: Annotated[
        bool, Option(switch, default=False, help="print only warnings and errors", group=RUNNING)
    ]


def pack_options() -> dict[str, Option]:
    return {**options_of(RunOptions), **options_of(PackSettings)}


def training_options() -> dict[str, Option]:
    """The options that `train_tokenizer` shares with `pack`."""
    own_help = {
        "threads": "default: the usable cores",
        "overwrite": "replace a tokenizer that this command has written",
    }
    shared = {
        name: option._replace(help=own_help.get(name, option.help))
        for name, option in pack_options().items()
        if option.group in (READING, SELECTION)
        or name in ("special_tokens", "pattern", "transform", "quiet", *own_help)
    }
    # Tokens cannot be counted before training, and no documents are stored.
    del shared["max_tokens"]
    del shared["keep"]
    return shared


def checked_settings(keywords: Mapping[str, object]) -> PackSettings:
    """The settings among `keywords`. Refuses those that contradict one another."""
    settings = checked(PackSettings, keywords)
    if settings.near_dedup:
        settings = replace(settings, dedup=True)
    elif settings.similarity != SIMILARITY:
        raise ArgumentError("--similarity is for --near-dedup")
    if settings.ngram != NGRAM and not settings.decontaminate:
        raise ArgumentError("--ngram is for --decontaminate")
    _check_split_names(settings)
    _check_training(settings)
    _check_fine_tuning(settings)
    recipe = _native.Recipe(settings)
    _check_splits(settings, recipe.split_names)
    divisions = (settings.separator, settings.lines, settings.chunk_bytes)
    if sum(map(bool, divisions)) > 1:
        raise ArgumentError("choose one of --separator, --lines and --chunk-bytes")
    for condition in recipe.conditions:
        for warning in condition.warnings:
            warn(warning)
    return settings


def _check_split_names(settings: PackSettings) -> None:
    for given in (settings.split, *settings.holdout, settings.max_docs, settings.max_tokens):
        for name in given:
            if not names.is_split_name(name):
                raise ArgumentError(f"a split's name is letters, digits, - and _, not {name!r}")


def _check_splits(settings: PackSettings, splits: list[str]) -> None:
    if len({name.lower() for name in splits}) < len(splits) or len(splits) > _MAX_SPLITS:
        raise ArgumentError(
            f"there can be up to {_MAX_SPLITS} splits, each named once, "
            f"and train is what is left: {splits[1:]}"
        )
    if fsum(settings.split.values()) >= 1 - 1e-12:
        raise ArgumentError(
            "the --split shares must sum to less than 1, or 100%, to leave some for train"
        )
    for name in (*settings.max_docs, *settings.max_tokens):
        if name not in splits:
            raise ArgumentError(
                f"a limit names the split {name!r}, but the splits are {', '.join(splits)}"
            )


def _check_training(settings: PackSettings) -> None:
    if settings.train_tokenizer is None:
        if settings.tokenizer_docs or settings.special_tokens:
            raise ArgumentError("--tokenizer-docs and --special-token are for --train-tokenizer")
        if settings.pattern != GPT2_PATTERN:
            raise ArgumentError("--pattern is for --train-tokenizer: any other has its own")
        return
    least = least_vocab_size(settings.special_tokens)
    checks.integer(VOCAB_SIZE, settings.train_tokenizer, least, _MAX_VOCAB_SIZE)
    word_pattern.check(settings.pattern)
    if settings.max_tokens and not settings.tokenizer_docs:
        raise ArgumentError(
            "--max-tokens with --train-tokenizer needs --tokenizer-docs: "
            "tokens cannot be counted before training"
        )


def _check_fine_tuning(settings: PackSettings) -> None:
    def refuse(given: Mapping[str, object], why: str) -> None:
        if flag := next((flag for flag, value in given.items() if value), None):
            raise ArgumentError(f"{flag} {why}")

    train_on = {f"--train-on {settings.train_on}": settings.train_on != "assistant"}
    split_turns = {"--split-turns": settings.split_turns}
    if not settings.chat:
        template = {
            "--chat-template": settings.chat_template,
            "--template-var": settings.template_var,
        }
        refuse({**template, **split_turns}, "is for --chat")
    if not settings.is_masked:
        refuse(train_on, "is for --chat and --completion")
        return
    for_plain_text = {
        "--train-tokenizer": settings.train_tokenizer,
        "--separator": settings.separator,
        "--lines": settings.lines,
        "--chunk-bytes": settings.chunk_bytes,
        "--strip": settings.strip,
        "transform": settings.transform,
    }
    refuse(for_plain_text, "is for plain text, and not for --chat, --completion or --preference")
    if settings.preference:
        others = {"--completion": settings.completion, **train_on, **split_turns}
        refuse(others, "does not go with --preference, which supervises each side's answer")
    if settings.train_on == "all":
        refuse(split_turns, "supervises one turn of each document, and so not --train-on all")
