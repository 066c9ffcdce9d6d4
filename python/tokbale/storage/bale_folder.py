"""A local folder that a bale is written into: what in it is ours, and the switch to a new bale."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from tokbale import _native
from tokbale.errors import FolderError
from tokbale.format import names
from tokbale.format.values import ListedFile
from tokbale.storage.folder import Folder
from tokbale.storage.staging import WITHDRAWN, Commit, Move, Staging
from tokbale.storage.work_folder import LocalWorkFolder
from tokbale.storage.writable import WritableFolder, names_in
from tokbale.support import threads
from tokbale.support.files import is_system_file

# The journal of a commit, as the first release kept it. It is never followed.
_OLD_JOURNAL = "moves.json"
# With the files of units, whose names start with their number, these are all that a pack stages.
_WORK_FILES = {
    *("request", "trained", "stopped", "outdated"),
    *(names.MANIFEST, *names.TOKENIZER_FILES, WITHDRAWN + names.MANIFEST),
    *("plan.json", "trained.json", _OLD_JOURNAL),
}
_UNIT_FILE = re.compile(r"\d{6,}(-\d{6,}(-\d+)?)?\.[a-z]+")


def _is_work_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file() and bool(entry.name in _WORK_FILES or _UNIT_FILE.fullmatch(entry.name))


def _names_in(manifest_path: Path) -> set[str]:
    try:
        return names_in(manifest_path.read_bytes())
    except (FileNotFoundError, IsADirectoryError):
        return set()


class BaleFolder(Folder, WritableFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.staging = Staging(path, path / names.WORK_FOLDER, path / names.LOCK, _is_work_file)
        self.work = LocalWorkFolder(self.staging)

    def is_at_rest(self) -> bool:
        return self.staging.is_at_rest()

    def claimed(self, refusal: str) -> AbstractContextManager[None]:
        return self.staging.locked(refusal)

    def check_for_work(self, files: Iterable[ListedFile], control: _native.Control) -> None:
        threads.run_all([partial(self.check, file, control) for file in files], control)

    def bale_files(self) -> list[str]:
        if not self.path.exists():
            return []
        if not self.path.is_dir():
            raise FolderError(f"{self.path}: it is a file, not a folder")
        self.staging.check()
        with os.scandir(self.path) as scan:
            entries = [entry for entry in scan if not is_system_file(entry.name)]
        own = self.own_among({entry.name for entry in entries if not entry.is_dir()})
        others = {entry.name for entry in entries} - {*own, names.LOCK, names.WORK_FOLDER}
        # Without the lock, a commit may have removed some since they were listed.
        self.refuse_any(name for name in others if os.path.lexists(self.path / name))
        return sorted(own)

    def listed_names(self) -> set[str]:
        # A commit may be moving the manifests, so they are read in the order in which it does.
        listed = _names_in(self.work.path / names.MANIFEST)
        listed |= _names_in(self.path / names.MANIFEST)
        listed |= _names_in(self.staging.withdrawn(names.MANIFEST))
        if commit := self.staging.journal():
            listed.update(
                commit.obsolete, (move.name for move in (*commit.added, *commit.replaced))
            )
        return listed

    def was_committing(self) -> bool:
        has_traces = any(
            (self.work.path / name).exists() for name in (names.MANIFEST, _OLD_JOURNAL)
        )
        return has_traces or self.staging.has_pending_commit()

    def finish_commit(self) -> bool:
        if self.was_committing() and self.staging.journal() is None:
            # It cannot be finished, and only its work folder still proves the stray files ours.
            strays = set(self.bale_files())
            if standing := _names_in(self.path / names.MANIFEST):
                strays -= {names.MANIFEST, *standing}
            # The shards go last, since they vouch for the files beside them.
            for name in sorted(strays, key=names.is_shard_file):
                (self.path / name).unlink(missing_ok=True)
        return self.staging.finish_commit()

    def commit(
        self,
        manifest_text: bytes,
        shard_files: Sequence[Move],
        tokenizer_files: Mapping[str, bytes],
        staying: Collection[str] = (),
    ) -> None:
        work = Folder(self.work.path)
        old_files = [name for name in self.bale_files() if name not in staying]
        for name, content in tokenizer_files.items():
            work.write(name, content)
        work.write(names.MANIFEST, manifest_text)
        # Shards get new names, but these files keep theirs, and the old manifest vouches for them.
        spoils_old_bale = any(
            name in old_files and self.read(name) != tokenizer_files.get(name)
            for name in names.TOKENIZER_FILES
        )
        new_files = {names.MANIFEST, *tokenizer_files, *(move.name for move in shard_files)}
        commit = Commit(
            added=tuple(shard_files),
            withdrawn=(names.MANIFEST,) if spoils_old_bale else (),
            replaced=tuple(Move(name, name) for name in tokenizer_files),
            switch=Move(names.MANIFEST, names.MANIFEST),
            obsolete=tuple(name for name in old_files if name not in new_files),
        )
        self.staging.commit(commit)
