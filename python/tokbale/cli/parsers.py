"""The parsers that the grammar is built of. A command's arguments are made only when they are
needed, so that each command imports no more than its own.
"""

import argparse
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from tokbale.errors import ArgumentError


class Parser(argparse.ArgumentParser):
    """It lists its arguments, which argparse keeps to itself, for suggestions and completion."""

    def __init__(
        self,
        example: str,
        add_arguments: Callable[["Parser"], None],
        first_title: str = "options",
        **options: Any,
    ) -> None:
        super().__init__(
            epilog=f"example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            # An abbreviation that works today would break when an option is added.
            allow_abbrev=False,
            add_help=False,
            **options,
        )
        self.commands: dict[str, Parser] = {}
        self._add_arguments = add_arguments
        self._arguments: list[argparse.Action] = []
        self._first_title = first_title
        self._sections: dict[str, Any] = {}
        self.add_sections(["arguments", first_title])

    def add_commands(self) -> Any:
        """As `add_subparsers`. The caller enters each in `commands`."""
        return self.add_subparsers(dest="command", required=True, metavar="COMMAND", prog=self.prog)

    def add_sections(self, titles: Iterable[str]) -> None:
        """The help has them in this order, and leaves out those that stay empty."""
        self._sections |= {title: self.add_argument_group(title) for title in titles}

    def add(self, *names: str, section: str | None = None, **how: Any) -> argparse.Action:
        """As `add_argument`."""
        title = section or (self._first_title if names[0].startswith("-") else "arguments")
        how["help"] = how["help"].replace("%", "%%")
        argument: argparse.Action = self._sections[title].add_argument(*names, **how)
        self._arguments.append(argument)
        return argument

    def require_one_of(self, section: str) -> None:
        """Exactly one flag of `section` must be given. The help has them in its first section."""
        group = self._sections[self._first_title].add_mutually_exclusive_group(required=True)
        self._sections[section] = group

    def arguments(self) -> list[argparse.Action]:
        if not self._arguments:
            self._add_arguments(self)
            self.add("-h", "--help", action="help", help="show this help")
        return self._arguments

    def flags(self) -> dict[str, argparse.Action]:
        return {flag: each for each in self.arguments() for flag in each.option_strings}

    def parse_known_args(self, *arguments: Any, **options: Any) -> Any:
        self.arguments()
        return super().parse_known_args(*arguments, **options)

    def error(self, message: str) -> NoReturn:
        stop = "" if message.endswith("?") else "."
        raise ArgumentError(f"{message}{stop} See {self.prog} --help")
