"""A folder of any file system that fsspec has."""

import os
import posixpath
import re
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tokbale.errors import ArgumentError, Error
from tokbale.net import retrying, systems
from tokbale.storage.remote.store import Store
from tokbale.support.redaction import first_line

# tokbale does its own retrying, and has more requests under way than botocore's pool would keep.
_S3_CONFIG = {"max_pool_connections": 128, "retries": {"total_max_attempts": 1}}
# A whole manifest or file may be large, so it is given longer than a range.
_PATIENCE_FOR_WHOLE = 3
# These read through one file or connection, so requests at once would get each other's bytes.
_ONE_AT_A_TIME = re.compile(r"(^|::)(tar|libarchive|ftp|sftp|ssh)://")

# By process, since a fork may find one held. Stores share it, as fsspec has them share systems.
_turns: dict[int, threading.Lock] = {}


class Bucket(Store):
    def __init__(self, address: str, options: Mapping[str, Any]) -> None:
        super().__init__(address, options)
        self.is_s3 = systems.scheme_of(address) in ("s3", "s3a")
        # A forked process needs a system of its own, and must not close the one it inherits.
        self._systems: dict[int, Any] = {}
        self._systems[os.getpid()], root = self._open()
        self._root = root.rstrip("/")

    def _open(self) -> tuple[Any, str]:
        options = dict(self.options)
        if self.is_s3:
            from fsspec.config import conf

            given = options.get("config_kwargs") or conf.get("s3", {}).get("config_kwargs") or {}
            options["config_kwargs"] = {**_S3_CONFIG, **given}
        try:
            system, root = systems.open_system(self.address, **options)
        except TypeError as error:
            raise ArgumentError(f"{self.url}: storage_options: {first_line(error)}") from None
        except Error:
            raise
        except Exception as error:
            # Some systems connect, or read an archive's index, as they are made.
            raise self.explained(self.url, error) from None
        if self.is_s3:
            # s3fs would make up to 50 requests for each of tokbale's tries.
            system.retries = 1
        return system, root

    @property
    def system(self) -> Any:
        process = os.getpid()
        if process not in self._systems:
            self._systems.setdefault(process, self._open()[0])
        return self._systems[process]

    def key(self, name: str) -> str:
        """The file's path, as `system` takes it."""
        return f"{self._root}/{name}"

    def deadline(self, seconds: float) -> dict[str, float]:
        """The keyword that ends a call of `system` after so long, where it has one."""
        return {"timeout": seconds} if self.system.async_impl else {}

    def _turn(self) -> AbstractContextManager[object]:
        if _ONE_AT_A_TIME.search(self.address):
            return _turns.setdefault(os.getpid(), threading.Lock())
        return nullcontext()

    def request(self, name: str, start: int, stop: int | None, patience: float) -> bytes:
        deadline = self.deadline(patience * (_PATIENCE_FOR_WHOLE if stop is None else 1))
        try:
            with self._turn():
                content = self.system.cat_file(self.key(name), start=start, end=stop, **deadline)
            return bytes(content)
        except Exception as error:
            status, _ = retrying.s3_answer(error) or (retrying.status_of(error), "")
            if status == 416:
                return b""
            raise

    def sizes(self) -> dict[str, int] | None:
        def listed(_: float) -> list[dict[str, Any]]:
            self.system.invalidate_cache()
            try:
                with self._turn():
                    return list(self.system.ls(self._root, detail=True))
            except FileNotFoundError:
                return []

        try:
            entries = self.retried("", listed)
        except OSError:
            # A reader may have the right to get files, and not to list them.
            return None
        files = (entry for entry in entries if entry["type"] != "directory")
        return {posixpath.basename(entry["name"]): entry["size"] for entry in files}
