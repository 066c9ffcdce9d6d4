"""What the storage benchmarks read. Each folder is built on first use and kept beside the corpora.

TOKBALE_BENCH_SCALE shrinks the data, shards, caches and windows alike, for a smoke run.
"""

import math
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import corpora
import numpy as np
import tokbale
from processes import peers_python
from vocabularies import GPT2, tokenizer_file

from storage.stopwatch import SEQ_LEN, TOKEN_BYTES

SCALE = float(os.environ.get("TOKBALE_BENCH_SCALE") or 1)
FOLDER = corpora.FOLDER / f"storage-{SCALE:g}"
PEERS = Path(__file__).resolve().parent.parent / "peers"

ROW_BYTES = SEQ_LEN * TOKEN_BYTES
SHARDS_IN_A_HALF = 16


def scaled(count):
    return math.ceil(count * SCALE)


# 64 MiB is the size that both peers recommend, and about that of a pack's own shards.
ROWS_IN_A_SHARD = scaled((64 << 20) // ROW_BYTES)


def half(number):
    """One of two bales of 1 GiB, with different tokens."""
    shards = range(number * SHARDS_IN_A_HALF, (number + 1) * SHARDS_IN_A_HALF)
    return _kept(f"half-{number}", lambda out: _import_shards(shards, ROWS_IN_A_SHARD, out))


def whole():
    return _kept("whole", lambda out: tokbale.merge([half(0), half(1)], out, quiet=True))


def many_shards():
    """A bale of 1 GiB in 1,000 shards."""
    rows_in_each = math.ceil((1 << 30) / ROW_BYTES / 1000)
    return _kept("many-shards", lambda out: _import_shards(range(scaled(1000)), rows_in_each, out))


def whole_for(peer):
    """The very rows of `whole`, in a peer's own format."""

    def convert(out):
        rows = out.with_name("rows.npy")
        np.save(rows, tokbale.open(whole())["train"].rows(SEQ_LEN).to_numpy())
        script = PEERS / f"convert_for_{peer}.py"
        command = [python_of(peer), script, rows, out, str(ROWS_IN_A_SHARD)]
        subprocess.run(command, check=True)

    return _kept(peer, convert)


@cache
def python_of(contender):
    return peers_python("mosaic") if contender == "mosaic" else sys.executable


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


@cache
def sum_of_ids(folder):
    """What every contender must arrive at over an epoch."""
    return sum(int(np.memmap(path, np.uint16, "r").sum()) for path in folder.glob("*.bin"))


def _kept(name, build):
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as work:
            build(Path(work, name))
            Path(work, name).rename(path)
    return path


def _import_shards(numbers, rows_in_each, out):
    gpt2 = tokenizer_file(GPT2)
    real = tokbale.pack(corpora.corpus("prose"), out.with_name("real"), tokenizer=gpt2, quiet=True)
    real_tokens = real["train"].rows(SEQ_LEN).to_numpy().reshape(-1)
    length = rows_in_each * SEQ_LEN
    files = out.with_name("files")
    files.mkdir()
    for number in numbers:
        start = number * length % len(real_tokens)
        tokens = real_tokens.take(np.arange(start, start + length), mode="wrap")
        # The cache names blocks by content, so a repeated block would be downloaded only once.
        # Each shard renumbers the vocabulary, all but the last id, which ends documents.
        new_ids = np.append(np.roll(np.arange(real.eos), number), real.eos).astype(np.uint16)
        tokens = new_ids[tokens]
        tokens[-1] = real.eos
        tokens.tofile(files / f"{number}.bin")
    tokbale.import_tokens(files, out, tokenizer=gpt2, quiet=True)
