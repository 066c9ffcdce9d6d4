"""Sources that are read as they were named, with a warning."""

import glob
import gzip
import os

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import jsonl, pack, packed_texts, texts_of, write, write_jsonl
from tokbale import TokbaleWarning


def test_text_files_beside_records():
    write_jsonl("repo/data/a.jsonl", ["one"])
    write_jsonl("repo/data/part-00000", ["two"])
    for name in ("Makefile", "urls.txt", "SHA256SUMS", "README.md"):
        write(f"repo/{name}", name)
    with pytest.warns(TokbaleWarning, match=r"2 text files .*: repo/Makefile, repo/urls\.txt\. "):
        assert packed_texts("repo") == ["Makefile", "one", "two", "urls.txt"]
    assert packed_texts(["repo/data", "repo/*.txt"]) == ["one", "two", "urls.txt"]
    assert len(packed_texts("repo", format="text")) == 4


@pytest.mark.parametrize("again", ["data/a.jsonl", "./data", "data/a*", "soft.jsonl", "hard.jsonl"])
def test_a_file_given_twice(again):
    write_jsonl("data/a.jsonl", ["one"])
    os.symlink("data/a.jsonl", "soft.jsonl")
    os.link("data/a.jsonl", "hard.jsonl")
    with pytest.warns(TokbaleWarning, match=r"1 file will be read more than once: .*a\.jsonl"):
        assert packed_texts(["data", again]) == ["one", "one"]
    assert packed_texts(["data", again], dedup=True) == ["one"]


def test_equal_files_are_not_one_file():
    for name in "ab":
        os.utime(write(f"data/{name}.txt", "same"), (0, 0))
    assert packed_texts("data") == ["same", "same"]


def test_a_holdout_may_lie_among_the_main_sources_but_not_be_held_out_twice():
    write_jsonl("data/a.jsonl", ["one"])
    held = write_jsonl("data/b.jsonl", ["two"])
    bale = pack("data", holdout={"validation": held})
    assert (texts_of(bale["train"]), texts_of(bale["validation"])) == (["one"], ["two"])
    with pytest.warns(TokbaleWarning) as warnings:
        pack("data", holdout={"validation": held, "test": "data/b*"})
    assert "more than once: data/b.jsonl" in str(warnings[0].message)


def test_a_file_beside_its_own_archive():
    write_jsonl("data/a.jsonl", ["one"])
    write("data/a.jsonl.gz", gzip.compress(jsonl(["one"]).encode()))
    write("data/b.jsonl.gz", gzip.compress(jsonl(["two"]).encode()))
    for sources in ("data", ["./data/*.jsonl", "data/*.gz"]):
        with pytest.warns(TokbaleWarning, match=r"1 file .*data/a\.jsonl and data/a\.jsonl\.gz\."):
            assert packed_texts(sources) == ["one", "one", "two"]
    assert packed_texts("data/*.gz") == ["one", "two"]


def test_a_shells_glob_over_a_table():
    write("table/_delta_log/00000000000000000000.json", "{}")
    for name in "abc":
        pq.write_table(pa.table({"text": [name]}), f"table/{name}.parquet")
    files = sorted(glob.glob("table/*.parquet"))
    with pytest.warns(TokbaleWarning, match="table is a Delta table"):
        assert packed_texts(files) == ["a", "b", "c"]
    assert packed_texts(files[1:]) == ["b", "c"]


def test_a_shells_glob_over_leftovers():
    write("out/part-00000", "done")
    write("out/_SUCCESS", "")
    assert packed_texts(glob.glob("out/*")) == ["done"]
    write("out/_temporary/0/part-00001", "half done")
    with pytest.warns(TokbaleWarning, match=r"out/_temporary \(a leftover of a job"):
        assert packed_texts(sorted(glob.glob("out/*"))) == ["half done", "done"]


def test_a_shells_glob_with_one_file_in_each_folder():
    write("table/_delta_log/00000000000000000000.json", "{}")
    parts = [write(f"table/lang={name}/a.parquet", "") for name in ("de", "en")]
    for part in parts:
        pq.write_table(pa.table({"text": ["a"]}), part)
    with pytest.warns(TokbaleWarning, match="table is a Delta table"):
        packed_texts(parts)
    parts = [write("out/part-0", "done"), write("out/_temporary/0/part-1", "half done")]
    with pytest.warns(TokbaleWarning, match=r"out/_temporary \(a leftover"):
        packed_texts(parts)


def test_a_shells_glob_over_a_saved_data_set_that_was_saved_again():
    for shards in (3, 1):
        datasets.Dataset.from_dict({"text": list("abc")}).save_to_disk("saved", num_shards=shards)
    with pytest.warns(TokbaleWarning, match="00000-of-00003.arrow .*does not list"):
        packed_texts(sorted(glob.glob("saved/*.arrow")))
    os.remove("saved/data-00000-of-00001.arrow")
    with pytest.warns(TokbaleWarning, match="lacks data-00000-of-00001.arrow"):
        assert packed_texts("saved/data-0000[01]*") == ["a", "b"]
