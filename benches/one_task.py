"""One task of a pack of 20 billion documents, at its true size, on made-up keys.

`python one_task.py FOLDER OPTION STEP` runs the next of `STEPS`, and leaves its seconds there.
"""

import sys
import time
from pathlib import Path

import numpy as np
from tokbale import _native
from tokbale.format.values import ListedFile
from tokbale.packing.by_ranges import matching as tasks
from tokbale.packing.crew import Site
from tokbale.packing.job import Extent, Job, Kept, KeyRun
from tokbale.packing.options import checked_settings
from tokbale.packing.plan import Plan
from tokbale.packing.receipts import Receipt, Receipts, SegmentRead, Survey
from tokbale.sources.base import Source
from tokbale.storage import sealed, sliced
from tokbale.storage.bale_folder import BaleFolder

DOCUMENTS, PARTS, TASK_MEMORY, REPEATED_SHARE = 20 * 10**9, 25_000, 10**9, 0.2
STEPS = ["make_up", "scatter", "join", "gather", "drive"]


class Simulation:
    def __init__(self, folder, option):
        self.settings = checked_settings({option: True})
        self.recipe = _native.Recipe(self.settings)
        self.work = BaleFolder(Path(folder)).work
        job = Job(settings=self.settings, units=[], unit_bytes=1, threads=1)
        self.site = Site(self.work, job, _native.Control())
        batches = DOCUMENTS * self.recipe.scattered_bytes // TASK_MEMORY
        ranges = self.recipe.key_memory(DOCUMENTS) // TASK_MEMORY
        self.matching = tasks.Matching(0, batches, ranges, PARTS)
        self.in_batch, self.in_range = DOCUMENTS // batches, DOCUMENTS // ranges

    def _listed(self, name, size):
        return ListedFile(name, size, "blake3", "0" * 64)

    def make_up(self):
        """A file of keys, one range of every batch, and the driver's surveys."""
        self.work.path.mkdir(parents=True)
        chance, count = np.random.default_rng(0), max(self.in_batch, self.in_range)
        records = chance.integers(
            2**64, size=(count, self.recipe.key_record_bytes // 8), dtype="u8"
        )
        copies = np.flatnonzero(chance.random(count) < REPEATED_SHARE)
        records[copies] = records[chance.integers(count, size=len(copies))]
        records[:, 4:] |= 1
        records.tofile(self.work.path / "keys")

        batches, control = self.matching.batches, self.site.control
        for batch, record in enumerate(self.matching.scattered()):
            start, end = (self.in_range * it // batches for it in (batch, batch + 1))
            run = KeyRun("keys", start, end, batch * PARTS // batches)
            questions = _native.Scattered(self.recipe, self.work.path, [run], 1, control)
            sliced.share(self.work, record, 1, questions)
        for unit in range(PARTS):
            self._leave_survey(unit)

    def _leave_survey(self, unit):
        count, stem = DOCUMENTS // PARTS, f"{unit:06}-000000"
        keys = self._listed(f"{stem}.candidates", count * self.recipe.key_record_bytes)
        spool = self._listed(f"{stem}.spool", 1)
        for file in (keys, spool):
            with (self.work.path / file.name).open("wb") as sparse:
                sparse.truncate(file.bytes)
        read = SegmentRead(unit, 0, count, "parquet", Extent(9999, 2**32, "2" * 32, True))
        receipt = Receipt(
            *(unit, 0, True, [read], count, {}, [], {}, 0, 0, 0, {}, keys),
            survey=Survey([Kept(count, count * 700)], has_failed=False),
            spool=spool,
        )
        sealed.write(self.work.path / f"{stem}{_native.SURVEY_SUFFIX}", receipt, sync=False)

    def scatter(self):
        piece = tasks._Piece(self.work.located(self._listed("keys", 1)), 0, self.in_batch, 0)
        tasks._scatter(self.matching._replace(tag=1), 0, [piece], self.site)

    def join(self):
        tasks._join(self.matching, 0, self.in_range, self.site)
        first, *others = (self.work.path / record for record in self.matching.joined())
        for other in others:
            other.hardlink_to(first)

    def gather(self):
        """What a replay does before it reads its spool."""
        self.matching.repeats_of(0, self.site)

    def drive(self):
        """What the driver does between the surveys and the first scatter."""
        sources = [Source(f"{number:06}.parquet", 2 * 10**9) for number in range(PARTS)]
        plan = Plan(sources, self.settings)
        surveys = Receipts(self.work).surveys_in_a_row(range(len(plan)), plan)
        pieces = [tasks._Piece(it.keys, 0, DOCUMENTS // PARTS, 0) for it in surveys]
        assert len(list(tasks._batches(pieces, self.in_batch))) >= self.matching.batches


if __name__ == "__main__":
    folder, option, step = sys.argv[1:]
    simulation, started = Simulation(folder, option), time.perf_counter()
    getattr(simulation, step)()
    Path(folder, "seconds").write_text(str(time.perf_counter() - started))
