"""Bales, exports and trained tokenizers among the sources, which must not be read as text."""

import re
from collections.abc import Collection

from tokbale.errors import DataError
from tokbale.format import names
from tokbale.sources.folders.leftovers import Reason
from tokbale.sources.folders.tree import Tree, parent

BALE = Reason("file", "of a bale, which holds tokens and not text")
EXPORT = Reason("file", "of an export, which holds tokens and not text")
TOKENIZER = Reason("file", "of a trained tokenizer")

_TOKEN_ENDINGS = (".bin", ".npy", ".ds")
_LLMC_SHARD = re.compile(r".+_(train|val|test)_\d{6}\.bin")
# What is written beside tokens to describe them.
_DESCRIPTIONS = {names.MANIFEST, *names.TOKENIZER_FILES, "meta.json", "meta.pkl"}


def pass_over_tokens(tree: Tree) -> None:
    """Tokens beside text are plainly not what was meant. With no text, they are refused."""
    # For each folder with tokens, what it is and the names that belong to that.
    reasons: dict[str, tuple[Reason, set[str]]] = {}
    for folder in tree.kept_by_folder(_TOKEN_ENDINGS):
        present = tree.names_in(folder)
        if shards := _bale_files(present):
            reasons[folder] = (BALE, shards | _DESCRIPTIONS)
        elif exported := _exported_files(present):
            reasons[folder] = (EXPORT, exported | _DESCRIPTIONS)
            # An export for nanotron has a folder for each split, and the tokenizer beside them.
            if folder and names.TOKENIZER in tree.names_in(parent(folder)):
                reasons.setdefault(parent(folder), (EXPORT, set(names.TOKENIZER_FILES)))
    if not reasons:
        return
    for folder, kept in tree.kept_by_folder().items():
        if folder in reasons:
            reason, own = reasons[folder]
            tree.pass_over((folder + name for name in kept if name in own), reason)
    folder, (reason, _) = min(reasons.items(), key=lambda item: item[0])
    if reason == BALE and (folder == "" or not tree.kept()):
        raise DataError(
            f"{tree.shown(folder)} is a bale, which holds tokens and not text. Open it with "
            "tokbale.open or `tokbale info`, or pack the text that it was made from"
        )
    if not tree.kept():
        raise DataError(
            f"{tree.shown(folder)} is an export, which holds tokens and not text. Pack the text "
            "that it was made from, or use `tokbale import`"
        )


def pass_over_trained_tokenizers(tree: Tree) -> None:
    for folder, kept in tree.kept_by_folder(names.TOKENIZER_FILES).items():
        if names.TOKENIZER_RECORD in tree.names_in(folder):
            own = (folder + name for name in kept if name in names.TOKENIZER_FILES)
            tree.pass_over(own, TOKENIZER)


def _bale_files(present: Collection[str]) -> set[str]:
    shards = set(filter(names.is_shard_file, present))
    has_index = any(name.endswith(names.SHARD_EXTENSIONS["offsets"]) for name in shards)
    return shards if has_index else set()


def _exported_files(present: Collection[str]) -> set[str]:
    """By the names that each trainer reads, whichever program wrote them."""
    flat = {name for name in present if name.endswith(".bin")}
    found = set()
    if "train.bin" in flat and ("val.bin" in flat or "meta.json" in present):
        found |= flat
    if any(map(_LLMC_SHARD.fullmatch, flat)):
        found |= {name for name in flat if re.search(r"_\d{6}\.bin$", name)}
    if names.MANIFEST in present and names.TOKENIZER in present:
        found |= {name for name in present if name.endswith(".npy")}
    for name in present:
        if name.endswith(".idx") and (tokens := name.removesuffix("idx") + "bin") in flat:
            found |= {name, tokens}
        elif name.endswith(".ds.index"):
            tokens = name.removesuffix(".index")
            found |= {name, tokens, f"{tokens}.metadata", f"{tokens}.loss"}
    return found
