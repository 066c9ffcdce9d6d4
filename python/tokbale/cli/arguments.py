"""The command line's grammar, and its help."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tokbale import _native
from tokbale.cli.parsers import Parser
from tokbale.support.options import Option, options_of

_SHELLS = ("bash", "zsh")
# The help of `pack` starts with these.
COMMON_IN_PACK = (
    "tokenizer",
    "field",
    "split",
    "dedup",
    "max_tokens",
    "chat",
    "keep",
    "append",
    "overwrite",
)
_COMMON_IN_TRAINING = ("pattern", "special_tokens", "field", "max_docs", "overwrite")

_FIRST_STEPS = """\
tokbale pack corpus.jsonl -o bale --tokenizer openai-community/gpt2
  tokbale info bale
  tokbale show bale --doc 0

Each command has its own help, as in: tokbale pack --help"""
_ABOUT_PACK = """\
A bale is a folder of token ids, ready to train on. If a pack is cut short,
the same command goes on where it stopped."""
_PACK_EXAMPLES = """\
data/ -o bale --tokenizer openai-community/gpt2 \\
    --dedup --split validation=0.5%

when new data arrives:
  tokbale pack new/ -o bale --append

conversations, for fine-tuning:
  tokbale pack chats.jsonl -o sft --chat \\
    --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct"""
_COMPLETION_EXAMPLES = """\
bash > ~/.tokbale-completion.bash
  echo 'source ~/.tokbale-completion.bash' >> ~/.bashrc

for zsh, into a folder of your $fpath:
  tokbale completion zsh > ~/.zfunc/_tokbale"""


def parser() -> Parser:
    program = Parser(
        _FIRST_STEPS,
        _add_version,
        prog="tokbale",
        usage="%(prog)s COMMAND ...",
        description="Tokenize a corpus once into a bale, then look into it or export it.",
    )
    commands = program.add_commands()

    def command(
        name: str,
        summary: str,
        add_arguments: Callable[[Parser], None],
        usage: str,
        example: str,
        about: str = "",
        **options: Any,
    ) -> None:
        program.commands[name] = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.\n\n{about}".strip(),
            add_arguments=add_arguments,
            usage=f"%(prog)s {usage}",
            example=f"tokbale {name} {example}",
            **options,
        )

    command(
        "pack",
        "tokenize sources into a bale",
        _add_for_pack,
        usage="SOURCE... -o DIR (--tokenizer NAME | --train-tokenizer N)\n"
        "       %(prog)s SOURCE... -o DIR --append",
        example=_PACK_EXAMPLES,
        about=_ABOUT_PACK,
        first_title="common options",
    )
    command(
        "info",
        "describe a bale",
        _add_for_info,
        usage="DIR [options]",
        example="bale --seq-len 2k",
    )
    command(
        "show",
        "print documents or rows as text",
        _add_for_show,
        usage="DIR (--doc I[:J] | --row I[:J] --seq-len N) [options]",
        example="bale --doc 0:3\n  tokbale show bale --row 7 --seq-len 256 --layout best-fit",
    )
    command(
        "search",
        "find the documents that hold a text, or a passage of a benchmark",
        _add_for_search,
        usage="DIR (TEXT | --from SOURCE) [options]",
        example='bale "the quick brown fox"\n  tokbale search bale --from benchmark.jsonl',
    )
    command(
        "verify", "check every file of a bale or npy export", _add_bale, usage="DIR", example="bale"
    )
    command(
        "export",
        "write a bale for another trainer",
        _add_for_export,
        usage="DIR -o OUT --format FORMAT [options]",
        example="bale -o pretrain --format bin --seq-len 2k",
    )
    command(
        "merge",
        "join bales, split by split",
        _add_for_merge,
        usage="DIR... -o DIR [options]",
        example="web code -o both",
    )
    command(
        "copy",
        "copy a bale, and check the copy",
        _add_for_copy,
        usage="DIR OUT [options]",
        example="bale /scratch/bale",
    )
    command(
        "import",
        "make a bale of tokens that another tool has written",
        _add_for_import,
        usage="SOURCE... -o DIR --tokenizer NAME [options]",
        example="corpus_text_document.idx -o bale \\\n    --tokenizer openai-community/gpt2",
    )
    command(
        "train-tokenizer",
        "train a byte-level BPE on all of the sources",
        _add_for_training,
        usage="SOURCE... -o DIR --vocab-size N [options]",
        example="data/ -o tokenizer --vocab-size 32768 --pattern gpt4",
        first_title="common options",
    )
    command(
        "completion",
        "print a script that lets your shell complete commands and flags",
        _add_shell,
        usage="SHELL",
        example=_COMPLETION_EXAMPLES,
    )
    return program


def keywords_of(flags: Mapping[str, Any], options: Mapping[str, Option]) -> dict[str, Any]:
    """What a command's function takes for the texts of its flags."""
    keywords = dict(flags)
    for name, option in options.items():
        if name in flags and option.from_flag:
            keywords[name] = option.from_flag(option.flag_for(name), flags[name])
    return keywords


def _add_for_pack(pack: Parser) -> None:
    from tokbale.format.settings import GROUPS
    from tokbale.packing.options import pack_options

    _add_sources(pack, "the bale's folder or URL")
    pack.add_sections(GROUPS)
    _add_options(pack, pack_options(), COMMON_IN_PACK)


def _add_for_info(info: Parser) -> None:
    _add_bale(info)
    info.add("--json", dest="as_json", action="store_true", help="print JSON")
    help = "compare the three layouts at this length, as in 2048 or 2k"
    info.add("--seq-len", metavar="N", help=help)
    _add_where(info)


def _add_for_show(show: Parser) -> None:
    from tokbale.format.rows import LAYOUTS, OVERFLOWS

    _add_bale(show)
    show.require_one_of("which")
    for flag, what in (("--doc", "document"), ("--row", "row")):
        help = f"a {what}, counted from 0, or those from I up to but not including J"
        show.add(flag, section="which", type=_index_or_range, metavar="I[:J]", help=help)
    show.add("--split", metavar="NAME", help="the split to look in; default: train")
    show.add("--ids", action="store_true", help="print ids in place of text")
    _add_where(show)
    show.add("--seq-len", metavar="N", help="the length of a row, as in 2048 or 2k")
    help = "how documents fill rows; default: stream, or best-fit with a mask"
    show.add("--layout", choices=LAYOUTS, help=help)
    help = "for a document longer than a row; default: split, or drop with a mask"
    show.add("--overflow", choices=OVERFLOWS, help=help)


def _add_for_search(search: Parser) -> None:
    from tokbale.format.settings import NGRAM

    _add_bale(search)
    text = search.add("text", metavar="TEXT", help="as it is; after -- if it starts with -")
    # With `nargs="?"`, argparse would not find a text that follows a flag.
    text.required = False
    help = "a benchmark, matched as by pack --decontaminate (repeatable)"
    search.add("--from", dest="benchmarks", action="append", metavar="SOURCE", help=help)
    help = f"words in a row that match; default: {NGRAM}"
    search.add("--ngram", type=int, metavar="N", help=help)
    search.add("--split", metavar="NAME", help="the split to look in; default: all")
    _add_where(search)


def _add_for_export(export: Parser) -> None:
    from tokbale.export.options import FORMATS, ExportOptions

    _add_bale(export)
    export.add("-o", "--out", required=True, metavar="OUT", help="the folder or URL to make")
    help = "npy is arrays of rows, and bin flat files for nanoGPT; the others name their trainers"
    export.add("--format", required=True, choices=FORMATS, help=help)
    _add_options(export, options_of(ExportOptions))


def _add_for_merge(merge: Parser) -> None:
    merge.add("bales", nargs="+", metavar="DIR", help="the bales' folders or URLs, in order")
    merge.add("-o", "--out", required=True, metavar="DIR", help="the new bale's folder or URL")
    _add_overwrite_and_quiet(merge)


def _add_for_copy(copy: Parser) -> None:
    _add_bale(copy)
    copy.add("out", metavar="OUT", help="the new folder or URL")
    _add_overwrite_and_quiet(copy)


def _add_for_import(command: Parser) -> None:
    from tokbale.packing.importing.options import ImportOptions

    _add_sources(command, "the bale's folder or URL")
    _add_options(command, options_of(ImportOptions))


def _add_for_training(training: Parser) -> None:
    from tokbale.format.settings import GROUPS
    from tokbale.packing.options import training_options

    _add_sources(training, "the tokenizer's folder")
    help = "the number of tokens, with all 256 bytes and the special tokens"
    training.add("--vocab-size", required=True, metavar="N", help=help)
    training.add_sections(GROUPS)
    _add_options(training, training_options(), _COMMON_IN_TRAINING)


def _add_version(program: Parser) -> None:
    version = f"tokbale {_native.version}"
    program.add("--version", action="version", version=version, help="show the version")


def _add_shell(completion: Parser) -> None:
    completion.add("shell", metavar="SHELL", choices=_SHELLS, help=" or ".join(_SHELLS))


def _add_bale(command: Parser) -> None:
    command.add("folder", metavar="DIR", help="the bale's folder or URL")


def _add_sources(command: Parser, out_help: str) -> None:
    help = "a file, folder, glob, URL, - for standard input, or hf://datasets/OWNER/NAME[@REV]/PATH"
    command.add("sources", nargs="+", metavar="SOURCE", help=help)
    command.add("-o", "--out", required=True, metavar="DIR", help=out_help)


def _add_where(command: Parser) -> None:
    help = "only the documents whose columns match, as in 'score>=3' (repeatable)"
    command.add("--where", action="append", metavar="TEST", help=help)


def _add_overwrite_and_quiet(command: Parser) -> None:
    command.add("--overwrite", action="store_true", help="replace a bale of something else")
    command.add("--quiet", action="store_true", help="print only warnings and errors")


def _add_options(
    command: Parser, options: Mapping[str, Option], common: Sequence[str] = ()
) -> None:
    """A flag for each option that has help. The `common` ones leave their groups, to come first."""
    for name in dict.fromkeys([*common, *options]):
        option = options[name]
        if option.help is None:
            continue
        how: dict[str, Any] = {"action": "store_true"}
        if option.default is not False:
            how = {
                "action": "append" if option.is_repeatable else "store",
                "metavar": option.metavar,
                "type": option.flag_type,
                "choices": option.choices,
            }
        section = None if name in common else option.group
        command.add(option.flag_for(name), section=section, dest=name, help=option.help, **how)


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
