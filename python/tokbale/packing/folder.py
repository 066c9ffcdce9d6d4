"""The output folder: its lock, its work folder, and the switch to a new bale."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokbale import files, manifest
from tokbale.errors import FolderError

_LOCK = ".lock"
# Once this is in the work folder, the new bale is whole there, and any run will put it in place.
_MOVES = "moves.json"
_SHARD_FILE = re.compile(r"[\w-]+-\d{6,}-[0-9a-f]{8}\.(bin|offsets|origins)")
_SYSTEM_FILE = re.compile(r"\.DS_Store|\.nfs\w+|lost\+found")


def shard_file_name(split: str, number: int, tag: str, kind: str) -> str:
    """`tag` hashes the content, so a reader of an old bale never maps a shard of the new."""
    return f"{split}-{number:06}-{tag[:8]}.{'bin' if kind == 'tokens' else kind}"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / manifest.WORK_FOLDER

    def bale_files(self) -> list[str]:
        """The files of the bale here, sound or not. Refuses a folder that holds other things."""
        if not self.path.exists():
            return []
        if not self.path.is_dir():
            raise FolderError(f"{self.path}: it is a file, not a folder")
        names = sorted(name for name in os.listdir(self.path) if not _SYSTEM_FILE.fullmatch(name))
        own = [name for name in names if _SHARD_FILE.fullmatch(name)]
        if own or manifest.format_of(self.path) == manifest.FORMAT:
            own += [name for name in (manifest.NAME, manifest.TOKENIZER) if name in names]
        if others := sorted({*names} - {*own, _LOCK, manifest.WORK_FOLDER}):
            listed = ", ".join(others[:3]) + ", ..." * (len(others) > 3)
            raise FolderError(
                f"{self.path}: it holds other things than a bale ({listed}). Choose another folder"
            )
        return own

    def is_at_rest(self) -> bool:
        """Whether no pack is running here, and none has left anything behind."""
        return not self.work.exists() and not (self.path / _LOCK).exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        path = self.path / _LOCK
        with path.open("ab") as file:
            # The file may have been unlinked, by the run before, between our opening and locking.
            if (
                not files.try_lock(file)
                or not path.exists()
                or not os.path.samestat(os.fstat(file.fileno()), path.stat())
            ):
                raise FolderError(
                    f"{self.path}: another pack is writing to it. Wait for that one to end"
                )
            try:
                yield
            finally:
                if sys.platform == "win32":
                    file.close()
                with suppress(OSError):
                    path.unlink()
                    if is_new:
                        self.path.rmdir()

    def clear_work(self) -> None:
        """The record of moves goes last, and receipts first, so a crash here misleads nobody."""
        if not self.work.exists():
            return
        for name in sorted(
            os.listdir(self.work), key=lambda name: (name == _MOVES, not name.endswith(".receipt"))
        ):
            (self.work / name).unlink(missing_ok=True)
        shutil.rmtree(self.work, ignore_errors=True)

    def commit(self, manifest_bytes: bytes, moves: dict[str, str]) -> None:
        """Put the synced files of the work folder in place under their new names."""
        files.replace(self.work / manifest.NAME, manifest_bytes)
        files.sync_folder(self.work)
        files.replace(self.work / _MOVES, json.dumps(moves).encode())
        self.finish_commit()

    def finish_commit(self) -> None:
        """Every step here can be repeated."""
        moves = files.read_json(self.work / _MOVES)
        if moves is None:
            with suppress(OSError):
                self.work.rmdir()
            return
        files.sync_folder(self.work)
        for staged, name in moves.items():
            self._move(staged, name)
        new, old = self.work / manifest.TOKENIZER, self.path / manifest.TOKENIZER
        if new.exists() and old.exists() and new.read_bytes() != old.read_bytes():
            (self.path / manifest.NAME).unlink(missing_ok=True)
        self._move(manifest.TOKENIZER, manifest.TOKENIZER)
        files.sync_folder(self.path)
        self._move(manifest.NAME, manifest.NAME)
        files.sync_folder(self.path)
        for name in {*filter(_SHARD_FILE.fullmatch, os.listdir(self.path))} - {*moves.values()}:
            (self.path / name).unlink()
        self.clear_work()
        files.sync_folder(self.path.absolute().parent)

    def _move(self, staged: str, name: str) -> None:
        with suppress(FileNotFoundError):
            os.replace(self.work / staged, self.path / name)
