"""Appending, merging and importing."""

import os
import shutil
import statistics
import time
from itertools import islice
from pathlib import Path

import corpora
import pytest
import tokbale
from processes import race, remove, tokbale_command


def seconds(function):
    os.sync()
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def head(path, share, out):
    """The first lines of a corpus, changed so that dedup finds them new."""
    lines = path.read_bytes().splitlines(keepends=True)
    chosen = islice(lines, max(int(len(lines) * share), 1))
    out.write_bytes(b"".join(line.replace(b'"text": "', b'"text": "new ') for line in chosen))
    return out


@pytest.mark.parametrize("dedup", [False, True])
@pytest.mark.parametrize("size", ["usual", "short"])
def test_append(folder, gpt2, report, size, dedup):
    """The start-up is the time of a pack of one document, which loads the tokenizer."""
    old = corpora.all_corpora() if size == "usual" else [corpora.short_documents()]
    new = [head(path, 0.01, folder / f"new-{path.name}") for path in old]
    one, out = head(old[0], 0, folder / "one.jsonl"), folder / "out"
    options, rounds = {"tokenizer": gpt2, "dedup": dedup, "quiet": True}, []
    for _ in range(9):
        remove(out)
        start_up = seconds(lambda: tokbale.pack(one, out, **options))
        remove(out)
        whole = seconds(lambda: tokbale.pack(old, out, **options))
        added = seconds(lambda: tokbale.pack([*old, *new], out, append=True, quiet=True))
        rounds.append(((added - start_up) / (whole - start_up), added, whole, start_up))
    share, added, whole, start_up = map(statistics.median, zip(*rounds, strict=True))
    report(
        f"appending 1% of {size} documents, dedup={dedup}: {share:.1%} of the pack's time "
        f"({added:.3f} and {whole:.3f} s, each with a start-up of {start_up:.3f} s)"
    )


def bytes_read_from_disk():
    return int(Path("/proc/self/io").read_text().partition("\nread_bytes:")[2].split()[0])


def test_merge(bale, folder, report):
    """The shards are dropped from the page cache first, so any reading of them shows."""
    shards = list(bale.path.glob("train-*"))
    tokbale.merge([bale, bale], folder / "warm", quiet=True)
    for path in shards:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = bytes_read_from_disk()
    taken = seconds(lambda: tokbale.merge([bale, bale], folder / "merged", quiet=True))
    merging = bytes_read_from_disk() - before
    bale.verify()
    report(
        f"merging {sum(path.stat().st_size for path in shards) / 1e6:.0f} MB with itself: "
        f"{taken * 1000:.0f} ms and {merging / 1e6:.2f} MB read from disk, where verify then reads "
        f"{(bytes_read_from_disk() - before - merging) / 1e6:.0f} MB"
    )


@pytest.fixture(scope="module")
def large(bale, folder):
    return tokbale.merge([bale] * 4, folder / "large", quiet=True)


@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
@pytest.mark.parametrize("format", ["megatron", "datatrove", "llmc", "bin", "npy"])
def test_import(large, folder, gpt2, versus, format):
    exported, out = folder / "exported", folder / "out"
    remove(exported)
    large.export(exported, format, **({"seq_len": 2048} if format == "npy" else {}))

    def copy():
        for path in shutil.copytree(exported, out).iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())

    def clear():
        remove(out)
        os.sync()

    versus(
        f"import of {large['train'].tokens * 2 / 1e6:.0f} MB as {format}",
        lambda: tokbale.import_tokens(exported, out, tokenizer=gpt2, quiet=True),
        {"copying and syncing": copy},
        rounds=5,
        setup=clear,
    )


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_import_of_records(bale, folder, gpt2, report, format):
    dataset, path = bale["train"].rows(2048).to_datasets(["input_ids"]), folder / f"ids.{format}"
    (dataset.to_json if format == "jsonl" else dataset.to_parquet)(path)
    out, options = folder / "out", [f"--tokenizer={gpt2}", "--eos=none"]
    [found] = race({"": tokbale_command("import", path, "-o", out, *options)}, out, 3).values()
    report(
        f"import of {path.stat().st_size / 1e6:.0f} MB of {format}: "
        f"{len(dataset) * 2048 / found.median / 1e6:.0f} million tokens a second, "
        f"in {found.peak_mb:.0f} MB"
    )


@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
@pytest.mark.parametrize("format", ["megatron", "bin"])
def test_memory_of_import(bale, folder, gpt2, report, format):
    exported, out = folder / "exported", folder / "out"
    for times in (1, 10):
        merged = tokbale.merge([bale] * times, folder / "times", overwrite=True, quiet=True)
        remove(exported)
        merged.export(exported, format)
        command = tokbale_command("import", exported, "-o", out, "--tokenizer", gpt2)
        [found] = race({"": command}, out, rounds=1).values()
        size = merged["train"].tokens * 2 / 1e6
        report(f"import of {size:.0f} MB as {format}: a peak of {found.peak_mb:.0f} MB")
    remove(exported)
