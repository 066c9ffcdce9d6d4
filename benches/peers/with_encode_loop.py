"""JSONL to a flat file with the usual loop over encode(): TOKENIZER EOS_ID DTYPE OUT FILE..."""

import json
import sys

import numpy as np
from tokenizers import Tokenizer

name, eos, dtype, out, *paths = sys.argv[1:]
tokenizer = Tokenizer.from_file(name)
tokenizer.encode_special_tokens = True
with open(out, "wb") as output:
    for path in paths:
        with open(path, "rb") as file:
            for line in file:
                ids = tokenizer.encode(json.loads(line)["text"], add_special_tokens=False).ids
                np.array([*ids, int(eos)], dtype).tofile(output)
