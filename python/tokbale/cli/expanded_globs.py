"""A shell turns `--decontaminate exams/*.jsonl data/` into one benchmark, and sources."""

import os
from collections.abc import Sequence

from tokbale.errors import warn
from tokbale.support.terminal import some


def warn_of_benchmarks_among(sources: Sequence[str], words: Sequence[str]) -> None:
    """`words` are the whole command line."""
    for flag, benchmark, after in zip(words, words[1:], words[2:], strict=False):
        if flag != "--decontaminate" or after not in sources[:1]:
            continue
        alike = [source for source in sources if _kind(source) == _kind(benchmark)]
        # With no other source, those that are alike can only be meant as the corpus.
        if after in alike and len(alike) < len(sources):
            warn(
                f"--decontaminate takes only {benchmark}, so these are read as part of the corpus: "
                f"{some(alike)}. If they are benchmarks too, put the glob in quotes, or repeat "
                "the flag"
            )


def _kind(path: str) -> tuple[str, str]:
    """Its folder and its extension."""
    folder, name = os.path.split(path.rstrip("/"))
    return folder, os.path.splitext(name)[1]
