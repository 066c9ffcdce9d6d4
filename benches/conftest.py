"""Each benchmark times tokbale and a peer in turn, and reports the ratio. None asserts a time."""

import os
import statistics
import tempfile
import time
from pathlib import Path

import corpora
import pytest
import tokbale
from vocabularies import GPT2, tokenizer_file

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", LITDATA_DISABLE_VERSION_CHECK="1")

FIGURES = []


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures")
    for line in FIGURES:
        terminalreporter.write_line(line)


@pytest.fixture(scope="session")
def report():
    return FIGURES.append


@pytest.fixture(scope="session")
def folder():
    """Beside the corpora, since the system's temporary folder may be in memory."""
    corpora.FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=corpora.FOLDER) as name:
        os.environ["TOKBALE_CACHE"] = f"{name}/cache"
        yield Path(name)


@pytest.fixture(scope="session")
def gpt2():
    return tokenizer_file(GPT2)


@pytest.fixture(scope="session")
def bale(folder, gpt2):
    return tokbale.pack(corpora.all_corpora(), folder / "bale", tokenizer=gpt2, quiet=True)


@pytest.fixture
def versus(benchmark, report):
    """Times `ours` and each peer in turn, `calls` calls a round, after one round to warm up."""

    def compare(job, ours, peers, rounds=15, calls=1, setup=lambda: None):
        def seconds(function):
            setup()
            started = time.perf_counter()
            for _ in range(calls):
                function()
            return (time.perf_counter() - started) / calls

        times = [
            [seconds(function) for function in (ours, *peers.values())] for _ in range(rounds + 1)
        ][1:]
        if not benchmark.stats:
            benchmark.pedantic(ours, setup=setup, rounds=min(rounds * calls, 200))
        for number, peer in enumerate(peers, 1):
            ratio = statistics.median(round[number] / round[0] for round in times)
            ms = [
                statistics.median(round[column] for round in times) * 1000 for column in (0, number)
            ]
            benchmark.extra_info[peer] = ratio
            report(f"{job}: {ratio:.2f} times as fast as {peer} ({ms[0]:.4g} and {ms[1]:.4g} ms)")

    return compare
