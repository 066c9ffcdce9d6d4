from typing import Any

from tokbale.cli.arguments import keywords_of
from tokbale.packing.api import pack
from tokbale.packing.options import pack_options


def run(**flags: Any) -> None:
    pack(**keywords_of(flags, pack_options()))
