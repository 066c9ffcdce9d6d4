"""The options of `import`, each with its check and its flag."""

from functools import partial
from typing import Annotated, Any

from tokbale.format.values import Strict
from tokbale.packing.options import RunOptions
from tokbale.support import checks
from tokbale.support.options import Option, optional, options_of
from tokbale.tokenizer.markers import Choice

TOKEN_FORMATS = ("megatron", "datatrove", "llmc", "bin", "npy")
# Parquet and Arrow are known by their content.
_FORMATS = (*TOKEN_FORMATS, "jsonl", "json", "parquet")
_DTYPES = ("uint16", "uint32", "int32", "int64")
ID_FIELDS = "input_ids,tokens,token_ids,ids"


def _as_in_pack(name: str, help: str | None = None) -> Option:
    option = options_of(RunOptions)[name]
    return option._replace(group=None, help=help or option.help)


class ImportOptions(Strict, frozen=True, kw_only=True):
    tokenizer: Annotated[Any, _as_in_pack("tokenizer", "the one that made the ids")]
    format: Annotated[
        str | None,
        Option(
            optional(partial(checks.choice, choices=_FORMATS)),
            help="default: by name and content",
            choices=_FORMATS,
        ),
    ]
    bos: Annotated[Choice, _as_in_pack("bos", "each document starts with it, or none")]
    eos: Annotated[Choice, _as_in_pack("eos", "each document ends with it, or none")]
    pad: Annotated[Choice, _as_in_pack("pad")]
    dtype: Annotated[
        str | None,
        Option(
            optional(partial(checks.choice, choices=_DTYPES)),
            help="of a flat .bin; default: the least that holds the vocabulary",
            choices=_DTYPES,
        ),
    ]
    field: Annotated[
        list[str],
        Option(
            checks.names,
            default=ID_FIELDS,
            help=f"a record's list of ids; default: {ID_FIELDS}",
            metavar="A[,B]",
        ),
    ]
    threads: Annotated[int | None, _as_in_pack("threads", "default: the usable cores")]
    overwrite: Annotated[bool, _as_in_pack("overwrite")]
    quiet: Annotated[bool, _as_in_pack("quiet")]
