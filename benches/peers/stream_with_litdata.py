"""Reads shuffled rows from S3 with litdata, as a job of the storage benchmarks."""

# What litdata would import on first use is imported here, outside the time.
import boto3.s3.transfer  # noqa: F401
import numpy as np
import obstore.store  # noqa: F401
import torch
from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
from litdata.streaming import downloader
from storage.stopwatch import BATCH_SIZE, SEQ_LEN, job_options, time_reading


def collate(rows):
    return torch.from_numpy(np.stack(rows))


def read(options):
    [url] = options.urls
    dataset = StreamingDataset(
        url,
        cache_dir=options.cache,
        item_loader=TokensLoader(SEQ_LEN),
        shuffle=True,
        max_cache_size=options.cache_bytes,
    )
    loader = StreamingDataLoader(
        dataset, batch_size=BATCH_SIZE, num_workers=options.workers, collate_fn=collate
    )
    for ids in loader:
        # Widened only here, so that workers send a quarter of the bytes.
        yield ids.long()


if __name__ == "__main__":
    # Its fast downloader, obstore, takes plain HTTP only if told, and litdata has no option for it.
    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    torch.set_num_threads(1)
    time_reading(read, job_options())
