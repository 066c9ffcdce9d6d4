"""Single requests that change an S3 bucket, with their retries and their checks."""

import base64
from typing import Any

from tokbale.errors import FileError
from tokbale.net import retrying
from tokbale.storage.remote.bucket import Bucket
from tokbale.storage.remote.writers.plain import no_bucket, seconds_for

Answer = dict[str, Any]

_TRIES_FOR_A_SOUND_BODY = 3


class NotOfferedError(FileError):
    pass


class S3Requests:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self.bucket_name, _, self.prefix = bucket.key("").partition("/")
        # Until its answers show otherwise.
        self._tags_are_digests = True

    def key(self, name: str) -> str:
        return self.prefix + name

    def name_of(self, key: str) -> str:
        return key.removeprefix(self.prefix)

    def call(
        self,
        method: str,
        name: str = "",
        *,
        size: int = 0,
        refusals: tuple[int, ...] = (),
        most_waits: int | None = None,
        **arguments: Any,
    ) -> Answer:
        """A request about the file `name`, or the bucket, that moves `size` bytes.

        The statuses in `refusals` give {}.
        """
        bucket, shown = self._bucket, self._bucket.url / name
        if name:
            arguments["Key"] = self.key(name)

        def request(patience: float) -> Answer:
            call, seconds = bucket.system.call_s3, seconds_for(size, patience)
            try:
                return dict(call(method, Bucket=self.bucket_name, timeout=seconds, **arguments))
            except Exception as error:
                status, code = retrying.s3_answer(error) or (0, "")
                if code == "NoSuchBucket":
                    raise no_bucket(bucket.url) from None
                if status in refusals:
                    return {}
                if status == 501:
                    raise NotOfferedError(
                        f"{shown}: the store does not offer this request ({method})"
                    ) from None
                if code == "AccessDenied":
                    raise FileError(
                        f"{shown}: the store denies access ({method}). "
                        "A writer must be allowed to list, get, put and delete there"
                    ) from None
                raise

        return bucket.retried(name, request, most_waits)

    def send(self, method: str, name: str, body: bytes, digest: bytes, **more: Any) -> Answer:
        """S3 refuses a body that has lost its `digest`. In other stores the ETag shows it."""
        md5 = base64.b64encode(digest).decode()
        for _ in range(_TRIES_FOR_A_SOUND_BODY):
            answer = self.call(method, name, size=len(body), Body=body, ContentMD5=md5, **more)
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

    def can_put_with(self, keyword: str) -> bool:
        """s3fs drops, without a word, any keyword that its botocore is too old to know."""
        service = self._bucket.system.s3.meta.service_model
        return keyword in service.operation_model("PutObject").input_shape.members
