"""The work folder of a pack: taking over what an earlier run left, and leaving it for the next.

`docs/format.md` lists its files and its states.
"""

from tokbale import _native
from tokbale.errors import DataError, FolderError
from tokbale.format.values import Strict
from tokbale.packing import reuse
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipts
from tokbale.packing.reuse import TrainsAlike, WorkRecord
from tokbale.storage import sealed
from tokbale.storage.bale_folder import BaleFolder
from tokbale.support import files
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter, plural


class Trained(Strict, frozen=True):
    """A tokenizer that a pack has trained."""

    content: bytes
    documents: int
    # The hash of the texts that it was trained on.
    texts: str


class Work:
    def __init__(self, folder: BaleFolder, reporter: Reporter) -> None:
        self._staging, self._reporter = folder.staging, reporter
        self.path = folder.work.path
        self._record_path, self._trained_path = self.path / "request", self.path / "trained"
        # A mark that bad data stopped the last run.
        self._stopped_path = self.path / "stopped"
        # A mark that an input changed under the last run, which therefore nobody can finish.
        self._outdated_path = self.path / "outdated"

    def hub_commits(self) -> dict[str, str]:
        """An unfinished pack goes on at its Hub commits, unless bad data there stopped it."""
        record = None if self._stopped_path.exists() else sealed.read(self._record_path, WorkRecord)
        return dict(record.hub_commits) if record else {}

    def trained(self) -> Trained | None:
        return sealed.read(self._trained_path, Trained)

    def keep_trained(self, trained: Trained) -> None:
        sealed.write(self._trained_path, trained)

    def take_over(
        self,
        record: WorkRecord,
        plan: Plan,
        trains_alike: TrainsAlike,
        overwrite: bool,
        resumes_ordered_units: bool,
    ) -> Receipts:
        """Keep what an earlier run has finished of this same pack, and clear away the rest."""
        self.path.mkdir(exist_ok=True)
        receipts = Receipts(self.path)
        if self._can_resume(record, plan, receipts, trains_alike, overwrite):
            self._drop_damaged(receipts)
            receipts.drop_after_gap(plan, keeps_begun_unit=resumes_ordered_units)
            receipts.remove_forgotten()
            files.sync_folder(self.path)
            finished = sum(map(receipts.is_finished, receipts.by_unit))
            self._reporter.say(
                f"resuming with {finished:,} of {plural(len(plan), 'unit')} finished"
            )
        else:
            self._staging.clear()
            self.path.mkdir(exist_ok=True)
            receipts = Receipts(self.path)
        self._stopped_path.unlink(missing_ok=True)
        self._outdated_path.unlink(missing_ok=True)
        sealed.write(self._record_path, record)
        return receipts

    def _can_resume(
        self,
        new: WorkRecord,
        plan: Plan,
        receipts: Receipts,
        trains_alike: TrainsAlike,
        overwrite: bool,
    ) -> bool:
        """Forgets the receipts that mended data has outdated, and refuses another pack's work."""
        if not self.has_results():
            return False
        old = sealed.read(self._record_path, WorkRecord)
        if old is None or (old.request.settings.train_tokenizer and not self.trained()):
            self._reporter.say(
                f"starting again: the unfinished work in {self.path} is damaged, "
                "or was begun by an earlier tokbale"
            )
            return False
        if old.request.unrepeatable:
            return False
        difference = reuse.work_difference(old, new.request, plan, receipts, trains_alike)
        if difference is None:
            return True
        if self._stopped_path.exists():
            sound = reuse.units_still_sound(old, new.request, plan, receipts, trains_alike)
            if sound is not None:
                receipts.keep_units(sound)
                return bool(receipts.by_unit)
        # An append cannot say `--overwrite`, so another one's work gives way to it.
        are_appends = old.request.appends_to and new.request.appends_to
        if overwrite or are_appends or self._outdated_path.exists():
            return False
        if new.request.appends_to:
            raise FolderError(
                f"{self.path.parent}: it holds an unfinished pack that is to replace its bale. "
                f"Finish that first, or give it up by removing {self.path}"
            )
        raise FolderError(
            f"{self.path.parent}: it holds an unfinished pack of something else: {difference}. "
            "Start again with --overwrite, or choose another folder"
        )

    def has_results(self) -> bool:
        return self._trained_path.exists() or any(self.path.glob(f"*{_native.RECEIPT_SUFFIX}"))

    def _drop_damaged(self, receipts: Receipts) -> None:
        supervisor = Supervisor()
        size = sum(file.bytes for receipt in receipts for file in receipt.files())
        self._reporter.begin("checking", size)
        damaged = supervisor.run(
            lambda: receipts.drop_damaged(supervisor.control), self._reporter.tick
        )
        if damaged:
            self._reporter.say(f"redoing {plural(damaged, 'unit')} with damaged work files")

    def mark_outdated(self) -> None:
        """The next pack here takes what it can use of this work, and needs no `--overwrite`."""
        self._outdated_path.touch()

    def discard(self) -> None:
        self._staging.clear()

    def leave(self, error: BaseException, is_repeatable: bool) -> None:
        """After a run has failed: keep what the next one can use."""
        if not self.path.exists() or self._staging.has_pending_commit():
            return
        if not (is_repeatable and self.has_results()):
            self.discard()
        elif isinstance(error, DataError):
            self._stopped_path.touch()
