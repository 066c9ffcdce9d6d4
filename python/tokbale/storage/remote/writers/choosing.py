"""The kind of writer that a URL needs."""

from tokbale.errors import ArgumentError
from tokbale.net.systems import scheme_of
from tokbale.storage.remote.bucket import Bucket
from tokbale.storage.remote.writers.plain import BucketWriter
from tokbale.support.files import Url


def writer_at(url: str) -> BucketWriter:
    """Refuses a URL that cannot be written to."""
    scheme = scheme_of(url)
    if scheme in ("http", "https"):
        raise ArgumentError(
            f"{Url.shown(url)}: a web server cannot be written to. "
            "Choose a local folder, or a store such as s3://"
        )
    if scheme == "hf":
        raise ArgumentError(
            f"{Url.shown(url)}: only `tokbale copy` writes to the Hub. "
            "Make the bale somewhere else, and copy it there"
        )
    bucket = Bucket(url, {})
    if bucket.is_s3:
        from tokbale.storage.remote.writers.s3 import S3Writer, client_options

        return S3Writer(Bucket(url, client_options()))
    if scheme in ("gs", "gcs"):
        from tokbale.storage.remote.writers.gcs import GcsWriter

        return GcsWriter(bucket)
    return BucketWriter(bucket)
