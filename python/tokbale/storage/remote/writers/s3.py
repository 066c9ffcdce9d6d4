"""Changes an S3 bucket: with conditional writes, checked bodies, and uploads in parts."""

from __future__ import annotations

import base64
import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from fsspec.asyn import sync
from fsspec.config import conf

from tokbale import _native
from tokbale.errors import Error, FileError, MissingExtraError, file_errors
from tokbale.net import retrying
from tokbale.storage.remote.bucket import Bucket
from tokbale.storage.remote.store import MissingFileError
from tokbale.storage.remote.writers.plain import (
    BucketWriter,
    Listed,
    Outgoing,
    Unfinished,
    Versioned,
    seconds_for,
    side_by_side,
)
from tokbale.support import background

# A file up to this size goes in one request, which costs a store least.
MOST_WHOLE_BYTES = 128 << 20
PART_BYTES = 16 << 20
# S3's limits.
MOST_COPIED_BYTES = 5 << 30
_MOST_PARTS = 10_000
_MOST_DELETED = 1000

_COPIED_PART_BYTES = 1 << 30
_PARTS_AT_ONCE = 16
# Of all files together, since a body is in memory while it is sent.
_MOST_BYTES_AT_ONCE = 256 << 20
# Another writer that clears up may abort an upload, which is then begun again.
_TRIES_IN_PARTS = 3
_TRIES_FOR_A_SOUND_BODY = 3

Answer = dict[str, Any]


class _NotOfferedError(FileError):
    pass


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
        self._bucket_name, _, self._prefix = bucket.key("").partition("/")
        # Until its answers show otherwise.
        self._tags_are_digests = True
        self._bytes_on_the_way, self._room = 0, threading.Condition()

    def _call(
        self,
        method: str,
        name: str,
        size: int = 0,
        refusals: tuple[int, ...] = (),
        most_waits: int | None = None,
        **arguments: Any,
    ) -> Answer:
        """A request about `name` that moves `size` bytes. The statuses in `refusals` give {}."""

        def request(patience: float) -> Answer:
            call, seconds = self.bucket.system.call_s3, seconds_for(size, patience)
            try:
                return dict(call(method, Bucket=self._bucket_name, timeout=seconds, **arguments))
            except Exception as error:
                status, code = retrying.s3_answer(error) or (0, "")
                if code == "NoSuchBucket":
                    raise FileError(f"{self.url}: its bucket does not exist") from None
                if status in refusals:
                    return {}
                if status == 501:
                    raise _NotOfferedError(
                        f"{self.url / name}: the store does not offer this request ({method})"
                    ) from None
                if "Unknown parameter" in str(error):
                    raise MissingExtraError(
                        f"{self.url}: writing needs a newer s3fs: pip install -U s3fs aiobotocore"
                    ) from None
                raise

        return self.bucket.retried(name, request, most_waits)

    def listing(self) -> dict[str, Listed]:
        found, place = {}, dict[str, str]()
        while True:
            page = self._call(
                "list_objects_v2", "", 0, (), retrying.FEW_WAITS, Prefix=self._prefix, **place
            )
            for entry in page.get("Contents", ()):
                # Consoles make an empty object with a slash at its end to show a folder.
                if not entry["Key"].endswith("/"):
                    listed = Listed(entry["Size"], entry.get("ETag", "").strip('"') or None)
                    found[entry["Key"][len(self._prefix) :]] = listed
            if not page.get("IsTruncated"):
                return found
            place = {"ContinuationToken": page["NextContinuationToken"]}

    def _get(self, name: str, seconds: float) -> Versioned:
        system, place = (
            self.bucket.system,
            {"Bucket": self._bucket_name, "Key": self._prefix + name},
        )
        # One request gives both, so the version is certain to be that of the content.
        answer = system.call_s3("get_object", timeout=seconds, **place, **system.req_kw)

        async def body() -> bytes:
            try:
                return bytes(await answer["Body"].read())
            finally:
                answer["Body"].close()

        return Versioned(sync(system.loop, body, timeout=seconds), answer["ETag"])

    def put(self, name: str, content: bytes) -> None:
        self._send("put_object", name, content, _md5(content))

    def _put_if(self, name: str, content: bytes, old: Versioned | None) -> bool:
        condition = {"IfMatch": old.version} if old else {"IfNoneMatch": "*"}
        send = partial(self._send, "put_object", name, content, _md5(content), refusals=(404, 412))
        try:
            return bool(send(**condition))
        except _NotOfferedError:
            return super()._put_if(name, content, old)

    def _send(self, method: str, name: str, body: bytes, digest: bytes, **more: Any) -> Answer:
        """S3 refuses a body that has lost its `digest`. In other stores the ETag shows it."""
        md5, key = base64.b64encode(digest).decode(), self._prefix + name
        for _ in range(_TRIES_FOR_A_SOUND_BODY):
            answer = self._call(method, name, len(body), Key=key, Body=body, ContentMD5=md5, **more)
            if "kms" in answer.get("ServerSideEncryption", ""):
                self._tags_are_digests = False
            if not (answer and self._tags_are_digests) or digest.hex() in answer["ETag"].lower():
                return answer
            # The next try replaces what this one has written.
            if more.pop("IfNoneMatch", None) or "IfMatch" in more:
                more["IfMatch"] = answer["ETag"]
        # Damage would not come each time.
        self._tags_are_digests = False
        return answer

    def prepare(self, path: Path) -> Outgoing:
        size = super().prepare(path).size
        digests = tuple(_md5(_read(path, part)) for part in _uploaded_parts(size))
        if len(digests) == 1:
            return Outgoing(path, size, digests, digests[0].hex())
        return Outgoing(path, size, digests, f"{_md5(b''.join(digests)).hex()}-{len(digests)}")

    def _upload(self, name: str, file: Outgoing, control: _native.Control) -> None:
        parts = _uploaded_parts(file.size)

        def send(method: str, index: int, **more: Any) -> str:
            with self._room_for(len(parts[index])):
                if control.is_cancelled():
                    raise KeyboardInterrupt
                body = _read(file.path, parts[index])
                return str(self._send(method, name, body, file.digests[index], **more)["ETag"])

        if len(parts) == 1:
            send("put_object", 0)
        else:
            self._in_parts(name, len(parts), partial(send, "upload_part"))

    @contextmanager
    def _room_for(self, size: int) -> Iterator[None]:
        with self._room:
            while self._bytes_on_the_way and self._bytes_on_the_way + size > _MOST_BYTES_AT_ONCE:
                self._room.wait()
            self._bytes_on_the_way += size
        try:
            yield
        finally:
            with self._room:
                self._bytes_on_the_way -= size
                self._room.notify_all()

    def copy(self, source: str, name: str, size: int) -> None:
        original = {"Bucket": self._bucket_name, "Key": self._prefix + source}
        call = partial(self._call, name=name, Key=self._prefix + name, CopySource=original)
        if size <= MOST_COPIED_BYTES:
            call("copy_object", size=size)
            return
        parts = _parts(size, _COPIED_PART_BYTES)

        def copy_part(index: int, **more: Any) -> str:
            part = parts[index]
            span = f"bytes={part.start}-{part.stop - 1}"
            answer = call("upload_part_copy", size=len(part), CopySourceRange=span, **more)
            return str(answer["CopyPartResult"]["ETag"])

        self._in_parts(name, len(parts), copy_part)

    def _in_parts(self, name: str, count: int, send: Callable[..., str]) -> None:
        for _ in range(_TRIES_IN_PARTS - 1):
            with suppress(MissingFileError):
                return self._try_in_parts(name, count, send)
        return self._try_in_parts(name, count, send)

    def _try_in_parts(self, name: str, count: int, send: Callable[..., str]) -> None:
        """`send` takes a part's index and the keywords that place it, and gives its ETag."""
        key = self._prefix + name
        upload = self._call("create_multipart_upload", name, Key=key)["UploadId"]
        try:
            sends = (partial(send, it, UploadId=upload, PartNumber=it + 1) for it in range(count))
            tags = background.results(sends, _PARTS_AT_ONCE)
            parts = [{"PartNumber": number, "ETag": tag} for number, tag in enumerate(tags, 1)]
            whole: dict[str, Any] = {"UploadId": upload, "MultipartUpload": {"Parts": parts}}
            self._call("complete_multipart_upload", name, count * PART_BYTES, Key=key, **whole)
        except BaseException:
            with suppress(Error):
                self._abort(Unfinished(name, upload), most_waits=0)
            raise

    def delete(self, names: Iterable[str]) -> None:
        def delete_some(keys: list[dict[str, str]]) -> None:
            answer = self._call("delete_objects", "", Delete={"Objects": keys, "Quiet": True})
            # Each that has failed gets the retries, and the error, of a request of its own.
            for failure in answer.get("Errors", ()):
                name = failure["Key"][len(self._prefix) :]
                self._call("delete_object", name, refusals=(404,), Key=failure["Key"])

        keys = [{"Key": self._prefix + name} for name in names]
        starts = range(0, len(keys), _MOST_DELETED)
        side_by_side(partial(delete_some, keys[at : at + _MOST_DELETED]) for at in starts)

    def unfinished_uploads(self) -> list[Unfinished]:
        """There are none for a writer without the right to list them."""
        return list(self._unfinished_uploads())

    def _unfinished_uploads(self) -> Iterator[Unfinished]:
        place: dict[str, Any] = {}
        while True:
            page = self._call(
                "list_multipart_uploads", "", refusals=(403, 404, 501), Prefix=self._prefix, **place
            )
            for entry in page.get("Uploads", ()):
                if entry["Key"].startswith(self._prefix):
                    yield Unfinished(entry["Key"][len(self._prefix) :], entry["UploadId"])
            if not page.get("IsTruncated"):
                return
            place = {
                "KeyMarker": page["NextKeyMarker"],
                "UploadIdMarker": page["NextUploadIdMarker"],
            }

    def abort(self, uploads: Iterable[Unfinished]) -> None:
        side_by_side(partial(self._abort, upload) for upload in uploads)

    def _abort(self, upload: Unfinished, most_waits: int | None = None) -> None:
        place = {"Key": self._prefix + upload.name, "UploadId": upload.id}
        self._call("abort_multipart_upload", upload.name, 0, (403, 404), most_waits, **place)


def _uploaded_parts(size: int) -> list[range]:
    return _parts(size, MOST_WHOLE_BYTES if size <= MOST_WHOLE_BYTES else PART_BYTES)


def _parts(size: int, usual_bytes: int) -> list[range]:
    step = max(usual_bytes, -(-size // _MOST_PARTS))
    return [range(start, min(start + step, size)) for start in range(0, max(size, 1), step)]


def _read(path: Path, part: range) -> bytes:
    with file_errors(path), path.open("rb") as file:
        file.seek(part.start)
        return file.read(len(part))


def _md5(content: bytes) -> bytes:
    return hashlib.md5(content, usedforsecurity=False).digest()
