"""JSONL to a flat file with tokenizers 1.0 and orjson: TOKENIZER EOS_ID DTYPE OUT FILE..."""

import sys
from itertools import chain

import numpy as np
import orjson
from tokenizers import Tokenizer

tokenizer, eos, dtype, out, *paths = sys.argv[1:]
encode = Tokenizer.from_file(tokenizer).compile().encode_batch
end = [int(eos)]
with open(out, "wb") as output:
    for path in paths:
        with open(path, "rb") as file:
            while lines := file.readlines(1 << 22):
                texts = [orjson.loads(line)["text"] for line in lines]
                found = encode(texts, add_special_tokens=False, encode_special_tokens=True)
                # Lists are the faster way for short documents, and DLPack for long ones.
                if len(lines) > 20_000:
                    parts = (part for each in found if (ids := each.ids) for part in (ids, end))
                    np.fromiter(chain.from_iterable(parts), dtype).tofile(output)
                else:
                    arrays = (np.from_dlpack(each.ids_dlpack) for each in found)
                    parts = [part for ids in arrays if len(ids) for part in (ids, end)]
                    np.concatenate(parts, dtype=dtype, casting="unsafe").tofile(output)
