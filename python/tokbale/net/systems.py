"""fsspec's file systems, with the credentials that their back ends find by themselves."""

from typing import Any

from tokbale.errors import ArgumentError, MissingExtraError, require
from tokbale.support.redaction import redacted, redacted_url

_PACKAGES = {
    "s3": "s3fs",
    "s3a": "s3fs",
    "gs": "gcsfs",
    "gcs": "gcsfs",
    "az": "adlfs",
    "abfs": "adlfs",
}

# A forked process empties fsspec's own list of them. If it then collected a system, that would
# close its connections, and the parent would wait in vain for its next answer.
_kept: dict[int, Any] = {}


def scheme_of(url: str) -> str:
    return url.partition("://")[0].lower()


def open_system(url: str, **options: Any) -> tuple[Any, str]:
    """The file system, and the URL's path in it."""
    import fsspec

    name, scheme = redacted_url(url), scheme_of(url)
    if scheme in _PACKAGES:
        require(_PACKAGES[scheme], f"reading {scheme} URLs")
    try:
        system, path = fsspec.core.url_to_fs(url, **options)
    except ImportError as error:
        raise MissingExtraError(f"{name}: {error}") from None
    except ValueError as error:
        raise ArgumentError(f"{name}: {redacted(str(error))}") from None
    if system.async_impl:
        _kept[id(system)] = system
    system.invalidate_cache()
    return system, path
