"""JSONL to a flat file with gigatoken: TOKENIZER EOS_ID DTYPE OUT FILE..."""

import sys

import gigatoken
import numpy as np

tokenizer, eos, dtype, out, *paths = sys.argv[1:]
ragged = gigatoken.Tokenizer(tokenizer).encode_files(gigatoken.JsonlFileSource(paths)).layout
ids = np.asarray(ragged.content.data).astype(dtype, copy=False)
np.insert(ids, np.asarray(ragged.offsets.data)[1:], int(eos)).tofile(out)
