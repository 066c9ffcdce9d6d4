"""The memory of a pack with more threads than this machine may have cores."""

import corpora
import pytest
from processes import pack_command, remove, run
from test_pack_speed import write_as

THREADS = 64
COPIES = 10

# The format, the number of files, and options.
CASES = {
    "plain JSONL": ("jsonl", 1, []),
    "one zstd archive": ("jsonl.zst", 1, []),
    "100 zstd archives": ("jsonl.zst", 100, []),
    "Parquet": ("parquet", 1, []),
    "Parquet in larger units": ("parquet", 1, ["--unit-bytes=64M"]),
    "--dedup --split": ("jsonl", 1, ["--dedup", "--split=validation=0.01"]),
    "ten splits": ("jsonl", 1, [f"--split=s{number}=0.05" for number in range(9)]),
}


@pytest.mark.parametrize("case", CASES)
def test_memory_at_64_threads(folder, gpt2, report, case):
    """Units are small, so that each thread can open its own."""
    format, files, options = CASES[case]
    source = write_as(format, corpora.corpus("code"), folder, COPIES if files == 1 else 1)
    links = [folder / f"{number}.{format}" for number in range(files)]
    for link in links:
        link.hardlink_to(source)
    peaks = []
    for threads in (2, THREADS):
        remove(folder / "out")
        flags = [f"--threads={threads}", "--unit-bytes=12M", *options]
        peaks.append(run(pack_command(links, folder / "out", gpt2, *flags))[1])
    for path in [source, *links]:
        path.unlink()
    report(
        f"peak memory on {case}: {peaks[1]:.0f} MB with {THREADS} threads, {peaks[0]:.0f} with 2"
    )
