"""The Hub, HTTP and S3, through their real clients against servers on loopback."""

import gzip
import io
import json
import os
from pathlib import Path

import boto3
import pyarrow as pa
import pytest
import tokbale
from moto.server import ThreadedMotoServer
from pyarrow import parquet
from support import jsonl, pack, pack_command, packed_texts, real_texts, run, texts_of, write
from tokbale.sources import urls

TEXTS = real_texts(900)
REPO = "hf://datasets/owner/name"


def as_parquet(texts, **columns):
    out = io.BytesIO()
    parquet.write_table(pa.table({"text": texts, **columns}), out, row_group_size=100)
    return out.getvalue()


FILES = {
    "data/b.jsonl.gz": gzip.compress(jsonl(TEXTS[300:600]).encode()),
    "data/a.jsonl": jsonl(TEXTS[:300]).encode(),
    "data/c/d.parquet": as_parquet(TEXTS[600:]),
    "README.md": b"not data",
    ".gitattributes": b"not data",
}


def pack_from(hub, *arguments, status=0):
    done = run(pack_command(*arguments, "-o", "out"), status=status, env=hub.environment)
    assert "dummysecret" not in done.stderr
    return done.stderr


def packed():
    assert b"dummysecret" not in Path("out/manifest.json").read_bytes()
    return texts_of(tokbale.open("out")["train"])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("", TEXTS),
        ("@main/data/", TEXTS),
        ("/data/*.jsonl*", TEXTS[:600]),
        ("/**/*.parquet", TEXTS[600:]),
        ("/data/a.jsonl", TEXTS[:300]),
        ("/d?t*", TEXTS),
        ("/data/*", TEXTS),
        ("/data/*/", TEXTS[600:]),
        ("/data/a**.jsonl", TEXTS[:300]),
    ],
    ids=range(9),
)
def test_hub_files_folders_and_globs(hub, path, expected):
    sha = hub.commit("owner/name", FILES)
    pack_from(hub, REPO + path)
    assert packed() == expected
    source = tokbale.open("out").info()["sources"][0]
    assert (source["dataset"], source["revision"], source["license"]) == (
        "owner/name",
        sha,
        "cdla-sharing-1.0",
    )


def test_a_limit_stops_the_download(hub):
    big = jsonl(TEXTS).encode() * 300
    hub.commit("owner/name", {"a.jsonl": big, "b.jsonl": big})
    pack_from(hub, REPO, "--max-docs=10")
    assert (packed(), len(hub.ranges)) == (TEXTS[:10], 1)
    assert hub.bytes_sent < len(big) / 3


def test_only_the_columns_needed_are_downloaded(hub):
    hub.commit(
        "owner/name", {"a.parquet": as_parquet(TEXTS, image=[os.urandom(20_000) for _ in TEXTS])}
    )
    pack_from(hub, REPO)
    assert packed() == TEXTS
    assert hub.bytes_sent < 2_000_000


@pytest.mark.parametrize("name", ["data/a.jsonl", "data/c/d.parquet"])
def test_broken_connections_resume_and_passing_errors_are_retried(hub, name):
    hub.commit("owner/name", FILES)
    hub.mishaps = [429, "cut", 503, "cut"]
    pack_from(hub, f"{REPO}/{name}")
    assert (packed(), hub.mishaps) == (TEXTS[:300] if "a.jsonl" in name else TEXTS[600:], [])
    assert not hub.ranges[1].startswith("bytes=0-") or "parquet" in name


def test_an_unfinished_pack_resumes_at_its_commit_and_a_finished_one_sees_the_change(hub):
    first = hub.commit("owner/name", {"a.jsonl": jsonl(TEXTS[:5]), "b.jsonl": jsonl(TEXTS[5:9])})
    hub.mishaps, options = [None, 400], [REPO, "--unit-bytes=100000", "--threads=1"]
    assert "HTTP status 400" in pack_from(hub, *options, status=1)
    hub.commit("owner/name", {"a.jsonl": jsonl(TEXTS[:5]), "b.jsonl": jsonl(TEXTS[5:9][::-1])})
    assert "resuming with 1 of 2" in pack_from(hub, *options)
    assert packed() == TEXTS[:9]
    assert "b.jsonl has changed" in pack_from(hub, *options, status=2)
    requests = len(hub.ranges)
    assert "up to date" in pack_from(hub, f"{REPO}@{first}", *options[1:])
    assert len(hub.ranges) == requests


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [
        ("hf://datasets/owner/gated", 1, "is gated"),
        ("hf://datasets/owner/none", 1, "was not found"),
        (f"{REPO}@v9", 1, "no such revision"),
        (f"{REPO}/none.jsonl", 1, "no such file"),
        (REPO, 2, f"'{REPO}/data/train*'"),
        ("hf://owner", 2, "a Hub source is"),
    ],
)
def test_hub_refusals_are_explained(hub, address, status, message):
    hub.commit("owner/name", {"data/train-0.jsonl": '"a"', "data/test-0.jsonl": '"b"'})
    hub.commit("owner/gated", FILES)
    hub.gated.add("owner/gated")
    assert message in pack_from(hub, address, status=status)


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_http(hub, honours_ranges):
    hub.plain, hub.honours_ranges, hub.mishaps = (
        {f"/{name}": data for name, data in FILES.items()},
        honours_ranges,
        ["cut", 500],
    )
    secret = hub.url.replace("//", "//user:dummysecret@")
    urls = [
        f"{secret}/data/{name}?token=dummysecret"
        for name in ("a.jsonl", "b.jsonl.gz", "c/d.parquet")
    ]
    assert pack(urls, "out")["train"].origin(0) == (f"{hub.url}/data/a.jsonl", 1)
    assert packed() == TEXTS
    requests = len(hub.ranges)
    pack(urls, "out")
    assert len(hub.ranges) == requests
    with pytest.raises(tokbale.DataError, match=f"^{hub.url}/none: no such file$"):
        pack(f"{secret}/none?token=dummysecret")


@pytest.mark.parametrize(
    "pattern", ["*", "*/", "a*", "a?", "*/x.txt", "**/x.txt", "**", "a**/*", "[ab]1/*", "[c]"]
)
def test_a_glob_in_a_store_means_what_it_does_on_disk(pattern, tmp_path):
    for name in ("a.txt", "a1/x.txt", "a1/deep/x.txt", "a2/y.txt", "b1/x.txt", "[c]/x.txt"):
        write(f"in/{name}", name)
    stored = packed_texts(f"local://{tmp_path.as_posix()}/in/{pattern}")
    assert stored == packed_texts(f"in/{pattern}")


def test_s3(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        client = boto3.client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="corpus")
        for name, data in FILES.items():
            client.put_object(Bucket="corpus", Key=name, Body=data)
        assert packed_texts("s3://corpus/d?t*") == TEXTS
        assert packed_texts("s3://corpus/data/*/") == TEXTS[600:]
        assert pack("s3://corpus/dat?/?.jsonl")["train"].origin(0)[0] == "s3://corpus/data/a.jsonl"
        assert packed_texts("s3://corpus") == TEXTS
        assert packed_texts("s3://corpus/data/*.jsonl", out="out") == TEXTS[:300]
        assert (
            json.loads(Path("out/manifest.json").read_bytes())["sources"][0]["name"]
            == "s3://corpus/data/a.jsonl"
        )
        client.put_object(
            Bucket="corpus", Key="data/a.jsonl", Body=FILES["data/a.jsonl"].replace(b"a", b"b")
        )
        with pytest.raises(tokbale.FolderError, match="has changed"):
            pack("s3://corpus/data/a.jsonl", "out")
        with pytest.raises(tokbale.DataError, match="no such file"):
            pack("s3://corpus/none.jsonl")
        client.put_object(Bucket="corpus", Key="big", Body=b"a" * 3_000_000)
        chunks = urls.find("s3://corpus/big", print)[0].chunks()
        next(chunks)
        client.put_object(Bucket="corpus", Key="big", Body=b"b" * 3_000_000)
        with pytest.raises(tokbale.DataError, match="changed while it was being read"):
            list(chunks)
        zipped = gzip.compress(jsonl(TEXTS).encode())
        client.put_object(Bucket="corpus", Key="z.jsonl", Body=zipped, ContentEncoding="gzip")
        assert packed_texts("s3://corpus/z.jsonl") == TEXTS
        client.put_object(Bucket="corpus", Key="t/a=1/p.parquet", Body=as_parquet(TEXTS))
        client.put_object(Bucket="corpus", Key=f"t/_delta_log/{0:020}.json", Body=b"{}")
        for table in ("t", "t/a=1", "t/*/*.parquet"):
            with pytest.raises(tokbale.DataError, match="Delta"):
                pack(f"s3://corpus/{table}")
    finally:
        server.stop()
