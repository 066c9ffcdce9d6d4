"""JSONL to a flat file with nanotoken: TOKENIZER EOS_ID DTYPE OUT FILE..."""

import sys

import nanotoken
import numpy as np

name, eos, dtype, out, *paths = sys.argv[1:]
source = nanotoken.JsonlFileSource(paths)
ragged = nanotoken.Tokenizer(name).encode_files(source, add_special_tokens=False)
ids = ragged.ids.astype(dtype, copy=False)
# A text with no tokens is no document.
np.insert(ids, ragged.offsets[1:][ragged.lengths > 0], int(eos)).tofile(out)
