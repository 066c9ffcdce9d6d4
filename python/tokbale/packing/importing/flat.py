"""Files in which only markers tell the documents apart: `.bin`, `.npy` and llm.c's shards."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tokbale import _native
from tokbale.errors import ArgumentError, BaleError, DataError, warn
from tokbale.export.flat import LLMC_HEADER, LLMC_HEADER_BYTES, LLMC_KINDS, META
from tokbale.format import arrays, codec, names
from tokbale.format.arrays import ArraysManifest
from tokbale.format.manifest import TokenFormat
from tokbale.packing.host import Host
from tokbale.packing.importing.pieces import (
    Incoming,
    TokenFile,
    even_cuts,
    inconsistent,
)
from tokbale.packing.writer import Tokenization
from tokbale.sources import base
from tokbale.storage.folder import Folder
from tokbale.support import files

_SAMPLE_BYTES = 1 << 12


def _head(name: str, size: int) -> bytes:
    with open(name, "rb") as file:
        return file.read(size)


def is_llmc(name: str) -> bool:
    magics = (struct.pack("<i", magic) for magic, _ in LLMC_KINDS.values())
    return _head(name, 4) in magics


def _is_npy(name: str) -> bool:
    return _head(name, 6) == b"\x93NUMPY"


def _warn_of_joined_rows(name: str) -> None:
    warn(f"{name}: its rows are read end to end, so one without a marker at its end joins the next")


def own_npy_export(folder: Path) -> ArraysManifest | None:
    if Folder(folder).format() == arrays.FORMAT:
        with suppress(BaleError):
            return codec.decode_arrays(Folder(folder).manifest_text(), folder / names.MANIFEST)
    return None


class FlatReader(NamedTuple):
    tokenization: Tokenization
    # That of a headerless file, if the user has named it.
    dtype: str | None
    # Whether the user has named the pad token. Rows may have padding in any case.
    is_padded: bool
    piece_bytes: int

    def bin(self, name: str) -> Incoming:
        if is_llmc(name) or _is_npy(name):
            raise DataError(
                f"{name}: it has a header, which would be read as ids. Name its --format"
            )
        size, meta = base.local(name).size or 0, files.read_json(Path(name).with_name(META))
        stated = meta if isinstance(meta, dict) else {}
        dtype = self.dtype or self._likely_dtype(name, stated.get("dtype"))
        tokens, rest = divmod(size, np.dtype(dtype).itemsize)
        if rest:
            raise inconsistent(name, f"its {size:,} bytes are no whole number of {dtype} ids")
        counted = stated.get(f"{Path(name).stem}_tokens")
        if isinstance(counted, int) and counted != tokens:
            raise inconsistent(
                name, f"it has {tokens:,} tokens where its {META} counts {counted:,}"
            )
        has_rows = bool(stated.get("sequence_length"))
        if has_rows:
            _warn_of_joined_rows(name)
        return self._joined([name], [TokenFile(name, 0, tokens, dtype)], "bin", has_rows)[0]

    def _likely_dtype(self, name: str, stated: object) -> str:
        if stated in ("uint16", "uint32"):
            return str(stated)
        dtype, sample = self.tokenization.ids.dtype, _head(name, _SAMPLE_BYTES)
        # Wider ids would pass for sound ones with an id 0 after each.
        width = 2 * np.dtype(dtype).itemsize
        upper_halves = b"".join(sample[at::width] for at in range(width // 2, width))
        if len(sample) >= 4 * width and any(sample) and not any(upper_halves):
            raise DataError(
                f"{name}: read as {dtype}, every second id is 0, so they are probably wider. "
                "Name their type with --dtype"
            )
        return dtype

    def llmc(self, shards: Sequence[str]) -> list[Incoming]:
        """`shards` follow one another, and a document may go on from one into the next."""
        listed = []
        for name in shards:
            size, header = base.local(name).size or 0, _head(name, LLMC_HEADER_BYTES)
            if len(header) < LLMC_HEADER_BYTES:
                raise inconsistent(name, "it has no whole header")
            magic, version, tokens = LLMC_HEADER.unpack(header)
            dtype = next((it for it in LLMC_KINDS if LLMC_KINDS[it] == (magic, version)), None)
            if dtype is None:
                raise DataError(f"{name}: it is no llm.c shard of tokens, by its magic and version")
            expected = LLMC_HEADER_BYTES + tokens * np.dtype(dtype).itemsize
            if size != expected:
                raise inconsistent(
                    name, f"it has {size:,} bytes where its header needs {expected:,}"
                )
            listed.append(TokenFile(name, LLMC_HEADER_BYTES, tokens, dtype))
        return self._joined(shards, listed, "llmc")

    def npy(self, name: str) -> Incoming:
        if not _is_npy(name):
            raise DataError(f"{name}: it has no npy header. If it is bare ids, say --format bin")
        try:
            array = np.lib.format.open_memmap(name, mode="r")  # type: ignore[no-untyped-call,unused-ignore]
        except Exception as error:
            # numpy's header parser raises several kinds.
            raise inconsistent(name, f"numpy cannot read it ({error})") from None
        if array.dtype.kind not in "iu" or not (array.dtype.isnative and array.flags.c_contiguous):
            raise DataError(
                f"{name}: it holds {array.dtype.str}, and not little-endian integers in C order"
            )
        if array.offset + array.nbytes != base.local(name).size:
            raise inconsistent(name, "more follows its array")
        file = TokenFile(name, array.offset, prod(array.shape), array.dtype.name)
        row_tokens = array.shape[-1] if array.ndim > 1 and self._has_separate_rows(name) else None
        return self._joined([name], [file], "npy", array.ndim > 1, row_tokens)[0]

    def _has_separate_rows(self, name: str) -> bool:
        export = own_npy_export(Path(name).parent)
        if export is None:
            _warn_of_joined_rows(name)
            return False
        if export.format_version > arrays.PLAIN_VERSION:
            raise DataError(
                f"{name}: its loss mask would be lost. Copy the bale that it was exported from"
            )
        if export.layout == "stream" and export.shuffle_seed is None:
            return False
        warn(
            f"{name}: its rows do not follow one another, "
            "so a document that they cut stays in pieces"
        )
        return True

    def _joined(
        self,
        paths: Sequence[str],
        listed: Sequence[TokenFile],
        format: TokenFormat,
        has_rows: bool = False,
        row_tokens: int | None = None,
    ) -> list[Incoming]:
        """With `row_tokens`, no document goes on past the end of a row."""
        ids, markers = self.tokenization.ids, self.tokenization.entry.markers
        if not ids.marker_count:
            raise ArgumentError(
                f"{paths[0]}: only a marker can divide it into documents. "
                "Name it with --bos or --eos"
            )
        sources = [base.local(path) for path in paths]
        named = [replace(it, name=source.name) for it, source in zip(listed, sources, strict=True)]
        native = _native.TokenFiles(list(paths), named)
        is_padded = markers.pad is not None and (self.is_padded or has_rows)

        def piece(start: int, stop: int, into: _native.Import, host: Host) -> object:
            return into.flat(native, (start, stop), row_tokens, is_padded)

        found: list[Incoming] = []
        before, unit = 0, row_tokens or 1
        for source, file in zip(sources, listed, strict=True):
            cuts = even_cuts(file.tokens // unit, source.size or 0, self.piece_bytes)
            pieces = [
                partial(piece, before + start * unit, before + stop * unit) for start, stop in cuts
            ]
            found.append(Incoming(source, format, pieces, continues=bool(found)))
            before += file.tokens
        return found
