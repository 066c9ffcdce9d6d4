"""A Parquet file that is larger than a unit is divided by its row groups."""

import json
import os
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pytest
import tokbale
from pyarrow import parquet
from support import contents, pack, real_texts, texts_of
from tokbale.sources import arrow, base
from tokbale.sources.footers import Footers

GROUP_ROWS = 50
SMALL_UNITS = {"unit_bytes": 40_000}


def write_table(texts, path="a.parquet"):
    table = pa.table({"text": pa.array(texts, pa.binary())})
    parquet.write_table(
        table,
        path,
        row_group_size=GROUP_ROWS,
        compression="none",
        use_dictionary=False,
        write_page_checksum=True,
    )
    return Path(path)


def manifest_of(folder):
    return json.loads(Path(folder, "manifest.json").read_bytes())


def starts_in(folder):
    return [segment["start"] for segment in manifest_of(folder)["sources"][0]["segments"]]


def rows_of(documents):
    return [documents.origin(index)[1] for index in range(len(documents))]


@pytest.mark.parametrize("options", [{}, {"dedup": True}, {"max_docs": 420}])
def test_a_divided_file_gives_the_documents_of_a_whole_one(options):
    source = write_table(real_texts(500) + real_texts(500)[:100])
    whole = pack(source, "whole", **options)
    divided = pack(source, "one", threads=1, **SMALL_UNITS, **options)
    pack(source, "many", threads=7, **SMALL_UNITS, **options)
    assert starts_in("whole") == [0]
    assert len(starts_in("one")) > 3
    assert all(start % GROUP_ROWS == 0 for start in starts_in("one"))
    assert divided.fingerprint == whole.fingerprint
    assert rows_of(divided["train"]) == list(range(1, len(whole["train"]) + 1))
    assert contents("one") == contents("many")


@pytest.mark.parametrize("options", [{}, {"max_docs": 20}, {"max_docs": 420}])
@pytest.mark.parametrize("was_divided", [False, True])
def test_a_touched_file_is_judged_by_its_content(monkeypatch, options, was_divided):
    texts = list(real_texts(500))
    source = write_table(texts)
    with monkeypatch.context() as earlier_release:
        if not was_divided:
            earlier_release.setattr(arrow, "row_runs", lambda *_: [])
        pack(source, "bale", **SMALL_UNITS, **options)
    before = contents("bale")
    os.utime(source, (1, 1))
    pack(source, "bale", **SMALL_UNITS, **options)
    assert contents("bale") == before

    last = options.get("max_docs", 500) - 1
    texts[last] = texts[last].swapcase()
    write_table(texts)
    with pytest.raises(tokbale.FolderError, match=r"a\.parquet has changed"):
        pack(source, "bale", **SMALL_UNITS, **options)


def test_a_bad_row_has_its_number_in_the_whole_file():
    texts = list(real_texts(500))
    texts[432] = b"\xff"
    source = write_table(texts)
    with pytest.raises(tokbale.DataError, match=r"a\.parquet, row 433: "):
        pack(source, "bale", **SMALL_UNITS)
    with pytest.warns(tokbale.TokbaleWarning, match=r"a\.parquet, row 433: "):
        bale = pack(source, "bale", on_error="skip", **SMALL_UNITS)
    assert texts_of(bale["train"]) == texts[:432] + texts[433:]


def test_skipped_damage_costs_only_its_own_run_of_rows():
    texts = real_texts(500)
    source = write_table(texts)
    chunk = parquet.read_metadata(source).row_group(4).column(0)
    content = bytearray(source.read_bytes())
    content[chunk.data_page_offset + chunk.total_compressed_size - 5] ^= 1
    source.write_bytes(content)
    with pytest.warns(tokbale.TokbaleWarning, match="row 201: .* damaged from here to row"):
        documents = pack(source, "bale", on_error="skip", **SMALL_UNITS)["train"]
    resumed = min(start for start in starts_in("bale") if start > 200)
    assert texts_of(documents) == texts[:200] + texts[resumed:]
    assert rows_of(documents) == [*range(1, 201), *range(resumed + 1, 501)]


def test_a_large_file_without_its_footer_is_reported():
    source = write_table(real_texts(500))
    source.write_bytes(source.read_bytes()[:-100])
    with pytest.raises(tokbale.DataError, match=r"a\.parquet, row 1: the file is cut"):
        pack(source, **SMALL_UNITS)


def test_the_pieces_that_are_open_at_once_share_one_footer():
    source = base.local(str(write_table(real_texts(500))))
    footers, read = Footers(), parquet.read_metadata
    pieces = [arrow.Piece(range(start, start + 100), footers) for start in range(0, 500, 100)]
    readings = [arrow.batches(source, it, ["text"], 1 << 20, lambda _: None) for it in pieces]
    with mock.patch.object(parquet, "read_metadata", wraps=read) as reading_footer:
        assert [next(batches)[0] for batches in readings] == [GROUP_ROWS] * 5
    assert reading_footer.call_count == 1
    for batches in readings:
        batches.close()
