"""One pack, from a plan to a whole bale."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from tokbale import files, manifest
from tokbale.bale import Bale
from tokbale.errors import BaleError, DataError, FolderError, UnplacedRecordError, warn
from tokbale.packing import assembly, reuse, summary
from tokbale.packing.folder import Folder
from tokbale.packing.host import Host, Transform
from tokbale.packing.options import TRAIN
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipts, placed
from tokbale.sources.objects import Replayed
from tokbale.terminal import Reporter, describe_markers, plural
from tokbale.tokenizer import training
from tokbale.tokenizer.engine import Engine
from tokbale.tokenizer.finding import TokenizerFile
from tokbale.tokenizer.markers import Markers

# In the work folder: what is being packed, what the tokenizer was trained on, and a mark that bad
# data stopped the last run.
RECORD, TRAINED, STOPPED = "plan.json", "trained.json", "stopped"

_SAMPLE_BYTES = 256_000_000
EVERYTHING = 2**63


class Run:
    def __init__(
        self,
        plan: Plan,
        folder: Folder,
        engine: Engine | None,
        markers: Markers,
        transform: Transform | None,
        commits: dict[str, str],
        threads: int | None,
        executor: str,
        overwrite: bool,
        reporter: Reporter,
    ) -> None:
        """Without an engine, a tokenizer is trained."""
        self.plan, self.folder, self.engine, self.markers = plan, folder, engine, markers
        self.transform, self.commits, self.threads = transform, commits, threads
        self.executor, self.overwrite, self.reporter = executor, overwrite, reporter
        self._request = reuse.Request.of(
            self.plan, self.markers._asdict(), self.engine.sha256 if self.engine else None
        )
        self._outdated: str | None = None

    def complete(self) -> Bale:
        # The first look takes no lock, so a finished bale may be read-only, or asked for by many.
        if self.folder.is_at_rest() and (bale := self._up_to_date()):
            return bale
        with self.folder.locked(), ExitStack() as spools:
            self.folder.finish_commit()
            if bale := self._up_to_date():
                return bale
            receipts = self._take_over_work()
            try:
                self._pack(receipts, spools)
            except BaseException as error:
                self._leave_work(error)
                if isinstance(error, UnplacedRecordError):
                    raise placed(error, self.plan) from None
                raise
            finally:
                self.reporter.clear()
        return Bale(self.folder.path)

    def _up_to_date(self) -> Bale | None:
        """None if there is no bale, or one to replace."""
        if not self.folder.bale_files():
            return None
        try:
            bale = Bale(self.folder.path)
            content = bale._manifest
            if content["checksum"] == self._outdated:
                return None
            difference = reuse.bale_difference(content, self._request, self.plan)
            if difference is None:
                bale._check(thoroughly=self.overwrite)
                self.reporter.say(f"{self.folder.path} is up to date")
                return bale
            self._outdated = content["checksum"]
            problem = f"it holds a bale of something else: {difference}"
        except BaleError as error:
            problem = f"its bale does not open ({error})"
        if not self.overwrite:
            raise FolderError(
                f"{self.folder.path}: {problem}. Replace it with --overwrite, "
                "or choose another folder"
            )
        return None

    def _take_over_work(self) -> Receipts:
        """Keep what an earlier run has finished of this same pack, and clear away the rest."""
        work = self.folder.work
        work.mkdir(exist_ok=True)
        record, receipts = files.read_json(work / RECORD), Receipts(work)
        can_resume = (
            record
            and not record["unrepeatable"]
            and (receipts.by_unit or (work / TRAINED).exists())
        )
        difference = (
            reuse.work_difference(record, self._request, self.plan, receipts)
            if can_resume
            else None
        )
        was_stopped = difference and (work / STOPPED).exists()
        sound = (
            reuse.units_still_sound(record, self._request, self.plan, receipts)
            if was_stopped
            else None
        )
        if sound is not None:
            receipts.by_unit = {unit: receipts.by_unit[unit] for unit in sound}
            can_resume = bool(sound)
        elif difference and not self.overwrite:
            raise FolderError(
                f"{self.folder.path}: it holds an unfinished pack of something else: {difference}. "
                "Start again with --overwrite, or choose another folder"
            )
        elif difference:
            can_resume = False
        if can_resume:
            receipts.keep_only_sound(self.plan, whole_units=self.executor == "ray")
            finished = sum(map(receipts.is_finished, receipts.by_unit))
            self.reporter.say(
                f"resuming with {finished:,} of {plural(len(self.plan.units), 'unit')} finished"
            )
        else:
            self.folder.clear_work()
            work.mkdir(exist_ok=True)
            receipts = Receipts(work)
        (work / STOPPED).unlink(missing_ok=True)
        files.replace(
            work / RECORD,
            json.dumps(reuse.work_record(self._request, self.plan, self.commits)).encode(),
        )
        return receipts

    def _leave_work(self, error: BaseException) -> None:
        work = self.folder.work
        if not work.exists() or (work / manifest.NAME).exists():
            return
        if self._request.unrepeatable or (
            not any(work.glob("*.receipt")) and not (work / TRAINED).exists()
        ):
            self.folder.clear_work()
        elif isinstance(error, DataError):
            (work / STOPPED).touch()

    def _pack(self, receipts: Receipts, spools: ExitStack) -> None:
        work, started = self.folder.work, time.perf_counter()
        engine, trained_on = (self.engine, None) if self.engine else self._trained(spools)
        if self.engine:
            files.replace(work / manifest.TOKENIZER, engine.file.content)
        engine.load()
        ids = self.markers.ids(engine)
        self.reporter.say(f"markers: {describe_markers(self.markers._asdict(), ids)}")

        settings = self.plan.settings
        eos_text = summary.likely_separator(settings, self.markers.eos)
        job = self.plan.job(markers=ids, dtype=engine.dtype, eos_text=eos_text)
        left = [unit for unit in range(len(self.plan.units)) if not receipts.is_finished(unit)]
        units = [self.plan.unit(unit, receipts.by_unit.get(unit, ())) for unit in left]
        self.reporter.begin("packing", self._bytes_of(left))
        progress = json.dumps(receipts.progress(self.plan))
        if self.executor == "ray":
            from tokbale.packing.on_ray import RayRun

            RayRun(self.plan, job, work, engine, self.transform, self.threads or 1).pack(
                units, progress, self.reporter.tick
            )
        else:
            self._run_here(job, units, engine, lambda native: native.pack(work, progress))

        receipts = Receipts(work)
        receipts.check_complete(self.plan)
        if changed := next((source for source in self.plan.sources if source.has_changed()), None):
            self.folder.clear_work()
            raise DataError(
                f"{changed.name}: it changed while it was being packed. "
                "Pack again when it is at rest"
            )
        content, moves = assembly.assemble(self.plan, receipts, engine, self.markers, trained_on)
        if not moves:
            self.folder.clear_work()
            raise DataError(summary.nothing_packed(content))
        text = manifest.dumps(content)
        files.remember("inputs", manifest.checksum_in(text), self._request.stamps)
        self.folder.commit(text, moves)
        bytes_read = sum(read["bytes"] for read in receipts.inputs().values())
        self.reporter.say(
            summary.closing(
                content, str(self.folder.path), bytes_read, time.perf_counter() - started
            )
        )
        summary.warn_of_surprises(content, settings, receipts)

    def _bytes_of(self, units: list[int]) -> int | None:
        sizes = [self.plan.size_of(segment) for unit in units for segment in self.plan.units[unit]]
        return None if None in sizes else sum(filter(None, sizes))

    def _run_here(
        self,
        job: dict[str, Any],
        units: list[dict[str, Any]],
        engine: Engine | None,
        action: Callable[[Any], Any],
    ) -> Any:
        host = Host(self.plan.sources, job["reading"], self.transform, engine)
        job = {**job, "units": units, "threads": self.threads or files.usable_cores()}
        return host.run(job, action, self.reporter.tick)

    def _trained(self, spools: ExitStack) -> tuple[Engine, int]:
        work, settings = self.folder.work, self.plan.settings
        count = files.read_json(work / TRAINED)
        if count is None:
            texts = self._training_texts(spools)
            if not (count := len(texts)):
                raise DataError(
                    f"{self.plan.sources[-1].name}: no train documents to train a tokenizer on"
                )
            self.reporter.say(f"training the tokenizer on {plural(count, 'document')}")
            assert settings.train_tokenizer
            content = training.train(
                texts,
                count,
                settings.train_tokenizer,
                list(settings.special_tokens),
                self.reporter.is_terminal,
            )
            files.replace(work / manifest.TOKENIZER, content)
            files.replace(work / TRAINED, json.dumps(count).encode())
        engine = Engine(
            TokenizerFile("trained", (work / manifest.TOKENIZER).read_bytes()),
            settings.parse_special,
        )
        if engine.vocab_size != settings.train_tokenizer:
            warn(
                f"the text gave only {engine.vocab_size:,} of the {settings.train_tokenizer:,} "
                "tokens asked for"
            )
        return engine, count

    def _training_texts(self, spools: ExitStack) -> Any:
        plan, settings = self.plan, self.plan.settings
        plan.sources = [
            spools.enter_context(closing(Replayed(source, self.folder.work)))
            if source.is_one_shot
            else source
            for source in plan.sources
        ]
        # Tokens cannot be counted yet. Without their limits a holdout only keeps more out of train.
        max_docs = {
            name: most for name, most in settings.max_docs.items() if name not in settings.split
        }
        if settings.tokenizer_docs:
            max_docs[TRAIN] = min(settings.tokenizer_docs, max_docs.get(TRAIN, EVERYTHING))
        job = plan.job(selection=settings._replace(max_docs=max_docs, max_tokens={}).selection())
        everything = list(range(len(plan.units)))
        self.reporter.begin("sampling", self._bytes_of(everything))
        room = EVERYTHING if settings.tokenizer_docs else _SAMPLE_BYTES
        return self._run_here(
            job, [plan.unit(unit) for unit in everything], None, lambda native: native.sample(room)
        )
