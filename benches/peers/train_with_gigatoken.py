"""Trains a byte-level BPE on JSONL with gigatoken, and saves its merges: VOCAB_SIZE OUT FILE"""

import pickle
import sys

import gigatoken

size, out, path = sys.argv[1:]
special = ["[PAD]", "[UNK]", "[BOS]", "[EOS]"]
_, merges = gigatoken.train_bpe(gigatoken.JsonlFileSource([path]), int(size), special)
with open(out, "wb") as file:
    pickle.dump(merges, file)
