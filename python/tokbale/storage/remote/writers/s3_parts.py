"""Uploads in parts. S3 shows nothing of one until it is completed."""

from collections.abc import Iterable

from tokbale.storage.remote.writers.s3_requests import S3Requests

PART_BYTES = 16 << 20
# S3's limit.
MOST_PARTS = 10_000


def part_bytes_for(size: int, usual_bytes: int | None = None) -> int:
    """Some stores want all parts but the last to be of one size."""
    return max(usual_bytes or PART_BYTES, -(-size // MOST_PARTS))


def parts_of(size: int, usual_bytes: int | None = None) -> list[range]:
    step = part_bytes_for(size, usual_bytes)
    return [range(start, min(start + step, size)) for start in range(0, size, step)]


class UploadInParts:
    """Parts are counted from 0. Each that is added gives a tag, and `complete` takes them all."""

    def __init__(self, requests: S3Requests, name: str, id: str | None = None) -> None:
        """Without an `id` it begins a new upload."""
        self._requests, self._name = requests, name
        self._id = id or requests.call("create_multipart_upload", name)["UploadId"]

    def send(self, index: int, body: bytes, digest: bytes) -> str:
        answer = self._requests.send(
            "upload_part", self._name, body, digest, UploadId=self._id, PartNumber=index + 1
        )
        return str(answer["ETag"])

    def copy(self, index: int, original: dict[str, str], part: range) -> str:
        answer = self._requests.call(
            "upload_part_copy",
            self._name,
            size=len(part),
            UploadId=self._id,
            PartNumber=index + 1,
            CopySource=original,
            CopySourceRange=f"bytes={part.start}-{part.stop - 1}",
        )
        return str(answer["CopyPartResult"]["ETag"])

    def complete(self, tags: Iterable[str]) -> None:
        """It raises `MissingFileError` if the upload has been aborted, or completed already."""
        parts = [{"PartNumber": number, "ETag": tag} for number, tag in enumerate(tags, 1)]
        self._requests.call(
            "complete_multipart_upload",
            self._name,
            size=len(parts) * PART_BYTES,
            UploadId=self._id,
            MultipartUpload={"Parts": parts},
        )

    def abort(self, most_waits: int | None = None) -> None:
        """It is no error if it is gone, or if the writer lacks this right."""
        self._requests.call(
            "abort_multipart_upload",
            self._name,
            refusals=(403, 404),
            most_waits=most_waits,
            UploadId=self._id,
        )
