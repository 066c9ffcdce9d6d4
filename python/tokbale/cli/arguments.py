"""The command line's grammar. A command's flags are made only when it is the one given, so that
each imports no more than it needs.
"""

import argparse
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

from tokbale import _native
from tokbale.errors import ArgumentError
from tokbale.support.options import Option, options_of

AddFlags = Callable[[argparse.ArgumentParser], None]


class _Parser(argparse.ArgumentParser):
    def __init__(self, example: str, add_flags: AddFlags | None = None, **options: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        super().__init__(
            epilog=f"example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
            **options,
        )
        self._add_flags = add_flags

    def parse_known_args(self, *arguments: Any, **options: Any) -> Any:
        if self._add_flags:
            self._add_flags(self)
            self._add_flags = None
        return super().parse_known_args(*arguments, **options)

    def error(self, message: str) -> NoReturn:
        raise ArgumentError(f"{message}. See {self.prog} --help")


def parser() -> argparse.ArgumentParser:
    main = _Parser(
        "tokbale pack corpus.jsonl -o bale --tokenizer openai-community/gpt2",
        prog="tokbale",
        description="Tokenize a corpus once into a bale, then look into it or export it.",
    )
    main.add_argument("--version", action="version", version=f"tokbale {_native.version}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str, **options: Any) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        found: argparse.ArgumentParser = commands.add_parser(
            name,
            help=summary,
            description=description,
            example=f"tokbale {name} {example}",
            **options,
        )
        if name not in ("pack", "merge", "import", "train-tokenizer"):
            found.add_argument("folder", metavar="DIR", help="the bale")
        return found

    command(
        "pack",
        "tokenize sources into a bale",
        "data/ -o bale --tokenizer openai-community/gpt2 \\\n    --dedup --split validation=0.005",
        usage="%(prog)s SOURCE... -o DIR (--tokenizer NAME | --train-tokenizer N)",
        add_flags=_add_pack_flags,
    )
    command("verify", "check every file of a bale or npy export", "bale")

    add = command("info", "describe a bale", "bale --seq-len 2048").add_argument
    add("--json", dest="as_json", action="store_true", help="print JSON")
    add("--seq-len", type=int, metavar="N", help="compare the three layouts at this length")
    _add_where(add)

    command(
        "show",
        "print documents or rows as text",
        "bale --row 7 --seq-len 256 --layout best-fit",
        add_flags=_add_show_flags,
    )
    command(
        "search",
        "find the documents that hold a text, or a passage of a benchmark",
        'bale "the quick brown fox"',
        usage="%(prog)s DIR (TEXT | --from SOURCE)",
        add_flags=_add_search_flags,
    )
    command(
        "export",
        "write a bale for another trainer",
        "bale -o pretrain --format bin --seq-len 2048",
        add_flags=_add_export_flags,
    )
    add = command("merge", "join bales, split by split", "web code -o both").add_argument
    add("bales", nargs="+", metavar="DIR", help="their folders or URLs, in order")
    add("-o", "--out", required=True, metavar="DIR", help="the new bale's folder or URL")
    _add_overwrite_and_quiet(add)

    add = command("copy", "copy a bale, and check the copy", "bale /scratch/bale").add_argument
    add("out", metavar="OUT", help="the new folder or URL")
    _add_overwrite_and_quiet(add)

    command(
        "import",
        "make a bale of tokens that another tool has written",
        "corpus_text_document.idx -o bale --tokenizer openai-community/gpt2",
        usage="%(prog)s SOURCE... -o DIR --tokenizer NAME",
        add_flags=_add_import_flags,
    )
    command(
        "train-tokenizer",
        "train a byte-level BPE on all of the sources",
        "data/ -o tokenizer --vocab-size 32768 --pattern gpt4",
        usage="%(prog)s SOURCE... -o DIR --vocab-size N",
        add_flags=_add_training_flags,
    )
    return main


def keywords_of(flags: Mapping[str, Any], options: Mapping[str, Option]) -> dict[str, Any]:
    """What a command's function takes for the texts of its flags."""
    keywords = dict(flags)
    for name, option in options.items():
        if name in flags and option.from_flag:
            keywords[name] = option.from_flag(option.flag_for(name), flags[name])
    return keywords


def _add_sources(command: argparse.ArgumentParser, out_help: str) -> None:
    command.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a file, folder, glob, -, URL, or hf://datasets/OWNER/NAME[@REV]/PATH",
    )
    command.add_argument("-o", "--out", required=True, metavar="DIR", help=out_help)


def _add_pack_flags(pack: argparse.ArgumentParser) -> None:
    from tokbale.format.settings import GROUPS
    from tokbale.packing.options import pack_options

    _add_sources(pack, "the bale's folder or URL")
    _add_options(pack, pack_options(), GROUPS)


def _add_import_flags(command: argparse.ArgumentParser) -> None:
    from tokbale.packing.importing.options import ImportOptions

    _add_sources(command, "the bale's folder or URL")
    _add_options(command, options_of(ImportOptions))


def _add_where(add: Callable[..., object]) -> None:
    help = "only the documents whose columns match (repeatable)"
    add("--where", action="append", metavar="TEST", help=help)


def _add_overwrite_and_quiet(add: Callable[..., object]) -> None:
    add("--overwrite", action="store_true", help="replace a bale of something else")
    add("--quiet", action="store_true", help="print only warnings and errors")


def _index_or_range(text: str) -> int | slice:
    try:
        if ":" not in text:
            return int(text)
        start, stop = (int(part) if part else None for part in text.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is no index, nor a range such as 10:20"
        ) from None
    return slice(start, stop)


def _add_training_flags(training: argparse.ArgumentParser) -> None:
    from tokbale.format.settings import GROUPS
    from tokbale.packing.options import training_options

    _add_sources(training, "the tokenizer's folder")
    size_help = "the number of tokens, with all 256 bytes and the special tokens"
    training.add_argument("--vocab-size", required=True, metavar="N", help=size_help)
    _add_options(training, training_options(), GROUPS)


def _add_show_flags(show: argparse.ArgumentParser) -> None:
    from tokbale.format.rows import LAYOUTS, OVERFLOWS

    show.add_argument("--split", metavar="NAME", help="default: train")
    which = show.add_mutually_exclusive_group(required=True)
    for flag, what in (("--doc", "document"), ("--row", "row")):
        help = f"a {what}, counted from 0, or those from I up to but not including J"
        which.add_argument(flag, type=_index_or_range, metavar="I[:J]", help=help)
    show.add_argument("--ids", action="store_true", help="print ids in place of text")
    _add_where(show.add_argument)
    show.add_argument("--seq-len", type=int, metavar="N", help="the length of a row")
    show.add_argument("--layout", choices=LAYOUTS, help="default: stream, or best-fit with a mask")
    show.add_argument("--overflow", choices=OVERFLOWS, help="default: split, or drop with a mask")


def _add_search_flags(search: argparse.ArgumentParser) -> None:
    from tokbale.format.settings import NGRAM

    add = search.add_argument
    # With `nargs="?"`, argparse would not find a text that follows a flag.
    add("text", metavar="TEXT", help="as it is; after -- if it starts with -").required = False
    help = "a benchmark, matched as by pack --decontaminate (repeatable)"
    add("--from", dest="benchmarks", action="append", metavar="SOURCE", help=help)
    add("--ngram", type=int, metavar="N", help=f"words in a row that match; default: {NGRAM}")
    add("--split", metavar="NAME", help="default: all")
    _add_where(add)


def _add_export_flags(export: argparse.ArgumentParser) -> None:
    from tokbale.export.options import FORMATS, ExportOptions

    export.add_argument("-o", "--out", required=True, help="the folder or URL to make")
    export.add_argument("--format", required=True, choices=FORMATS)
    _add_options(export, options_of(ExportOptions))


def _add_options(
    command: argparse.ArgumentParser, options: Mapping[str, Option], titles: Iterable[str] = ()
) -> None:
    """A flag for each option that has help. `titles` are those of their groups."""
    groups = {title: command.add_argument_group(title) for title in titles}
    for name, option in options.items():
        if option.help is None:
            continue
        add = (groups[option.group] if option.group else command).add_argument
        flag = option.flag_for(name)
        if option.default is False:
            add(flag, dest=name, help=option.help, action="store_true")
            continue
        add(
            flag,
            dest=name,
            help=option.help,
            action="append" if option.is_repeatable else "store",
            metavar=option.metavar,
            type=option.flag_type,  # type: ignore[arg-type]
            choices=option.choices,
        )
