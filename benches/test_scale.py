"""A plan and a manifest for 15 trillion tokens, with made-up sizes and one sparse shard."""

import json
import time
from contextlib import contextmanager

import numpy as np
import pytest
import tokbale
from tokbale import manifest
from tokbale.packing.assembly import assemble
from tokbale.packing.options import Settings
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipts
from tokbale.sources.base import Source
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import find
from tokbale.tokenizer.markers import Markers
from tokbale.torch import Loader

TOKENS, DOCUMENT_TOKENS = 15 * 10**12, 700


@pytest.mark.parametrize(("files", "size"), [(25_000, 2 * 10**9), (300_000, 150 * 10**6)])
def test_15_trillion_tokens(folder, gpt2, report, files, size):
    figures = []

    @contextmanager
    def timed(step):
        started = time.perf_counter()
        yield
        figures.append(f"{step} {time.perf_counter() - started:.2f} s")

    sources = [
        Source(f"hf://datasets/owner/name/data/{number:06}.parquet", size)
        for number in range(files)
    ]
    with timed("planning"):
        plan = Plan(sources, Settings(["text"]))

    # A unit leaves a shard for each `unit_bytes` of text, at 4.4 bytes a token.
    parts = -(-int(TOKENS * 4.4) // len(plan.units) // plan.unit_bytes)
    documents = TOKENS // (len(plan.units) * parts) // DOCUMENT_TOKENS
    sizes = {
        "tokens": documents * DOCUMENT_TOKENS * 2,
        "offsets": documents * 8 + 8,
        "origins": documents * 16,
    }
    out = folder / f"scale-{files}"
    out.mkdir()
    for unit, segments in enumerate(plan.units):
        for part in range(parts):
            named = {
                kind: {"name": f"{unit}-{part}.{kind}", "bytes": size, "sha256": "0" * 64}
                for kind, size in sizes.items()
            }
            shard = {
                "documents": documents,
                "tokens": documents * DOCUMENT_TOKENS,
                "documents_hash": "1" * 32,
                "files": named,
            }
            read = {
                "start": 0,
                "lines": documents,
                "blocks": 9999,
                "bytes": size,
                "xxh128": "2" * 32,
                "complete": True,
            }
            receipt = {
                "unit": unit,
                "part": part,
                "is_last": part + 1 == parts,
                "seen": None,
                "shards": {"train": shard},
            }
            receipt |= {"inputs": [{"source": segment.source, **read} for segment in segments]}
            receipt |= {"read": documents, "dropped": {}, "skipped": [], "text_bytes": size}
            (out / f"{unit:06}-{part:06}.receipt").write_text(json.dumps(receipt))
            for file in named.values():
                with (out / file["name"]).open("wb") as sparse:
                    sparse.truncate(file["bytes"])
    with timed("receipts to manifest"):
        content, moves = assemble(
            plan, Receipts(out), Engine(find(gpt2)), Markers(None, "<|endoftext|>", None), None
        )
        (out / manifest.NAME).write_bytes(manifest.dumps(content))
    (np.arange(documents + 1, dtype=np.uint64) * DOCUMENT_TOKENS).tofile(out / "offsets")
    for staged, name in moves.items():
        (out / name).hardlink_to(out / ("offsets" if name.endswith("offsets") else staged))

    with timed("opening"):
        rows = tokbale.open(out)["train"].rows(2048)
    with timed("the first batch"):
        batch = next(iter(Loader(rows, 32)))
    assert batch["position_ids"].max() == DOCUMENT_TOKENS - 1
    assert rows.documents.tokens == pytest.approx(TOKENS, rel=1e-4)
    megabytes = (out / manifest.NAME).stat().st_size / 1e6
    shape = f"{len(plan.units):,} units, {len(moves) // 3:,} shards, manifest {megabytes:.0f} MB"
    report(f"15T tokens from {files:,} files: {shape}; {', '.join(figures)}")
