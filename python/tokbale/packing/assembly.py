"""Makes the manifest out of the receipts."""

from collections import Counter
from typing import Any

from tokbale import files, manifest
from tokbale.manifest import Manifest
from tokbale.packing.folder import shard_file_name
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipts, describe, line_offsets
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.markers import Markers

_SKIPPED_EXAMPLES = 5


def assemble(
    plan: Plan, receipts: Receipts, engine: Engine, markers: Markers, trained_on: int | None
) -> tuple[Manifest, dict[str, str]]:
    """The manifest, and the name in the bale of each shard file of the work folder."""
    inputs = receipts.inputs()
    offsets = line_offsets(inputs)
    splits: dict[str, Any] = {
        name: {"documents": 0, "tokens": 0, "shards": []} for name in plan.settings.split_names
    }
    listed = {manifest.TOKENIZER: {"bytes": len(engine.file.content), "sha256": engine.sha256}}
    moves: dict[str, str] = {}
    dropped: Counter[str] = Counter()
    skipped: list[str] = []
    for receipt in receipts:
        dropped.update(receipt["dropped"])
        for record in receipt["skipped"][: _SKIPPED_EXAMPLES - len(skipped)]:
            skipped.append(describe(record, plan, offsets[record["source"], record["start"]]))
        # Only a unit of one segment starts past a file's first line.
        first = receipt["inputs"][0]
        for name, shard in receipt["shards"].items():
            split, names = splits[name], {}
            tag = files.digest([file["sha256"] for file in shard["files"].values()])
            for kind, file in shard["files"].items():
                names[kind] = moves[file["name"]] = shard_file_name(
                    name, len(split["shards"]), tag, kind
                )
                listed[names[kind]] = {"bytes": file["bytes"], "sha256": file["sha256"]}
            split["shards"].append(
                {**shard, "files": names, "line_offset": offsets[first["source"], first["start"]]}
            )
            split["documents"] += shard["documents"]
            split["tokens"] += shard["tokens"]

    sources: list[dict[str, Any]] = [
        {
            "name": source.name,
            "size": source.size,
            "holdout": source.holdout,
            **source.facts,
            "segments": [],
        }
        for source in plan.sources
    ]
    for (number, _), read in sorted(inputs.items()):
        sources[number]["segments"].append(
            {key: value for key, value in read.items() if key != "source"}
        )
    content = {
        "dtype": engine.dtype,
        "vocab_size": engine.vocab_size,
        **markers.ids(engine),
        "tokenizer": {
            "source": engine.file.name,
            "trained_on": trained_on,
            "markers": markers._asdict(),
        },
        "settings": plan.settings._asdict(),
        "read": sum(receipt["read"] for receipt in receipts),
        "dropped": dict(sorted(dropped.items())),
        "skipped": skipped,
        "text_bytes": sum(receipt["text_bytes"] for receipt in receipts),
        "sources": sources,
        "splits": splits,
        "files": listed,
    }
    return {"fingerprint": manifest.fingerprint(content), **content}, moves
