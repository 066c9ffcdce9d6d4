from typing import Any

from tokbale.packing.merging import merge


def run(**flags: Any) -> None:
    merge(**flags)
