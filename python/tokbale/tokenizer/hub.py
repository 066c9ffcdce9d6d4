"""A tokenizer's files on the Hub, or in its cache when the Hub is out of reach."""

import logging
from functools import cached_property
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors

from tokbale.errors import TokenizerError, file_errors
from tokbale.format.names import TOKENIZER
from tokbale.net import retrying
from tokbale.net.hub import is_absence
from tokbale.storage import cache
from tokbale.support.redaction import first_line
from tokbale.tokenizer import converting
from tokbale.tokenizer.side_files import OutOfReachError

_ABSENCES = "hub-absences"
_RELEASE = tuple(map(int, hub.__version__.split(".")[:2]))


class HubFolder:
    """All files come from one commit, whatever happens to the branch meanwhile."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._repo, _, revision = name.partition("@")
        # Why the Hub is asked no more, once a request has failed.
        self._outage: str | None = None
        # A file that the repo is known to have. Its folder in the cache is named for the commit.
        self._known = self._first_file(revision or None)
        self._commit = self._known.parent.name

    def read(self, file: str) -> bytes | None:
        """None if the repo has no such file. Raises `OutOfReachError` if there is no telling."""
        cached = hub.try_to_load_from_cache(self._repo, file, revision=self._commit)
        if isinstance(cached, str):
            return _content(cached)
        is_marked_absent = cached is not None
        if is_marked_absent:
            return None
        if self._outage is None:
            try:
                return _content(self._download(file, self._commit))
            except errors.EntryNotFoundError as error:
                if is_absence(error) or (_status(error) == 404 and self._serves_known_file):
                    return self._absent(file)
                self._outage = _outage(error)
            except Exception as error:
                if _status(error) not in (401, 403):
                    raise TokenizerError(
                        f"{self._name}: {file} cannot be fetched ({first_line(error)})"
                    ) from None
                # The cache may have been filled with a token that this run lacks.
                self._outage = f"the Hub answers {_status(error)}, so run `hf auth login`"
        if cache.recall(_ABSENCES, [self._repo, self._commit, file], bool):
            return None
        raise OutOfReachError(self._outage)

    def _download(self, file: str, revision: str | None) -> str:
        """The file's path in the cache, which alone is asked in an outage. An error is final."""

        def download() -> str:
            return hub.hf_hub_download(
                self._repo, file, revision=revision, local_files_only=bool(self._outage)
            )

        # The library tells of its own waits there.
        notify = logging.getLogger(hub.__name__).warning
        return retrying.retried(
            download, self._name, notify, is_final=_was_retried, unwrapped=_failure
        )

    def _absent(self, file: str) -> bytes | None:
        """Notes it for use offline, since huggingface_hub takes no mirror's word for it."""
        cache.remember(_ABSENCES, [self._repo, self._commit, file], True)
        return None

    @cached_property
    def _serves_known_file(self) -> bool:
        """A mirror answers an absent file with a plain 404, but a broken proxy answers all so."""
        url = hub.hf_hub_url(self._repo, self._known.name, revision=self._commit)
        try:
            hub.get_hf_file_metadata(url)
        except Exception:
            return False
        return True

    def _first_file(self, revision: str | None) -> Path:
        try:
            return Path(self._download(TOKENIZER, revision))
        except errors.GatedRepoError:
            raise TokenizerError(
                f"{self._name}: it is gated. Accept its terms on the Hub and run `hf auth login`"
            ) from None
        except errors.EntryNotFoundError as error:
            if _status(error) == 404:
                why = f"the Hub has neither a {TOKENIZER} nor a {converting.VOCAB} for it. "
                why += converting.advice(self._name)
            else:
                self._outage = _outage(error)
                why = f"{self._outage}, and its {TOKENIZER} is not in the cache"
        except Exception as error:
            raise TokenizerError(
                f"{self._name}: it is no local file, and the Hub gave no {TOKENIZER} for it "
                f"({first_line(error)})"
            ) from None
        try:
            vocab = self._download(converting.VOCAB, revision)
        except Exception as error:
            if self._outage is None and _status(error) != 404:
                why = f"its {converting.VOCAB} cannot be fetched ({first_line(error)})"
            raise TokenizerError(f"{self._name}: it is no local file, and {why}") from None
        return Path(vocab)


def _content(path: str) -> bytes:
    with file_errors(path):
        return Path(path).read_bytes()


def _was_retried(error: Exception) -> bool:
    """Whether the library has done its own waiting, which is not worth repeating."""
    if _status(error) == 429:
        return _RELEASE >= (1, 2)
    # It retries every request in 0.36, and from 1.2 on only the look-up before a download.
    is_look_up = isinstance(error, errors.LocalEntryNotFoundError)
    return _RELEASE == (0, 36) or (_RELEASE >= (1, 2) and is_look_up)


def _failure(error: Exception) -> BaseException:
    """What went wrong with the request, where the library only says that its cache lacks a file."""
    is_wrapped = isinstance(error, errors.LocalEntryNotFoundError)
    return (error.__cause__ or error) if is_wrapped else error


def _status(error: Exception) -> int | None:
    """The HTTP status of the answer behind an error, if there was an answer."""
    return retrying.status_of(_failure(error))


def _outage(error: Exception) -> str:
    if isinstance(_failure(error), errors.OfflineModeIsEnabled):
        why = "HF_HUB_OFFLINE is set"
    elif status := _status(error):
        why = f"it answers {status}"
    else:
        why = first_line(_failure(error))
    return f"the Hub is out of reach ({why})"
