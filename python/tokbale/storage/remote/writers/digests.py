"""The MD5s by which S3 and GCS check what they are sent."""

import hashlib
from pathlib import Path

from tokbale.errors import file_errors

_READ_BYTES = 1 << 20


def md5_of(content: bytes) -> bytes:
    return hashlib.md5(content, usedforsecurity=False).digest()


def md5_of_part(path: Path, part: range) -> bytes:
    """Many are taken at once, so none holds its part in memory."""
    hasher = hashlib.md5(usedforsecurity=False)
    with file_errors(path), path.open("rb") as file:
        file.seek(part.start)
        for start in part[::_READ_BYTES]:
            hasher.update(file.read(min(_READ_BYTES, part.stop - start)))
    return hasher.digest()
