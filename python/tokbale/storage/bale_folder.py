"""A folder that a bale is written into: what in it is ours, and the switch to a new bale."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tokbale.errors import FolderError
from tokbale.format import manifest, names
from tokbale.storage.folder import Folder
from tokbale.storage.staging import Commit, Move, Staging

_SYSTEM_FILE = re.compile(r"\.DS_Store|\.nfs\w+|lost\+found")


class BaleFolder(Folder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.work = Folder(path / names.WORK_FOLDER)
        self.staging = Staging(path, self.work.path, path / names.LOCK)

    def bale_files(self) -> list[str]:
        """The files of the bale here, sound or not. Refuses a folder that holds other things."""
        if not self.path.exists():
            return []
        if not self.path.is_dir():
            raise FolderError(f"{self.path}: it is a file, not a folder")
        found = [name for name in self.names() if not _SYSTEM_FILE.fullmatch(name)]
        own = [name for name in found if names.is_shard_file(name)]
        if own or self.format() == manifest.FORMAT:
            own += self._own_beside_shards(found)
        if others := sorted({*found} - {*own, names.LOCK, names.WORK_FOLDER}):
            listed = ", ".join(others[:3]) + (", ..." if len(others) > 3 else "")
            raise FolderError(
                f"{self.path}: it holds other things than a bale ({listed}). Choose another folder"
            )
        return own

    def _own_beside_shards(self, found: list[str]) -> list[str]:
        """Format 1 had no config or template, so those that no manifest lists may be a user's."""
        certain = {names.MANIFEST, names.TOKENIZER}
        hashes = f".{names.SHARD_EXTENSIONS['hashes']}"
        if any(name.endswith(hashes) and names.is_shard_file(name) for name in found):
            certain.add(names.TOKENIZER_CONFIG)
        present = [name for name in (names.MANIFEST, *names.TOKENIZER_FILES) if name in found]
        return [name for name in present if name in certain or self._is_listed(name)]

    def _is_listed(self, name: str) -> bool:
        """A manifest may be damaged, or on its way in or out. So it is searched, not parsed."""
        manifests = [self.path / names.MANIFEST]
        if self.staging.has_pending_commit():
            manifests += [self.work.path / names.MANIFEST, self.staging.withdrawn(names.MANIFEST)]
        for path in manifests:
            with suppress(FileNotFoundError):
                if f'"{name}":'.encode() in path.read_bytes():
                    return True
        return False

    def commit(
        self,
        manifest_text: bytes,
        shard_files: Sequence[Move],
        tokenizer_files: Mapping[str, bytes],
    ) -> None:
        """Replace any bale here. The shards' files lie synced in the work folder."""
        old_files = self.bale_files()
        for name, content in tokenizer_files.items():
            self.work.write(name, content)
        self.work.write(names.MANIFEST, manifest_text)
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
