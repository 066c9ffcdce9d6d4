"""The rig that the tests of object storage stand on."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead, RemoteDisconnected
from urllib.parse import urlsplit

import fsspec
import pytest
from buckets import BUCKET

CONTENT = bytes(range(256)) * 5000


def send(bucket, action, **options):
    """A connection on which one signed request was sent, with no retries to hide a fault."""
    signed = bucket.server.client.generate_presigned_url(
        f"{action.lower()}_object", {"Bucket": BUCKET, "Key": bucket.root + "file"}
    )
    url = urlsplit(signed)
    connection = HTTPConnection(urlsplit(bucket.proxy.url).netloc, timeout=30)
    connection.request(action, f"{url.path}?{url.query}", headers={"Host": url.netloc}, **options)
    return closing(connection)


def download(bucket):
    with send(bucket, "GET") as connection:
        return connection.getresponse().read()


def test_s3fs_works_through_the_proxy_and_is_counted(bucket):
    s3 = fsspec.filesystem("s3")
    s3.pipe_file(f"{bucket.url}/a/file", CONTENT)
    assert bucket.contents("a") == {"file": CONTENT}
    assert bucket.proxy.bytes_up == len(CONTENT)

    bucket.proxy.reset()
    assert s3.cat_file(f"{bucket.url}/a/file", start=10, end=110) == CONTENT[10:110]
    [record] = bucket.proxy.log
    assert (record.method, record.range, record.status) == ("GET", "bytes=10-109", 206)
    assert record.path.endswith("/a/file")
    assert (bucket.proxy.bytes_down, bucket.proxy.most_at_once) == (100, 1)
    assert s3.info(f"{bucket.url}/a/file")["size"] == len(CONTENT)
    assert len(s3.ls(f"{bucket.url}/a")) == 1


def test_a_multipart_upload_is_unfinished_until_it_is_closed(bucket):
    part = os.urandom(5 << 20)
    s3 = fsspec.filesystem("s3")
    with s3.open(f"{bucket.url}/big", "wb", block_size=len(part)) as file:
        file.write(part * 2 + b"end")
        file.flush()
        assert (bucket.unfinished_uploads(), bucket.keys()) == (["big"], [])
    assert (bucket.unfinished_uploads(), bucket.keys()) == ([], ["big"])
    assert bucket.get("big") == part * 2 + b"end"


def test_a_chunked_upload_arrives(bucket):
    with send(bucket, "PUT", body=iter([CONTENT, b"end"])) as connection:
        assert connection.getresponse().status == 200
    assert bucket.get("file") == CONTENT + b"end"


def test_a_folder_is_uploaded(bucket, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/one").write_bytes(b"1")
    (tmp_path / "two").write_bytes(b"2")
    assert bucket.upload(tmp_path, "copy") == f"{bucket.url}/copy"
    bucket.delete("copy/two")
    assert bucket.contents("copy") == {"inner/one": b"1"}
    assert bucket.proxy.log == []


def test_delays_overlap(bucket):
    bucket.put("file", b"content")
    bucket.proxy.delay = 1.0
    started = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(download, [bucket] * 4)) == [b"content"] * 4
    assert time.monotonic() - started >= 1.0
    assert bucket.proxy.most_at_once == 4


@pytest.mark.parametrize(("status", "code"), [(500, b"InternalError"), (503, b"SlowDown")])
def test_a_status_is_answered_as_s3_would(bucket, status, code):
    bucket.proxy.fault = lambda request: status if request.method == "PUT" else None
    with send(bucket, "PUT", body=CONTENT) as connection:
        answer = connection.getresponse()
        assert answer.status == status
        assert b"<Code>%s</Code>" % code in answer.read()
    assert bucket.keys() == []


@pytest.mark.parametrize(("fault", "keys"), [("drop", []), ("lost", ["file"])])
def test_a_request_goes_unanswered(bucket, fault, keys):
    bucket.proxy.fault = lambda request: fault
    with send(bucket, "PUT", body=CONTENT) as connection, pytest.raises(RemoteDisconnected):
        connection.getresponse()
    assert bucket.keys() == keys
    assert [record.status for record in bucket.proxy.log] == [None]


def test_a_cut_answer_ends_half_way(bucket):
    bucket.put("file", CONTENT)
    bucket.proxy.fault = lambda request: "cut"
    with pytest.raises(IncompleteRead) as raised:
        download(bucket)
    assert raised.value.partial == CONTENT[: len(CONTENT) // 2]
    assert bucket.proxy.bytes_down == len(CONTENT) // 2


def test_a_stalled_answer_hangs_half_way(bucket):
    bucket.put("file", CONTENT)
    bucket.proxy.fault = lambda request: "stall"
    half = len(CONTENT) // 2
    with send(bucket, "GET") as connection:
        answer = connection.getresponse()
        assert answer.read(half) == CONTENT[:half]
        connection.sock.settimeout(0.3)
        with pytest.raises(TimeoutError):
            answer.read(1)


def test_a_corrupt_answer_differs_in_one_bit(bucket):
    bucket.put("file", CONTENT)
    bucket.proxy.fault = lambda request: "corrupt"
    difference = int.from_bytes(download(bucket), "big") ^ int.from_bytes(CONTENT, "big")
    assert difference.bit_count() == 1
