"""JSONL to a flat file with fastokens and orjson: TOKENIZER EOS_ID DTYPE OUT FILE..."""

import sys

import fastokens
import numpy as np
import orjson

name, eos, dtype, out, *paths = sys.argv[1:]
tokenizer = fastokens.Tokenizer.from_file(name)
with open(out, "wb") as output:
    for path in paths:
        with open(path, "rb") as file:
            while lines := file.readlines(1 << 22):
                texts = [orjson.loads(line)["text"] for line in lines]
                flat, offsets = tokenizer.encode_batch_flat(texts, split_special_tokens=True)
                ids = np.frombuffer(flat, np.uint32).astype(dtype, copy=False)
                np.insert(ids, np.frombuffer(offsets, np.int64)[1:], int(eos)).tofile(output)
