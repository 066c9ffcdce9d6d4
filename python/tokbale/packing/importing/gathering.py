"""Turns what a user names into the sources of an import, each with its pieces."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from tokbale import _native
from tokbale.data.documents import Documents, store_of
from tokbale.data.stores import DocumentStore
from tokbale.errors import ArgumentError, warn
from tokbale.format.names import TRAIN
from tokbale.format.settings import PackSettings
from tokbale.packing.host import Host
from tokbale.packing.importing import finding, indexed
from tokbale.packing.importing.flat import FlatReader
from tokbale.packing.importing.options import ImportOptions
from tokbale.packing.importing.pieces import Incoming, document_cuts
from tokbale.packing.plan import Cut, Plan, unit_bytes_for
from tokbale.packing.writer import Tokenization
from tokbale.sources import base
from tokbale.sources.base import Source
from tokbale.sources.finding import Finder
from tokbale.storage import verification


class Gatherer(NamedTuple):
    options: ImportOptions
    tokenization: Tokenization
    # How records are read.
    settings: PackSettings
    finder: Finder

    def gather(self, given: Sequence[object]) -> list[tuple[str, Incoming]]:
        """Each source with its split."""
        paths = [finding.token_files(each, self.options.format) for each in given]
        # Both files of a pair may have been named.
        all_paths = list(dict.fromkeys(path for own in paths for path in own or ()))
        splits = dict(zip(all_paths, finding.splits_of(all_paths), strict=True))
        piece_bytes = unit_bytes_for(sum(base.local(path).size or 0 for path in all_paths))

        found: list[tuple[str, Incoming]] = []
        # Shards that a shell has listed one by one still follow one another.
        for are_files, group in groupby(zip(given, paths, strict=True), lambda it: bool(it[1])):
            if not are_files:
                for each, _ in group:
                    found += [(TRAIN, incoming) for incoming in self._of_object(each, len(found))]
                continue
            named = dict.fromkeys(path for _, own in group for path in own or ())
            for files in finding.grouped(list(named), self.options.format):
                incoming = self._of_files(files, piece_bytes)
                found += [(splits[files.paths[0]], each) for each in incoming]
        return found

    def _of_files(self, files: finding.Found, piece_bytes: int) -> list[Incoming]:
        flat = FlatReader(self.tokenization, self.options.dtype, piece_bytes)
        if files.format == "llmc":
            return flat.llmc(files.paths)
        readers: dict[str, Callable[[str], Incoming]] = {
            "megatron": partial(indexed.megatron, piece_bytes=piece_bytes),
            "datatrove": partial(indexed.datatrove, piece_bytes=piece_bytes),
            "bin": flat.bin,
            "npy": flat.npy,
        }
        return [readers[files.format](files.paths[0])]

    def _of_object(self, given: object, first_number: int) -> Iterator[Incoming]:
        if isinstance(given, Documents):
            yield _of_documents(store_of(given))
            return
        for number, source in enumerate(self.finder.find(given), first_number):
            yield self._of_records(source, number)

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
        verification.verify(
            store.bale.folder.path, _native.Control(), store.bale.manifest.fingerprint
        )
    native, size = store.native, store.tokens * store.dtype.itemsize

    def piece(first: int, stop: int, into: _native.Import, host: Host) -> object:
        return into.documents(native, (first, stop), store.label)

    cuts = document_cuts(len(store), size, unit_bytes_for(size))
    return Incoming(
        Source("<documents>", size), "documents", [partial(piece, *cut) for cut in cuts]
    )
