"""Memory follows the record, and running out of it is an error with the record's place."""

import os
import shutil
import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import feather, parquet
from support import TOKENIZER, jsonl, real_texts, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

CAPPED = """
import re, resource, sys
import pyarrow.compute, pyarrow.parquet, tokbale.cli, tokbale.packing.api
in_use = int(re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_AS, (in_use + (int(sys.argv[1]) << 20),) * 2)
sys.exit(tokbale.cli.main(sys.argv[2:]))
"""
OUT_OF_MEMORY = "there is not enough memory for this record"


def capped(megabytes, *arguments, tokenizer=TOKENIZER):
    """The exit status and messages of a pack with that much more than its imports take."""
    options = ["-o", "bale", "--overwrite", "--threads=2", f"--tokenizer={tokenizer}"]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, str(megabytes), "pack", *map(str, arguments), *options],
        capture_output=True,
        text=True,
        # These allocators would set aside address space that they never use.
        env={**os.environ, "MALLOC_ARENA_MAX": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"},
    )
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


def test_a_row_of_delimiters_takes_no_more_than_its_bytes():
    source = write("a.csv", "text,id\nfine,1\n" + "," * 100_000_000 + "x\n")
    status, messages = capped(400, source)
    assert status == 1
    assert "a.csv, line 3: the header has 2 cells, but this row has 100000001" in messages
    # Skipping for want of memory would give other bytes on another machine.
    status, messages = capped(180, source, "--on-error=skip")
    assert status == 1
    assert f"a.csv, line 3: {OUT_OF_MEMORY}" in messages


@pytest.mark.parametrize("name", ["a.parquet", "nested.parquet", "a.arrow"])
def test_a_dictionary_is_not_spelt_out_for_all_its_rows(name):
    texts = pa.DictionaryArray.from_arrays([0] * 4095 + [1], ["word " * 64_000, None])
    if name == "a.arrow":
        feather.write_feather(pa.table({"text": texts, "n": range(4096)}), name)
    else:
        texts = pa.DictionaryArray.from_arrays([0] * 4095 + [None], texts.dictionary[:1])
        column = pa.StructArray.from_arrays([texts], ["body"]) if "nested" in name else texts
        table = pa.table({"text": column, "n": range(4096)})
        parquet.write_table(table, name, compression="zstd", store_schema=False)
    field = "text.body" if "nested" in name else "text"
    status, messages = capped(300, name, "--where=n>4092", f"--field={field}")
    assert status == 0, messages
    assert "dropped 1 blank, 4,093 where" in messages


def test_tiny_records_after_a_long_one_are_not_all_held_at_once():
    source = write("a.txt", " " * 17_000_000 + "\n" * 15_000_000 + "last")
    status, messages = capped(700, source, "--lines")
    assert status == 0, messages
    assert "dropped 15,000,000 blank" in messages


GIANTS = {
    "prose": lambda: " ".join(real_texts(3000)) * 10,
    "one word": lambda: "a" * 6_000_000,
    "tiny words": lambda: "é." * 3_000_000,
}


@pytest.mark.parametrize("tokenizer", [TOKENIZER, "google-t5/t5-small"], ids=["bpe", "unigram"])
@pytest.mark.parametrize("giant", GIANTS)
def test_a_giant_record_is_packed_or_named_under_any_cap(giant, tokenizer):
    source = write("a.jsonl", jsonl(["small", GIANTS[giant]()]))
    for megabytes in (190, 220, 260, 320, 400, 550, 1000):
        status, messages = capped(megabytes, source, "--dedup", tokenizer=tokenizer)
        if status == 0:
            return
        assert (status, f"a.jsonl, line 2: {OUT_OF_MEMORY}" in messages) == (1, True), messages
    pytest.fail("it was never packed")


def test_a_giant_record_is_named_just_below_the_least_cap_that_packs_it():
    """There it can be encoded, and what runs out is the memory to write it with."""
    source = write("a.jsonl", jsonl(["small", GIANTS["prose"]()]))
    too_little, enough = lowest, highest = 140, 396
    while enough - too_little > 1:
        megabytes = (too_little + enough) // 2
        status, messages = capped(megabytes, source, "--dedup")
        if status == 0:
            enough = megabytes
            shutil.rmtree("bale")
        else:
            too_little = megabytes
            assert (status, f"a.jsonl, line 2: {OUT_OF_MEMORY}" in messages) == (1, True), messages
    assert lowest < too_little < enough < highest, "the least cap is outside the search"
