"""The kind of store that a URL needs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tokbale.errors import ArgumentError
from tokbale.net.systems import scheme_of
from tokbale.storage.remote.store import Store
from tokbale.support.files import Url

if TYPE_CHECKING:
    from tokbale.storage.remote.writing import BucketWriter


def store_at(url: str, options: Mapping[str, Any] | None = None) -> Store:
    """Each is imported only here, since their libraries take a while to load."""
    if not isinstance(options, Mapping | None):
        raise ArgumentError(f"storage_options must be a dict, not a {type(options).__name__}")
    scheme, options = scheme_of(url), options or {}
    if scheme in ("http", "https"):
        from tokbale.storage.remote.web import WebStore

        return WebStore(url, options)
    if scheme == "hf":
        from tokbale.storage.remote.hub import HubStore

        return HubStore.pinned(url, options)
    from tokbale.storage.remote.bucket import Bucket

    return Bucket(url, options)


def writer_at(url: str) -> "BucketWriter":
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
    from tokbale.storage.remote.bucket import Bucket
    from tokbale.storage.remote.writing import BucketWriter

    bucket = Bucket(url, {})
    if bucket.is_s3:
        from tokbale.storage.remote.writing_s3 import S3Writer, client_options

        return S3Writer(Bucket(url, client_options()))
    if scheme in ("gs", "gcs"):
        from tokbale.storage.remote.writing_gcs import GcsWriter

        return GcsWriter(bucket)
    return BucketWriter(bucket)
