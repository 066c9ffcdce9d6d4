"""Tokenize a corpus once into a bale, then serve exact, resumable training batches from it.

The names here, `tokbale.kernels` and `tokbale.torch` are the public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tokbale._native import version as __version__
from tokbale.errors import (
    ArgumentError,
    BaleError,
    DataError,
    Error,
    FileError,
    FolderError,
    MissingExtraError,
    TokbaleWarning,
    TokenizerError,
    ValidationError,
)

if TYPE_CHECKING:
    from tokbale import kernels
    from tokbale.data.bale import Bale, open
    from tokbale.data.curriculum import Curriculum, Stage
    from tokbale.data.documents import Documents
    from tokbale.data.mixing import Mixture, mix
    from tokbale.data.rows import Rows
    from tokbale.export.arrays import load_arrays
    from tokbale.packing.api import pack
    from tokbale.packing.copying import copy
    from tokbale.packing.importing.api import import_tokens
    from tokbale.packing.merging import merge
    from tokbale.packing.training_api import train_tokenizer
    from tokbale.sources.objects import Texts
    from tokbale.tokenizer.encoder import Encoder
else:
    # Loaded on first use: a worker needs no packer, and packing needs no numpy.
    _HOMES = {
        "Bale": "data.bale",
        "Curriculum": "data.curriculum",
        "Documents": "data.documents",
        "Encoder": "tokenizer.encoder",
        "Mixture": "data.mixing",
        "Rows": "data.rows",
        "Stage": "data.curriculum",
        "Texts": "sources.objects",
        "copy": "packing.copying",
        "import_tokens": "packing.importing.api",
        "load_arrays": "export.arrays",
        "merge": "packing.merging",
        "mix": "data.mixing",
        "open": "data.bale",
        "pack": "packing.api",
        "train_tokenizer": "packing.training_api",
    }

    def __getattr__(name: str) -> object:
        if name in ("kernels", "torch"):
            return import_module(f"tokbale.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'tokbale' has no attribute {name!r}")
        return getattr(import_module(f"tokbale.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "ArgumentError",
    "Bale",
    "BaleError",
    "Curriculum",
    "DataError",
    "Documents",
    "Encoder",
    "Error",
    "FileError",
    "FolderError",
    "MissingExtraError",
    "Mixture",
    "Rows",
    "Stage",
    "Texts",
    "TokbaleWarning",
    "TokenizerError",
    "ValidationError",
    "__version__",
    "copy",
    "import_tokens",
    "kernels",
    "load_arrays",
    "merge",
    "mix",
    "open",
    "pack",
    "train_tokenizer",
]
