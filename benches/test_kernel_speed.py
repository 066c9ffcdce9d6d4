import hashlib
import time
from itertools import cycle

import corpora
import datasets
import numpy as np
import pyarrow as pa
import seqpacker
import tokbale
import torch
from numpy_batches import NumpyBatches
from tokbale import Documents, kernels
from trl import pack_dataset


def test_batch(bale, versus):
    rows, by_numpy = bale["train"].rows(2048, shift=True), NumpyBatches(bale, 2048)
    order = cycle(
        np.random.default_rng(0).permutation(len(rows))[: len(rows) // 32 * 32].reshape(-1, 32)
    )
    indices = next(order)
    for expected in (by_numpy(indices), by_numpy.as_scripts_do(indices)):
        np.testing.assert_equal(rows.batch(indices), expected)
    outputs = np.empty((3, 32, 2048), np.int64)
    peers = {
        "numpy with a running maximum": lambda: by_numpy.as_scripts_do(next(order)),
        "the fastest numpy": lambda: by_numpy(next(order)),
        "just filling the outputs": lambda: outputs.fill(1),
    }
    versus("a shuffled 32 x 2048 batch", lambda: rows.batch(next(order)), peers, calls=500)


def scan_by_numpy(rows, vocab_size, bos, pad):
    for start in range(0, len(rows), 512):
        block = rows[start : start + 512]
        is_pad = block == pad
        assert (block[:, 0] == bos).all()
        assert block.max() < vocab_size
        assert not (is_pad[:, :-1] > is_pad[:, 1:]).any()


def scan_as_scripts_do(rows, vocab_size, bos, pad):
    for start in range(0, len(rows), 512):
        block = rows[start : start + 512]
        assert (block[:, 0] == bos).all()
        assert (block < vocab_size).all()
        assert not (np.maximum.accumulate(block == pad, axis=1) & (block != pad)).any()


def test_validation_scan(bale, versus):
    rows = bale["train"].rows(512, "padded").to_numpy(np.arange(100_000))
    rows[:, 0], rules = 50_257, (50_258, 50_257, bale.pad)
    peers = {
        "numpy with a running maximum": lambda: scan_as_scripts_do(rows, *rules),
        "numpy comparing neighbours": lambda: scan_by_numpy(rows, *rules),
        "just reading the rows": rows.max,
    }
    versus(f"validating {rows.nbytes / 1e6:.0f} MB", lambda: kernels.validate(rows, *rules), peers)


def test_verify(bale, versus):
    def by_numpy():
        for path in bale.path.iterdir():
            hashlib.sha256(np.memmap(path, mode="r")).digest()
        for path in bale.path.glob("*.bin"):
            tokens, offsets = (
                np.memmap(path, bale.dtype, "r"),
                np.fromfile(path.with_suffix(".offsets"), np.int64),
            )
            assert tokens.max() < bale.vocab_size
            assert (np.diff(offsets) > 0).all()
            assert (tokens[offsets[1:] - 1] == bale.eos).all()

    versus("verify", bale.verify, {"numpy and hashlib": by_numpy})


def test_collate(versus):
    chance = np.random.default_rng(0)
    offsets = np.cumsum([0, *chance.integers(2, 30, 100_000)])
    values, indices = chance.random((offsets[-1], 7), np.float32), chance.permutation(100_000)[:256]
    all_values, bounds, chosen = map(torch.from_numpy, (values, offsets, indices))

    def by_torch():
        starts = bounds[chosen]
        lengths = bounds[chosen + 1] - starts
        steps = torch.arange(int(lengths.max()))
        mask = steps < lengths[:, None]
        return all_values[(starts[:, None] + steps) * mask] * mask[..., None], mask

    assert np.array_equal(by_torch()[0], kernels.collate(values, offsets, indices)[0])
    versus(
        "collating 256 samples",
        lambda: kernels.collate(values, offsets, indices),
        {"vectorised torch": by_torch},
        calls=500,
    )


def without_tokens(lengths):
    """A plan reads only offsets, so these pages are never touched."""
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    return Documents.from_arrays(np.empty(offsets[-1], np.uint16), offsets)


def test_best_fit_plan(bale, versus, report):
    lengths = np.random.default_rng(0).choice(
        np.minimum(bale["train"].lengths() // 4 + 1, 2049), 10**7
    )
    documents, packer = without_tokens(lengths), seqpacker.Packer(2049, "obfd")
    peers = {"seqpacker": lambda: packer.pack_flat(lengths)}
    versus(
        "a best-fit plan of 10M documents",
        lambda: documents.rows(2049, "best-fit"),
        peers,
        rounds=3,
    )
    for count in (10**6, 3 * 10**6, 10**7):
        documents, started = without_tokens(lengths[:count]), time.perf_counter()
        documents.rows(2049, "best-fit")
        report(
            f"  {count:,} documents: {(time.perf_counter() - started) / count * 1e9:.0f} ns each"
        )


def test_best_fit_against_trl(versus):
    """trl moves the tokens too, so the documents are short enough for them to fit in memory."""
    lengths = np.random.default_rng(0).integers(1, 30, 10**7)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    column = pa.LargeListArray.from_arrays(offsets, np.ones(offsets[-1], np.int16))
    data, documents = (
        datasets.Dataset(pa.table({"input_ids": column}), fingerprint="0"),
        without_tokens(lengths),
    )
    peers = {"trl's pack_dataset": lambda: pack_dataset(data, 2049)}
    versus(
        "a best-fit plan of 10M short documents",
        lambda: documents.rows(2049, "best-fit"),
        peers,
        rounds=1,
    )


def test_best_fit_padding(folder, gpt2, report):
    for name in corpora.RECIPES:
        stats = (
            tokbale.pack(corpora.corpus(name), folder / name, tokenizer=gpt2, quiet=True)["train"]
            .rows(2049, "best-fit")
            .stats
        )
        assert stats.tokens_dropped == 0
        report(f"best-fit padding of {name} at 2049: {stats.padding / (stats.rows * 2049):.4%}")
