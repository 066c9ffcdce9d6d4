"""datatrove's files for nanotron: a folder for each split, and a tokenizer it can load."""

import json
import os
import re
from contextlib import suppress

from tokbale.errors import ArgumentError, warn
from tokbale.export import indexed
from tokbale.export.output import NewFolder
from tokbale.export.request import ExportRequest
from tokbale.format.names import TOKENIZER, TOKENIZER_CONFIG
from tokbale.support.files import Url
from tokbale.tokenizer import amending
from tokbale.tokenizer.finding import GENERIC_CLASS, config_text


def write(request: ExportRequest, folder: NewFolder) -> None:
    out = request.out
    name = _hub_name(request) or (out if isinstance(out, Url) else os.path.abspath(out))
    if re.search(r"[|\r\n]", name):
        raise ArgumentError(
            f"{request.out}: nanotron cannot read a path with | or a line break from its metadata. "
            "Export to another folder"
        )
    if isinstance(name, Url):
        warn(
            f"nanotron cannot load a tokenizer from {name}, which the first line of each "
            ".ds.metadata names. Once you have downloaded the export, put its path there"
        )
    markers = request.manifest.tokenizer.markers
    if markers.eos is None:
        warn("nanotron finds the ends of documents by EOS, and this bale has none: pack with --eos")
    # The tokenizer's own config may name other markers than the bale has, or need other files.
    roles = {"bos_token": markers.bos, "eos_token": markers.eos, "pad_token": markers.pad}
    config = {role: token for role, token in roles.items() if token is not None}
    folder.write(TOKENIZER, [request.bale.read_checked(TOKENIZER)])
    folder.write(TOKENIZER_CONFIG, [config_text({"tokenizer_class": GENERIC_CLASS, **config})])
    for split in request.filled_splits():
        indexed.write_datatrove_split(request, split, folder, name, within=f"{split}/")


def _hub_name(request: ExportRequest) -> str | None:
    """Only if that name gives the bale's EOS. With it an export can be moved, and mixed."""
    name = indexed.hub_name(request)
    if name is None or TOKENIZER_CONFIG not in request.manifest.files:
        return None
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        eos = amending.undone(json.loads(request.bale.read_checked(TOKENIZER_CONFIG)))["eos_token"]
        if (
            eos["content"] if isinstance(eos, dict) else eos
        ) == request.manifest.tokenizer.markers.eos:
            return name
    return None
