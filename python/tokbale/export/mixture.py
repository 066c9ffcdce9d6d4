"""A mixture's rows in their own order, as the split `train` of `npy`, `bin` or `llmc`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tokbale.errors import ArgumentError, warn
from tokbale.export import arrays, flat, pieces
from tokbale.export.options import FORMATS
from tokbale.export.output import NewFolder
from tokbale.export.protocols import ExportedMember, ExportedRows
from tokbale.export.request import lost_mask
from tokbale.format.arrays import MIXTURE_LAYOUT, ArrayEntry, ArrayRules, MemberEntry
from tokbale.format.names import TRAIN
from tokbale.format.values import Dtype
from tokbale.storage.stored_bale import StoredBale
from tokbale.support import checks, files

# What llm.c's shards are named for, in the place of a bale.
_SHARD_NAME = "mixture"


class MixtureRequest(NamedTuple):
    rows: ExportedRows
    # Each set of documents that the rows come from, with its layout. Nested mixtures are opened.
    members: Sequence[tuple[ExportedMember, str]]
    vocab_size: int
    drop_mask: bool
    overwrite: bool

    @property
    def documents(self) -> list[ExportedMember]:
        return [documents for documents, _ in self.members]

    @property
    def bales(self) -> list[StoredBale]:
        """The mixture's bales, each once however many members it gives."""
        bales = [documents.bale for documents in self.documents if documents.bale]
        return list({(it.folder.path, it.manifest.fingerprint): it for it in bales}.values())

    @property
    def dtype(self) -> Dtype:
        return "uint16" if self.rows.dtype.itemsize == 2 else "uint32"

    @property
    def masked(self) -> list[ExportedMember]:
        """The members whose masks are to be kept."""
        return [] if self.drop_mask else [it for it in self.documents if it.is_masked]

    def check_for(self, format: str) -> None:
        if format in FORMATS and format not in WRITERS:
            raise ArgumentError(
                f"{format} holds whole documents, and a mixture is rows. Export it as npy, bin or "
                "llmc, or export each member's documents and let the trainer blend them"
            )
        checks.choice("format", format, tuple(WRITERS))
        if format == "npy" and not self.bales:
            raise ArgumentError(
                "an npy export holds its tokenizer, and no member of this mixture is a bale that "
                "has one. Export it as bin, save to_numpy() yourself, "
                "or make bales of the arrays with tokbale.import_tokens"
            )
        if format != "npy" and self.masked:
            raise lost_mask(self.masked[0].label, format, "as npy, or with drop_mask=True")


def _write_npy(request: MixtureRequest, folder: NewFolder) -> None:
    rows, all_ids = request.rows, [documents.ids for documents in request.documents]
    bos = _shared(ids.bos for ids in all_ids)
    pad = _shared(ids.pad for ids in all_ids)
    is_padded = all(layout == "padded" for _, layout in request.members)
    hoped = ArrayRules(bos=bos if is_padded else None, pad=pad)
    written = arrays.write_rows(folder, TRAIN, rows, None, hoped, bool(request.masked))
    # A mixture takes parts of its members and repeats others, so no count of documents is true.
    entry = ArrayEntry(
        documents=None,
        windows=len(rows),
        text_tokens=None,
        complete_story_windows=None,
        documents_fingerprint=None,
        **written._asdict(),
    )
    arrays.describe(
        folder,
        request.bales[0],
        {TRAIN: entry},
        **arrays.NO_ORIGIN._asdict(),
        selection=rows.identity,
        max_length=rows.width,
        layout=MIXTURE_LAYOUT,
        shuffle_seed=None,
        vocab_size=request.vocab_size,
        dtype=request.dtype,
        bos=bos,
        eos=_shared(ids.eos for ids in all_ids),
        pad=pad,
        fingerprint=files.digest(rows.identity),
        members=[_member_entry(*member) for member in request.members],
    )


def _shared(ids: Iterable[int | None]) -> int | None:
    """The id that all members have for a marker, if they agree."""
    distinct = set(ids)
    return distinct.pop() if len(distinct) == 1 else None


def _member_entry(documents: ExportedMember, layout: str) -> MemberEntry:
    bale = documents.bale
    origin = arrays.origin_of(bale.manifest) if bale else arrays.NO_ORIGIN
    return MemberEntry(
        **origin._asdict(),
        fingerprint=bale.manifest.fingerprint if bale else None,
        split=documents.split,
        documents=len(documents),
        layout=layout,
    )


def _write_bin(request: MixtureRequest, folder: NewFolder) -> None:
    rows = request.rows
    flat.warn_for_nanogpt(request.dtype, request.vocab_size)
    _warn_of_padding(rows, "bin")
    tokens = {TRAIN: len(rows) * rows.width}
    size = tokens[TRAIN] * rows.dtype.itemsize
    folder.write(f"{TRAIN}.bin", pieces.row_arrays(rows, range(len(rows))), size=size)
    meta = flat.meta_text(tokens, request.dtype, request.vocab_size, rows.width, None)
    folder.write(flat.META, [meta])


def _write_llmc(request: MixtureRequest, folder: NewFolder) -> None:
    rows = request.rows
    flat.check_for_llmc(request.dtype, request.vocab_size, [it.ids for it in request.documents])
    _warn_of_padding(rows, "llmc")
    tokens, count = pieces.row_arrays(rows, range(len(rows))), len(rows) * rows.width
    flat.write_llmc_shards(folder, f"{_SHARD_NAME}_{TRAIN}", request.dtype, tokens, count)


def _warn_of_padding(rows: ExportedRows, format: str) -> None:
    if padding := rows.stats.padding:
        warn(
            f"about {padding:,} of these {len(rows) * rows.width:,} tokens are padding, which "
            f"{format} cannot mark, so a trainer would learn it too. "
            'Mix rows of the stream layout, with tail="drop"'
        )


WRITERS = {"npy": _write_npy, "bin": _write_bin, "llmc": _write_llmc}
