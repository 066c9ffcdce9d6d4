"""Rows of ids to mosaic streaming's MDS shards: ROWS.npy OUT ROWS_IN_A_SHARD"""

import sys

import numpy as np
from streaming import MDSWriter

path, out, rows_in_a_shard = sys.argv[1:]
rows = np.asarray(np.load(path, mmap_mode="r"))
# A fixed type and shape is its most compact encoding, and the quickest to decode.
columns = {"tokens": f"ndarray:{rows.dtype}:{rows.shape[1]}"}
with MDSWriter(out=out, columns=columns, size_limit=int(rows_in_a_shard) * rows[0].nbytes) as mds:
    for row in rows:
        mds.write({"tokens": row})
