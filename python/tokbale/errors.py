"""Every exception and warning that tokbale raises."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from tokbale.printable import inert


class Error(Exception):
    """The base of all tokbale's exceptions."""


class ArgumentError(Error, ValueError):
    """An argument or option is wrong."""


class OutOfRangeError(ArgumentError, IndexError):
    """There is no row, document or sample with that index."""


class NoSuchNameError(ArgumentError, KeyError):
    """There is no split or stage with that name."""

    __str__ = Exception.__str__


class DataError(Error, ValueError):
    """A source is missing, or holds something that cannot be packed."""


class UnplacedRecordError(DataError):
    """A bad record, numbered within its segment. `pack` rewords it with the file's line."""

    def __init__(self, message: str, record: object = None) -> None:
        super().__init__(message)
        self.record = record


class TokenizerError(Error):
    """The tokenizer cannot be found or loaded."""


class BaleError(Error):
    """A bale or export is absent, damaged, or of a newer format."""


class FolderError(Error):
    """The output folder is refused. Nothing in it has been changed."""


class FileError(Error, OSError):
    """The disk or network failed."""


class MissingExtraError(Error, ImportError):
    """An optional dependency is not installed."""


class ValidationError(Error, ValueError):
    """A row breaks a rule of `kernels.validate`. `row` and `column` count from 0."""

    def __init__(self, message: str, row: int = 0, column: int = 0) -> None:
        super().__init__(message)
        self.row, self.column = row, column


class TokbaleWarning(UserWarning):
    """The result is sound, but may not be what was meant."""


def warn(message: str, details: Iterable[str] = ()) -> None:
    """Warn at the nearest line outside tokbale. Each detail gets a line, and nothing else does."""
    message = "\n  ".join(map(inert, [message, *details]))
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, TokbaleWarning, stacklevel=level)


def require(module: str, purpose: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise MissingExtraError(f"{purpose} needs {package}: pip install {package}") from None


@contextmanager
def file_errors(path: object) -> Iterator[None]:
    """Turn the system's complaints about `path`, or what is in it, into `FileError`."""
    try:
        yield
    except OSError as error:
        if isinstance(error, Error):
            raise
        raise FileError(f"{error.filename or path}: {error.strerror or error}") from error
