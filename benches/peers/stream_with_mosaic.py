"""Reads shuffled rows from S3 with mosaic streaming, as a job of the storage benchmarks."""

# What mosaic streaming would import on first use is imported here, outside the time.
import boto3.s3.transfer  # noqa: F401
import numpy as np
import torch
from storage.stopwatch import BATCH_SIZE, job_options, time_reading
from streaming import StreamingDataset
from torch.utils.data import DataLoader


def collate(samples):
    return torch.from_numpy(np.stack([sample["tokens"] for sample in samples]))


def read(options):
    [url] = options.urls
    window_rows = options.window * options.block_rows
    dataset = StreamingDataset(
        remote=url,
        local=options.cache,
        batch_size=BATCH_SIZE,
        shuffle=True,
        # As many rows as tokbale's window. The default would shuffle all of so small a data set.
        shuffle_block_size=window_rows,
        # The default of eight batches is too few to hide a shard's download.
        predownload=window_rows // 16,
        cache_limit=options.cache_bytes,
    )
    # Forked workers would share the connection that fetched the index, and one would hang on it.
    dataset.streams[0]._downloader.clean_up()
    for ids in DataLoader(dataset, BATCH_SIZE, num_workers=options.workers, collate_fn=collate):
        # Widened only here, so that workers send a quarter of the bytes.
        yield ids.long()


if __name__ == "__main__":
    torch.set_num_threads(1)
    time_reading(read, job_options())
