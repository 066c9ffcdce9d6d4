"""A bale's facts and counts, as `info` gives them."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from tokbale.data import columns
from tokbale.data.matching import matching
from tokbale.data.stores import DocumentStore, SplitStore
from tokbale.format import identities, versions
from tokbale.format.manifest import Manifest, Version
from tokbale.storage.stored_bale import StoredBale

_FACTS = ("format_version", "fingerprint", "dtype", "vocab_size", "bos", "eos", "pad", "tokenizer")
_ACCOUNT = ("settings", "read", "dropped", "skipped", "text_bytes")


def stores_of(bale: StoredBale, where: str | Sequence[str] | None) -> dict[str, DocumentStore]:
    splits = list(bale.manifest.splits)
    whole = [SplitStore(bale, split) for split in splits]
    return dict(zip(splits, matching(whole, where or ()), strict=True))


def described(manifest: Manifest, stores: Mapping[str, DocumentStore]) -> dict[str, Any]:
    """The result of `Bale.info`. `stores` are the bale's splits, or views of them."""
    info = msgspec.to_builtins({key: getattr(manifest, key) for key in (*_FACTS, *_ACCOUNT)})
    info["settings"] = identities.of_settings(manifest.settings)
    del info["tokenizer"]["sha256"]
    sources = msgspec.to_builtins(manifest.sources)
    for source in sources:
        del source["format"], source["segments"]
    splits = {name: {"documents": len(it), "tokens": it.tokens} for name, it in stores.items()}
    if manifest.made_by:
        info["made_by"] = manifest.made_by
    if manifest.benchmarks:
        info["benchmarks"] = msgspec.to_builtins(manifest.benchmarks)
    if manifest.dropped_reasoning:
        info["dropped_reasoning"] = manifest.dropped_reasoning
    if manifest.is_masked:
        for name, split in splits.items():
            split["supervised_tokens"] = stores[name].native.supervised()
        supervised = sum(split["supervised_tokens"] for split in splits.values())
        tokens = sum(split["tokens"] for split in splits.values())
        info |= {"supervised_share": supervised / max(tokens, 1), "pairs": manifest.is_paired}
    if manifest.columns:
        info["columns"] = {
            it: columns.summary(list(stores.values()), it) for it in manifest.columns
        }
    if manifest.earlier:
        info["earlier"] = [_of_version(manifest, version) for version in manifest.earlier]
    return {**info, "splits": splits, "sources": sources}


def _of_version(manifest: Manifest, version: Version) -> dict[str, Any]:
    splits = versions.splits_of(manifest, version).values()
    return {
        "fingerprint": version.fingerprint,
        "documents": sum(split.documents for split in splits),
        "tokens": sum(split.tokens for split in splits),
        "sources": version.sources,
    }
