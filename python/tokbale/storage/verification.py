"""Checks a bale's files against its manifest."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from tokbale import _native
from tokbale.format import names
from tokbale.format.values import ListedFile
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import threads


def verify(path: Path, control: _native.Control, fingerprint: str) -> None:
    """Checks the bale as it now lies at `path`, its manifest too."""
    verify_files(StoredBale.open(path, fingerprint), control)


def verify_files(bale: StoredBale, control: _native.Control) -> None:
    """Read every file, on all cores. The error raised is the first in the manifest's order."""
    bale.check_sizes()
    path, manifest = bale.folder.path, bale.manifest

    tasks: list[Callable[[], None]] = []
    in_shards: set[str] = set()
    for split in manifest.splits.values():
        first_document = 0
        for shard in split.shards:
            arguments = manifest.listed_shard(shard, shard.files), first_document, manifest.ids
            tasks.append(
                partial(_native.verify_shard, path, *arguments, manifest.vocab_size, control)
            )
            first_document += shard.documents
            in_shards.update(shard.files.values())

    others = [manifest.listed_file(name) for name in manifest.files if name not in in_shards]
    # The fingerprint knows the tokenizer by its SHA-256, so that must hold too.
    tokenizer_bytes = manifest.files[names.TOKENIZER].bytes
    others.append(ListedFile(names.TOKENIZER, tokenizer_bytes, "sha256", manifest.tokenizer.sha256))
    tasks += [partial(bale.folder.check, file, control) for file in dict.fromkeys(others)]
    threads.run_all(tasks, control)
