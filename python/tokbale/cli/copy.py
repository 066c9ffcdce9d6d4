from typing import Any

from tokbale.packing.copying import copy


def run(folder: str, **flags: Any) -> None:
    copy(folder, **flags)
