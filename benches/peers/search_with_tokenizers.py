"""Counts the train documents that hold a text, by decoding them on all cores: BALE TEXT"""

import json
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

BATCH = 1000

folder, text = Path(sys.argv[1]), sys.argv[2]
manifest = json.loads((folder / "manifest.json").read_bytes())
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
count = 0
for shard in manifest["splits"]["train"]["shards"]:
    tokens = np.memmap(folder / shard["files"]["tokens"], manifest["dtype"], "r")
    spans = list(pairwise(np.fromfile(folder / shard["files"]["offsets"], np.uint64).tolist()))
    for first in range(0, len(spans), BATCH):
        batch = [tokens[start:end].tolist() for start, end in spans[first : first + BATCH]]
        count += sum(text in decoded for decoded in tokenizer.decode_batch(batch))
print(count)
