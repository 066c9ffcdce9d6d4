"""Turns what a user names into the sources of an import, each with its pieces."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from tokbale import _native
from tokbale.data.documents import Documents, store_of
from tokbale.data.stores import DocumentStore
from tokbale.errors import ArgumentError, DataError, warn
from tokbale.format.settings import PackSettings
from tokbale.packing.host import Host
from tokbale.packing.importing import finding, indexed
from tokbale.packing.importing.finding import TokenFinder
from tokbale.packing.importing.flat import FlatReader
from tokbale.packing.importing.options import ImportOptions
from tokbale.packing.importing.pieces import Incoming, document_cuts
from tokbale.packing.plan import Cut, Plan, unit_bytes_for
from tokbale.packing.writer import Tokenization
from tokbale.sources import base, surprises
from tokbale.sources.base import Source
from tokbale.sources.finding import Finder
from tokbale.sources.objects import Texts
from tokbale.storage import verification
from tokbale.support.terminal import plural, some
from tokbale.tokenizer.markers import AUTO


class Gatherer(NamedTuple):
    options: ImportOptions
    tokenization: Tokenization
    # How records are read.
    settings: PackSettings
    token_finder: TokenFinder
    record_finder: Finder

    def gather(self, given: Sequence[object]) -> list[Incoming]:
        paths = [self.token_finder.find(each) for each in given]
        sizes = {path: base.local(path).size or 0 for own in paths for path in own or ()}
        piece_bytes = unit_bytes_for(sum(sizes.values()))

        found: list[Incoming] = []
        # Shards that a shell has listed one by one still follow one another.
        runs = groupby(zip(given, paths, strict=True), lambda it: it[1] is not None)
        for are_files, run in runs:
            if are_files:
                # Both files of a pair may have been named.
                named = dict.fromkeys(path for _, own in run for path in own or ())
                for files in finding.grouped(list(named), self.options.format):
                    found += self._of_files(files, piece_bytes)
            else:
                for each, _ in run:
                    found += self._of_object(each, first_number=len(found))
        self._check(found)
        return found

    def _check(self, found: list[Incoming]) -> None:
        if not found:
            raise DataError("none of the sources holds tokens")
        if self.options.dtype and not any(each.format == "bin" for each in found):
            raise ArgumentError("--dtype is for a flat .bin, and these sources state their own")
        if repeats := surprises.repeated([each.source for each in found]):
            warn(f"{plural(len(repeats), 'file')} will be read more than once: {some(repeats)}")

    def _of_files(self, files: finding.Found, piece_bytes: int) -> list[Incoming]:
        is_padded = self.options.pad is not AUTO
        flat = FlatReader(self.tokenization, self.options.dtype, is_padded, piece_bytes)
        if files.format == "llmc":
            return flat.llmc(files.paths)
        readers: dict[str, Callable[[str], Incoming]] = {
            "megatron": partial(indexed.megatron, piece_bytes=piece_bytes),
            "datatrove": partial(indexed.datatrove, piece_bytes=piece_bytes),
            "bin": flat.bin,
            "npy": flat.npy,
        }
        return [readers[files.format](files.paths[0])]

    def _of_object(self, given: object, first_number: int) -> list[Incoming]:
        if isinstance(given, Documents):
            return [_of_documents(store_of(given))]
        if not isinstance(given, str | os.PathLike | Texts) and not hasattr(given, "features"):
            raise ArgumentError(
                f"{given!r:.60} is no path, URL, data set or Documents. Give arrays as "
                "Documents.from_arrays(...), and of a bale or a DatasetDict one split"
            )
        numbered = enumerate(self.record_finder.find(given), first_number)
        return [self._of_records(source, number) for number, source in numbered]

    def _of_records(self, source: Source, number: int) -> Incoming:
        plan = Plan([source], self.settings)

        def piece(cut: Cut, into: _native.Import, host: Host) -> object:
            return into.records(cut.segment_of(source, self.settings), plan.recipe, host)

        pieces = [partial(piece, cut._replace(source=number)) for [cut] in plan.cuts]
        return Incoming(source, source.format, pieces)


def _of_documents(store: DocumentStore) -> Incoming:
    if store.is_paired:
        raise ArgumentError(f"{store.label} holds preference pairs, which cannot be imported")
    if store.whole.column_types:
        warn(f"{store.label}: an import takes its tokens, and not its columns")
    if store.bale:
        # The new bale's hashes would vouch for any damage.
        verification.verify(store.bale, _native.Control())
    native, size = store.native, store.tokens * store.dtype.itemsize

    def piece(first: int, stop: int, into: _native.Import, host: Host) -> object:
        return into.documents(native, (first, stop), store.label)

    cuts = document_cuts(len(store), size, unit_bytes_for(size))
    return Incoming(
        Source("<documents>", size), "documents", [partial(piece, *cut) for cut in cuts]
    )
