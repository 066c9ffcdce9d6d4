from pathlib import Path
from typing import Any

from tokbale.data.bale import Bale
from tokbale.export import flat, ownership
from tokbale.export.target import sizes_at
from tokbale.format.names import TRAIN
from tokbale.format.values import ID_BYTES
from tokbale.support.terminal import Reporter, plural, short, table


def run(folder: str, format: str, **options: Any) -> None:
    bale, reporter = Bale(folder), Reporter(quiet=False)
    out = bale.export(format=format, **options)
    sizes = sizes_at(options["out"])
    sizes.pop(ownership.RECORD, None)
    written = [(name, short(size, "B")) for name, size in sizes.items()]
    reporter.say([f"exported {out}:", *table(written, "  ").splitlines()])
    if advice := _advice(bale, format, out, sizes):
        reporter.say(advice)


def _advice(bale: Bale, format: str, out: Path | str, sizes: dict[str, int]) -> str | None:
    """What the format's trainer must be told, and cannot read from the files."""
    # A larger vocabulary has had its warning.
    if format == "bin" and bale.vocab_size <= flat.NANOGPT_VOCAB_SIZE:
        return flat.nanogpt_advice(bale.vocab_size)
    if format == "llmc":
        tokens = (min(sizes.values()) - flat.LLMC_HEADER_BYTES) // ID_BYTES[bale.dtype]
        return (
            f"the smallest shard has {plural(tokens, 'token')}: "
            "llm.c needs more in each than processes * B * T"
        )
    # So has one of several splits.
    if format == "datatrove" and sum(name.endswith(".ds") for name in sizes) == 1:
        return "for nanotron, export with --format nanotron"
    if format == "nanotron" and f"{TRAIN}/{TRAIN}.ds" in sizes:
        train = (out / TRAIN).absolute() if isinstance(out, Path) else f"{out}/{TRAIN}"
        return f"give nanotron dataset_folder: {train}"
    return None
