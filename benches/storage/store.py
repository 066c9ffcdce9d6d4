"""The benchmark's side of a measurement: fills the bucket, and runs jobs against it.

The proxy runs in this process, which is otherwise idle while a job runs.
"""

import json
import os
import signal
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from buckets import BUCKET, DUMMY

from storage.stopwatch import MARK

BENCHES = Path(__file__).resolve().parent.parent
LONGEST_JOB_SECONDS = 300
LONGEST_EXIT_SECONDS = 10


class JobFailed(Exception):
    @property
    def reason(self):
        lines = str(self).splitlines()
        errors = [line for line in lines if "Error: " in line]
        return (errors[-1] if errors else lines[0])[:200]


class Counts(NamedTuple):
    cpu_seconds: float
    requests: int
    bytes_down: int
    bytes_up: int


class Run(NamedTuple):
    """What a job did in its timed stretch. Its CPU time includes that of its workers."""

    cpu_seconds: float
    requests: int
    bytes_down: int
    bytes_up: int
    seconds: float
    tokens: int = 0
    sum_of_ids: int = 0
    rate_from_open: float = 0  # Tokens a second, with the warm-up.


class Store:
    def __init__(self, server, proxy, folder):
        self.server = server
        self.proxy = proxy
        self.folder = folder
        self.uploaded = set()

    def url(self, name):
        return f"s3://{BUCKET}/{name}"

    def holding(self, folder):
        """The URL of a copy of `folder`, which goes up on first use and round the proxy."""

        def upload(path):
            with path.open("rb") as file:
                key = f"{folder.name}/{path.name}"
                self.server.client.put_object(Bucket=BUCKET, Key=key, Body=file)

        if folder not in self.uploaded:
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(upload, folder.iterdir()))
            self.uploaded.add(folder)
        return self.url(folder.name)

    def run(self, python, script, **options):
        """Runs a job in a new process, whose `cache` option is an empty folder."""
        # What earlier jobs wrote must not be flushed at this one's cost.
        os.sync()
        self.proxy.reset()
        with (
            tempfile.TemporaryDirectory(dir=self.folder) as cache,
            tempfile.TemporaryFile("w+") as errors,
        ):
            job = subprocess.Popen(
                [python, BENCHES / script, json.dumps({"cache": cache, **options})],
                env=self._environment(cache),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                # So that its workers can be stopped with it.
                start_new_session=True,
            )
            watchdog = threading.Timer(LONGEST_JOB_SECONDS, _kill, [job])
            watchdog.start()
            try:
                run = self._follow(job)
                with suppress(subprocess.TimeoutExpired):
                    job.communicate(timeout=LONGEST_EXIT_SECONDS)
            finally:
                watchdog.cancel()
                _kill(job)
                job.wait()
            if run is None:
                errors.seek(0)
                raise JobFailed(f"{script} ended with {job.returncode}\n{errors.read()[-3000:]}")
        return run

    def _follow(self, job):
        before = None
        for line in job.stdout:
            if not line.startswith(MARK):
                continue
            now = self._counts(job)
            print(file=job.stdin, flush=True)
            if before:
                used = (late - early for late, early in zip(now, before, strict=True))
                return Run(*used, **json.loads(line.removeprefix(MARK)))
            before = now
        return None

    def _counts(self, job):
        # The proxy's come first, since a job's threads go on fetching ahead while it waits.
        traffic = len(self.proxy.log), self.proxy.bytes_down, self.proxy.bytes_up
        return Counts(_cpu_seconds(psutil.Process(job.pid)), *traffic)

    def _environment(self, cache):
        inherited = {name: os.environ[name] for name in os.environ if not name.startswith("AWS_")}
        python_path = [str(BENCHES), *filter(None, [os.environ.get("PYTHONPATH")])]
        return inherited | {
            "PYTHONPATH": os.pathsep.join(python_path),
            "TOKBALE_CACHE": cache,
            "AWS_ENDPOINT_URL": self.proxy.url,
            "AWS_ACCESS_KEY_ID": DUMMY,
            "AWS_SECRET_ACCESS_KEY": DUMMY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            # mosaic streaming's name for the endpoint.
            "S3_ENDPOINT_URL": self.proxy.url,
        }


def _cpu_seconds(process):
    total = 0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            times = each.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def _kill(job):
    with suppress(ProcessLookupError):
        os.killpg(job.pid, signal.SIGKILL)
