"""A plan and a manifest for 15 trillion tokens, with made-up sizes and sparse shards."""

import time
from contextlib import contextmanager

import numpy as np
import pytest
import tokbale
from tokbale import _native
from tokbale.format.manifest import Markers, TokenizerEntry
from tokbale.format.values import IdFormat, ListedFile, ListedShard
from tokbale.packing.assembly import assemble
from tokbale.packing.job import Extent
from tokbale.packing.options import checked_settings
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipt, Receipts, SegmentRead, WrittenShard
from tokbale.packing.writer import BaleWriter, Tokenization
from tokbale.sources.base import Source
from tokbale.storage import sealed
from tokbale.storage.bale_folder import BaleFolder
from tokbale.torch import Loader

TOKENS, DOCUMENT_TOKENS, EOS = 15 * 10**12, 700, 50_256


def sparse_shard(work, stem, documents):
    """Only its offsets are real, and all shards share them."""
    tokens = documents * DOCUMENT_TOKENS
    sizes = {"offsets": documents * 8 + 8, "origins": documents * 16, "tokens": tokens * 2}
    sizes["hashes"] = 32 * sum(-(-size // _native.HASH_BLOCK_BYTES) for size in sizes.values())
    files = {}
    for kind, size in sizes.items():
        path = work / f"{stem}.{kind}"
        if kind == "offsets":
            path.hardlink_to(work.parent.with_suffix(".offsets"))
        else:
            with path.open("wb") as sparse:
                sparse.truncate(size)
        files[kind] = ListedFile(path.name, size, "blake3", "0" * 64)
    return ListedShard(documents, tokens, "1" * 32, files)


def leave_receipts(plan, work):
    # A unit leaves a shard for each `unit_bytes` of text, at 4.4 bytes a token.
    parts = -(-int(TOKENS * 4.4) // len(plan) // plan.unit_bytes)
    documents = TOKENS // (len(plan) * parts) // DOCUMENT_TOKENS
    (np.arange(documents + 1, dtype=np.uint64) * DOCUMENT_TOKENS).tofile(
        work.parent.with_suffix(".offsets")
    )
    extent = Extent(blocks=9999, bytes=plan.unit_bytes, xxh128="2" * 32, complete=True)
    for unit, cuts in enumerate(plan.cuts):
        for part in range(parts):
            stem = f"{unit:06}-{part:06}"
            shard = WrittenShard(sparse_shard(work, stem, documents), plan.unit_bytes)
            receipt = Receipt(
                unit=unit,
                part=part,
                is_last=part + 1 == parts,
                inputs=[SegmentRead(cut.source, 0, documents, "parquet", extent) for cut in cuts],
                read=documents,
                dropped={},
                skipped=[],
                signs={},
                valued_fields=0,
                eos_texts=0,
                documents_with_markers=0,
                shards={"train": shard},
                keys=None,
            )
            sealed.write(work / f"{stem}{_native.RECEIPT_SUFFIX}", receipt, sync=False)


def tokenization_of(gpt2):
    content, markers = gpt2.read_bytes(), Markers(None, "<|endoftext|>", "<|endoftext|>")
    entry = TokenizerEntry("gpt2", None, markers, _native.sha256(content))
    ids = IdFormat("uint16", None, EOS, EOS)
    return Tokenization(entry, {"tokenizer.json": content}, ids, vocab_size=EOS + 1)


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
        plan = Plan(sources, checked_settings({}))

    out = BaleFolder(folder / f"scale-{files}")
    out.work.path.mkdir(parents=True)
    leave_receipts(plan, out.work.path)
    with timed("receipts to manifest"):
        writer = BaleWriter(out, tokenization_of(gpt2), ["train"])
        manifest = assemble(plan, Receipts(out.work), writer)
        draft = writer.draft(manifest)
    draft.commit(out)

    with timed("opening"):
        rows = tokbale.open(out.path)["train"].rows(2048)
    with timed("the first batch"):
        batch = next(iter(Loader(rows, 32)))
    assert batch["position_ids"].max() == DOCUMENT_TOKENS - 1
    assert rows.documents.tokens == pytest.approx(TOKENS, rel=1e-4)
    shards = len(manifest.splits["train"].shards)
    shape = (
        f"{len(plan):,} units, {shards:,} shards, manifest {len(draft.manifest_text) / 1e6:.0f} MB"
    )
    report(f"15T tokens from {files:,} files: {shape}; {', '.join(figures)}")
