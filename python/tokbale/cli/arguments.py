"""The command line's grammar. It imports nothing heavy, so that `--help` is instant."""

import argparse
from typing import Any, NoReturn

from tokbale import __version__
from tokbale.errors import ArgumentError

_LAYOUTS = ("stream", "padded", "best-fit")


class _Parser(argparse.ArgumentParser):
    def __init__(self, example: str, **options: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        super().__init__(
            epilog=f"example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
            **options,
        )

    def error(self, message: str) -> NoReturn:
        raise ArgumentError(f"{message}. See {self.prog} --help")


def parser() -> argparse.ArgumentParser:
    main = _Parser(
        "tokbale pack corpus.jsonl -o bale --tokenizer openai-community/gpt2",
        prog="tokbale",
        description="Tokenize a corpus once into a bale, then look into it or export it.",
    )
    main.add_argument("--version", action="version", version=f"tokbale {__version__}")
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
        if name != "pack":
            found.add_argument("folder", metavar="DIR", help="the bale")
        return found

    _pack(
        command(
            "pack",
            "tokenize sources into a bale",
            "data/ -o bale --tokenizer openai-community/gpt2 \\\n    --dedup --split "
            "validation=0.005",
            usage="%(prog)s SOURCE... -o DIR (--tokenizer NAME | --train-tokenizer N)",
        )
    )
    command("verify", "check every file of a bale or npy export", "bale")

    add = command("info", "describe a bale", "bale --seq-len 2048").add_argument
    add("--json", dest="as_json", action="store_true", help="print JSON")
    add("--seq-len", type=int, metavar="N", help="compare the three layouts at this length")

    show = command(
        "show", "print a document or a row as text", "bale --row 7 --seq-len 256 --layout best-fit"
    )
    show.add_argument("--split", metavar="NAME", help="default: train")
    which = show.add_mutually_exclusive_group(required=True)
    which.add_argument("--doc", type=int, metavar="I", help="a document, counted from 0")
    which.add_argument("--row", type=int, metavar="I", help="a row, counted from 0")
    show.add_argument("--seq-len", type=int, metavar="N", help="the length of a row")
    show.add_argument("--layout", choices=_LAYOUTS, help="default: stream")

    add = command(
        "export", "write a bale for another trainer", "bale -o pretrain --format bin --seq-len 2048"
    ).add_argument
    add("-o", "--out", required=True, help="the folder to make")
    add("--format", required=True, choices=("npy", "bin", "megatron", "llmc", "datatrove"))
    add("--seq-len", type=int, metavar="N", help="the length of a row, for npy and bin")
    add("--layout", choices=_LAYOUTS, help="default: stream")
    add(
        "--overflow",
        choices=("split", "truncate", "drop", "error"),
        help="for a document longer than a row; default: split",
    )
    add(
        "--val-tail",
        type=float,
        metavar="F",
        help="for bin: make val.bin of this share of the last rows",
    )
    add(
        "--shuffle",
        action="store_true",
        help="shuffle the rows, or without --seq-len the documents",
    )
    add("--seed", type=int, metavar="N", help="for --shuffle; default: 0")
    add("--overwrite", action="store_true", help="replace an earlier export")
    return main


def _pack(pack: argparse.ArgumentParser) -> None:
    pack.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a file, folder, glob, -, URL, or hf://datasets/OWNER/NAME[@REV]/PATH",
    )
    pack.add_argument("-o", "--out", required=True, metavar="DIR", help="the bale's folder")

    add = pack.add_argument_group("tokenizer").add_argument
    add("--tokenizer", metavar="NAME", help="a Hub name, a tokenizer.json or its folder")
    add("--train-tokenizer", metavar="N", help="train a byte-level BPE of N tokens instead")
    add(
        "--tokenizer-docs",
        metavar="N",
        help="train on the first N train documents; default: a sample of 256 MB",
    )
    add(
        "--special-token",
        dest="special_tokens",
        action="append",
        metavar="TOKEN",
        help="add it to the trained tokenizer (repeatable)",
    )
    add("--bos", metavar="TOKEN", help="put it before each document, or none")
    add("--eos", metavar="TOKEN", help="put it after each document, or none")
    add("--pad", metavar="TOKEN", help="fill rows with it")
    add(
        "--parse-special",
        action="store_true",
        help="special-token text in a document becomes that token",
    )

    add = pack.add_argument_group("reading").add_argument
    add(
        "--field",
        metavar="A[,B]",
        help="the text field; the first that is not empty wins (default: text)",
    )
    add(
        "--format",
        metavar="FORMAT",
        help="jsonl, json, csv, tsv or text; default: by name and content",
    )
    add("--separator", metavar="S", help="divide plain text at S")
    add("--lines", action="store_true", help="each line of plain text is a document")
    add("--chunk-bytes", metavar="N", help="divide plain text at line ends, into at most N bytes")
    add("--on-error", choices=("fail", "skip"), help="for a bad record; default: fail")

    add = pack.add_argument_group("selection, in this order").add_argument
    add(
        "--where",
        action="append",
        metavar="TEST",
        help="keep records that match, as in 'score>=3' (repeatable)",
    )
    add("--strip", action="store_true", help="trim outer whitespace")
    add("--min-chars", type=int, metavar="N", help="drop shorter documents")
    add("--dedup", action="store_true", help="drop repeats, whitespace aside")
    add(
        "--holdout",
        action="append",
        metavar="NAME[,NAME]=SOURCE",
        help="deal a source's documents to these splits (repeatable)",
    )
    add(
        "--split",
        action="append",
        metavar="NAME=FRACTION",
        help="hold out a share by hash (repeatable)",
    )
    add(
        "--max-docs",
        action="append",
        metavar="[SPLIT=]N",
        help="close a split at N documents, as in 10M (repeatable)",
    )
    add(
        "--max-tokens",
        action="append",
        metavar="[SPLIT=]N",
        help="close a split at N tokens, as in 2B (repeatable)",
    )

    add = pack.add_argument_group("running").add_argument
    add("--threads", type=int, metavar="N", help="default: all cores, or 1 for each Ray task")
    add("--executor", choices=("local", "ray"), help="default: local")
    add(
        "--unit-bytes",
        metavar="N",
        help="input for each shard and each step of a resume; default: 64 MB to 4 GB",
    )
    add("--cache-key", metavar="KEY", help="standard input under the same KEY counts as unchanged")
    add("--overwrite", action="store_true", help="replace a bale of something else")
    add("--quiet", action="store_true", help="print only warnings and errors")
