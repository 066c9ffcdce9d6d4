"""Text for people: figures, tables and progress."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TextIO

from tokbale.printable import inert

# Tells the user of something, in one line.
Notify = Callable[[str], None]

_LOG_SECONDS = 30.0


def styled(text: str, code: str, stream: TextIO) -> str:
    # Windows' older console prints the codes as they are. Windows Terminal sets this variable.
    is_old_console = os.name == "nt" and not {"WT_SESSION", "TERM"} & os.environ.keys()
    is_plain = is_old_console or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    if stream.isatty() and not is_plain:
        return f"\x1b[{code}m{text}\x1b[0m"
    return text


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some(items: Sequence[str], most: int = 4) -> str:
    """The first few, for a message."""
    listed = ", ".join(items[:most])
    return f"{listed}, ..." if len(items) > most else listed


def short(count: float, unit: str = "") -> str:
    """Three figures and an SI prefix: `12.3 MB`."""
    prefix = 0
    while count >= 999.5 and prefix < 5:
        count, prefix = count / 1000, prefix + 1
    return f"{count:.3g}{' ' * bool(unit)}{' kMGTP'[prefix].strip()}{unit}"


def table(lines: Sequence[Sequence[str]], indent: str = "") -> str:
    """The first column is set left, and the others right."""
    cells = [[inert(cell) for cell in line] for line in lines]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        indent + "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip()
        for name, *rest in cells
    )


class Reporter:
    """Notices and progress on stderr: a bar on a terminal, and elsewhere a line now and then."""

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet or sys.stderr is None
        self.is_terminal = not self.quiet and sys.stderr.isatty()
        self._has_bar = False
        self.begin("", None)

    def _write(self, text: str) -> None:
        # Work goes on when nobody is listening any more. Windows calls that an invalid argument.
        with suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)

    def say(self, message: str | list[str]) -> None:
        """Prints one line or a list of them, unless it is quiet."""
        lines = [message] if isinstance(message, str) else message
        if not self.quiet:
            self.clear()
            self._write("".join(f"{inert(line)}\n" for line in lines))

    def begin(self, label: str, total: int | None, counted: str | None = None) -> None:
        """`counted` names what the total and the ticks count, if that is not bytes. Those take
        unequal times, so no end is predicted.
        """
        self._label, self._total, self._counted = label, total, counted
        self._started = self._drawn = time.monotonic()

    def tick(self, bytes_read: int, tokens: int) -> None:
        now = time.monotonic()
        if self.quiet or now - self._drawn < (0.1 if self.is_terminal else _LOG_SECONDS):
            return
        from tqdm import tqdm

        self._drawn = now
        done = min(bytes_read, self._total) if self._total else bytes_read
        if self._counted:
            figures = plural(done, self._counted)
        else:
            rate = short(done / (now - self._started), "B/s")
            figures = short(done, "B") + f", {short(tokens)} tokens" * bool(tokens) + f", {rate}"
        bar = "{percentage:3.0f}% |{bar}| " if self._total else ""
        clock = "{remaining} left" if self._total and not self._counted else "{elapsed}"
        columns = min(shutil.get_terminal_size().columns, 100) - 1
        line = tqdm.format_meter(
            done,
            self._total or 0,
            now - self._started,
            columns,
            ascii=" #",
            unit=figures,
            bar_format=f"{self._label} {bar}{{unit}}, {clock}",
        )
        self._has_bar = self.is_terminal
        self._write(f"\r{line:{columns}}" if self.is_terminal else f"{line}\n")

    def clear(self) -> None:
        if self._has_bar:
            self._has_bar = False
            self._write("\r" + " " * (min(shutil.get_terminal_size().columns, 100) - 1) + "\r")
