"""Reads one bale, or a mixture of several, from S3 through `Loader`."""

# What tokbale would import on first use is imported here, outside the time.
import s3fs  # noqa: F401
from tokbale import mix
from tokbale import open as open_bale
from tokbale.torch import Loader

from storage.stopwatch import BATCH_SIZE, SEQ_LEN, job_options, time_reading


def read(options):
    order = {"shuffle_block": options.block_rows, "shuffle_window": options.window}
    place = {"rank": options.rank, "world_size": options.ranks, "num_workers": options.workers}
    sources = {
        url: open_bale(url, cache_bytes=options.cache_bytes)["train"].rows(SEQ_LEN)
        for url in options.urls
    }
    if len(sources) == 1:
        loader = Loader(sources[options.urls[0]], BATCH_SIZE, **order, **place)
    else:
        weights = dict(zip(sources, options.weights, strict=True))
        # It ends with the heaviest member's first pass, so that no row comes twice.
        tokens = int(min(len(sources[url]) * SEQ_LEN / weights[url] for url in sources))
        loader = Loader(mix(sources, weights, tokens=tokens, **order), BATCH_SIZE, **place)
    for batch in loader:
        yield batch["input_ids"]


if __name__ == "__main__":
    time_reading(read, job_options())
