"""Writes the pieces of an import on all cores, and makes a bale of their shards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tokbale import _native
from tokbale.errors import DataError, warn
from tokbale.format.names import TRAIN
from tokbale.format.settings import PackSettings
from tokbale.packing import bad_records
from tokbale.packing.fresh import FreshBale
from tokbale.packing.host import Host
from tokbale.packing.importing.pieces import Imported, Incoming, Piece
from tokbale.packing.options import checked_settings
from tokbale.packing.writer import Account, BaleWriter, Draft, Tokenization
from tokbale.support.terminal import plural

_FLAT = ("bin", "npy", "llmc")


class _Done(NamedTuple):
    split: str
    incoming: Incoming
    pieces: list[Imported]


class Importer(NamedTuple):
    # Each with its split.
    sources: Sequence[tuple[str, Incoming]]
    tokenization: Tokenization
    # How records are read.
    settings: PackSettings
    threads: int
    fresh: FreshBale

    def stage(self, needs_files: bool) -> Draft:
        done = self._run(needs_files)
        self._check(done)
        split_names = dict.fromkeys([TRAIN, *(each.split for each in done)])
        writer = BaleWriter(self.fresh.folder, self.tokenization, split_names)
        for split, _, pieces in done:
            lines = 0
            writer.add_text_bytes(split, None)
            for piece in pieces:
                if piece.shard:
                    writer.add_shard(split, piece.shard, lines)
                lines += piece.lines
        pieces = [piece for each in done for piece in each.pieces]
        account = Account(
            settings=checked_settings({}),
            sources=[each.incoming.entry for each in done],
            read=sum(piece.read for piece in pieces),
            dropped=sum((Counter(piece.dropped) for piece in pieces), Counter()),
            skipped=[],
            text_bytes=None,
        )
        manifest = replace(writer.manifest(account), made_by="import", has_other_settings=True)
        if not manifest.documents:
            dropped = ", ".join(f"{count:,} {why}" for why, count in account.dropped.items())
            raise DataError(
                f"{account.sources[0].name}: no documents to import: read {account.read:,}, "
                f"dropped {dropped or 'none'}"
            )
        for doubt in self._doubts(done):
            warn(doubt)
        return writer.draft(manifest)

    def _run(self, needs_files: bool) -> list[_Done]:
        sources = [incoming.source for _, incoming in self.sources]
        host, reporter = Host(sources, _native.Recipe(self.settings)), self.fresh.reporter
        work = self.fresh.folder.work

        def run(source: int, number: int, piece: Piece) -> Imported:
            target = {
                "ids": self.tokenization.ids,
                "vocab_size": self.tokenization.vocab_size,
                "source": source,
                "stem": f"{source:06}-{number:06}",
            }
            into = _native.Import(work.path, target, host.control)
            imported = msgspec.convert(piece(into, host), Imported)
            files = list(imported.shard.files.values()) if imported.shard else []
            if needs_files:
                with work.keeping(host.control) as keep:
                    keep(files)
            else:
                for file in files:
                    (work.path / file.name).unlink()
            return imported

        tasks = [
            partial(run, source, *numbered)
            for source, (_, incoming) in enumerate(self.sources)
            for numbered in enumerate(incoming.pieces)
        ]
        sizes = [source.size for source in sources]
        reporter.begin("importing", None if None in sizes else sum(filter(None, sizes)))
        with bad_records.placed_in(sources):
            # More than the cores, since a piece ends by waiting for the disk or the store.
            at_once = self.threads + (work.files_at_once or 2) // 2
            results = iter(host.on_each(tasks, list, at_once, reporter.tick))
        for source in sources:
            if source.has_changed():
                raise DataError(f"{source.name}: it changed while it was being imported")
        return [_Done(split, it, [next(results) for _ in it.pieces]) for split, it in self.sources]

    def _check(self, done: Sequence[_Done]) -> None:
        markers = self.tokenization.entry.markers.described(self.tokenization.ids)
        for run in _flat_runs(done):
            pieces = [piece for each in run for piece in each.pieces]
            if any(piece.read for piece in pieces) and not any(piece.markers for piece in pieces):
                raise DataError(
                    f"{run[0].incoming.source.name}: no marker divides it into documents "
                    f"({markers}). Name the one that does with --bos or --eos"
                )
        names_by_mask = {
            "mask" in piece.shard.files: each.incoming.source.name
            for each in done
            for piece in each.pieces
            if piece.shard
        }
        if len(names_by_mask) > 1:
            raise DataError(
                f"{names_by_mask[True]} has documents with labels or a loss mask, and "
                f"{names_by_mask[False]} has some without. Import them into separate bales"
            )

    def _doubts(self, done: Sequence[_Done]) -> Iterator[str]:
        ids, markers = self.tokenization.ids, self.tokenization.entry.markers
        for _, incoming, pieces in done:
            # llm.c cuts its shards anywhere, and its marker comes first.
            if incoming.format == "llmc":
                continue
            if ids.eos not in (None, ids.bos) and any(piece.ends_open for piece in pieces):
                yield (
                    f"{incoming.source.name}: it does not end with {markers.eos}, so it may be "
                    "cut. Its last tokens are imported as a document"
                )
            if ids.eos is None and any(piece.starts_open for piece in pieces):
                yield (
                    f"{incoming.source.name}: it does not start with {markers.bos}, so it may be "
                    "cut. Its first tokens are imported as a document"
                )
        if count := sum(piece.with_inner_marker for each in done for piece in each.pieces):
            yield (
                f"{plural(count, 'document')} got a BOS or EOS, but held one further in. If these "
                "are conversations or packed rows with all their markers, say --bos none --eos none"
            )


def _flat_runs(done: Sequence[_Done]) -> list[list[_Done]]:
    """Each flat file, but llm.c's shards together, since a small one may hold no marker."""
    runs: list[list[_Done]] = []
    for each in done:
        if each.incoming.continues:
            runs[-1].append(each)
        elif each.incoming.format in _FLAT:
            runs.append([each])
    return runs
