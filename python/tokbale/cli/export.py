import os
from typing import Any

from tokbale.data.bale import Bale
from tokbale.support.terminal import Reporter, short, table


def run(folder: str, **options: Any) -> None:
    out = Bale(folder).export(**options)
    written = [(name, short((out / name).stat().st_size, "B")) for name in sorted(os.listdir(out))]
    Reporter(quiet=False).say(f"exported {out}:\n{table(written, '  ')}")
