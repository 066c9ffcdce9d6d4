"""Bales at `gs://` URLs, through the real gcsfs."""

import random

import fsspec
import pytest
from gcs_stand_in import BUCKET, Gcs
from large_bale import served
from support import pack, write, write_jsonl
from test_safety import numbered
from tokbale import FileError, FolderError, _native
from tokbale.storage.remote.writers.choosing import writer_at
from urls import files_in

URL = f"gs://{BUCKET}/bale"


@pytest.fixture(autouse=True)
def gcs(in_own_folder, monkeypatch, tmp_path):
    write_jsonl("a.jsonl", numbered(100))
    write_jsonl("b.jsonl", numbered(60, 80))
    monkeypatch.setenv("TOKBALE_CACHE", str(tmp_path / "cache"))
    with Gcs() as server:
        for scheme in ("gs", "gcs"):
            options = {"token": "anon", "project": "dummy", "endpoint_url": server.url}
            monkeypatch.setitem(fsspec.config.conf, scheme, options)
        yield server
        server.shutdown()


def test_a_bale_is_packed_appended_to_and_served(gcs):
    for source, options in (("a.jsonl", {"dedup": True}), ("b.jsonl", {"append": True})):
        local, remote = (pack(source, out, **options) for out in ("local", URL))
        assert gcs.contents("bale") == files_in("local")
    remote.verify()
    assert served(remote["train"].rows(32)) == served(local["train"].rows(32))


def test_an_export(gcs, bale):
    for out in ("local", f"gs://{BUCKET}/export"):
        bale.export(out, "megatron")
    assert gcs.contents("export") == files_in("local")


def test_a_large_file_is_listed_with_the_checksum_that_a_resume_expects(gcs):
    content, writer = random.Random(0).randbytes(6 << 20), writer_at(URL)
    file = writer.prepare(write("large", content))
    writer.upload("large", file, _native.Control())
    assert gcs.contents("bale") == {"large": content}
    assert writer.listing() == {"large": (file.size, file.checksum)}


@pytest.mark.parametrize("append", [False, True])
def test_a_writer_that_is_overtaken_at_the_manifest_is_told(gcs, append):
    if append:
        pack("a.jsonl", URL)
    winner = files_in(pack("a.jsonl", "winner", dedup=True).path)

    def overtake(uploaded):
        if uploaded == "bale/manifest.json":
            for name, content in winner.items():
                gcs.store(f"bale/{name}", content)

    gcs.before_upload = overtake
    with pytest.raises(FolderError, match="another writer"):
        pack("b.jsonl", URL, append=append)
    assert winner.items() <= gcs.contents("bale").items()


def test_a_missing_bucket_is_named():
    with pytest.raises(FileError, match="gs://absent/bale: its bucket does not exist"):
        pack("a.jsonl", "gs://absent/bale")
