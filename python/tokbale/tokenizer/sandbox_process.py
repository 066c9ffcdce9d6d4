"""The program that runs one template in Jinja2, within limits of time and memory.

Its first line of input is the template and the date, and each later one a context. It answers each
with `[true, text]` or `[false, cause]`. It imports nothing of tokbale, so that it starts quickly.
"""

import faulthandler
import json
import os
import random
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache, partial
from typing import Any, NoReturn

_SECONDS = 3
_SECONDS_PER_BYTE = 1e-5
# Some templates look through all messages for each message.
_SECONDS_PER_PAIR = 1e-5
_MAX_PAIRS = 10_000**2
_MEMORY_BYTES = 512 << 20
_MEMORY_PER_BYTE = 64
_ADDRESS = re.compile(r" at (0x[0-9a-fA-F]{6,})>")


def _environment(date: str) -> Any:
    """Jinja2 as transformers sets it up. It has no loader, so a template reads no files."""
    from jinja2 import TemplateError, ext, nodes, sandbox, utils

    class Generation(ext.Extension):
        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: Any) -> nodes.Node:
            line = next(parser.stream).lineno
            body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
            return nodes.CallBlock(self.call_method("unchanged"), [], [], body, lineno=line)

        def unchanged(self, caller: Callable[[], str]) -> str:
            return caller()

    class Namespace(utils.Namespace):
        def __init__(self, /, *args: Any, **members: Any) -> None:
            super().__init__()
            for name, value in dict(*args, **members).items():
                self[name] = value

        def __setitem__(self, name: str, value: Any) -> None:
            if isinstance(name, str) and name.startswith("_"):
                raise TemplateError(f"a namespace cannot hold the name {name}")
            super().__setitem__(name, value)

    class DictMaker:
        """Unlike `dict`, it has no methods that change their argument."""

        __call__: Any = staticmethod(dict)
        fromkeys = staticmethod(dict.fromkeys)

    def raise_exception(message: object) -> NoReturn:
        raise TemplateError(str(message))

    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, ext.loopcontrols]
    )
    environment.filters["tojson"] = _tojson
    environment.globals.update(
        dict=DictMaker(),
        namespace=Namespace,
        raise_exception=raise_exception,
        strftime_now=lambda format: datetime.fromisoformat(date).strftime(format),
    )
    return environment


def _tojson(
    x: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        x, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Ends the process, since one long operation cannot be interrupted from Python."""
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(seconds, exit=True)
        stop = faulthandler.cancel_dump_traceback_later
    else:
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
        signal.setitimer(signal.ITIMER_PROF, seconds)
        stop = partial(signal.setitimer, signal.ITIMER_PROF, 0)
    try:
        yield
    finally:
        stop()


@contextmanager
def _memory_limit(size: int) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    before = resource.getrlimit(resource.RLIMIT_AS)
    # A lower limit may be in force already, and macOS accepts none.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def _rendered(template: Callable[[], Any], line: bytes) -> str:
    context = json.loads(line)
    messages = context.get("messages") if context else None
    pairs = min(len(messages) ** 2, _MAX_PAIRS) if isinstance(messages, list) else 0
    seconds = _SECONDS + _SECONDS_PER_BYTE * len(line) + _SECONDS_PER_PAIR * pairs
    with _time_limit(seconds), _memory_limit(_MEMORY_BYTES + _MEMORY_PER_BYTE * len(line)):
        compiled = template()
        # For the `random` filter and `lipsum`.
        random.seed(0)
        return "" if context is None else str(compiled.render(context))


def _answer(template: Callable[[], Any], source: str, line: bytes) -> tuple[bool, str]:
    from jinja2 import TemplateError, TemplateSyntaxError

    try:
        text = _rendered(template, line)
        text.encode()
    except MemoryError:
        return False, "the template takes too much memory"
    except TemplateSyntaxError as error:
        return False, f"line {error.lineno}: {error.message}"
    except Exception as error:
        cause = (
            str(error) if isinstance(error, TemplateError) else f"{type(error).__name__}: {error}"
        )
        return False, cause.encode(errors="replace").decode()
    addresses = set(_ADDRESS.findall(text))
    if addresses and addresses - set(_ADDRESS.findall(source + line.decode())):
        return False, "the template prints a Python object's address, which differs in each run"
    return True, text


def _send(answer: tuple[bool, str]) -> None:
    sys.stdout.buffer.write(json.dumps(answer, ensure_ascii=False).encode())
    sys.stdout.buffer.write(b"\n")
    sys.stdout.buffer.flush()


def _end_with(parent: int) -> None:
    """The end of the input is not noticed while rendering, nor if a fork holds the pipe open."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    source, date = json.loads(sys.stdin.buffer.readline())
    try:
        environment = _environment(date)
    except ImportError as error:
        _send((False, str(error)))
        return
    _send((True, ""))
    # Compiling evaluates constants, so it too must wait for the limits.
    template = cache(lambda: environment.from_string(source))
    for line in sys.stdin.buffer:
        _send(_answer(template, source, line))


if __name__ == "__main__":
    _serve()
