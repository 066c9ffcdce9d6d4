"""Finding the files of folders and globs, and taking standard input and Python objects."""

import gzip
import os
import sqlite3
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
import tokbale
from support import (
    LINES,
    RECORDS,
    TEXTS,
    pack,
    pack_command,
    packed_texts,
    run,
    texts_of,
    write,
)
from tokbale import DataError, Texts


def test_folders_and_globs_are_sorted_and_pass_over_metadata(capsys):
    for name in (
        "b.txt",
        "a/z.txt",
        "a.txt",
        "B.txt",
        ".hidden",
        ".git/config",
        "README.md",
        "dataset_info.json",
    ):
        write(f"data/{name}", name)
    os.symlink("..", "data/a/loop")
    assert packed_texts("data", out="data/bale", quiet=False) == [
        "B.txt",
        "a.txt",
        "a/z.txt",
        "b.txt",
    ]
    assert "passing over 4 hidden or metadata files" in capsys.readouterr().err
    pack("data", "data/bale", quiet=False)
    assert "up to date" in capsys.readouterr().err
    os.remove("data/a/loop")
    assert packed_texts(["data/b.txt", "data/a*.txt", "data/a/**/z.txt"]) == [
        "b.txt",
        "a.txt",
        "a/z.txt",
    ]


def test_many_small_files_share_a_shard():
    for number in range(3000):
        write(f"data/{number:04}.txt", f"file {number}")
    bale = pack("data")
    assert (len(list(bale.path.glob("*.bin"))), bale["train"].origin(2999)) == (
        1,
        ("data/2999.txt", 1),
    )


def test_a_file_name_that_is_not_utf8():
    write(os.fsdecode(b"data/caf\xe9.txt"), "text")
    assert pack("data")["train"].origin(0) == ("data/caf\\udce9.txt", 1)


@pytest.mark.parametrize("source", ["missing.jsonl", "missing/*.jsonl"])
def test_a_missing_source(source):
    with pytest.raises(DataError, match="missing"):
        pack([write("a.txt", "a"), source], "out")
    assert not Path("out").exists()


def test_standard_input():
    with write("data", gzip.compress(LINES.encode())).open("rb") as file:
        run(pack_command("-", "-o", "bale"), stdin=file)
    documents = tokbale.open("bale")["train"]
    assert (texts_of(documents), documents.origin(1)) == (TEXTS, ("<stdin>", 2))


def test_python_objects():
    data = datasets.Dataset.from_list(RECORDS)
    assert (
        packed_texts(Texts(TEXTS))
        == packed_texts(Texts({**record, "image": object()} for record in RECORDS))
        == TEXTS
    )
    assert packed_texts(data) == packed_texts(data.to_iterable_dataset()) == TEXTS
    assert packed_texts(data.select([2, 0])) == [TEXTS[2], TEXTS[0]]
    assert (
        packed_texts(
            data.with_transform(lambda rows: {"text": [text.upper() for text in rows["text"]]})
        )[3]
        == "BACK\\SLASH"
    )
    with pytest.raises(ValueError, match="Choose one split"):
        pack(datasets.DatasetDict(train=data))
    with pytest.raises(DataError, match=r"<texts>, line 2: .*lone surrogate"):
        pack(Texts(["fine", "\ud800"]))


def test_users_code_runs_on_the_calling_thread_and_its_errors_come_back():
    database = sqlite3.connect(":memory:")
    rows = (row[0] for row in database.execute("values ('a'), ('b'), ('c')"))

    def shout(text):
        return database.execute("select nullif(upper(?), 'B')", [text]).fetchone()[0]

    bale = pack(Texts(rows), transform=shout)
    assert (texts_of(bale["train"]), bale.info()["dropped"]) == (["A", "C"], {"transform": 1})
    with pytest.raises(ZeroDivisionError):
        pack(Texts(str(1 / number) for number in (1, 0)))
    with pytest.raises(DataError, match="transform must return"):
        pack(Texts(["a"]), transform=len)


def test_records_are_not_taken_for_text_or_metadata():
    write("data/license.jsonl", LINES)
    write("data/part-00000", LINES)
    assert packed_texts("data", lines=True) == TEXTS * 2
    with pytest.raises(DataError, match="line 1: it is bytes"):
        pack(Texts([b"abc"]))
    with pytest.raises(ValueError, match="not DataFrame"):
        Texts(pa.table({"text": TEXTS}).to_pandas())
