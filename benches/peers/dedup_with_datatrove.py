"""JSONL less its near copies, by datatrove's four MinHash stages: OUT FILE..."""

import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter

if __name__ == "__main__":
    out, *paths = sys.argv[1:]
    config = minhash.MinhashConfig(num_buckets=12, hashes_per_bucket=9)
    # The files are alone in their folder, and each is a task with a core of its own.
    reader, files = JsonlReader(str(Path(paths[0]).parent)), len(paths)
    signatures, pairs, drops = (f"{out}/{name}" for name in ("signatures", "pairs", "drops"))
    writer = JsonlWriter(f"{out}/kept", compression=None)
    stages = [
        ([reader, minhash.MinhashDedupSignature(signatures, config)], files, files),
        # Starting a process for each band takes longer than a small corpus's bands do.
        ([minhash.MinhashDedupBuckets(signatures, pairs, config=config)], config.num_buckets, 1),
        ([minhash.MinhashDedupCluster(pairs, drops, config)], 1, 1),
        ([reader, minhash.MinhashDedupFilter(drops), writer], files, 1),
    ]
    for number, (steps, tasks, workers) in enumerate(stages):
        LocalPipelineExecutor(steps, tasks, workers, logging_dir=f"{out}/logs-{number}").run()
