"""Checks a bale's files against its manifest."""

from collections.abc import Callable
from functools import partial

from tokbale import _native
from tokbale.format import names
from tokbale.format.values import ListedFile, ListedShard
from tokbale.storage.folder import Folder
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import threads

# Each takes a shard's worth of the local disk, so they do not grow with the cores.
_DOWNLOADS_AT_ONCE = 4


def verify(bale: StoredBale, control: _native.Control) -> None:
    """Checks the bale as it now lies in its folder, its manifest too."""
    verify_files(StoredBale.open(bale.folder, bale.manifest.fingerprint), control)


def verify_files(bale: StoredBale, control: _native.Control) -> None:
    """Read every file, on all cores. The error raised is the first in the manifest's order."""
    bale.check_sizes()
    folder, manifest = bale

    def check_shard(shard: ListedShard, first_document: int) -> None:
        with folder.on_disk(shard.files.values(), control) as path:
            ids, vocab_size = manifest.ids, manifest.vocab_size
            _native.verify_shard(path, shard, first_document, ids, vocab_size, control)

    def check_file(file: ListedFile) -> None:
        with folder.on_disk([file], control) as path:
            _native.check_file(path, file, control)

    tasks: list[Callable[[], None]] = []
    in_shards: set[str] = set()
    for split in manifest.splits.values():
        first_document = 0
        for shard in split.shards:
            listed = manifest.listed_shard(shard, shard.files)
            tasks.append(partial(check_shard, listed, first_document))
            first_document += shard.documents
            in_shards.update(shard.files.values())

    others = [manifest.listed_file(name) for name in manifest.files if name not in in_shards]
    # The fingerprint knows the tokenizer by its SHA-256, so that must hold too.
    tokenizer_bytes = manifest.files[names.TOKENIZER].bytes
    others.append(ListedFile(names.TOKENIZER, tokenizer_bytes, "sha256", manifest.tokenizer.sha256))
    tasks += [partial(check_file, file) for file in dict.fromkeys(others)]
    at_once = None if isinstance(folder, Folder) else _DOWNLOADS_AT_ONCE
    threads.run_all(tasks, control, at_once)
