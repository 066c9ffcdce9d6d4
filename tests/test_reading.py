"""Corpora as people have them give the clean file's documents, or an error with its place."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import tarfile
from pathlib import Path

import pyarrow as pa
import pytest
import tokbale
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import feather, parquet
from support import (
    LINES,
    RECORDS,
    ROOT,
    TEXTS,
    jsonl,
    pack,
    packed_texts,
    real_texts,
    texts_of,
    write,
    write_jsonl,
)
from tokbale import DataError, Texts, TokbaleWarning

COMPRESSORS = {
    "gz": gzip.compress,
    "zst": zstandard.compress,
    "xz": lzma.compress,
    "bz2": bz2.compress,
}


def as_csv(records=RECORDS, **options):
    out = io.StringIO()
    csv.writer(out, **options).writerows([records[0], *(record.values() for record in records)])
    return out.getvalue()


def as_table(write_table, type=None, **options):
    out = io.BytesIO()
    write_table(pa.table({"id": range(len(TEXTS)), "Text": pa.array(TEXTS, type)}), out, **options)
    return out.getvalue()


def write_stream(table, out):
    with pa.ipc.new_stream(out, table.schema) as writer:
        writer.write_table(table, max_chunksize=3)


def in_two_members(compress, data=None):
    data = data or LINES.encode()
    return compress(data[:50]) + compress(data[50:])


ORDINARY = {
    "plain.jsonl": LINES,
    "escaped.jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "bom.jsonl": "\ufeff" + LINES,
    "joined boms.jsonl": "".join("\ufeff" + jsonl([record]) for record in RECORDS),
    "utf-16.jsonl": LINES.encode("utf-16"),
    "utf-16-be.jsonl": ("\ufeff" + LINES).encode("utf-16-be"),
    "crlf.jsonl": LINES.replace("\n", "\r\n"),
    "cr.jsonl": LINES.replace("\n", "\r"),
    "blank lines.jsonl": "\n" + LINES.replace("\n", "\n \t\n"),
    "no last newline.JSONL": LINES[:-1],
    "nan.jsonl": jsonl(
        {**record, "score": float("nan"), "top": float("-inf")} for record in RECORDS
    ),
    "letter case.jsonl": LINES.replace('"text"', '"TEXT"'),
    "lines.json": LINES,
    "lines.txt": LINES,
    "no extension": LINES,
    "c4.json.gz": gzip.compress(LINES.encode()),
    "compressed.jsonl": gzip.compress(LINES.encode()),
    "not compressed.jsonl.gz": LINES,
    **{f"members.jsonl.{name}": in_two_members(compress) for name, compress in COMPRESSORS.items()},
    "objects.json": json.dumps(RECORDS),
    "strings.json": json.dumps(TEXTS, indent=2).replace("\n", "\r\n"),
    "a list.jsonl": json.dumps(RECORDS, indent=1),
    "pretty objects.json": "".join(json.dumps(record, indent=2) for record in RECORDS),
    "plain.csv": as_csv(),
    "csv without its extension": as_csv(),
    "lines.jsonl.1": LINES,
    "spaced.csv": "id, text\n"
    + "".join(f'0, "{text.replace(chr(34), chr(34) * 2)}"\n' for text in TEXTS),
    "title that lists the columns.csv": "Export: text, id\n" + as_csv(),
    "semicolons.CSV": "\ufeffsep=;\n" + as_csv(delimiter=";"),
    "title.csv": "My texts, all of them\n\n"
    + as_csv(lineterminator="\n").replace("text\n", "Text\n"),
    "plain.tsv.zst": zstandard.compress(as_csv(delimiter="\t").encode("utf-16")),
    "plain.parquet": as_table(parquet.write_table, row_group_size=3),
    "large.parquet": as_table(parquet.write_table, pa.large_string()),
    "dictionary.parquet": as_table(parquet.write_table, pa.dictionary(pa.int8(), pa.string())),
    "binary.parquet": as_table(parquet.write_table, pa.binary()),
    "parquet.bin": as_table(parquet.write_table),
    "view.arrow": as_table(feather.write_feather, pa.string_view()),
    "stream.arrow": as_table(write_stream),
}


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("unit_bytes", [None, 23])
def test_an_ordinary_file_gives_the_clean_texts(name, unit_bytes):
    assert packed_texts(write(name, ORDINARY[name]), unit_bytes=unit_bytes) == TEXTS


def test_one_json_object_and_untouched_json_strings():
    assert packed_texts(write("one.json", json.dumps({"text": "a\r\nb"}, indent=2))) == ["a\r\nb"]


def test_tsv_that_never_quotes():
    assert packed_texts(write("raw.tsv", 'text\tid\n"Go," she said\t1\n"open\t2\nlast\t3\n')) == [
        '"Go," she said',
        '"open',
        "last",
    ]


def test_text_that_only_looks_like_json_is_text():
    for text in (
        "[1] A footnote\n",
        "{braces} first\n",
        '{"a": 1} is an object\n',
        "PAR1 is a gene\n",
    ):
        assert packed_texts(write("notes.txt", text)) == [text]
    assert packed_texts(write("forced.jsonl", LINES), format="text") == [LINES]


def chunks_of(text, most):
    chunks = [""]
    for line in io.StringIO(text):
        if chunks[-1] and len((chunks[-1] + line).encode()) > most:
            chunks.append("")
        chunks[-1] += line
    return chunks


@pytest.mark.filterwarnings("ignore:the separator .* never occurs")
@settings(max_examples=60)
@given(
    st.lists(
        st.sampled_from(["a", "é", " ", "\n", "\r", "\r\n", "<>", "<", "\u2028"]), max_size=30
    ),
    st.integers(3, 9),
)
def test_plain_text_divides_the_same_wherever_blocks_end(parts, size):
    path, clean = (
        write("text.md", "x" + "".join(parts)),
        "x" + "".join(parts).replace("\r\n", "\n").replace("\r", "\n"),
    )
    for options, expected in [
        ({}, [clean]),
        ({"lines": True}, clean.split("\n")),
        ({"separator": "<>"}, clean.split("<>")),
        ({"separator": "\n\n"}, clean.split("\n\n")),
        ({"chunk_bytes": 6}, chunks_of(clean, 6)),
    ]:
        assert packed_texts(path, unit_bytes=size, **options) == [
            text for text in expected if text.strip()
        ]


@pytest.mark.parametrize(
    ("name", "content", "options", "lines"),
    [
        ("a.jsonl", '\r\n"a"\r\n\r\n{"text": null}\n"b"\r"c"', {}, [2, 5, 6]),
        ("a.txt", "a\nb\n<>\nc<>d", {"separator": "<>"}, [1, 4, 4]),
        ("a.csv", 'title\ntext\n"a\nb"\n\nc', {}, [3, 6]),
        ("a.json", '[\n"a", "", "b"]', {}, [1, 3]),
        ("a.parquet", ORDINARY["plain.parquet"], {}, [1, 2, 3, 4]),
    ],
)
@pytest.mark.parametrize("unit_bytes", [None, 5])
def test_origins(name, content, options, lines, unit_bytes):
    documents = pack(str(write(name, content)), unit_bytes=unit_bytes, **options)["train"]
    assert [documents.origin(index) for index in range(len(documents))] == [
        (name, line) for line in lines
    ]


def test_the_first_field_that_is_not_empty_wins_and_dots_reach_in():
    records = [
        {"a": "one", "m": {"b": "no"}},
        {"a": "", "m": {"b": "two"}},
        {"a": None, "m": {"b": "three"}},
        {"a": None, "m": None},
    ]
    parquet.write_table(pa.Table.from_pylist(records), "a.parquet")
    for source in (write_jsonl("a.jsonl", records), "a.parquet", Texts(records)):
        with pytest.warns(TokbaleWarning, match="in 1 record, a later field of --field a,m.b"):
            bale = pack(source, field="a,m.b")
        assert (texts_of(bale["train"]), bale.info()["dropped"]) == (
            ["one", "two", "three"],
            {"blank": 1},
        )


GOOD = b'{"text": "good"}\n'
BAD_LINES = {
    b'{"text": "caf\xe9"}': "invalid UTF-8",
    b'{"text": "a", "note": "caf\xe9"}': "invalid UTF-8",
    b'{"text": "\\ud83d"}': "a lone surrogate",
    b'{"text": "cut': "broken JSON",
    b'{"text": "a"} {"text": "b"}': "more follows",
    b"{'text': 'a'}": "broken JSON",
    b'{"body": "a", "id": 1}': r'no field "text"; the record has \["body", "id"\]',
    b'{"text": 7}': "is a number, not text",
    b'{"text": ["a"]}': "is a list, not text",
    b'{"text": "a", "deep": ' + b"[" * 100_000 + b"}": "nested deeper than the limit",
}


@pytest.mark.parametrize("line", BAD_LINES, ids=range(len(BAD_LINES)))
def test_a_bad_line_stops_the_run_or_is_skipped_and_counted(line):
    path, message = (
        write("bad.jsonl", GOOD * 400 + line + b"\n" + GOOD * 99 + line),
        f"bad.jsonl, line 401: .*{BAD_LINES[line]}",
    )
    for unit_bytes in (None, 2000):
        with pytest.raises(DataError, match=message):
            pack(path, "failed", unit_bytes=unit_bytes, threads=4, overwrite=True)
        with pytest.raises(tokbale.BaleError):
            tokbale.open("failed")
        with pytest.warns(TokbaleWarning, match=message):
            info = pack(path, on_error="skip", unit_bytes=unit_bytes).info()
        assert (info["read"], info["dropped"]) == (501, {"error": 2})


def as_tar():
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    return out.getvalue()


BAD_FILES = {
    **{
        f"cut.jsonl.{name}": (compress(jsonl(real_texts(200)).encode())[:-9], "archive is cut")
        for name, compress in COMPRESSORS.items()
    },
    "cut.parquet": (ORDINARY["plain.parquet"][:-9], "row 1: the file is cut"),
    "pointer.parquet": (
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
        "Git LFS pointer",
    ),
    "page.parquet": ("<html>Not found</html>", "does not start as Parquet"),
    "cut.json": (
        json.dumps(RECORDS, indent=1)[:-3],
        "item 4: broken JSON: it ends early on line 17",
    ),
    "open.json": ('["a", "b"', "list is not closed"),
    "null.json": ('["a", null', "list is not closed"),
    "comma.json": ('["a"\n "b"]', "unexpected .* on line 2"),
    "latin-1.txt": (b"one\ncaf\xe9", "invalid UTF-8 .* line 2"),
    "no mark.txt": ("some text".encode("utf-16-le"), "UTF-16 without"),
    "texts.tar.gz": (as_tar(), "Unpack it first"),
    "quote.csv": ('text,id\nok,1\n"open,2\n"next",3\n', "line 3: a quoted cell is not closed"),
    "cells.csv": ("id,text\n1,a, b\n", "line 2: the header has 2 cells, but this row has 3"),
    "header.csv": ("id,body\n1,a\n", 'no column is named "text".*id,body'),
    "data.csv": ("id,type\n1,text\n2,image\n", 'no column is named "text"'),
    "rows or cell.tsv": (
        'id\ttext\n1\t"Hello\n2\tit is 12"\n',
        "line 2: .*one quoted cell or several rows",
    ),
    "empty.jsonl.gz": ("", "archive is empty"),
    "empty.jsonl": ("", "no documents"),
    "blank.txt": (" \n", "no documents.*1 blank"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_by_name(name):
    content, message = BAD_FILES[name]
    with pytest.raises(DataError, match=f"^{name}.*{message}"):
        pack(write(name, content), "out")
    assert not Path("out").exists()


def test_skipping_keeps_the_whole_records_of_a_cut_archive():
    texts = real_texts(500)
    with pytest.warns(TokbaleWarning, match="skipped 1 bad record"):
        found = packed_texts(
            write("cut.gz", gzip.compress(jsonl(texts).encode())[:20_000]), on_error="skip"
        )
    assert len(found) > 50
    assert found == texts[: len(found)]


def test_a_dictionary_that_goes_on_in_delta_encoding():
    """Other writers fall back so, but pyarrow never does. arrow-rs wrote this file."""
    expected = [f"text number {row}" for row in range(200)]
    assert packed_texts(ROOT / "tests/fixtures/delta-fallback.parquet") == expected


def test_a_table_without_the_field_lists_its_columns():
    with pytest.raises(DataError, match=r'row 1: no field "body"; the record has \["id", "Text"\]'):
        pack(write("a.parquet", ORDINARY["plain.parquet"]), field="body")
    with pytest.raises(DataError, match="is a number"):
        pack("a.parquet", field="id")


def test_a_document_over_the_limit_is_refused_even_when_skipping():
    os.truncate(write("huge.txt", "x" * 100_000), 2**40)
    with pytest.raises(DataError, match=r"256 MB.*--chunk-bytes"):
        pack("huge.txt", on_error="skip")
    with pytest.raises(DataError, match=r"line 1: .*256 MB"):
        pack("huge.txt", lines=True)


def test_text_full_of_eos_gets_a_warning():
    with pytest.warns(TokbaleWarning, match=r"--separator '\[EOS\]'"):
        pack(write("stories.txt", "one[EOS]two[EOS]three"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("comma.json", '["a" "b", "c"]'),
        ("brace.json", '["a", {"text": "b", {"text": "c"}, "d"]'),
        ("checksum.txt.gz", gzip.compress(b"some text", 0).replace(b"some", b"same")),
    ],
)
def test_damage_that_would_lose_or_spoil_other_records_is_never_skipped(name, content):
    with pytest.raises(DataError, match=r"broken JSON|damaged"):
        pack(write(name, content), on_error="skip", lines=True)


@pytest.mark.parametrize("first", ["[INFO] started", "{"])
def test_a_broken_first_line_costs_only_itself(first):
    with pytest.warns(TokbaleWarning, match="skipped 1 bad record"):
        assert packed_texts(write("a.jsonl", f"{first}\n{LINES}"), on_error="skip") == TEXTS
