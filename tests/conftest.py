import os
import signal
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_XET="1",
    RAY_USAGE_STATS_ENABLED="0",
    # Ray reports that reports are off, unless it has no URL to send that to.
    RAY_USAGE_STATS_REPORT_URL="nowhere",
    # On every platform this makes Ray take loopback as its address, without probing for a route.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    AWS_DEFAULT_REGION="us-east-1",
    NO_GCE_CHECK="true",
    GCSFS_NO_TELEMETRY="1",
    GLOO_SOCKET_IFNAME="lo",
)

# A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["TOKBALE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def bale(tmp_path_factory):
    """Real text with both markers, a validation split and many shards. Tests must not change it."""
    from support import pack, real_texts, write_jsonl

    folder = tmp_path_factory.mktemp("bale")
    source = write_jsonl(folder / "corpus.jsonl", real_texts(600))
    return pack(source, Path(folder, "bale"), split={"validation": 0.1}, unit_bytes=40_000)


@pytest.fixture
def hub():
    from hub_stand_in import Hub

    with Hub() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def s3_server():
    from buckets import session_server

    with session_server() as server:
        yield server


@pytest.fixture
def bucket(s3_server, tmp_path_factory, monkeypatch):
    """An empty place on the S3 server, behind a proxy of its own, and an empty cache."""
    from buckets import Bucket
    from proxy import Proxy
    from s3fs import S3FileSystem

    cache = tmp_path_factory.mktemp("bucket-cache")
    monkeypatch.setenv("TOKBALE_CACHE", str(cache))
    with Proxy(s3_server.url) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        # A developer's own setting would win over the one above.
        monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
        # fsspec keeps file systems, and each keeps the endpoint that it first saw.
        S3FileSystem.clear_instance_cache()
        bucket = Bucket(s3_server, uuid.uuid4().hex[:12], proxy, cache)
        yield bucket
    S3FileSystem.clear_instance_cache()
    bucket.empty()


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """A bale of many blocks. Tests must not change it."""
    from large_bale import pack_large

    return pack_large(tmp_path_factory.mktemp("large"))


@pytest.fixture
def large_url(large, bucket):
    return bucket.upload(large.path, "large")
