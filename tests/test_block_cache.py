"""How much is downloaded, when, and what this machine's cache of blocks withstands."""

import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from itertools import islice

import pytest
import tokbale
from large_bale import BLOCK, checksums, files_of, flipped, served, size_of
from support import run
from tokbale import TokbaleWarning
from tokbale.torch import Loader

IN_WINDOWS = {"shuffle_block": 128, "shuffle_window": 2}

# It prints the sum of an epoch's ids.
EPOCH = """
import sys, tokbale, numpy as np
rows = tokbale.open(sys.argv[1])["train"][:6000].rows(2048)
order = np.random.default_rng(int(sys.argv[2])).permutation(np.arange(0, len(rows) - 16, 16))
print(sum(int(rows.to_numpy(np.arange(start, start + 16)).sum()) for start in order))
"""


def epoch_command(url, seed=0):
    return [sys.executable, "-c", EPOCH, str(url), str(seed)]


@pytest.fixture(scope="module")
def epoch_sum(large):
    return run(epoch_command(large.path)).stdout


def token_requests(bucket):
    return [record for record in bucket.proxy.log if record.path.endswith(".bin")]


def times_each_block_came(bucket):
    counts = Counter()
    for record in token_requests(bucket):
        start = int(record.range.removeprefix("bytes=").partition("-")[0])
        blocks = range(start // BLOCK, -(-(start + record.bytes_down) // BLOCK))
        counts.update((record.path, block) for block in blocks)
    return counts


def cached(bucket):
    return list((bucket.cache / "blocks").iterdir())


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_first_batch_fetches_its_own_blocks_all_at_once(large_url, bucket):
    bucket.proxy.delay = 0.1
    batches = iter(Loader(tokbale.open(large_url)["train"].rows(64), 16))
    next(batches)
    assert sum(times_each_block_came(bucket).values()) <= 18
    assert bucket.proxy.most_at_once >= 8


def test_later_steps_are_fetched_ahead_in_joined_requests(large, large_url, bucket):
    rows = tokbale.open(large_url)["train"].rows(2048)
    batches = iter(Loader(rows, 4, **IN_WINDOWS))
    list(islice(batches, 2))
    size = size_of(files_of(large, ".bin"))
    wait_until(lambda: sum(it.bytes_down for it in token_requests(bucket)) > 0.99 * size)
    assert len(token_requests(bucket)) < size / BLOCK / 4
    assert set(times_each_block_came(bucket).values()) == {1}
    del batches
    wait_until(lambda: all(it.name != "tokbale-read-ahead" for it in threading.enumerate()))


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "multiprocessing_context": "fork"}])
def test_an_epoch_through_a_small_cache_downloads_the_bale_about_once(
    large, large_url, bucket, options
):
    size, sizes = size_of(files_of(large, ".bin")), []

    def measure(request):
        # A file may go between the listing and the look at it.
        try:
            sizes.append(size_of(cached(bucket)))
        except FileNotFoundError:
            return

    bucket.proxy.fault = measure
    rows = tokbale.open(large_url, cache_bytes=size // 3)["train"].rows(2048)
    expected = checksums(large["train"].rows(2048), **IN_WINDOWS)
    assert checksums(rows, **IN_WINDOWS, **options) == expected
    assert size // 5 < max(sizes) <= size // 3
    assert sum(it.bytes_down for it in token_requests(bucket)) < 1.3 * size


def test_a_rank_downloads_its_share(large, large_url, bucket):
    order = {"shuffle_block": 128, "shuffle_window": 4, "rank": 1, "world_size": 4}
    rows = tokbale.open(large_url)["train"].rows(2048)
    assert checksums(rows, 1, **order) == checksums(large["train"].rows(2048), 1, **order)
    # In so small a bale the last window, which all ranks share, is a large part.
    assert (
        sum(it.bytes_down for it in token_requests(bucket)) < size_of(files_of(large, ".bin")) / 2
    )


def test_processes_download_each_block_once_between_them(large_url, bucket, epoch_sum):
    arrived = threading.Barrier(3)
    bucket.proxy.delay = 0.02

    def start_together(request):
        if request.path.endswith(".json"):
            arrived.wait(60)

    bucket.proxy.fault = start_together
    # Two of them want the same blocks at every moment.
    commands = [epoch_command(large_url, seed=seed) for seed in (0, 0, 1)]
    processes = [subprocess.Popen(it, stdout=subprocess.PIPE, text=True) for it in commands]
    assert [process.communicate()[0] for process in processes] == [epoch_sum] * 3
    assert set(times_each_block_came(bucket).values()) == {1}


def test_a_process_that_is_killed_holds_nobody_up(large_url, bucket, epoch_sum):
    bucket.proxy.fault = lambda request: "stall" if len(token_requests(bucket)) > 5 else None
    with subprocess.Popen(epoch_command(large_url)) as process:
        wait_until(lambda: len(token_requests(bucket)) > 6)
        process.kill()
    bucket.proxy.fault = None
    before = set(times_each_block_came(bucket))
    bucket.proxy.reset()
    assert run(epoch_command(large_url), timeout=25).stdout == epoch_sum
    assert before - set(times_each_block_came(bucket))


def test_a_cache_may_be_damaged_or_deleted_while_in_use(large, large_url, bucket):
    rows, local = tokbale.open(large_url)["train"].rows(2048), large["train"].rows(2048)
    both = zip(Loader(rows, 32, **IN_WINDOWS), Loader(local, 32, **IN_WINDOWS), strict=True)
    for step, (batch, expected) in enumerate(both):
        assert batch["input_ids"].equal(expected["input_ids"])
        if step in (10, 30):
            for number, path in enumerate(cached(bucket)):
                content = path.read_bytes()
                middle = len(content) // 2
                path.write_bytes(content[:middle] if number % 2 else flipped(content, middle))
        if step in (20, 40, 41):
            shutil.rmtree(bucket.cache, ignore_errors=True)
    assert step > 41


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_a_disk_that_takes_nothing_costs_only_speed(large_url, epoch_sum):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    command = epoch_command(large_url)
    done = run([*command[:2], limit + EPOCH, *command[3:]])
    assert done.stdout == epoch_sum
    assert done.stderr.count("the cache cannot be written") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such limit")
def test_downloads_keep_within_the_limit_on_open_files(large_url, bucket):
    bucket.proxy.delay = 0.05
    code = (
        "import resource, sys, tokbale\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))\n"
        "rows = tokbale.open(sys.argv[1])['train'].rows(2048)\n"
        "rows.to_numpy(range(0, len(rows), 8))"
    )
    assert run([sys.executable, "-c", code, large_url]).stderr == ""


def test_a_process_ends_while_its_downloads_hang(large_url, bucket):
    bucket.proxy.fault = lambda request: (
        "stall" if (request.range or "").startswith("bytes=2") else None
    )
    code = (
        "import sys, tokbale.torch\n"
        "rows = tokbale.open(sys.argv[1])['train'].rows(2048)\n"
        "batches = iter(tokbale.torch.Loader(rows, 1, shuffle=False))\n"
        "next(batches), next(batches), input()"
    )
    command = [sys.executable, "-c", code, large_url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_until(lambda: any(it.range.startswith("bytes=2") for it in token_requests(bucket)))
        assert process.communicate(b"\n", timeout=60)[1] == b""
    assert process.returncode == 0


def test_an_order_that_would_download_the_bale_many_times_is_warned_of(large, large_url):
    small, train = tokbale.open(large_url, cache_bytes="4M")["train"], large["train"]
    rows = small.rows(2048)
    for data, options, remedy in [
        (rows, {}, "Shuffle with shuffle_block"),
        (rows, {"shuffle_block": 4, "shuffle_window": 2}, "Shuffle with shuffle_block"),
        (rows, {"shuffle_block": 128, "shuffle_window": 16}, "Lower shuffle_window"),
        (tokbale.mix({"a": rows, "b": train.rows(2048)}, {"a": 1, "b": 1}), {}, "Shuffle with"),
        (small.rows(2048, "best-fit"), IN_WINDOWS, "Choose the stream"),
        (small.shuffled().rows(2048), {"shuffle": False}, "Keep the documents"),
    ]:
        with pytest.warns(TokbaleWarning, match=f"{large_url} will be downloaded many.*{remedy}"):
            Loader(data, 2, **options)
    for data, options in [
        (rows, IN_WINDOWS),
        (rows, {"shuffle": False}),
        (rows, {"shuffle_block": 128, "shuffle_window": 16, "rank": 0, "world_size": 8}),
        (tokbale.mix({"a": rows, "b": train.rows(2048)}, {"a": 1, "b": 1}, **IN_WINDOWS), {}),
        (small[:5000].rows(2048), {}),
        (tokbale.open(large_url)["train"].rows(2048), {}),
    ]:
        served(data, 1, 2, **options)


WAITING_AT_EXIT = """
import sys, threading, time, numpy as np, tokbale
from tokbale.data.servable import servable_of
from tokbale.storage.remote.read_ahead import ReadAhead, StepRows
from tokbale.steering.locality import remote_folders

class SlowToEnd:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

rows, sys.slow = tokbale.open(sys.argv[1])["train"].rows(2048), SlowToEnd()
step = StepRows(servable_of(rows).view, np.arange(4))
ReadAhead(iter([step]), list(remote_folders(servable_of(rows))))
threading.Thread(target=rows.to_numpy, args=[[len(rows) - 1]], daemon=True).start()
input()
"""


def test_a_process_ends_while_its_threads_wait_inside_the_extension(large_url, bucket):
    bucket.proxy.fault = lambda request: "stall" if request.path.endswith(".hashes") else None
    command = [sys.executable, "-c", WAITING_AT_EXIT, large_url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_until(lambda: sum(it.path.endswith(".hashes") for it in bucket.proxy.log) >= 2)
        assert process.communicate(b"\n", timeout=60)[1] == b""
    assert process.returncode == 0
