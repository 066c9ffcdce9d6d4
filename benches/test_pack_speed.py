"""What options, formats, threads and size cost the whole `pack` process."""

import csv
import gzip
import json
import shlex
import sys

import corpora
import pyarrow as pa
import pytest
import zstandard
from processes import pack_command, race, ratio, remove, run, tokbale_command
from pyarrow import parquet

ROUNDS = 9


def write_as(format, source, folder, copies=1):
    """The corpus at `source` in another format, `copies` times over in one file."""
    path, texts = folder / f"{source.stem}.{format}", list(corpora.texts_of(source))
    if format == "parquet":
        table = pa.table({"text": texts})
        with parquet.ParquetWriter(path, table.schema) as writer:
            for _ in range(copies):
                writer.write_table(table, row_group_size=5000)
    elif format == "csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([text] for text in ["text", *texts * copies])
    elif format == "json":
        with path.open("w") as file:
            json.dump(texts * copies, file)
    else:
        convert = {
            "jsonl": bytes,
            "jsonl.zst": zstandard.compress,
            "jsonl.gz": lambda data: gzip.compress(data, 6),
            "txt": lambda _: "".join(text + "<|next|>" for text in texts).encode(),
        }
        with path.open("wb") as file:
            file.writelines([convert[format](source.read_bytes())] * copies)
    return path


def test_selection_and_formats(folder, gpt2, report):
    out, plain = folder / "out", corpora.all_corpora()
    formats = ["jsonl.zst", "jsonl.gz", "parquet"]
    commands = {
        "plain": pack_command(plain, out, gpt2),
        "--dedup --split": pack_command(plain, out, gpt2, "--dedup", "--split=validation=0.01"),
        **{
            name: pack_command([write_as(name, path, folder) for path in plain], out, gpt2)
            for name in formats
        },
    }
    found = race(commands, out, ROUNDS)
    assert {found[name].sha256 for name in formats} == {found["plain"].sha256}
    for name in list(found)[1:]:
        report(
            f"pack with {name}: {ratio(found[name], found['plain']):.2f} times plain JSONL's time"
        )


def quoted(command):
    return shlex.join(map(str, command))


def test_threads(folder, gpt2, report):
    out, tiny = folder / "out", folder / "tiny.txt"
    tiny.write_text("A few words.")
    commands = {
        threads: pack_command(corpora.all_corpora(), out, gpt2, f"--threads={threads}")
        for threads in (1, 2)
    }
    # Two processes share nothing, so they show how much the machine's two cores can give.
    apart = [pack_command(corpora.all_corpora(), out / name, gpt2, "--threads=1") for name in "ab"]
    commands["apart"] = ["/bin/sh", "-c", "{} & {} && wait $!".format(*map(quoted, apart))]
    found = race({**commands, "start-up": pack_command([tiny], out, gpt2)}, out, 2 * ROUNDS)
    assert found[1].sha256 == found[2].sha256
    start_up = found["start-up"].median
    one, two = (
        found[threads]._replace(seconds=[time - start_up for time in found[threads].seconds])
        for threads in (1, 2)
    )
    report(
        f"two threads against one, {start_up:.2f} s of start-up aside: {ratio(one, two):.2f} times"
    )
    report(
        f"one thread takes {one.median:.2f} s; the second adds {two.peak_mb - one.peak_mb:.0f} MB"
    )
    report(f"two processes against one: {2 * ratio(found[1], found['apart']):.2f} times")


def test_the_python_fallback(folder, gpt2, report):
    """One `single_word` added token, which the text never has, forces it."""
    content, out, slow = json.loads(gpt2.read_bytes()), folder / "out", folder / "slow.json"
    [end] = content["added_tokens"]
    word = {**end, "id": end["id"] + 1, "content": "<|word|>", "special": False}
    slow.write_text(json.dumps({**content, "added_tokens": [end, {**word, "single_word": True}]}))
    paths, options = [corpora.corpus("code")], ["--eos", end["content"]]
    found = race({file: pack_command(paths, out, file, *options) for file in (gpt2, slow)}, out, 1)
    assert found[slow].sha256 == found[gpt2].sha256
    report(f"pack through Python tokenizers: {ratio(found[slow], found[gpt2]):.0f} times the time")


def test_start_up(folder, report):
    commands = {name: [sys.executable, "-c", name] for name in ("import numpy", "import tokbale")}
    found = race({**commands, "tokbale --help": tokbale_command("--help")}, folder / "out", 15)
    report(", ".join(f"{name}: {measure.median * 1000:.0f} ms" for name, measure in found.items()))


def peak_mb(path, folder, gpt2, *options):
    remove(folder / "out")
    _, peak = run(pack_command([path], folder / "out", gpt2, "--threads=2", *options))
    path.unlink()
    return f"{peak:.0f} MB"


@pytest.mark.parametrize(
    "format", ["jsonl", "jsonl.zst", "jsonl.gz", "json", "csv", "txt", "parquet"]
)
def test_memory_at_ten_times_the_input(folder, gpt2, report, format):
    source, options = corpora.corpus("code"), ["--separator=<|next|>"] * (format == "txt")
    peaks = [
        peak_mb(write_as(format, source, folder, copies), folder, gpt2, *options)
        for copies in (1, 10)
    ]
    report(f"peak memory on {format}: {peaks[0]}, and {peaks[1]} at ten times the input")


def test_memory_of_a_giant_document(folder, gpt2, report):
    path = write_as("txt", corpora.corpus("prose"), folder)
    size = path.stat().st_size
    report(f"peak memory on one document of {size / 1e6:.0f} MB: {peak_mb(path, folder, gpt2)}")
