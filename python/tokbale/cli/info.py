import json
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tokbale.data import columns, summary
from tokbale.data.bale import Bale, stored_of
from tokbale.data.layout import ServableLayout, settings_for
from tokbale.data.stores import DocumentStore
from tokbale.format.manifest import Manifest, SourceEntry
from tokbale.format.names import TRAIN
from tokbale.format.rows import LAYOUTS, PAIRS, RowSettings, checked_seq_len
from tokbale.printable import inert
from tokbale.support.redaction import redacted_url
from tokbale.support.terminal import plural, short, table

_COLUMNS = 80
_LABEL = 13
_SOURCES_SHOWN = 8
_BAR = 40
_REASONS = {
    "error": "bad records, skipped",
    "where": "did not match --where",
    "transform": "dropped by transform",
    "blank": "blank",
    "min_chars": "shorter than --min-chars",
    "no_tokens": "encoded to no ids",
    "unsupervised": "nothing to supervise",
    "contaminated": "shared a passage with a benchmark",
    "duplicate": "repeats, under --dedup",
    "near_duplicate": "near copies, under --near-dedup",
    "holdout": "also in a held-out source",
    "limit": "past a split's limit",
}


def run(
    folder: str, as_json: bool = False, seq_len: int | str | None = None, where: Sequence[str] = ()
) -> None:
    seq_len = None if seq_len is None else checked_seq_len(seq_len)
    bale = stored_of(Bale(folder))
    manifest, stores = bale.manifest, summary.stores_of(bale, where)
    info = summary.described(manifest, stores)
    layouts = {} if seq_len is None else _layouts(stores[TRAIN], seq_len)
    if as_json:
        print(json.dumps({**info, "layouts": layouts} if layouts else info, indent=2))
        return
    sections = [_overview(redacted_url(folder), manifest, where), _splits(info["splits"], manifest)]
    if manifest.columns:
        sections.append(_columns(info["columns"], sum(map(len, stores.values()))))
    if manifest.earlier:
        sections.append(_versions(info["earlier"]))
    # These counts are of the whole bale.
    if not where:
        sections.append(_account(manifest))
    if any(map(len, stores.values())):
        sections.append(_histogram(stores.values()))
    if seq_len is not None:
        sections.append(_comparison(layouts, seq_len, manifest.is_masked))
    print("\n\n".join(sections))


def _labelled(label: str, text: str) -> str:
    first, rest = label.ljust(_LABEL), " " * _LABEL
    return textwrap.fill(
        inert(text), _COLUMNS, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _overview(folder: str, manifest: Manifest, where: Sequence[str]) -> str:
    tokenizer, sources = manifest.tokenizer, manifest.sources
    trained = f" on {plural(tokenizer.trained_on, 'document')}" if tokenizer.trained_on else ""
    lines = [
        ("bale", folder),
        ("fingerprint", manifest.fingerprint),
        (
            "tokenizer",
            f"{tokenizer.source}{trained}, {manifest.vocab_size:,} ids as {manifest.dtype}",
        ),
        ("markers", tokenizer.markers.described(manifest.ids)),
    ]
    for number, source in enumerate(sources[:_SOURCES_SHOWN]):
        lines.append(("" if number else "sources", _source(source, manifest.settings.holdout)))
    if len(sources) > _SOURCES_SHOWN:
        lines.append(("", f"and {len(sources) - _SOURCES_SHOWN:,} more; --json lists all"))
    for number, entry in enumerate(manifest.benchmarks or ()):
        counts = f"{plural(entry.texts, 'text')}, {entry.unchecked:,} unchecked"
        lines.append(("" if number else "benchmarks", f"{entry.name} ({counts})"))
    if manifest.made_by:
        lines.append(("made by", f"tokbale {manifest.made_by}"))
    if manifest.text_bytes is not None:
        text_tokens = manifest.tokens - manifest.documents * manifest.ids.marker_count
        density = manifest.text_bytes / max(text_tokens, 1)
        lines.append(("text", f"{short(manifest.text_bytes, 'B')}, {density:.2f} bytes a token"))
    lines += [("only where", condition) for condition in where]
    return "\n".join(_labelled(*line) for line in lines)


def _source(source: SourceEntry, holdouts: list[list[str]]) -> str:
    facts = [
        None if source.size is None else short(source.size, "B"),
        (source.revision or "")[:12],
        source.license or None,
        None if source.holdout is None else f"held out for {', '.join(holdouts[source.holdout])}",
    ]
    known = ", ".join(filter(None, facts))
    return f"{source.name} ({known})" if known else source.name


def _splits(splits: dict[str, dict[str, int]], manifest: Manifest) -> str:
    lines = [["split", "pairs" if manifest.is_paired else "documents", "tokens"]]
    if manifest.is_masked:
        lines[0] += ["supervised", "share"]
    for name, split in splits.items():
        lines.append([name, f"{split['documents']:,}", f"{split['tokens']:,}"])
        if manifest.is_masked:
            supervised = split["supervised_tokens"]
            lines[-1] += [f"{supervised:,}", f"{supervised / max(split['tokens'], 1):.1%}"]
    return table(lines)


def _account(manifest: Manifest) -> str:
    lines = [("documents read", f"{manifest.read:,}"), ("  written", f"{manifest.documents:,}")]
    for reason, count in manifest.dropped.items():
        lines.append((f"  {_REASONS.get(reason, reason)}", f"{count:,}"))
    if manifest.dropped_reasoning:
        lines.append(("messages whose reasoning was left out", f"{manifest.dropped_reasoning:,}"))
    examples = [_labelled("  skipped", example) for example in manifest.skipped]
    return "\n".join([table(lines), *examples])


def _columns(summaries: dict[str, dict[str, Any]], documents: int) -> str:
    lines = [("column", "type", "values", "gaps", "least", "most")]
    for name, column in summaries.items():
        counts = f"{column['values']:,}", f"{documents - column['values']:,}"
        style = ".6g" if column["type"] == "float64" else ","
        ends = (format(column[end], style) if end in column else "" for end in ("min", "max"))
        lines.append((name, column["type"], *counts, next(ends), next(ends)))
    return table(lines)


def _versions(earlier: list[dict[str, Any]]) -> str:
    lines = ["earlier versions, for tokbale.open(path, fingerprint=...)"]
    for version in earlier:
        counts = (plural(version[f"{noun}s"], noun) for noun in ("document", "token", "source"))
        lines += [f"  {version['fingerprint']}", f"    {', '.join(counts)}"]
    return "\n".join(lines)


def _histogram(stores: Iterable[DocumentStore]) -> str:
    counts = np.zeros(64, np.int64)
    for store in stores:
        for lengths in map(store.lengths, columns.steps(store)):
            # Bucket b holds the lengths above 2^(b-1), up to 2^b.
            counts += np.bincount(np.frexp(lengths - 1)[1], minlength=64)
    used = np.flatnonzero(counts).tolist()
    buckets = range(used[0], used[-1] + 1)
    lines = [
        (f"  {2**bucket // 2 + 1:,} to {2**bucket:,}", f"{counts[bucket]:,}") for bucket in buckets
    ]
    bars = ["", *("#" * -(-_BAR * int(counts[bucket]) // int(counts.max())) for bucket in buckets)]
    rows = table([("length in tokens", "documents"), *lines]).splitlines()
    return "\n".join(f"{row}  {bar}".rstrip() for row, bar in zip(rows, bars, strict=True))


def _layouts(store: DocumentStore, seq_len: int) -> dict[str, dict[str, int]]:
    if store.is_paired:
        layouts = {PAIRS: RowSettings.for_pairs(seq_len)}
    else:
        layouts = {layout: settings_for(store, seq_len, layout) for layout in LAYOUTS}
    return {name: ServableLayout(store, each).stats._asdict() for name, each in layouts.items()}


def _comparison(layouts: dict[str, dict[str, int]], seq_len: int, is_masked: bool) -> str:
    def line(label: str, key: str) -> list[str]:
        return [label, *(f"{stats[key]:,}" for stats in layouts.values())]

    padding = [
        "  padding",
        *(
            f"{stats['padding'] / max(stats['rows'] * seq_len, 1):.2%}"
            for stats in layouts.values()
        ),
    ]
    header = [f"train in rows of {seq_len:,}", *layouts]
    lines = [header, line("  rows", "rows"), padding, line("  documents cut", "documents_cut")]
    if is_masked:
        # A stream drops none for its length. Those in its tail are among the tokens left over.
        too_long = (
            0 if name == "stream" else stats["documents_dropped"] for name, stats in layouts.items()
        )
        lines.append(["  dropped as too long", *(f"{count:,}" for count in too_long)])
    return table([*lines, line("  tokens left over", "tokens_dropped")])
