"""The warnings of a pack or a training whose result is sound, but may not be what was meant."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tokbale import _native
from tokbale.errors import warn
from tokbale.format.manifest import Manifest
from tokbale.format.names import EOS
from tokbale.format.settings import PackSettings
from tokbale.packing.job import Kept
from tokbale.packing.receipts import Receipt, count_of
from tokbale.packing.writer import Account
from tokbale.support.terminal import plural

# Text that spells EOS at least this often was probably meant to be divided there.
_BYTES_FOR_EACH_EOS = 100_000

# What to say of each sign that reading has seen, after the name of the first source that had it.
_SIGNS = {
    "second_text": "in {records}, a later field of --field {fields} has text too, and was left "
    "out: only the first that is not empty is packed. Join them beforehand to keep both",
    "json_lines": "it looks like lines of JSON, but is packed as one document ({files} in all). "
    "If they are sound JSON, say --format jsonl, with --on-error skip for any other lines. "
    "Else say --lines. To keep it whole, say --format text",
    "elements": "it looks like a run of XML records, but is packed as one document, tags and all "
    "({files} in all). Divide it with --separator, or convert it to JSONL. "
    "To keep it whole, say --format text",
    "utf8": "it looks like UTF-8, but is read as {encoding} ({files} in all). --encoding holds for "
    "every file without a byte order mark",
    "unquoted_escape": "backslashes in cells without quotes are kept, as Spark writes them. "
    "If they are escapes, write the file with every cell in quotes, or with none for --no-quotes",
    "escaped_quotes": "cells in quotes have backslashes before their inner quotes, and are packed "
    "as they stand. If those are escapes, say --backslash-escapes",
    "dropped_reasoning": "the chat template leaves out the reasoning of {messages}, which is "
    "therefore not in the bale",
    "rewritten_turn": "in {records}, the chat template renders an earlier turn in another way than "
    "when it is the last, so it is not trained as it is generated. Say --split-turns for a "
    "document for each turn, or --train-on last",
    "no_stop_marker": "in {records}, the chat template ends a supervised turn with no stop marker, "
    "so a model does not learn to stop there. Give one that has it with --chat-template",
    "typed_marker": "in {records}, a text spells a marker that opens or ends a turn. That is no "
    "special token of the tokenizer, so a model cannot tell it from the template's own",
    "sandbox": "the Rust engine cannot match the chat template on {records}, so Jinja2 rendered "
    "those: the same text, far more slowly",
}


class Outcome(NamedTuple):
    """What came of reading all the sources."""

    account: Account
    # By split.
    kept: Mapping[str, Kept]
    text_bytes: int
    eos: str | None
    receipts: Sequence[Receipt]

    @classmethod
    def of_run(cls, account: Account, bale: Manifest, receipts: Iterable[Receipt]) -> "Outcome":
        """`account` is of what the run has read, and `bale` also has what it went on from."""
        kept = {name: Kept(split.documents, split.tokens) for name, split in bale.splits.items()}
        eos = bale.tokenizer.markers.eos
        return cls(account, kept, account.text_bytes or 0, eos, list(receipts))


def likely_separator(settings: PackSettings, eos: str | None) -> str | None:
    """What plain text would be full of, had a separator been forgotten."""
    if settings.separator or settings.parse_special:
        return None
    # No corpus knows the EOS of a tokenizer that is yet to be trained on it.
    return "<|endoftext|>" if settings.train_tokenizer and eos == EOS else eos


def warn_of_surprises(outcome: Outcome, recipe: _native.Recipe) -> None:
    account, receipts = outcome.account, outcome.receipts
    if errors := account.dropped.get("error"):
        starting = ", starting with" if errors > 1 else ""
        warn(f"skipped {plural(errors, 'bad record')}{starting}:", account.skipped)
    if absent := of_absent_fields(recipe, receipts):
        warn(absent)
    for doubt in (
        *_of_lone_fields(recipe, receipts),
        *_of_left_out_fields(recipe, receipts),
        *_of_empty_columns(account.settings, receipts),
        *_of_short_splits(account.settings, outcome.kept),
        *_of_contaminated_holdouts(account, receipts),
        *_of_unreached_sources(account),
        *_of_signs(account, receipts),
        *_of_separators(outcome),
        *_of_idle_options(account),
    ):
        warn(doubt)
    with_markers = sum(receipt.documents_with_markers for receipt in receipts)
    if with_markers and not account.settings.parse_special:
        warn(
            "the tokenizer made a BOS or EOS id out of the text of "
            f"{plural(with_markers, 'document')}"
        )


def _has_values(field: int | None, receipts: Sequence[Receipt]) -> bool:
    return field is not None and any(receipt.valued_fields >> field & 1 for receipt in receipts)


def of_absent_fields(recipe: _native.Recipe, receipts: Sequence[Receipt]) -> str | None:
    """Names the fields that conditions test, and that no record has."""
    if all(each.read == each.dropped.get("error", 0) for each in receipts):
        return None
    absent = {
        recipe.fields[field]: None
        for condition in recipe.conditions
        if not _has_values(condition.lone_field, receipts)
        for field in condition.fields
        if not _has_values(field, receipts)
    }
    if not absent:
        return None
    return (
        f"--where tests {' and '.join(map(repr, absent))}, but no record that was read has "
        "text, a number or a boolean there, so each such comparison is false"
    )


def _of_lone_fields(recipe: _native.Recipe, receipts: Sequence[Receipt]) -> Iterator[str]:
    for condition in recipe.conditions:
        if condition.lone_field is not None and _has_values(condition.lone_field, receipts):
            name = recipe.fields[condition.lone_field]
            yield (
                f"--where {condition.written!r} can be read in two ways. It tests the field "
                f"{name!r} wherever a record has that. Put the field's name in quotes to be sure"
            )


def _of_left_out_fields(recipe: _native.Recipe, receipts: Sequence[Receipt]) -> Iterator[str]:
    left_out = [
        repr(name)
        for number, name in enumerate(recipe.fields)
        if any(receipt.left_out_fields >> number & 1 for receipt in receipts)
    ]
    if left_out:
        yield (
            f"some records have text in {' and '.join(left_out)} that is not in their documents. "
            "If it belongs there, name the prompt's field with --field, or join them beforehand"
        )


def _of_empty_columns(settings: PackSettings, receipts: Sequence[Receipt]) -> Iterator[str]:
    filled = {each.column for receipt in receipts for each in receipt.narrowings}
    empty = [repr(name) for name in settings.keep if name not in filled]
    if empty and any(receipt.shards for receipt in receipts):
        yield f"--keep names {' and '.join(empty)}, but no record that was kept has a value there"


def _of_short_splits(settings: PackSettings, kept: Mapping[str, Kept]) -> Iterator[str]:
    for name, split in kept.items():
        limits = [
            ("documents", split.documents, settings.max_docs.get(name)),
            ("tokens", split.tokens, settings.max_tokens.get(name)),
        ]
        asked = [(noun, count, most) for noun, count, most in limits if most]
        if asked and all(count < most for _, count, most in asked):
            has = " and ".join(f"{count:,} of the {most:,} {noun}" for noun, count, most in asked)
            yield f"the sources ran out: {name} has {has} asked for"
        elif not split.documents:
            yield f"the split {name} is empty"


def _of_contaminated_holdouts(account: Account, receipts: Sequence[Receipt]) -> Iterator[str]:
    """Such a holdout is probably the benchmark in another form, which does not exempt it."""
    read: Counter[int] = Counter()
    dropped: Counter[int] = Counter()
    for receipt in receipts if account.settings.decontaminate else ():
        holdout = account.sources[receipt.inputs[0].source].holdout
        if holdout is not None:
            read[holdout] += receipt.read
            dropped[holdout] += receipt.dropped.get("contaminated", 0)
    for holdout, count in dropped.items():
        if count * 2 > read[holdout]:
            yield (
                f"{count:,} of the {plural(read[holdout], 'document')} for "
                f"{','.join(account.settings.holdout[holdout])} were dropped as contaminated. If "
                "they are a benchmark's own, give --holdout and --decontaminate the same source"
            )


def _of_unreached_sources(account: Account) -> Iterator[str]:
    if unreached := [source.name for source in account.sources if not source.segments]:
        yield (
            f"a limit ended the pack before {len(unreached):,} of its "
            f"{plural(len(account.sources), 'source')}, starting with {unreached[0]}. "
            "Sources are read in order, not sampled"
        )


def _of_signs(account: Account, receipts: Sequence[Receipt]) -> Iterator[str]:
    for sign, words in _SIGNS.items():
        if count := count_of(sign, receipts):
            first = next(receipt.signs[sign] for receipt in receipts if sign in receipt.signs)
            doubt = words.format(
                records=plural(count, "record"),
                messages=plural(count, "message"),
                files=plural(count, "file"),
                fields=",".join(account.settings.field),
                encoding=account.settings.encoding,
            )
            yield f"{account.sources[first.first_source].name}: {doubt}"


def _of_separators(outcome: Outcome) -> Iterator[str]:
    account, receipts = outcome.account, outcome.receipts
    settings = account.settings
    eos_texts = sum(receipt.eos_texts for receipt in receipts)
    if eos_texts > 1 and eos_texts * _BYTES_FOR_EACH_EOS > outcome.text_bytes:
        eos = likely_separator(settings, outcome.eos)
        yield (
            f"the text holds {eos} {eos_texts:,} times. If that divides its documents, "
            f"say --separator '{eos}'"
        )
    has_occurred = any("separator" in receipt.signs for receipt in receipts)
    if settings.separator and "text" in _formats(account) and not has_occurred:
        typing = ". For line ends, type $'\\n\\n' in bash" if "\\" in settings.separator else ""
        yield (
            f"the separator '{settings.separator}' never occurs, so it divided no file. "
            f"It is matched as given, with no escapes{typing}"
        )


def _formats(account: Account) -> set[str | None]:
    return {source.format for source in account.sources}


def _of_idle_options(account: Account) -> Iterator[str]:
    """Options for one format, where no source had it."""
    settings, formats = account.settings, _formats(account)
    for_text = {"--separator": settings.separator, "--chunk-bytes": settings.chunk_bytes}
    for_csv = {
        "--delimiter": settings.delimiter,
        "--no-quotes": settings.no_quotes,
        "--backslash-escapes": settings.backslash_escapes,
        "--no-header": settings.no_header,
    }
    if not all(source.segments for source in account.sources):
        return
    for options, kind, names in (
        (for_text, "plain text", {"text"}),
        (for_csv, "CSV or TSV", {"csv", "tsv"}),
    ):
        given = [flag for flag, value in options.items() if value]
        if given and not formats & names:
            yield (
                f"{' and '.join(given)} did nothing: no source was read as {kind}. "
                "--format says how files are read"
            )
