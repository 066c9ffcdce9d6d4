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
    if "::" in url:
        # A cache in the chain would hide what other writers have done.
        raise ArgumentError(
            f"{Url.shown(url)}: fsspec takes `::` for a chain of URLs, which cannot be written to. "
            "Give the store's own URL"
        )
    bucket = Bucket(url, {})
    _check_path(bucket)
    if bucket.is_s3:
        from tokbale.storage.remote.writers.s3 import S3Writer, client_options

        return S3Writer(Bucket(url, client_options()))
    if scheme in ("gs", "gcs"):
        from tokbale.storage.remote.writers.gcs import GcsWriter

        return GcsWriter(bucket)
    return BucketWriter(bucket)


def _check_path(bucket: Bucket) -> None:
    """The files must land where a listing looks for them, and where `bucket.url` says they are."""
    path = bucket.key("").lstrip("/")
    # Some servers tidy such a path in a write, but not in a listing.
    if {"", ".", ".."}.intersection(path.split("/")[:-1]):
        raise ArgumentError(f"{bucket.url}: its path may have no `//`, `.` or `..` in it")
    as_url = f"any://host/{path}".rstrip("/")
    if Url.shown(as_url) != as_url:
        raise ArgumentError(
            f"{bucket.url}: the query after it would become a part of each file's name. "
            "Give credentials and options in the environment or fsspec's config"
        )
