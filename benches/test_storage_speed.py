"""Reading from S3 and packing to it: SeaweedFS on loopback, with 30 ms added to each request.

It needs `weed` on PATH or in TOKBALE_TEST_WEED, and 20 GB of disk. TOKBALE_BENCH_SCALE=0.0625
makes it a smoke run. Every job has a new process and an empty cache.

tokbale's batches have labels and positions and are checked against hashes. The peers' have ids
alone and are not checked, which only helps them.
"""

import os
import shutil
import statistics
import sys

import corpora
import pytest
from buckets import seaweed_server
from proxy import Proxy
from storage import data
from storage.stopwatch import BATCH_SIZE, TOKEN_BYTES
from storage.store import JobFailed, Store

DELAY = 0.03
ROUNDS = 3
RANKS = 4
WORKERS = (0, 2)
BLOCK_ROWS = 256
WIDE_WINDOW = data.scaled(512)
# Half of a cache that holds a quarter of the bale.
NARROW_WINDOW = 128
ROOMY_CACHE = 100 * 10**9
LONGEST_WARM_UP_SECONDS = 8
LONGEST_STRETCH_SECONDS = 20

SCRIPTS = {
    "tokbale": "storage/reading_job.py",
    "litdata": "peers/stream_with_litdata.py",
    "mosaic": "peers/stream_with_mosaic.py",
}
PEERS = ["litdata", "mosaic"]
PEER_TRIES = 3
DEFAULT_READING = {
    "cache_bytes": ROOMY_CACHE,
    "block_rows": BLOCK_ROWS,
    "window": WIDE_WINDOW,
    "workers": 0,
    "rank": 0,
    "ranks": 1,
    "warm_up": 0,
    "warm_up_seconds": None,
    "batches": None,
    "seconds": None,
}

# The first run also builds the data and an environment.
pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def store(folder):
    weed = os.environ.get("TOKBALE_TEST_WEED") or shutil.which("weed")
    if not weed:
        pytest.skip("SeaweedFS's weed is not on PATH or in TOKBALE_TEST_WEED")
    with seaweed_server(weed) as server, Proxy(server.url, DELAY) as proxy:
        yield Store(server, proxy, folder)


def whole_for(contender):
    return data.whole() if contender == "tokbale" else data.whole_for(contender)


@pytest.fixture(scope="module")
def read(store, report):
    """Runs a reading job, by default over a whole epoch."""

    def run(contender, folders, **changes):
        urls = [store.holding(folder) for folder in folders]
        options = DEFAULT_READING | changes
        python, script = data.python_of(contender), SCRIPTS[contender]
        if contender not in PEERS:
            return store.run(python, script, urls=urls, **options)
        # litdata can trip over a chunk that it has just evicted, above all with workers.
        for _ in range(PEER_TRIES):
            try:
                return store.run(python, script, urls=urls, **options)
            except JobFailed as failure:
                report(f"{contender} with {options['workers']} workers failed: {failure.reason}")
        pytest.skip(f"{contender} failed {PEER_TRIES} times")

    return run


def middle(runs):
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def costs(run):
    return (
        f"{run.seconds:.2f} s, {run.cpu_seconds:.2f} s of CPU, "
        f"{run.bytes_down / 1e6:.1f} MB down, {run.requests} requests"
    )


@pytest.mark.parametrize("contender", SCRIPTS)
def test_first_batch(read, report, contender):
    folders = [whole_for(contender)]
    if contender == "tokbale":
        folders.append(data.many_shards())
    for folder in folders:
        shards = len([*folder.glob("*.bin"), *folder.glob("*.mds")])
        # Workers only add their start-up, so the peers too are quickest without any.
        runs = [read(contender, [folder], batches=1) for _ in range(ROUNDS)]
        report(
            f"open to the first batch, {contender}, {data.size_of(folder) / 1e6:.0f} MB "
            f"in {shards} shards: {costs(middle(runs))}"
        )


@pytest.fixture(scope="module")
def best_rates(report):
    """Each contender's better rate. They are compared once all that were selected have run."""
    rates = {}
    yield rates
    peers = [peer for peer in PEERS if peer in rates]
    if peers and "tokbale" in rates:
        better = max(peers, key=rates.get)
        report(f"steady state: {rates['tokbale'] / rates[better]:.2f} times as fast as {better}")


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("contender", SCRIPTS)
def test_steady_state(read, report, best_rates, contender, workers):
    # The bale is four windows. The first goes untimed, and the last is left unread so that there
    # is always more to fetch ahead.
    batches_in_a_window = WIDE_WINDOW * BLOCK_ROWS // BATCH_SIZE
    # With room for everything, litdata would download it all during the warm-up. mosaic streaming
    # would not, and with less room it downloads shards again and again.
    cache_bytes = ROOMY_CACHE if contender == "mosaic" else data.size_of(data.whole()) // 2
    run = read(
        contender,
        [whole_for(contender)],
        workers=workers,
        cache_bytes=cache_bytes,
        warm_up=batches_in_a_window,
        warm_up_seconds=LONGEST_WARM_UP_SECONDS,
        batches=2 * batches_in_a_window,
        seconds=LONGEST_STRETCH_SECONDS,
    )
    rate = run.tokens / run.seconds
    best_rates[contender] = max(rate, best_rates.get(contender, 0))
    report(
        f"steady state, {contender}, {workers} workers: {rate / 1e6:.1f} million tokens a second "
        f"over {run.tokens * TOKEN_BYTES / 1e6:.0f} MB of them ({costs(run)}), "
        f"and {run.rate_from_open / 1e6:.1f} million from open"
    )


def quarter_cache(folders):
    return {
        "cache_bytes": sum(map(data.size_of, folders)) // 4,
        "window": NARROW_WINDOW,
        # A smoke run shrinks the blocks, since the ranks' global batch must divide the window.
        "block_rows": data.scaled(BLOCK_ROWS),
    }


@pytest.mark.parametrize("contender", SCRIPTS)
def test_epoch_bytes(read, report, contender):
    if contender == "mosaic" and not os.environ.get("TOKBALE_BENCH_SLOW"):
        pytest.skip("its epoch takes minutes: set TOKBALE_BENCH_SLOW=1")
    folder = whole_for(contender)
    run = read(contender, [folder], **quarter_cache([folder]))
    assert run.sum_of_ids == data.sum_of_ids(data.whole())
    report(
        f"an epoch with a quarter in the cache, {contender}: "
        f"{run.bytes_down / data.size_of(folder):.3f} times its size ({costs(run)})"
    )


@pytest.mark.parametrize(
    ("weights", "ranks"),
    [([1], RANKS), ([0.5, 0.5], RANKS), ([0.7, 0.3], 1), ([0.7, 0.3], RANKS)],
    ids=["single", "even mixture", "uneven mixture alone", "uneven mixture"],
)
def test_share_bytes(read, report, weights, ranks):
    """The ranks run in turn, since with caches of their own they share nothing."""
    folders = [data.whole()] if len(weights) == 1 else [data.half(0), data.half(1)]
    share = data.size_of(folders[0]) / weights[0] / ranks
    for rank in range(ranks):
        place = {"rank": rank, "ranks": ranks}
        run = read("tokbale", folders, weights=weights, **place, **quarter_cache(folders))
        assert run.tokens * TOKEN_BYTES == pytest.approx(share, rel=0.05)
        report(
            f"an epoch with a quarter in the cache, weights {weights}, rank {rank} of {ranks}: "
            f"{run.bytes_down / share:.3f} times its share ({costs(run)})"
        )


def test_packing(store, report, gpt2):
    sources = corpora.all_corpora() if data.SCALE >= 1 else [corpora.corpus("multilingual")]

    def pack(name, straight):
        return store.run(
            sys.executable,
            "storage/packing_job.py",
            sources=[str(path) for path in sources],
            tokenizer=str(gpt2),
            url=store.url(name),
            straight=straight,
        )

    pack("warm-up", straight=False)
    straight, staged = [], []
    for number in range(ROUNDS):
        straight.append(pack(f"straight-{number}", straight=True))
        staged.append(pack(f"staged-{number}", straight=False))
    for way, runs in {"straight to S3": straight, "locally, then uploading": staged}.items():
        run = middle(runs)
        report(f"packing {way}: {costs(run)}, {run.bytes_up / 1e6:.0f} MB up")
    ratios = [ours.seconds / other.seconds for ours, other in zip(straight, staged, strict=True)]
    report(f"packing to S3 takes {statistics.median(ratios):.2f} times a local pack and an upload")
