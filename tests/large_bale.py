"""A bale of many blocks, and the comparing of what two copies of it serve."""

import random
from itertools import islice
from pathlib import Path

from support import pack, real_texts, write_jsonl
from tokbale.torch import Loader

BLOCK = 65_536


def pack_large(folder):
    """Some 18 MB of tokens in a few shards, whose offsets and columns take several blocks too."""
    chance, texts = random.Random(1), real_texts(600)
    records = [
        {"text": f"{number} {chance.choice(texts)}", "score": number % 7, "title": f"t{number}"}
        for number in range(45_000)
    ]
    source = write_jsonl(folder / "corpus.jsonl", records)
    options = {"split": {"validation": 0.01}, "keep": ["score", "title"], "unit_bytes": 4_000_000}
    return pack(source, folder / "bale", **options)


def served(data, steps=None, batch_size=8, **options):
    """Batches as lists, and the state after them."""
    loader = Loader(data, batch_size, **options)
    batches = [
        {name: value.tolist() if hasattr(value, "tolist") else value for name, value in it.items()}
        for it in islice(loader, steps)
    ]
    assert batches
    return batches, loader.state_dict()


def checksums(data, batch_size=8, **options):
    """Of a whole epoch."""
    return [hash(it["input_ids"].numpy().tobytes()) for it in Loader(data, batch_size, **options)]


def files_of(bale, suffix, split="train"):
    return sorted(Path(bale.path).glob(f"{split}-*{suffix}"))


def size_of(paths):
    return sum(path.stat().st_size for path in paths)


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
