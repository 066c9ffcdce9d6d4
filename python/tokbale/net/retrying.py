"""When a failed request is worth another try, how long to wait, and what to say if it is not."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from tokbale.errors import DataError, Error, FileError
from tokbale.support.redaction import first_line
from tokbale.support.terminal import Notify

T = TypeVar("T")

# The waits before each new try. A try that brings data starts the list again.
WAITS = (0.25, 0.5, 1, 2, 4, 8, 16, 30)
# So many of them, where someone may be waiting to hear of a mistyped address.
FEW_WAITS = 5
_LONGEST_WAIT = 3600
# S3 gives these a status that otherwise means that the request is wrong.
_PASSING_S3_CODES = ("RequestTimeout", "ConditionalRequestConflict", "BadDigest")
# One limit of a `RateLimit` header that has no requests left, and the seconds until it has.
_SPENT_LIMIT = re.compile(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)")


def status_of(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", None) or getattr(error, "status", None)
    if type(error).__module__.startswith("gcsfs"):
        status = getattr(error, "code", None)
    return status if isinstance(status, int) else None


def s3_answer(error: BaseException) -> tuple[int, str] | None:
    """The status and code of a refusal, which s3fs turns into an `OSError` that has neither."""
    response = getattr(error.__cause__ or error, "response", None)
    if not isinstance(response, dict) or "ResponseMetadata" not in response:
        return None
    status = response["ResponseMetadata"].get("HTTPStatusCode", 0)
    return status, response.get("Error", {}).get("Code", "")


def is_passing(error: BaseException) -> bool:
    """Whether the failure may go away by itself, so that another try is worth making."""
    if answer := s3_answer(error):
        return _is_passing_status(answer[0]) or answer[1] in _PASSING_S3_CODES
    if status := status_of(error):
        return _is_passing_status(status)
    if isinstance(error, FileNotFoundError):
        # fsspec calls every failed HTTP request that.
        cause = error.__cause__
        return cause is not None and status_of(cause) is not None and is_passing(cause)
    if isinstance(error, PermissionError | ValueError | ImportError | TypeError | Error):
        return False
    # So gcsfs words a 403.
    if type(error) is OSError and str(error).startswith("Forbidden"):
        return False
    lasting = ("Credentials", "Offline", "Redirects", "ParamValidation", "LocalProtocol")
    return not any(word in type(error).__name__ for word in lasting)


def _is_passing_status(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _seconds_asked_for(error: BaseException) -> int:
    """How long the server wants to be left alone, by `RateLimit` or `Retry-After`."""
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    # A limit's seconds are rounded down.
    asked = [int(seconds) + 1 for seconds in _SPENT_LIMIT.findall(headers.get("RateLimit", ""))]
    after = headers.get("Retry-After", "").strip()
    if after.isdecimal():
        asked.append(int(after))
    elif after:
        from email.utils import mktime_tz, parsedate_tz

        if date := parsedate_tz(after):
            asked.append(mktime_tz(date) - int(time.time()))
    return min(max([0, *asked]), _LONGEST_WAIT)


class _WaitNotices:
    """Every thread meets the same limit at once, and one notice is enough."""

    def __init__(self) -> None:
        self._lock, self._told_until = threading.Lock(), 0.0

    def tell(self, name: str, seconds: int, notify: Notify) -> None:
        with self._lock:
            if time.monotonic() < self._told_until:
                return
            self._told_until = time.monotonic() + seconds
        notify(f"{name}: waiting {seconds} s, as the server's rate limit asks")


_notices = _WaitNotices()


def waited(error: BaseException, waits: Iterator[float], name: str, notify: Notify) -> bool:
    """Waits for another try, if one is worth making. `name` is that of the thing asked for."""
    wait = next(waits, None)
    if wait is None or not is_passing(error):
        return False
    if asked := _seconds_asked_for(error):
        _notices.tell(name, asked, notify)
    time.sleep(max(wait, asked))
    return True


def retried(
    request: Callable[[], T],
    name: str,
    notify: Notify,
    *,
    most_waits: int | None = FEW_WAITS,
    is_final: Callable[[Exception], bool] = lambda error: False,
    unwrapped: Callable[[Exception], BaseException] = lambda error: error,
) -> T:
    """The result of `request`, which is tried again after errors that may pass, or its last error.

    With `most_waits=None` it takes all of `WAITS`. `is_final` ends the tries early, and `unwrapped`
    finds the request's own failure in an error that a library has put around it.
    """
    waits = iter(WAITS[:most_waits])
    while True:
        try:
            return request()
        except Exception as error:
            if is_final(error) or not waited(unwrapped(error), waits, name, notify):
                raise


def reason(error: BaseException) -> str:
    """The libraries' messages quote URLs, so they are not passed on as they are."""
    if status := status_of(error):
        return f"HTTP status {status}"
    if "Redirects" in type(error).__name__:
        return "too many redirects"
    if "InvalidURL" in type(error).__name__:
        return "it is not a valid URL"
    if "Invalid bucket name" in str(error):
        return "no bucket can have that name, and an S3 URL takes no credentials"
    return first_line(error)


def explained(name: str, error: Exception) -> Error:
    if isinstance(error, Error):
        return error
    is_not_found = isinstance(error, FileNotFoundError)
    cause = (error.__cause__ or error) if is_not_found else error
    status = status_of(cause)
    if status == 404 or (is_not_found and not status and "Connect" not in type(cause).__name__):
        return DataError(f"{name}: no such file")
    return FileError(f"{name}: it cannot be read ({reason(cause)})")
