"""Checks a bale's files against its manifest."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from tokbale import _native, files, manifest
from tokbale.errors import BaleError, file_errors
from tokbale.manifest import Manifest


def check_sizes(folder: Path, listed: Manifest, names: Iterable[str]) -> None:
    for name in names:
        path, expected = folder / name, listed[name]["bytes"]
        if not path.is_file():
            raise BaleError(f"{path}: the file is missing")
        if (found := path.stat().st_size) != expected:
            raise BaleError(
                f"{path}: the file has {found} bytes where the manifest says {expected}"
            )


def check_hash(path: Path, expected: str) -> None:
    if not path.is_file():
        raise BaleError(f"{path}: the file is missing")
    with file_errors(path):
        if files.sha256_of(path) != expected:
            raise BaleError(f"{path}: the SHA-256 differs from the manifest's")


def _check_sums(folder: Path, content: Manifest) -> None:
    splits = content["splits"].values()
    written, dropped = sum(split["documents"] for split in splits), sum(content["dropped"].values())
    if content["read"] != written + dropped:
        problem = (
            f"{content['read']} documents were read, but {written} written and {dropped} dropped"
        )
    elif any(
        split[count] != sum(shard[count] for shard in split["shards"])
        for split in splits
        for count in ("documents", "tokens")
    ):
        problem = "a split's counts are not the sum of its shards'"
    elif content["fingerprint"] != manifest.fingerprint(content):
        problem = "the fingerprint is not that of the shards"
    else:
        return
    raise BaleError(f"{folder / manifest.NAME}: {problem}")


def check_fingerprint(folder: Path, content: Manifest, expected: str) -> None:
    if content["fingerprint"] != expected:
        raise BaleError(
            f"{folder}: its fingerprint has changed, so it holds other data than when it was opened"
        )


def verify(folder: Path, control: _native.Control, fingerprint: str) -> None:
    """Read every file, on all cores. The error raised is the first in the manifest's order."""
    from concurrent.futures import ThreadPoolExecutor

    content = manifest.load(folder)
    check_fingerprint(folder, content, fingerprint)
    unchecked = dict(content["files"])
    _check_sums(folder, content)
    check_sizes(folder, unchecked, unchecked)

    def check_shard(
        place: tuple[str, str, int, int], hashes: tuple[str, str], first: int, expected: str
    ) -> None:
        found = _native.verify_shard(
            place, hashes, first, manifest.ids(content), content["vocab_size"], control
        )
        if json.loads(found) != expected:
            raise BaleError(f"{place[0]}: its documents are not those of the fingerprint")

    tasks: list[Callable[[], None]] = []
    for split in content["splits"].values():
        first = 0
        for shard, place in zip(split["shards"], manifest.shards(folder, split), strict=True):
            tokens, offsets = (
                unchecked.pop(shard["files"][kind])["sha256"] for kind in ("tokens", "offsets")
            )
            tasks.append(
                partial(check_shard, place, (tokens, offsets), first, shard["documents_hash"])
            )
            first += shard["documents"]
    tasks += [
        partial(check_hash, folder / name, file["sha256"]) for name, file in unchecked.items()
    ]

    pool = ThreadPoolExecutor(2 * files.usable_cores())
    try:
        for future in [pool.submit(task) for task in tasks]:
            future.result()
    finally:
        control.cancel()
        pool.shutdown(cancel_futures=True)
