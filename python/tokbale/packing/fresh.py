"""Puts a bale in place that is made in one go: a merge, a copy or an import.

These are quick, so a killed one is not resumed. Only what it has uploaded is used again.
"""

from collections.abc import Callable
from typing import NamedTuple

from tokbale.errors import BaleError, FolderError, file_errors
from tokbale.format.manifest import Manifest
from tokbale.packing import existing, summary
from tokbale.packing.work import Work
from tokbale.packing.writer import Draft
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.writable import WritableFolder
from tokbale.support.terminal import Reporter

# It is told whether the draft's files are needed. If not, its manifest is only to be compared.
MakeDraft = Callable[[bool], Draft]


class FreshBale(NamedTuple):
    folder: WritableFolder
    overwrite: bool
    reporter: Reporter
    # Whether a bale that is there already has its hashes checked before it is called up to date.
    verifies_old: bool = False

    def check_apart_from(self, bale: StoredBale) -> None:
        if bale.folder.holds(self.folder.path):
            raise FolderError(
                f"{self.folder.path}: it is, or lies in, {bale.folder.path}. Choose another folder"
            )

    def make(
        self, done: str, stage: MakeDraft, may_be_same: Callable[[Manifest], bool]
    ) -> StoredBale:
        """`stage` fills the work folder, and `done` is the word for that. A bale that is there
        already is refused at once unless it `may_be_same`, and kept if it turns out to be.
        """
        folder = self.folder
        with file_errors(folder.path):
            folder.bale_files()
            with folder.claimed(f"{folder.path}: another job is writing to it"):
                folder.finish_commit()
                old = self._bale_to_keep()
                if old and not may_be_same(old.manifest):
                    raise self._refusal("it holds a bale of something else")
                folder.work.start_afresh()
                try:
                    bale = self._put_in_place(done, stage(old is None), old)
                except BaseException as error:
                    folder.work.abandon(error)
                    raise
                finally:
                    self.reporter.clear()
                folder.work.discard()
                return bale

    def _bale_to_keep(self) -> StoredBale | None:
        if self.overwrite:
            return None
        if Work(self.folder, self.reporter).has_results():
            raise self._refusal("it holds an unfinished pack")
        if not self.folder.bale_files():
            return None
        try:
            return StoredBale.open(self.folder)
        except BaleError as error:
            raise self._refusal(f"its bale does not open ({error})") from None

    def _put_in_place(self, done: str, draft: Draft, old: StoredBale | None) -> StoredBale:
        path, manifest = self.folder.path, draft.bale.manifest
        if old is None:
            draft.commit(self.folder)
            self.reporter.say([f"{done} {path}:", *summary.splits_and_counts(manifest)])
            return draft.bale
        if old.manifest.checksum != manifest.checksum:
            raise self._refusal("it holds a bale of something else")
        existing.check(old, thoroughly=self.verifies_old)
        self.reporter.say(f"{path} is up to date")
        return old

    def _refusal(self, problem: str) -> FolderError:
        return FolderError(
            f"{self.folder.path}: {problem}. Replace it with --overwrite, or choose another folder"
        )
