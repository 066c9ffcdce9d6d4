"""Refuses a misspelt command, flag or choice, and says what it may have meant.

This runs before argparse, which would first complain of the required flag that is then missing.
"""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile

from tokbale.cli.parsers import Parser
from tokbale.support import checks
from tokbale.support.spelling import bare, did_you_mean


def refuse_misspellings(program: Parser, words: Sequence[str]) -> None:
    leading = list(takewhile(lambda word: word.startswith("-"), words))
    if {"-h", "--help", "--version"} & set(leading):
        return
    _check_words(program, leading, program)
    if leading or not words:
        return
    name, *rest = words
    if name not in program.commands:
        program.error(f"there is no command {name!r}{did_you_mean(name, program.commands)}")
    # What follows `--` is never a flag.
    rest = list(takewhile(lambda word: word != "--", rest))
    if not {"-h", "--help"} & set(rest):
        _check_words(program.commands[name], rest, program)


def _check_words(command: Parser, words: Sequence[str], program: Parser) -> None:
    flags, remaining = command.flags(), iter(words)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if flag in flags:
            if flags[flag].nargs != 0 and not equals:
                value = next(remaining, "")
            choices = flags[flag].choices
            # Where the value is missing, argparse says so.
            if choices and value and not value.startswith("-"):
                checks.choice(flag, value, list(choices))
        elif _is_meant_as_a_flag(flag, flags):
            where = _where_it_belongs(flag, command, program)
            command.error(f"{command.prog} has no flag {flag}{where}{did_you_mean(flag, flags)}")
        else:
            for argument in command.arguments():
                if argument.choices and not argument.option_strings:
                    checks.choice(f"the {argument.dest}", word, list(argument.choices))


def _is_meant_as_a_flag(word: str, flags: Collection[str]) -> bool:
    if word[:2] in flags:
        # `-obale` is `-o bale`, but nobody means `-o verwrite`.
        return f"-{word}" in flags
    return bool(re.fullmatch(r"--?[A-Za-z][\w-]*", word))


def _where_it_belongs(flag: str, command: Parser, program: Parser) -> str:
    """Names the other commands that have such a flag, if this one has none."""
    owners = {
        name: known
        for name, other in program.commands.items()
        for known in other.flags()
        if bare(known) == bare(flag)
    }
    if not owners or bare(flag) in map(bare, command.flags()):
        return ""
    place = "goes after the command, and is" if command is program else "is"
    return f". {next(iter(owners.values()))} {place} for: {', '.join(owners)}"
