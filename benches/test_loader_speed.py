import os
import re
import time
from itertools import islice
from pathlib import Path

import corpora
import datasets
import litdata
import numpy as np
import pyarrow as pa
import pytest
import tokbale
import torch
from datatrove.utils.dataset import DatatroveFolderDataset
from litdata.streaming import Cache, TokensLoader
from numpy_batches import NumpyBatches
from tokbale.torch import Loader
from torch.utils.data import DataLoader


def endless(loader):
    def batches():
        while True:
            yield from loader

    return batches().__next__


class NumpyLoader:
    def __init__(self, batches, rows):
        self.batches, self.rows = batches, rows

    def __iter__(self):
        order = np.random.default_rng().permutation(self.rows)
        for start in range(0, len(order), 32):
            yield {
                name: torch.from_numpy(values)
                for name, values in self.batches(order[start : start + 32]).items()
            }


def test_loader(bale, folder, versus):
    """The `datasets` and litdata loaders give ids alone, which only helps them."""
    rows = bale["train"].rows(2048, shift=True)
    tokens = rows.to_numpy()
    column = pa.FixedSizeListArray.from_arrays(tokens.reshape(-1).astype(np.int32), 2049)
    datasets.Dataset(pa.table({"input_ids": column}), fingerprint="0").save_to_disk(
        folder / "datasets"
    )
    cache = Cache(str(folder / "litdata"), chunk_size=2049 * 8192, item_loader=TokensLoader())
    for number, row in enumerate(tokens):
        cache[number] = row
    cache.done()
    cache.merge()
    trove = DatatroveFolderDataset(
        str(bale.export(folder / "trove", "datatrove")), 2048, return_positions=True
    )
    streaming = litdata.StreamingDataset(
        str(folder / "litdata"), item_loader=TokensLoader(2049), shuffle=True
    )
    by_numpy = NumpyBatches(bale, 2048)
    loaders = {
        "numpy with a running maximum": NumpyLoader(by_numpy.as_scripts_do, len(rows)),
        "the fastest numpy": NumpyLoader(by_numpy, len(rows)),
        "datasets": DataLoader(
            datasets.load_from_disk(folder / "datasets").with_format("torch"), 32, shuffle=True
        ),
        "litdata": litdata.StreamingDataLoader(streaming, batch_size=32),
    }
    ours = endless(Loader(rows, 32))
    for _ in range(len(rows) // 32):
        ours()
    versus(
        "Loader, 32 x 2048",
        ours,
        {name: endless(loader) for name, loader in loaders.items()},
        rounds=9,
        calls=100,
    )
    slow = {"datatrove": endless(DataLoader(trove, 32, shuffle=True))}
    versus("Loader, 32 x 2048", ours, slow, rounds=5, calls=10)


@pytest.mark.filterwarnings("ignore:.*that do not fit seq_len")
def test_masked_batches(folder, gpt2, versus):
    """The same texts, packed plain and with their second halves supervised."""
    texts = [
        text[:2000] for name in corpora.RECIPES for text in corpora.texts_of(corpora.corpus(name))
    ]
    halves = (
        {"prompt": text[: len(text) // 2], "completion": text[len(text) // 2 :]} for text in texts
    )
    options = {"tokenizer": gpt2, "quiet": True}
    plain = tokbale.pack(tokbale.Texts(texts), folder / "plain", **options)
    masked = tokbale.pack(tokbale.Texts(halves), folder / "masked", completion=True, **options)
    for layout, seq_len in (("best-fit", 2048), ("padded", 512)):
        ours, other = (
            endless(Loader(bale["train"].rows(seq_len, layout, overflow="drop"), 32))
            for bale in (masked, plain)
        )
        versus(f"masked, {layout}, 32 x {seq_len}", ours, {"plain": other}, calls=300)


def test_first_batch_after_a_resume(bale, versus):
    mixed = tokbale.mix({"all": bale["train"].rows(2048)}, tokens=10**13)

    def first_batch(step):
        loader = Loader(mixed, 32)
        loader.load_state_dict({**loader.state_dict(), "position": step * 32})
        return next(iter(loader))

    versus(
        "resuming at step 100,000,000",
        lambda: first_batch(10**8),
        {"at step 1": lambda: first_batch(1)},
        calls=100,
    )


def memory_mb(kind):
    return int(re.search(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def test_private_memory(bale, report):
    batches = iter(Loader(bale["train"].rows(2048, "best-fit"), 32))
    before = [memory_mb("RssAnon") for _ in islice(batches, 50)][-1]
    steps = sum(1 for _ in batches)
    assert steps > 1000
    report(f"private memory over {steps} steps: {memory_mb('RssAnon') - before:+.1f} MB")


@pytest.mark.parametrize("layout", ["stream", "best-fit"])
def test_checked_reads(bale, versus, report, layout):
    checked = tokbale.open(bale.path, verify="reads")
    ours, mapped = (Loader(it["train"].rows(2048, layout), 32) for it in (checked, bale))
    batches = iter(ours)
    before = [memory_mb("VmRSS") for _ in islice(batches, 50)][-1]
    steps = sum(1 for _ in batches)
    growth = memory_mb("VmRSS") - before
    report(f"checked reads, {layout}, resident memory over {steps} steps: {growth:+.1f} MB")
    versus(f"checked reads, {layout}", endless(ours), {"mapped": endless(mapped)}, calls=100)


@pytest.mark.parametrize("shuffle_block", [None, 1024])
def test_cold_page_cache(bale, folder, report, shuffle_block):
    # A copy of its own, since pages that are mapped cannot be dropped.
    cold = folder / f"cold-{shuffle_block}"
    cold.mkdir()
    for path in bale.path.iterdir():
        with (cold / path.name).open("wb") as file:
            file.write(path.read_bytes())
            file.flush()
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    loader = Loader(tokbale.open(cold)["train"].rows(2048), 32, shuffle_block=shuffle_block)
    started = time.perf_counter()
    assert sum(1 for _ in islice(loader, 100)) == 100
    report(
        f"the first 100 batches from a cold cache, shuffle_block={shuffle_block}: "
        f"{(time.perf_counter() - started) * 10:.2f} ms each"
    )
