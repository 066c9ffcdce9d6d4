"""Warnings of what a layout loses of masked documents, which are meant to be served whole."""

import numpy as np

from tokbale.data.stores import DocumentStore
from tokbale.errors import warn
from tokbale.format.rows import RowSettings, Stats

_KEPT_PERCENT = 99
_CUTTING = "so an answer may be trained on without its prompt"


def warn_of_stream(documents: DocumentStore) -> None:
    warn(
        f"{documents.label}: the stream layout cuts conversations, {_CUTTING}, "
        "and a row may have no target. Leave layout unset to keep them whole"
    )


def warn_of_long_documents(documents: DocumentStore, settings: RowSettings, stats: Stats) -> None:
    def share(count: int) -> str:
        return f"{count:,} of {len(documents):,} {'pairs' if documents.is_paired else 'documents'}"

    if stats.documents_cut:
        warn(
            f'{documents.label}: overflow="split" cuts conversations, {_CUTTING}. It cuts '
            f"{share(stats.documents_cut)}. {_lengths_that_keep(documents, settings)}"
        )
    if stats.documents_dropped:
        why = f"do not fit seq_len={settings.seq_len}"
        if settings.overflow != "drop":
            why += ", and cutting leaves them no target"
        warn(
            f"{documents.label}: dropped {share(stats.documents_dropped)} that {why}. "
            f"{_lengths_that_keep(documents, settings)}"
        )


def _lengths_that_keep(documents: DocumentStore, settings: RowSettings) -> str:
    everything = np.arange(len(documents), dtype=np.int64)
    lengths = documents.lengths(everything)
    if documents.is_paired:
        chosen = documents.chosen_lengths(everything)
        lengths = np.maximum(chosen, lengths - chosen)
    needed = lengths - settings.shift
    last_kept = -(-len(needed) * _KEPT_PERCENT // 100) - 1
    needed.partition(last_kept)
    return (
        f"seq_len={needed[last_kept]} would keep {_KEPT_PERCENT}% whole, "
        f"and seq_len={needed.max()} all"
    )
