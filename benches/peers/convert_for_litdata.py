"""Rows of ids to litdata's chunks of bare tokens: ROWS.npy OUT ROWS_IN_A_CHUNK"""

import sys

import numpy as np
from litdata.streaming import Cache, TokensLoader

path, out, rows_in_a_chunk = sys.argv[1:]
rows = np.asarray(np.load(path, mmap_mode="r"))
cache = Cache(out, chunk_size=int(rows_in_a_chunk) * rows.shape[1], item_loader=TokensLoader())
for number, row in enumerate(rows):
    cache[number] = row
cache.done()
cache.merge()
