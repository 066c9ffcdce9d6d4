import argparse

import shtab

from tokbale.cli.arguments import parser


def run(shell: str) -> None:
    program = parser()
    for command in (program, *program.commands.values()):
        for argument in command.arguments():
            if _takes_a_path(argument):
                argument.complete = shtab.FILE  # type: ignore[attr-defined]
    print(shtab.complete(program, shell))


def _takes_a_path(argument: argparse.Action) -> bool:
    return argument.metavar in ("SOURCE", "DIR", "OUT", "FILE") or argument.dest == "tokenizer"
