"""`--keep` stores each document's fields, with one type for each column, from any format."""

import csv
import json
import random
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pytest
import tokbale
from chats import CHATML, TWO_TURNS, pack_chats
from pyarrow import feather, parquet
from support import (
    assert_damage_is_found,
    cli,
    contents,
    pack,
    pack_command,
    rewrite_manifest,
    run,
    with_a_bit_flipped,
    write,
    write_jsonl,
)
from tokbale import ArgumentError, BaleError, DataError, Texts, TokbaleWarning

VALUES = {
    "count": [3, None, -(2**63), 2**53 + 1],
    "score": [0.5, 2.0, None, -1e-7],
    "whole_floats": [1.0, 2.0, 3.0, None],
    "good": [True, None, False, True],
    "url": ['a "b", c', "é\n😀", None, "12"],
    "hash": [2**64 - 1, 0, None, 7],
}
DTYPES = ["int64", "float64", "float64", "bool", "object", "uint64"]
RECORDS = [
    {"text": f"text {number}", **{name: values[number] for name, values in VALUES.items()}}
    for number in range(4)
]


def table():
    return pa.Table.from_pylist(
        RECORDS, pa.Table.from_pylist(RECORDS[1:3]).schema.set(6, pa.field("hash", pa.uint64()))
    )


def source_in(format):
    if format == "jsonl":
        without_nulls = [{key: it[key] for key in it if it[key] is not None} for it in RECORDS]
        return write_jsonl("a.jsonl", without_nulls)
    if format == "json":
        return write("a.json", json.dumps(RECORDS, indent=1))
    if format in ("csv", "tsv"):
        with open(f"a.{format}", "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, RECORDS[0], delimiter="," if format == "csv" else "\t")
            writer.writeheader()
            writer.writerows(RECORDS)
        return f"a.{format}"
    if format in ("parquet", "arrow"):
        (parquet.write_table if format == "parquet" else feather.write_feather)(
            table(), f"a.{format}"
        )
        return f"a.{format}"
    return datasets.Dataset(table()) if format == "dataset" else Texts(RECORDS)


def column_of(values, **options):
    source = write_jsonl("a.jsonl", ({"text": "words", "x": value} for value in values))
    return pack(source, keep="x", **options)["train"].column("x")


@pytest.mark.parametrize("unit_bytes", [None, 100])
@pytest.mark.parametrize(
    "format", ["jsonl", "json", "csv", "tsv", "parquet", "arrow", "dataset", "objects"]
)
def test_every_format_gives_the_same_columns(format, unit_bytes):
    bale = pack(source_in(format), keep=list(VALUES), unit_bytes=unit_bytes)
    bale.verify()
    documents = bale["train"]
    assert documents.columns == tuple(VALUES)
    assert {name: documents.column(name).tolist() for name in VALUES} == VALUES
    assert [documents.column(name).dtype.name for name in VALUES] == DTYPES
    documents.to_arrow().validate(full=True)
    assert documents.to_arrow().to_pydict() == VALUES


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_lists_and_objects_are_json_text_and_dots_reach_into_them(format):
    metas = [{"lang": "dé", "tags": [1, 2]}, None, {"lang": "en", "tags": []}]
    records = [{"text": "words", "meta": meta} for meta in metas]
    write_jsonl("a.jsonl", records)
    parquet.write_table(pa.Table.from_pylist(records), "a.parquet")
    documents = pack(f"a.{format}", keep="meta,meta.lang,meta.tags")["train"]
    assert documents.column("meta.lang").tolist() == ["dé", None, "en"]
    for name, expected in (("meta", metas), ("meta.tags", [[1, 2], None, []])):
        assert [text and json.loads(text) for text in documents.column(name).tolist()] == expected


def test_folders_headers_decimals_and_times_are_kept_too():
    write_jsonl("data/year=2020/lang=en/a.jsonl", ["one"])
    write_jsonl("data/year=2021/lang=de/b.jsonl", ["two"])
    documents = pack("data", keep="year,lang")["train"]
    assert documents.to_arrow().to_pydict() == {"year": [2020, 2021], "lang": ["en", "de"]}

    head = "WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: http://a\r\nContent-Length: 2"
    wet = pack(write("a.wet", f"{head}\r\n\r\nhi\r\n\r\n"), keep="url,Content-Length")["train"]
    assert wet.to_arrow().to_pylist() == [{"url": "http://a", "Content-Length": 2}]

    when = np.array(["2024-05-06T07:08:09"], "datetime64[ms]")
    parquet.write_table(
        pa.table({"text": ["a"], "cost": [Decimal("1.50")], "at": when}), "t.parquet"
    )
    [row] = pack("t.parquet", keep="cost,at")["train"].to_arrow().to_pylist()
    assert row == {"cost": 1.5, "at": "2024-05-06T07:08:09.000"}


@pytest.mark.parametrize("unit_bytes", [None, 30])
def test_integers_beside_floats_become_floats_and_nan_is_a_gap(unit_bytes):
    column = column_of([1, 2, -3, 4.5, float("nan"), float("inf")], unit_bytes=unit_bytes)
    assert (column.dtype, column.tolist()) == (np.float64, [1, 2, -3, 4.5, None, float("inf")])
    assert column_of(["a", float("nan"), ""], unit_bytes=unit_bytes).tolist() == ["a", None, ""]


@pytest.mark.parametrize("unit_bytes", [None, 12])
@pytest.mark.parametrize(
    "cells", [["1984", "1.50", "TRUE", "Emma"], ["12", "007"], ["1", "true"], ["5", "9" * 30]]
)
def test_cells_that_are_not_all_numbers_stay_as_they_are_spelt(cells, unit_bytes):
    source = write("a.csv", "text,x\n" + "".join(f"some words,{cell}\n" for cell in cells))
    documents = pack(source, keep="x", unit_bytes=unit_bytes)["train"]
    assert documents.column("x").tolist() == cells
    assert len(documents.where(f"x='{cells[1]}'")) == 1


@pytest.mark.parametrize("unit_bytes", [None, 60])
@pytest.mark.parametrize(
    ("earlier", "later", "words"),
    [
        (3, "high", 'the text "high", but an earlier record has the number 3'),
        ("a", 1.5, 'the number 1.5, but an earlier record has the text "a"'),
        (1, True, "the boolean true, but an earlier record has the number 1"),
        (1, [1], r'the text "\[1\]", but'),
    ],
)
def test_any_other_clash_names_the_record(earlier, later, words, unit_bytes):
    with pytest.raises(DataError, match=f'a.jsonl, line 7: the field "x" is {words}'):
        column_of([earlier] * 5 + [None, later, later], unit_bytes=unit_bytes, on_error="skip")


def test_only_kept_documents_count_and_each_has_its_own_values():
    records = [{"text": f"text {n % 40}" * (n % 7 > 0), "n": n} for n in range(100)]
    records[0]["n"] = records[41]["n"] = "dropped, as blank and as a repeat"
    options = {"keep": "n", "dedup": True, "split": {"test": 0.3}, "unit_bytes": 500}
    bale = pack(write_jsonl("a.jsonl", records), **options)
    for documents in bale.values():
        lines = [documents.origin(index)[1] for index in range(len(documents))]
        assert (documents.column("n") + 1).tolist() == lines != []
    assert contents(pack("a.jsonl", threads=1, **options).path) == contents(bale.path)


def test_each_turn_of_a_conversation_has_its_records_values():
    records = [{**TWO_TURNS, "id": number} for number in range(3)]
    bale = pack_chats(records, CHATML, keep="id", split_turns=True)
    assert bale["train"].column("id").tolist() == [0, 0, 1, 1, 2, 2]


def test_a_value_that_cannot_be_kept_makes_a_bad_record():
    with pytest.raises(DataError, match=r'line 2: the field "x" is an integer of over 64 bits'):
        column_of([1, 2**64])
    source = write("a.csv", b"text,x\nfine,a\nbad,\xff\n")
    with pytest.warns(TokbaleWarning, match='line 3: invalid UTF-8 in the field "x"'):
        assert pack(source, keep="x", on_error="skip")["train"].column("x").tolist() == ["a"]


def test_a_field_that_no_record_has_is_named():
    with pytest.warns(TokbaleWarning, match="--keep names 'qualty', but no record"):
        documents = pack(source_in("jsonl"), keep="qualty,count")["train"]
    assert documents.column("qualty").tolist() == [None] * 4
    with pytest.raises(KeyError, match=r"no column 'other'.*qualty, count, _source, _tokens"):
        documents.column("other")
    with pytest.raises(ArgumentError, match="_source of its own"):
        pack("a.jsonl", keep="_source")


def test_columns_are_a_setting_but_stay_out_of_the_fingerprint():
    plain = pack(source_in("jsonl"), "plain")
    assert pack("a.jsonl", keep="url").fingerprint == plain.fingerprint
    with pytest.raises(tokbale.FolderError, match="keep was not set"):
        pack("a.jsonl", "plain", keep="url")


@pytest.fixture
def large():
    """Its columns take several blocks each, and more than the writer holds in memory."""
    chance = random.Random(0)
    records = [
        {"text": "a", "name": "n" * chance.randrange(30), "score": chance.choice([n, 0.5, None])}
        for n in range(80_000)
    ]
    return records, pack(write_jsonl("a.jsonl", records), "bale", keep="name,score")


def test_numpy_alone_reads_a_column_as_the_format_page_says(large):
    records, bale = large
    [shard] = json.loads(Path("bale/manifest.json").read_bytes())["splits"]["train"]["shards"]
    content, count = Path("bale", shard["files"]["columns"]).read_bytes(), shard["documents"]
    name, score = shard["columns"]
    assert (name["types"], score["types"]) == (["text"], ["float64"])
    offsets, text = np.frombuffer(content, "<u8", count + 1), content[9 * count + 8 :]
    assert [text[a:b].decode() for a, b in pairwise(offsets)] == [
        record["name"] for record in records
    ]
    numbers = np.frombuffer(content, "<f8", count, name["bytes"])
    present = np.frombuffer(content, bool, count, name["bytes"] + 8 * count)
    expected = [record["score"] for record in records]
    assert np.ma.array(numbers, mask=~present).tolist() == expected
    assert bale["train"].column("score").tolist() == expected


def test_damage_is_found_by_verify_and_by_whatever_reads_that_column(large, monkeypatch):
    [path], chance = Path("bale").glob("*.columns"), random.Random(1)
    assert_damage_is_found(path, 2, chance)
    sound = path.read_bytes()
    path.write_bytes(with_a_bit_flipped(sound, len(sound) - 100_000, chance))
    monkeypatch.setenv("TOKBALE_CACHE", "cache")
    documents = tokbale.open("bale")["train"]
    for read in (lambda: documents.where("score>1"), lambda: documents[:3].column("score")):
        with pytest.raises(BaleError, match=path.name):
            read()
    assert len(documents.column("name")) == len(documents)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda column: column.update(bytes=8), "where the counts need"),
        (lambda column: column.update(name="other"), "not among the bale's columns"),
        (lambda column: column.update(types=["bool"]), "different types"),
        (lambda column: column.update(types=[]), "not a valid manifest"),
    ],
)
def test_a_manifest_that_misdescribes_a_column_does_not_open(change, words):
    pack(source_in("jsonl"), "bale", keep="count", unit_bytes=100)
    rewrite_manifest("bale", lambda it: change(it["splits"]["train"]["shards"][0]["columns"][0]))
    with pytest.raises(BaleError, match=words):
        tokbale.open("bale")


def test_info_sums_them_up_and_show_prints_them():
    done = run(pack_command(source_in("jsonl"), "-o", "bale", "--keep=score,url", "--keep=good"))
    assert "columns: score (float64), url (text), good (bool)" in done.stderr
    assert tokbale.open("bale").info()["columns"] == {
        "score": {"type": "float64", "values": 3, "min": -1e-7, "max": 2.0},
        "url": {"type": "text", "values": 3},
        "good": {"type": "bool", "values": 3},
    }
    lines = [line.split() for line in cli("info", "bale", "--where=good=true").stdout.splitlines()]
    assert ["score", "float64", "2", "0", "-1e-07", "0.5"] in lines
    shown = cli("show", "bale", "--doc=1").stdout.splitlines()
    assert shown[1:3] == ["   score: 2.0", '   url: "é\\n😀"']
