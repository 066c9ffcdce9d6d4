"""Changes an S3 bucket: with conditional writes, checked bodies, and uploads in parts."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from fsspec.asyn import sync
from fsspec.config import conf

from tokbale import _native
from tokbale.errors import Error, file_errors
from tokbale.net import retrying
from tokbale.storage.remote.bucket import Bucket
from tokbale.storage.remote.store import MissingFileError
from tokbale.storage.remote.writers.digests import md5_of, md5_of_part
from tokbale.storage.remote.writers.plain import (
    BucketWriter,
    Listed,
    Outgoing,
    Unfinished,
    Versioned,
    side_by_side,
)
from tokbale.storage.remote.writers.s3_parts import UploadInParts, parts_of
from tokbale.storage.remote.writers.s3_requests import NotOfferedError, S3Requests
from tokbale.support import background

# A file up to this size goes in one request, which costs a store least.
MOST_WHOLE_BYTES = 128 << 20
# S3's limits.
MOST_COPIED_BYTES = 5 << 30
_MOST_DELETED = 1000

_COPIED_PART_BYTES = 1 << 30
_PARTS_AT_ONCE = 16
# Of all files together, since a body is in memory while it is sent.
_MOST_BYTES_AT_ONCE = 256 << 20
# Another writer that clears up may abort an upload, which is then begun again.
_TRIES_IN_PARTS = 3

# Adds the part with that index to the upload, and gives its tag.
_AddPart = Callable[[UploadInParts, int], str]


def client_options() -> dict[str, Any]:
    """For a bucket that is written to. A user's own settings win."""
    from botocore.config import Config

    # Each request has a deadline by its size, and a store may be silent all through a large copy.
    config: dict[str, Any] = {"read_timeout": 3600}
    # A body's MD5 is signed, so neither side need hash it twice more.
    config["s3"] = {"payload_signing_enabled": False}
    if "request_checksum_calculation" in Config.OPTION_DEFAULTS:
        config["request_checksum_calculation"] = "when_required"
    return {"config_kwargs": {**config, **conf.get("s3", {}).get("config_kwargs", {})}}


class S3Writer(BucketWriter):
    def __init__(self, bucket: Bucket) -> None:
        super().__init__(bucket)
        self.requests = S3Requests(bucket)
        self._bytes_on_the_way, self._room = 0, threading.Condition()

    def listing(self, is_foreign: Callable[[str], bool] = lambda name: False) -> dict[str, Listed]:
        return super().listing(is_foreign) or self._file_at_url()

    def _file_at_url(self) -> dict[str, Listed]:
        """A server that has real folders would turn such a file into one, and lose its content."""
        key = self.requests.prefix.rstrip("/")
        if not key:
            return {}
        # A writer's rights may end at the slash.
        page = self.requests.call("list_objects_v2", refusals=(403,), Prefix=key, MaxKeys=1)
        sizes = {it["Key"]: it["Size"] for it in page.get("Contents", ())}
        return {"": Listed(sizes[key])} if key in sizes else {}

    def _listed_pages(self) -> Iterator[dict[str, Listed]]:
        requests, place = self.requests, dict[str, Any]()
        while True:
            page = requests.call(
                "list_objects_v2", most_waits=retrying.FEW_WAITS, Prefix=requests.prefix, **place
            )
            yield {
                requests.name_of(it["Key"]): Listed(
                    it["Size"], it.get("ETag", "").strip('"') or None
                )
                for it in page.get("Contents", ())
                # Consoles make an empty object with a slash at its end to show a folder.
                if not it["Key"].endswith("/")
            }
            if not page.get("IsTruncated"):
                return
            place = {"ContinuationToken": page["NextContinuationToken"]}

    def _place_of(self, name: str) -> dict[str, str]:
        return {"Bucket": self.requests.bucket_name, "Key": self.requests.key(name)}

    def _get(self, name: str, seconds: float) -> Versioned:
        system = self.bucket.system
        # One request gives both, so the version is certain to be that of the content.
        answer = system.call_s3(
            "get_object", timeout=seconds, **self._place_of(name), **system.req_kw
        )

        async def body() -> bytes:
            try:
                return bytes(await answer["Body"].read())
            finally:
                answer["Body"].close()

        return Versioned(sync(system.loop, body, timeout=seconds), answer["ETag"])

    def put(self, name: str, content: bytes) -> None:
        self.requests.send("put_object", name, content, md5_of(content))

    def _put_if(self, name: str, content: bytes, old: Versioned | None) -> bool:
        keyword, value = ("IfMatch", old.version) if old else ("IfNoneMatch", "*")
        if self.requests.can_put_with(keyword):
            send = partial(self.requests.send, "put_object", name, content, md5_of(content))
            with suppress(NotOfferedError):
                return bool(send(refusals=(404, 412), **{keyword: value}))
        return super()._put_if(name, content, old)

    def prepare(self, path: Path) -> Outgoing:
        size = super().prepare(path).size
        digests = tuple(md5_of_part(path, part) for part in _uploaded_parts(size))
        if len(digests) == 1:
            return Outgoing(path, size, digests, digests[0].hex())
        return Outgoing(path, size, digests, f"{md5_of(b''.join(digests)).hex()}-{len(digests)}")

    def _upload(self, name: str, file: Outgoing, control: _native.Control) -> None:
        parts = _uploaded_parts(file.size)

        def send_part(upload: UploadInParts, index: int) -> str:
            with self._room_for(len(parts[index]), control):
                return upload.send(index, _read(file.path, parts[index]), file.digests[index])

        if len(parts) > 1:
            self._in_parts(name, len(parts), send_part)
            return
        with self._room_for(file.size, control):
            self.requests.send("put_object", name, _read(file.path, parts[0]), file.digests[0])

    @contextmanager
    def _room_for(self, size: int, control: _native.Control) -> Iterator[None]:
        with self._room:
            while self._bytes_on_the_way and self._bytes_on_the_way + size > _MOST_BYTES_AT_ONCE:
                self._room.wait()
            if control.is_cancelled():
                raise KeyboardInterrupt
            self._bytes_on_the_way += size
        try:
            yield
        finally:
            with self._room:
                self._bytes_on_the_way -= size
                self._room.notify_all()

    def copy(self, source: str, name: str, size: int) -> None:
        original = self._place_of(source)
        if size <= MOST_COPIED_BYTES:
            self.requests.call("copy_object", name, size=size, CopySource=original)
            return
        parts = parts_of(size, _COPIED_PART_BYTES)
        self._in_parts(
            name, len(parts), lambda upload, index: upload.copy(index, original, parts[index])
        )

    def _in_parts(self, name: str, count: int, add_part: _AddPart) -> None:
        for _ in range(_TRIES_IN_PARTS - 1):
            with suppress(MissingFileError):
                return self._try_in_parts(name, count, add_part)
        return self._try_in_parts(name, count, add_part)

    def _try_in_parts(self, name: str, count: int, add_part: _AddPart) -> None:
        upload = UploadInParts(self.requests, name)
        try:
            additions = (partial(add_part, upload, index) for index in range(count))
            upload.complete(background.results(additions, _PARTS_AT_ONCE))
        except BaseException:
            with suppress(Error):
                upload.abort(most_waits=0)
            raise

    def delete(self, names: Iterable[str]) -> None:
        requests = self.requests

        def delete_some(keys: list[dict[str, str]]) -> None:
            answer = requests.call("delete_objects", Delete={"Objects": keys, "Quiet": True})
            # Each that has failed gets the retries, and the error, of a request of its own.
            for failure in answer.get("Errors", ()):
                requests.call("delete_object", requests.name_of(failure["Key"]), refusals=(404,))

        keys = [{"Key": requests.key(name)} for name in names]
        starts = range(0, len(keys), _MOST_DELETED)
        side_by_side(partial(delete_some, keys[at : at + _MOST_DELETED]) for at in starts)

    def unfinished_uploads(self) -> list[Unfinished]:
        """There are none for a writer without the right to list them."""
        requests, found, place = self.requests, [], dict[str, Any]()
        while True:
            page = requests.call(
                "list_multipart_uploads", refusals=(403, 404, 501), Prefix=requests.prefix, **place
            )
            found += [
                Unfinished(requests.name_of(entry["Key"]), entry["UploadId"])
                for entry in page.get("Uploads", ())
                if entry["Key"].startswith(requests.prefix)
            ]
            if not page.get("IsTruncated"):
                return found
            place = {
                "KeyMarker": page["NextKeyMarker"],
                "UploadIdMarker": page["NextUploadIdMarker"],
            }

    def abort(self, uploads: Iterable[Unfinished]) -> None:
        side_by_side(UploadInParts(self.requests, it.name, it.id).abort for it in uploads)


def _uploaded_parts(size: int) -> list[range]:
    return [range(size)] if size <= MOST_WHOLE_BYTES else parts_of(size)


def _read(path: Path, part: range) -> bytes:
    with file_errors(path), path.open("rb") as file:
        file.seek(part.start)
        return file.read(len(part))
