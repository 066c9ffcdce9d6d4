"""The hash that names a bale's content, wherever its shards are cut. See `docs/format.md`."""

from tokbale import _native
from tokbale.format.manifest import Manifest, SplitEntry
from tokbale.support.files import digest


def documents_hash(split: SplitEntry) -> str:
    """The hash of a split's documents in order, from those of its shards."""
    return _native.joined_hash([(shard.documents, shard.documents_hash) for shard in split.shards])


def fingerprint(manifest: Manifest) -> str:
    splits = {
        name: [split.documents, split.tokens, documents_hash(split)]
        for name, split in manifest.splits.items()
    }
    return digest(
        {
            "bos": manifest.bos,
            "dtype": manifest.dtype,
            "eos": manifest.eos,
            "splits": splits,
            "tokenizer": manifest.tokenizer.sha256,
        }
    )
