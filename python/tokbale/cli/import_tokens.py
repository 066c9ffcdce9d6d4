from typing import Any

from tokbale.cli.arguments import keywords_of
from tokbale.packing.importing.api import import_tokens
from tokbale.packing.importing.options import ImportOptions
from tokbale.support.options import options_of


def run(**flags: Any) -> None:
    import_tokens(**keywords_of(flags, options_of(ImportOptions)))
