"""The work folder of a pack: taking over what an earlier run left, and leaving it for the next.

`docs/format.md` lists its files and its states.
"""

from tokbale.errors import DataError, FolderError
from tokbale.format.values import Strict
from tokbale.packing import reuse
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import RECEIPT_SUFFIXES, Receipts
from tokbale.packing.reuse import TrainsAlike, WorkRecord
from tokbale.storage.work_folder import REQUEST
from tokbale.storage.writable import WritableFolder
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter, plural


class Trained(Strict, frozen=True):
    """A tokenizer that a pack has trained."""

    content: bytes
    documents: int
    # The hash of the texts that it was trained on.
    texts: str


_TRAINED = "trained"
# A mark that bad data stopped the last run.
_STOPPED = "stopped"
# A mark that the last run will never make a bale: an input changed under it, or it was for a log.
_OUTDATED = "outdated"


class Work:
    def __init__(self, folder: WritableFolder, reporter: Reporter) -> None:
        self._work, self._out, self._reporter = folder.work, folder.path, reporter

    def hub_commits(self) -> dict[str, str]:
        """An unfinished pack goes on at its Hub commits, unless bad data there stopped it."""
        record = None if self._work.has(_STOPPED) else self._work.read(REQUEST, WorkRecord)
        return dict(record.hub_commits) if record else {}

    def trained(self) -> Trained | None:
        return self._work.read(_TRAINED, Trained)

    def keep_trained(self, trained: Trained) -> None:
        self._work.write(_TRAINED, trained)

    def take_over(
        self,
        record: WorkRecord,
        plan: Plan,
        trains_alike: TrainsAlike,
        overwrite: bool,
        logs_drops: bool,
    ) -> Receipts:
        """Keep what an earlier run has finished of this same pack, and clear away the rest."""
        receipts = Receipts(self._work)
        if self._can_resume(record, plan, receipts, trains_alike, overwrite):
            self._drop_damaged(receipts)
            if logs_drops:
                receipts.drop_unlogged()
            receipts.drop_after_gap(plan)
            self._work.resume(forgotten=[*receipts.forgotten(), _STOPPED, _OUTDATED])
            finished = sum(map(receipts.is_finished, receipts.by_unit))
            self._reporter.say(
                f"resuming with {finished:,} of {plural(len(plan), 'unit')} finished"
                + f", and {plural(len(receipts.surveys), 'part')} encoded" * bool(receipts.surveys)
            )
        else:
            self._work.start_afresh()
            receipts = Receipts(self._work)
        self._work.write(REQUEST, record)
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
        old = self._work.read(REQUEST, WorkRecord)
        if old is None or (old.request.settings.train_tokenizer and not self.trained()):
            self._reporter.say(
                f"starting again: the unfinished work in {self._work.shown} is damaged, "
                "or was begun by an earlier tokbale"
            )
            return False
        if old.request.unrepeatable:
            return False
        difference = reuse.work_difference(old, new.request, plan, receipts, trains_alike)
        if difference is None:
            return True
        if self._work.has(_STOPPED):
            sound = reuse.units_still_sound(old, new.request, plan, receipts, trains_alike)
            if sound is not None:
                receipts.keep_units(sound)
                return bool(receipts.with_surveys())
        # An append cannot say `--overwrite`, so another one's work gives way to it.
        are_appends = old.request.appends_to and new.request.appends_to
        if overwrite or are_appends or self._work.has(_OUTDATED):
            return False
        if new.request.appends_to:
            raise FolderError(
                f"{self._out}: it holds an unfinished pack that is to replace its bale. "
                f"Finish that first, or give it up by removing {self._work.shown}"
            )
        raise FolderError(
            f"{self._out}: it holds an unfinished pack of something else: {difference}. "
            "Start again with --overwrite, or choose another folder"
        )

    def has_results(self) -> bool:
        records = self._work.records()
        return any(name == _TRAINED or name.endswith(RECEIPT_SUFFIXES) for name in records)

    def _drop_damaged(self, receipts: Receipts) -> None:
        supervisor = Supervisor()
        size = sum(file.bytes for receipt in receipts.with_surveys() for file in receipt.files())
        self._reporter.begin("checking", size)
        damaged = supervisor.run(
            lambda: receipts.drop_damaged(supervisor.control), self._reporter.tick
        )
        if damaged:
            self._reporter.say(f"redoing {plural(damaged, 'unit')} with damaged work files")

    def mark_outdated(self) -> None:
        """The next pack here takes what it can use of this work, and needs no `--overwrite`."""
        self._work.mark(_OUTDATED)

    def discard(self) -> None:
        self._work.discard()

    def leave(self, error: BaseException, is_repeatable: bool) -> None:
        """After a run has failed: keep what the next one can use."""
        if not self._work.exists() or self._work.has_pending_commit():
            return
        if not (is_repeatable and self.has_results()):
            self.discard()
        elif isinstance(error, DataError):
            self._work.mark(_STOPPED)
