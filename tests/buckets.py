"""S3 servers on loopback, and a place in one for each test."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

BUCKET = "tokbale"
DUMMY = "dummy"
START_SECONDS = 120


class Server:
    """A running server with one bucket. SeaweedFS would give each bucket volumes of its own."""

    def __init__(self, kind, port):
        self.kind = kind
        self.url = f"http://127.0.0.1:{port}"
        self.client = boto3.session.Session().client(
            "s3",
            endpoint_url=self.url,
            aws_access_key_id=DUMMY,
            aws_secret_access_key=DUMMY,
            region_name="us-east-1",
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )


def session_server():
    """SeaweedFS where TOKBALE_TEST_WEED names its `weed` program, and otherwise moto."""
    weed = os.environ.get("TOKBALE_TEST_WEED")
    return seaweed_server(weed) if weed else moto_server()


@contextmanager
def moto_server():
    # In a process of its own it shares no locks with tests that fork.
    [port] = free_ports(1)
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryDirectory(prefix="moto-") as folder,
        running(command, Server("moto", port), Path(folder)) as server,
    ):
        yield server


@contextmanager
def seaweed_server(weed):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="weed-"))
        identity = {
            "name": DUMMY,
            "credentials": [{"accessKey": DUMMY, "secretKey": DUMMY}],
            "actions": ["Admin", "List", "Read", "Tagging", "Write"],
        }
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        services = ["master", "volume", "filer", "s3"]
        port_options = [f"{name}.{kind}" for name in services for kind in ("port", "port.grpc")]
        ports = dict(zip(port_options, free_ports(len(port_options)), strict=True))
        command = [
            weed,
            "server",
            "-s3",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-s3.ip.bind=127.0.0.1",
            *(f"-{option}={port}" for option, port in ports.items()),
            "-s3.port.iceberg=0",
            "-master.telemetry=false",
            # Volumes take no room until they are written to. These hold 32 GB at most.
            "-master.volumeSizeLimitMB=256",
            "-volume.max=128",
            # A lone master need not wait for an election.
            "-master.peers=none",
            f"-dir={folder}",
            f"-s3.config={folder}/s3.json",
            f"-s3.localSocket={folder}/s3.sock",
            f"-filer.localSocket={folder}/filer.sock",
        ]
        for name in services:
            # No option moves these, and a killed server leaves them behind.
            grpc_socket = Path(f"/tmp/seaweedfs-{name}-grpc-{ports[f'{name}.port.grpc']}.sock")
            stack.callback(grpc_socket.unlink, missing_ok=True)
        server = Server("seaweedfs", ports["s3.port"])
        yield stack.enter_context(running(command, server, Path(folder)))


@contextmanager
def running(command, server, folder):
    log_path = folder / "server.log"
    with log_path.open("wb") as log:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not takes_writes(server):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{server.kind} did not start:\n{log_path.read_text()[-3000:]}")
            time.sleep(0.1)
        yield server
    finally:
        process.kill()
        process.wait()


def takes_writes(server):
    try:
        if not server.client.list_buckets().get("Buckets"):
            server.client.create_bucket(Bucket=BUCKET)
        # A new SeaweedFS takes one write, then holds the next for 15 s while it adds volumes.
        for _ in range(3):
            server.client.put_object(Bucket=BUCKET, Key="ready", Body=bytes(1 << 20))
    except (BotoCoreError, ClientError):
        return False
    return True


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


class Bucket:
    """One prefix of the server's bucket. Its methods go round the proxy, with keys below `url`."""

    def __init__(self, server, name, proxy, cache):
        self.server = server
        self.proxy = proxy
        self.cache = cache
        self.url = f"s3://{BUCKET}/{name}"
        self.root = f"{name}/"

    def put(self, key, content):
        self.server.client.put_object(Bucket=BUCKET, Key=self.root + key, Body=content)

    def get(self, key):
        return self.server.client.get_object(Bucket=BUCKET, Key=self.root + key)["Body"].read()

    def delete(self, key):
        self.server.client.delete_object(Bucket=BUCKET, Key=self.root + key)

    def keys(self, prefix=""):
        """The keys that start with `prefix`, sorted."""
        listing = self.server.client.get_paginator("list_objects_v2")
        keys = []
        for page in listing.paginate(Bucket=BUCKET, Prefix=self.root + prefix):
            keys += [entry["Key"].removeprefix(self.root) for entry in page.get("Contents", [])]
        return sorted(keys)

    def upload(self, folder, prefix):
        """Copies the files in and below `folder`, and returns the URL of the copy."""
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def contents(self, prefix):
        """The objects in and below the folder `prefix`, by their names within it."""
        folder = prefix.rstrip("/") + "/" if prefix else ""
        return {key.removeprefix(folder): self.get(key) for key in self.keys(folder)}

    def unfinished_uploads(self):
        """The keys of multipart uploads that were neither completed nor aborted, sorted."""
        return sorted(upload["Key"].removeprefix(self.root) for upload in self._uploads())

    def empty(self):
        for upload in self._uploads():
            self.server.client.abort_multipart_upload(
                Bucket=BUCKET, Key=upload["Key"], UploadId=upload["UploadId"]
            )
        for key in self.keys():
            self.delete(key)

    def _uploads(self):
        listing = self.server.client.list_multipart_uploads(Bucket=BUCKET, Prefix=self.root)
        return listing.get("Uploads", [])
