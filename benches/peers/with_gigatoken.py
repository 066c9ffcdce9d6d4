"""JSONL to a flat uint16 file with gigatoken: TOKENIZER EOS_ID OUT FILE..."""

import sys

import gigatoken
import numpy as np

tokenizer, eos, out, *paths = sys.argv[1:]
ragged = gigatoken.Tokenizer(tokenizer).encode_files(gigatoken.JsonlFileSource(paths)).layout
ids = np.asarray(ragged.content.data).astype(np.uint16)
np.insert(ids, np.asarray(ragged.offsets.data)[1:], int(eos)).tofile(out)
