"""What lies at a URL that a bale is written to, as one look has found it.

There is no lock, so each run has work files of its own. Their names hold the run's *base*: a hash
of the manifest that it found. A commit replaces only that manifest, so a run whose base is no
longer the place's can never win, and anyone may remove its work.
"""

from __future__ import annotations

import json
import os
import re
from functools import partial
from typing import NamedTuple

from tokbale import _native
from tokbale.format import codec, names
from tokbale.storage import sealed
from tokbale.storage.remote.folder import WITHDRAWN_START
from tokbale.storage.remote.writers.plain import BucketWriter, Listed, Versioned, side_by_side
from tokbale.support import background

_TAG_DIGITS = 12
_TAG = f"[0-9a-f]{{{_TAG_DIGITS}}}"
_WORK_FILE = re.compile(rf"{re.escape(names.WORK_FOLDER)}/({_TAG})-({_TAG})\.([\w.-]+)", re.ASCII)
_WITHDRAWN = re.compile(re.escape(WITHDRAWN_START) + f'"({_TAG})"'.encode())
_JOURNAL_SUFFIX = ".commit"
KEPT_SUFFIX = ".file"


def new_tag() -> str:
    return os.urandom(_TAG_DIGITS // 2).hex()


def base_of(manifest_text: bytes) -> str:
    """The base for a manifest, or for a withdrawal's note. Without either, the text is empty."""
    if withdrawn := _WITHDRAWN.match(manifest_text):
        return withdrawn[1].decode()
    return _native.blake3(manifest_text)[:_TAG_DIGITS]


def withdrawal_note(base: str) -> bytes:
    """No two are alike. It keeps the base, so the work of a killed commit can be resumed."""
    return json.dumps({"withdrawn": base, "by": new_tag()}).encode()


def journal_for(manifest_text: bytes) -> str:
    """The name of the record that lists what the commit of this manifest adds and replaces."""
    return base_of(manifest_text) + _JOURNAL_SUFFIX


class WorkFile(NamedTuple):
    base: str
    run: str
    name: str

    @classmethod
    def parse(cls, key: str) -> WorkFile | None:
        found = _WORK_FILE.fullmatch(key)
        return cls(*found.groups()) if found else None

    @property
    def key(self) -> str:
        return f"{names.WORK_FOLDER}/{self.base}-{self.run}.{self.name}"

    @property
    def is_journal(self) -> bool:
        return self.name.endswith(_JOURNAL_SUFFIX)

    @property
    def is_kept_file(self) -> bool:
        return self.name.endswith(KEPT_SUFFIX)

    @property
    def is_record(self) -> bool:
        return not (self.is_journal or self.is_kept_file)


class Place(NamedTuple):
    # All that is no work file, at any depth.
    files: dict[str, Listed]
    work: dict[WorkFile, Listed]
    # It may be damaged, someone else's, or the note of a withdrawal.
    manifest: Versioned | None
    # The files that each commit which was begun adds or replaces.
    journals: dict[WorkFile, list[str]]

    @classmethod
    def look(cls, writer: BucketWriter, listing: dict[str, Listed] | None = None) -> Place:
        """The manifest is read after the listing, so no work has a later base."""
        files, work = split_listing(writer.listing() if listing is None else listing)
        journals = [file for file in work if file.is_journal]
        manifest = background.started(partial(read_manifest, writer))
        listed = side_by_side(partial(_read_journal, writer, file) for file in journals)
        return cls(files, work, manifest.result(), dict(zip(journals, listed, strict=True)))

    @property
    def manifest_text(self) -> bytes:
        return self.manifest.content if self.manifest else b""

    @property
    def base(self) -> str:
        return base_of(self.manifest_text)

    @property
    def is_withdrawn(self) -> bool:
        return bool(_WITHDRAWN.match(self.manifest_text))

    def journaled(self) -> set[str]:
        return {name for listed in self.journals.values() for name in listed}


def is_in_foreign_folder(key: str) -> bool:
    return "/" in key and WorkFile.parse(key) is None


def split_listing(listing: dict[str, Listed]) -> tuple[dict[str, Listed], dict[WorkFile, Listed]]:
    files, work = {}, {}
    for key, listed in listing.items():
        if file := WorkFile.parse(key):
            work[file] = listed
        else:
            files[key] = listed
    return files, work


def read_manifest(writer: BucketWriter) -> Versioned | None:
    return writer.get(names.MANIFEST, codec.has_sound_checksum)


def _read_journal(writer: BucketWriter, file: WorkFile) -> list[str]:
    """One that is gone or damaged lists nothing."""
    found = writer.get(file.key, sealed.is_sound)
    listed = sealed.decode(found.content, list[str]) if found else None
    return [name for name in listed or () if names.is_plain_file_name(name)]
