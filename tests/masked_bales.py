"""Writes bales with masks and pairs from the format's description, without the packer."""

import hashlib
import json
import struct
import tempfile
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import blake3
import tokbale
import xxhash
from reference import blake3_subtree
from support import BOS, EOS, PAD, TOKENIZER, oracle, pack, rewrite_manifest

BLOCK = 65_536
_BASE, _PRIME = 0x243F6A8885A308D313198A2E03707344, 2**127 - 1


class Stored(NamedTuple):
    """One document. `chosen` is the length of a pair's first side."""

    ids: list[int]
    mask: list[int]
    chosen: int | None = None

    def parts(self):
        pair = b"" if self.chosen is None else struct.pack("<Q", self.chosen)
        return struct.pack(f"<{len(self.ids)}H", *self.ids), bytes(self.mask), pair


def sum_chat(number, error=0):
    """The messages of a short conversation."""
    return [
        {"role": "user", "content": f"What is {number} + {number}?"},
        {"role": "assistant", "content": f"It is {2 * number + error}."},
    ]


def turns(*texts, markers=False):
    """Texts that are in turn not supervised and supervised."""
    ids, mask = [], []
    for number, part in enumerate(map(oracle(), texts)):
        ids += part
        mask += [number % 2] * len(part)
    return Stored([BOS, *ids, EOS], [0, *mask, 1]) if markers else Stored(ids, mask)


def pair(chosen, rejected):
    return Stored(chosen.ids + rejected.ids, chosen.mask + rejected.mask, len(chosen.ids))


def random_document(chance, length, bos=None, eos=None):
    """It has runs of any length, and a supervised token after its first."""
    ids, mask = chance.choices(range(300), k=length), []
    ids[0], ids[-1] = ids[0] if bos is None else bos, ids[-1] if eos is None else eos
    while len(mask) < length:
        mask += [chance.randrange(2)] * chance.choice([1, 2, 5, 70])
    mask[chance.randrange(1, length)] = 1
    return Stored(ids, mask[:length])


@cache
def _plain_manifest():
    with tempfile.TemporaryDirectory() as folder:
        pack(tokbale.Texts(["a"]), folder)
        return Path(folder, "manifest.json").read_text()


def _hash_of(documents):
    total = 0
    for document in documents:
        total = (total * _BASE + xxhash.xxh3_128_intdigest(b"".join(document.parts()))) % _PRIME
    return f"{total:032x}"


def _block_hashes(data):
    if len(data) <= BLOCK:
        return blake3.blake3(data).digest()
    starts = range(0, len(data), BLOCK)
    return b"".join(blake3_subtree(data[at : at + BLOCK], at, is_root=False) for at in starts)


def _shard_files(documents, first):
    tokens, mask, pairs = map(b"".join, zip(*map(Stored.parts, documents), strict=True))
    offsets = list(accumulate((len(document.ids) for document in documents), initial=0))
    files = {
        "mask": mask,
        "offsets": struct.pack(f"<{len(offsets)}Q", *offsets),
        "origins": b"".join(struct.pack("<QQ", 0, first + n + 1) for n in range(len(documents))),
        **({"pairs": pairs} if pairs else {}),
        "tokens": tokens,
    }
    return {**files, "hashes": b"".join(map(_block_hashes, files.values()))}


def _counts(documents):
    return {"documents": len(documents), "tokens": sum(len(each.ids) for each in documents)}


def masked_bale(train, out=None, *, bos=None, eos=None, shard_documents=5, **other_splits):
    folder = Path(out or tempfile.mkdtemp(prefix="masked", dir="."))
    folder.mkdir(exist_ok=True)
    manifest, splits = json.loads(_plain_manifest()), {"train": train, **other_splits}
    manifest |= {"bos": bos, "eos": eos, "pad": PAD, "files": {}, "splits": {}}
    manifest["read"] = sum(map(len, splits.values()))

    def add_file(name, content):
        (folder / name).write_bytes(content)
        listing = {"bytes": len(content), "blake3": blake3.blake3(content).hexdigest()}
        manifest["files"][name] = listing
        return name

    add_file("tokenizer.json", TOKENIZER.read_bytes())
    for split, documents in splits.items():
        shards = []
        for first in range(0, len(documents), shard_documents):
            part, stem = documents[first : first + shard_documents], f"{split}-{first:06}-00000000"
            files = {
                kind: add_file(f"{stem}.{'bin' if kind == 'tokens' else kind}", content)
                for kind, content in _shard_files(part, first).items()
            }
            shards.append(
                {
                    **_counts(part),
                    "documents_hash": _hash_of(part),
                    "files": files,
                    "line_offset": 0,
                }
            )
        manifest["splits"][split] = {**_counts(documents), "text_bytes": 1, "shards": shards}

    content = {
        "bos": bos,
        "dtype": "uint16",
        "eos": eos,
        "splits": {
            name: [*_counts(each).values(), _hash_of(each)] for name, each in splits.items()
        },
        "tokenizer": manifest["tokenizer"]["sha256"],
    }
    spelt = json.dumps(content, sort_keys=True, separators=(",", ":"))
    manifest["fingerprint"] = hashlib.sha256(spelt.encode()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    rewrite_manifest(folder, lambda _: None)
    return tokbale.open(folder)
