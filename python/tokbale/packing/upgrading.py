"""Gives the shards of a format 1 bale the hashes that format 2 lists."""

from functools import partial

from tokbale import _native
from tokbale.errors import BaleError
from tokbale.format.manifest import ShardEntry
from tokbale.format.values import ListedFile, ListedShard
from tokbale.storage.folder import Folder
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.work_folder import Keep, WorkFolder
from tokbale.support import threads
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter

# In the order of their block hashes.
_KINDS = ["offsets", "origins", "tokens"]


def rehashed(
    bale: StoredBale, work: WorkFolder, number: int, reporter: Reporter
) -> list[ListedShard]:
    """Each shard in the manifest's order, with a file of hashes in `work`, whose name starts with
    `number`. The old hashes are checked on the way, so damage gets no new ones.
    """
    path, manifest, supervisor = bale.folder.path, bale.manifest, Supervisor()
    control = supervisor.control

    def rehash(index: int, shard: ShardEntry, keep: Keep) -> ListedShard:
        if sorted(shard.files) != _KINDS:
            raise BaleError(f"{path}: a shard has side files that format 2 has no place for")
        files, all_blocks = {}, b""
        for kind in _KINDS:
            old = manifest.listed_file(shard.files[kind])
            with bale.folder.on_disk([old], control) as folder:
                hash, blocks = _native.block_hashes(folder, old, control)
            files[kind] = ListedFile(old.name, old.bytes, "blake3", hash)
            all_blocks += blocks
        name = f"{number:06}-{index:06}.hashes"
        Folder(work.path).write(name, all_blocks)
        hashes = ListedFile(name, len(all_blocks), "blake3", _native.blake3(all_blocks))
        keep([hashes])
        counts = shard.documents, shard.tokens, shard.documents_hash
        return ListedShard(*counts, {"hashes": hashes, **files})

    def rehash_all() -> list[ListedShard]:
        with work.keeping(control) as keep:
            tasks = [partial(rehash, *numbered, keep) for numbered in enumerate(manifest.shards)]
            return threads.run_all(tasks, control, bale.folder.files_at_once)

    reporter.say(f"{path} has format 1. Its shards are read once, to hash them for format 2")
    reporter.begin("hashing", sum(file.bytes for file in manifest.files.values()))
    return supervisor.run(rehash_all, reporter.tick)
