"""A bale as it was before an append. An append only adds at the ends, so counts describe that."""

from msgspec import UNSET
from msgspec.structs import replace

from tokbale.format import names
from tokbale.format.manifest import EarlierSplit, Manifest, SplitEntry, Version
from tokbale.support.files import digest


def version_of(manifest: Manifest) -> Version:
    return Version(
        fingerprint=manifest.fingerprint,
        read=manifest.read,
        dropped=manifest.dropped,
        skipped=len(manifest.skipped),
        dropped_reasoning=manifest.dropped_reasoning,
        text_bytes=manifest.text_bytes,
        sources=len(manifest.sources),
        splits={
            name: EarlierSplit(len(split.shards), split.text_bytes)
            for name, split in manifest.splits.items()
        },
    )


def splits_of(manifest: Manifest, version: Version) -> dict[str, SplitEntry]:
    return {
        name: SplitEntry.of(manifest.splits[name].shards[: split.shards], split.text_bytes)
        for name, split in version.splits.items()
    }


def as_of(manifest: Manifest, fingerprint: str) -> Manifest | None:
    """None if no earlier version has that fingerprint."""
    earlier = manifest.earlier or []
    fingerprints = [version.fingerprint for version in earlier]
    if fingerprint not in fingerprints:
        return None
    number = fingerprints.index(fingerprint)
    version = earlier[number]
    splits = splits_of(manifest, version)
    shards = (shard for split in splits.values() for shard in split.shards)
    used = {*names.TOKENIZER_FILES, *(name for shard in shards for name in shard.files.values())}
    return replace(
        manifest,
        # It has no file of its own. What is cached for it needs a name all the same.
        checksum=digest([manifest.checksum, fingerprint]),
        fingerprint=fingerprint,
        read=version.read,
        dropped=version.dropped,
        skipped=manifest.skipped[: version.skipped],
        dropped_reasoning=version.dropped_reasoning,
        text_bytes=version.text_bytes,
        earlier=earlier[:number] or UNSET,
        sources=manifest.sources[: version.sources],
        splits=splits,
        keys=UNSET,
        files={name: file for name, file in manifest.files.items() if name in used},
    )
