"""A job's side of a measurement. It runs in the peers' environments too.

At each end of the timed stretch a job prints a mark and waits for a line in reply, so that the
benchmark can read the proxy's counts and the job's CPU time at that very moment.
"""

import json
import sys
import time
from itertools import islice
from types import SimpleNamespace

MARK = "stopwatch: "
SEQ_LEN = 2048
BATCH_SIZE = 32
TOKEN_BYTES = 2


def job_options():
    return SimpleNamespace(**json.loads(sys.argv[1]))


def start():
    _mark()
    return time.perf_counter()


def stop(started, **results):
    _mark(seconds=time.perf_counter() - started, **results)


def time_reading(read, options):
    """`read(options)` yields batches of int64 ids, and opens nothing until the first is asked for.

    `warm_up` batches go untimed. Then it reads `batches` of them, or with None the rest of the
    epoch. For a slow contender, any `warm_up_seconds` and `seconds` cut those stretches short.
    """
    opened = time.perf_counter()
    batches = read(options)
    warm_up = _stretch(batches, options.warm_up, options.warm_up_seconds)
    warm_up_tokens = sum(ids.numel() for ids in warm_up)
    tokens = sum_of_ids = 0
    started = start()
    for ids in _stretch(batches, options.batches, options.seconds):
        assert (str(ids.dtype), ids.shape[1]) == ("torch.int64", SEQ_LEN)
        tokens += ids.numel()
        sum_of_ids += int(ids.numpy().sum())
    rate_from_open = (warm_up_tokens + tokens) / (time.perf_counter() - opened)
    stop(started, tokens=tokens, sum_of_ids=sum_of_ids, rate_from_open=rate_from_open)
    batches.close()


def _stretch(batches, count, seconds):
    started = time.perf_counter()
    for batch in islice(batches, count):
        yield batch
        if seconds and time.perf_counter() - started > seconds:
            return


def _mark(**results):
    print(f"\n{MARK}{json.dumps(results)}", flush=True)
    sys.stdin.readline()
