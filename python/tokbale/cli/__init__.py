"""The `tokbale` command: 0 is success, 1 bad or missing data, 2 bad usage or a refused folder."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from typing import Any

from tokbale.cli.arguments import parser
from tokbale.cli.expanded_globs import warn_of_benchmarks_among
from tokbale.cli.misspellings import refuse_misspellings
from tokbale.cli.signals import Terminated, raising_terminated
from tokbale.errors import ArgumentError, Error, FolderError, TokbaleWarning
from tokbale.printable import inert
from tokbale.support.terminal import styled

_INTERRUPTED = 130
# The commands whose own names no module can have.
_MODULES = {"train-tokenizer": "train_tokenizer", "import": "import_tokens"}


def _complain(kind: str, colour: str, message: object) -> None:
    kept = "\n" if kind == "warning" else ""
    print(styled(f"{kind}:", colour, sys.stderr), inert(str(message), keep=kept), file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _complain("warning", "33", message)


@contextmanager
def _kept_to_the_end() -> Iterator[None]:
    """Hides what imports make from the garbage collector, which would search it in vain."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] if argv is None else argv
    try:
        try:
            # Without `argv` the process is ours, and so are its garbage collector and signals.
            with _kept_to_the_end() if argv is None else nullcontext():
                program = parser()
                refuse_misspellings(program, words)
                options = vars(program.parse_args(words))
                name = options.pop("command")
                command = import_module(f"tokbale.cli.{_MODULES.get(name, name)}")
            with warnings.catch_warnings(), raising_terminated() if argv is None else nullcontext():
                warnings.simplefilter("always", TokbaleWarning)
                warnings.showwarning = _show_warning
                warn_of_benchmarks_among(options.get("sources", ()), words)
                command.run(**options)
        finally:
            sys.stdout.flush()
    except Error as error:
        _complain("error", "31", error)
        return 2 if isinstance(error, ArgumentError | FolderError) else 1
    except Terminated as signal:
        # After a hang-up there is no terminal to write to.
        with suppress(OSError):
            print("terminated", file=sys.stderr)
        return signal.status
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has what it wanted. Python would flush into the same pipe again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, MemoryError) as error:
        _complain("error", "31", str(error) or "out of memory")
        return 1
    return 0
