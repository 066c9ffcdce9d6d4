"""The names that a bale gives to its files, splits and own tokens."""

import re
from collections.abc import Mapping

from tokbale.support.files import digest

MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
CHAT_TEMPLATE = "chat_template.jinja"
TOKENIZER_FILES: tuple[str, ...] = (TOKENIZER, TOKENIZER_CONFIG, CHAT_TEMPLATE)
# It marks a folder that `train-tokenizer` wrote, and holds the BLAKE3 hash of each other file.
TOKENIZER_RECORD = ".tokbale-tokenizer"

# These two are there only while a pack runs, or after one that did not finish.
WORK_FOLDER = ".packing"
LOCK = ".lock"

TRAIN = "train"

# The columns that every bale has.
SOURCE_COLUMN, TOKENS_COLUMN = "_source", "_tokens"

# The special tokens of a tokenizer that tokbale trains, at ids 0 to 3.
PAD, UNK, BOS, EOS = OWN_TOKENS = ("[PAD]", "[UNK]", "[BOS]", "[EOS]")

# The extension of each kind of file that a shard can have. A side file is one more entry.
SHARD_EXTENSIONS = {
    "tokens": "bin",
    "offsets": "offsets",
    "origins": "origins",
    "hashes": "hashes",
    "mask": "mask",
    "pairs": "pairs",
    "columns": "columns",
}
# A file of dedup's keys is named as a shard's, with this for the split and the extension.
KEYS = "keys"

_SPLIT = re.compile(r"[A-Za-z0-9][\w-]{0,63}", re.ASCII)
_FILE = re.compile(r"[A-Za-z0-9][\w.-]{0,254}", re.ASCII)
_EXTENSIONS = "|".join([*SHARD_EXTENSIONS.values(), KEYS])
_SHARD_FILE = re.compile(rf"[\w-]+-\d{{6,}}-[0-9a-f]{{8}}\.({_EXTENSIONS})")


def is_split_name(name: object) -> bool:
    return isinstance(name, str) and bool(_SPLIT.fullmatch(name))


def is_plain_file_name(name: str) -> bool:
    """Whether it names a file directly in a folder, on every system."""
    return bool(_FILE.fullmatch(name))


def shard_tag(hashes: Mapping[str, str]) -> str:
    """The part of a shard's name that follows from its content. `hashes` is by kind of file."""
    return digest([hashes[kind] for kind in sorted(hashes)])[:8]


def shard_file(split: str, number: int, tag: str, kind: str) -> str:
    """`tag` hashes the content, so a reader of an old bale never maps a shard of the new."""
    return f"{split}-{number:06}-{tag}.{SHARD_EXTENSIONS[kind]}"


def keys_file(number: int, hash: str) -> str:
    return f"{KEYS}-{number:06}-{shard_tag({KEYS: hash})}.{KEYS}"


def is_shard_file(name: str) -> bool:
    return bool(_SHARD_FILE.fullmatch(name))
