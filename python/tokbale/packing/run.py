"""The steps of one pack, from a plan to a whole bale."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from tokbale.errors import DataError
from tokbale.format.manifest import Manifest, Markers, TokenizerEntry
from tokbale.packing import (
    assembly,
    bad_records,
    doubts,
    drop_log,
    reuse,
    stamps,
    summary,
    training,
)
from tokbale.packing.doubts import Outcome
from tokbale.packing.executor import Assignment, Executor
from tokbale.packing.existing import ExistingBale
from tokbale.packing.host import Transform
from tokbale.packing.options import RunOptions
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipt, Receipts
from tokbale.packing.reuse import PackRequest, TrainsAlike, WorkRecord
from tokbale.packing.sampling import Resampler
from tokbale.packing.work import Work
from tokbale.packing.writer import Account, BaleWriter, Tokenization
from tokbale.storage.staging import Move
from tokbale.storage.stored_bale import StoredBale
from tokbale.storage.writable import WritableFolder
from tokbale.support.terminal import Reporter
from tokbale.tokenizer import markers, stored
from tokbale.tokenizer.chat_template import ChatTemplate
from tokbale.tokenizer.engine import Engine

# Takes the receipts of all units, what their ids mean, and the time at which the run began.
Finish = Callable[[Receipts, Tokenization, float], StoredBale]


class Packer(NamedTuple):
    plan: Plan
    folder: WritableFolder
    work: Work
    # Without one, a tokenizer is trained.
    engine: Engine | None
    template: ChatTemplate | None
    markers: Markers
    transform: Transform | None
    # The commit that each revision on the Hub stands for.
    hub_commits: dict[str, str]
    executor: Executor
    options: RunOptions
    reporter: Reporter

    def complete(self) -> StoredBale:
        """Reuses, finishes or makes the bale."""
        request = PackRequest.of(
            self.plan, self.markers, self.engine.sha256 if self.engine else None
        )
        existing = ExistingBale(
            self.folder, request, self.plan, self.engine, self.template, self.options.overwrite
        )
        # The first look takes no lock, so a finished bale may be read-only, or asked for by many.
        bale = existing.up_to_date() if self.folder.is_at_rest() else None
        if bale is None or self._lacks_log(bale):
            with self.folder.claimed(f"{self.folder.path}: another pack is writing to it"):
                is_just_committed = self.folder.finish_commit()
                bale = existing.up_to_date(is_just_committed)
                if bale is None:
                    return self.run(request, self._finish)
                if self._lacks_log(bale):
                    self.reporter.say("the bale is up to date, but its drop log takes another pass")
                    return self.run(request, partial(self._finish_log, bale), is_for_log=True)
                # Other work beside this bale is that of an unfinished overwrite, and may go on.
                if is_just_committed or not self.work.has_results():
                    self.work.discard()
        self.reporter.say(f"{self.folder.path} is up to date")
        return bale

    def _lacks_log(self, bale: StoredBale) -> bool:
        path = self.options.drop_log
        return path is not None and not drop_log.is_whole_log_of(path, bale.manifest)

    def _training_texts_hash(self) -> str | None:
        """Of the texts that this pack has trained its tokenizer on, if it has."""
        trained = self.work.trained()
        return trained.texts if trained else None

    def _trains_alike(self) -> TrainsAlike:
        resampler = Resampler(self.plan, self.transform, self.options.threads, self.reporter)
        return lambda: resampler.gives(self._training_texts_hash())

    def run(self, request: PackRequest, finish: Finish, is_for_log: bool = False) -> StoredBale:
        """Runs the units that are left, and has `finish` make the bale. It needs the lock."""
        started = time.perf_counter()
        if log := self.options.drop_log:
            drop_log.check_place(log, self.folder.path, self.plan, request.appends_to)
        record = WorkRecord.of(request, self.plan, self.hub_commits)
        receipts = self.work.take_over(
            record,
            self.plan,
            self._trains_alike(),
            self.options.overwrite,
            logs_drops=log is not None,
        )
        try:
            if is_for_log:
                # It is not to replace the bale, so it must not stand in an append's way.
                self.work.mark_outdated()
            with ExitStack() as spools, bad_records.placed_in(self.plan.sources):
                engine, trained_on = self._tokenizer(spools)
                tokenization = self._tokenization(engine, trained_on)
                self._run_units(receipts, engine, tokenization)
            return finish(self._finished_receipts(), tokenization, started)
        except BaseException as error:
            self.work.leave(error, is_repeatable=not request.unrepeatable)
            raise
        finally:
            self.reporter.clear()

    def _tokenizer(self, spools: ExitStack) -> tuple[Engine, int | None]:
        """The engine, and on how many documents this pack has trained it."""
        if self.engine:
            return self.engine, None
        trained = self.work.trained()
        if trained is None:
            training.spool_one_shot_sources(self.plan, self.folder.work.path, spools)
            trained = training.train(self.plan, self.transform, self.options.threads, self.reporter)
            self.work.keep_trained(trained)
        return training.engine_for(trained.content, self.plan.settings), trained.documents

    def _tokenization(self, engine: Engine, trained_on: int | None) -> Tokenization:
        entry = TokenizerEntry(engine.file.name, trained_on, self.markers, engine.sha256)
        ids = markers.ids_of(self.markers, engine)
        files = stored.files_of(engine, self.markers, self.template)
        return Tokenization(entry, files, ids, engine.vocab_size)

    def _run_units(self, receipts: Receipts, engine: Engine, tokenization: Tokenization) -> None:
        engine.load()
        self.reporter.say(f"markers: {self.markers.described(tokenization.ids)}")
        assignment = Assignment(
            plan=self.plan,
            work=self.folder.work,
            engine=engine,
            template=self.template,
            ids=tokenization.ids,
            transform=self.transform,
            eos_text=doubts.likely_separator(self.plan.settings, self.markers.eos),
            logs_drops=self.options.drop_log is not None,
        )
        self.executor.run(assignment, receipts, self.reporter)

    def _finished_receipts(self) -> Receipts:
        receipts = Receipts(self.folder.work)
        receipts.check_complete(self.plan)
        if changed := reuse.changed_while_packed(self.plan, receipts, self._trains_alike()):
            self.work.mark_outdated()
            raise DataError(
                f"{changed}: it changed while it was being packed. Pack again when it is at rest"
            )
        return receipts

    def _finish(self, receipts: Receipts, tokenization: Tokenization, started: float) -> StoredBale:
        writer = BaleWriter(self.folder, tokenization, self.plan.recipe.split_names)
        manifest = assembly.assemble(self.plan, receipts, writer)
        outcome = Outcome.of_run(Account.of(manifest), manifest, receipts)
        self.log_drops(manifest, writer.moves, receipts)
        if not manifest.documents:
            self.work.discard()
            raise DataError(summary.nothing_packed(outcome, self.plan.recipe))
        draft = writer.draft(manifest)
        # These go first: a run that finishes this commit after a crash needs them.
        stamps.remember(draft.bale.manifest.checksum, reuse.stamps_of(self.plan))
        if texts_hash := self._training_texts_hash():
            stamps.remember_training_texts(draft.bale.manifest.checksum, texts_hash)
        drop_log.remember(self.options.drop_log, draft.bale.manifest)
        draft.commit(self.folder)
        seconds = time.perf_counter() - started
        self.report(summary.closing(manifest, str(self.folder.path), seconds), outcome)
        return draft.bale

    def _finish_log(
        self, bale: StoredBale, receipts: Receipts, tokenization: Tokenization, _: float
    ) -> StoredBale:
        """Writes only the drop log of a bale that is up to date, and leaves the bale as it is."""
        writer = BaleWriter(self.folder, tokenization, self.plan.recipe.split_names)
        manifest = assembly.assemble(self.plan, receipts, writer)
        if manifest.fingerprint != bale.manifest.fingerprint:
            self.work.discard()
            raise DataError(
                f"{self.folder.path}: its sources no longer give its documents, so there is no "
                "drop log to be had. Pack it again in another folder"
            )
        self.log_drops(manifest, writer.moves, receipts)
        drop_log.remember(self.options.drop_log, bale.manifest)
        self.work.discard()
        return bale

    def log_drops(
        self, manifest: Manifest, moves: Sequence[Move], receipts: Iterable[Receipt]
    ) -> None:
        if path := self.options.drop_log:
            work, memory = self.folder.work, self.options.memory
            drop_log.write(
                path, manifest, moves, list(receipts), self.plan, work, memory, self.reporter
            )

    def report(self, closing: list[str], outcome: Outcome) -> None:
        hits = summary.of_benchmarks(self.plan.benchmarks, outcome)
        self.reporter.say([*closing, *hits, *summary.of_typed_specials(outcome)])
        doubts.warn_of_surprises(outcome, self.plan.recipe)
