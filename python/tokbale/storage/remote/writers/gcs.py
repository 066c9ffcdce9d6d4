"""Changes a bucket of Google Cloud Storage: with conditional writes, and checked bodies."""

import base64
import json
import os
from pathlib import Path
from typing import Any

from tokbale import _native
from tokbale.storage.remote.writers.digests import md5_of, md5_of_part
from tokbale.storage.remote.writers.plain import BucketWriter, Outgoing, Versioned, seconds_for

# As a condition, it says that there must be no such file.
_NO_GENERATION = "0"


class GcsWriter(BucketWriter):
    def _checksum_in(self, entry: dict[str, Any]) -> str | None:
        return base64.b64decode(entry.get("md5Hash") or "").hex() or None

    def _get(self, name: str, seconds: float) -> Versioned:
        system = self.bucket.system
        headers, content = system.call("GET", system.url(self.bucket.key(name)), timeout=seconds)
        return Versioned(bytes(content), headers["x-goog-generation"])

    def put(self, name: str, content: bytes) -> None:
        self._insert(name, content, generation=None)

    def _put_if(self, name: str, content: bytes, old: Versioned | None) -> bool:
        return self._insert(name, content, old.version if old else _NO_GENERATION)

    def _insert(self, name: str, content: bytes, generation: str | None) -> bool:
        """Most releases of gcsfs have no keyword for the condition, so this asks the API itself."""
        bucket_name, _, key = self.bucket.key(name).partition("/")
        md5 = base64.b64encode(md5_of(content)).decode()
        boundary = os.urandom(16).hex()
        head = (
            f"--{boundary}\r\nContent-Type: application/json\r\n\r\n"
            f"{json.dumps({'name': key, 'md5Hash': md5})}\r\n"
            f"--{boundary}\r\nContent-Type: application/octet-stream\r\n\r\n"
        )
        body = head.encode() + content + f"\r\n--{boundary}--".encode()

        def request(patience: float) -> bool:
            system = self.bucket.system
            server = system.base.removesuffix("/storage/v1/")
            try:
                system.call(
                    "POST",
                    f"{server}/upload/storage/v1/b/{bucket_name}/o",
                    uploadType="multipart",
                    ifGenerationMatch=generation,
                    headers={"Content-Type": f"multipart/related; boundary={boundary}"},
                    data=body,
                    timeout=seconds_for(len(body), patience),
                )
            except Exception as error:
                if isinstance(error, FileExistsError) or getattr(error, "code", None) == 412:
                    return False
                raise
            return True

        return self.retried_write(name, request)

    def prepare(self, path: Path) -> Outgoing:
        size = super().prepare(path).size
        return Outgoing(path, size, checksum=md5_of_part(path, range(size)).hex())

    def _upload(self, name: str, file: Outgoing, control: _native.Control) -> None:
        paths = str(file.path), self.bucket.key(name)
        self.write_with("put_file", name, file.size, *paths, consistency="md5")
