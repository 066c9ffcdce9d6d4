"""One export, from its request to a whole folder."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tokbale import _native
from tokbale.errors import file_errors
from tokbale.export import arrays, flat, indexed, mixture, nanotron, ownership
from tokbale.export.mixture import MixtureRequest
from tokbale.export.request import ExportRequest
from tokbale.export.target import Target
from tokbale.storage import verification
from tokbale.storage.whole_folder import file_sizes

_WRITERS = {
    "npy": arrays.write,
    "bin": flat.write_bin,
    "megatron": indexed.write_megatron,
    "llmc": flat.write_llmc,
    "datatrove": indexed.write_datatrove,
    "nanotron": nanotron.write,
}


def export(request: ExportRequest, format: str) -> None:
    request.options.check_for(format)
    request.check_mask_fits(format)
    target = Target(request.out, request.options.overwrite, [request.bale], request)
    _make(target, format, partial(_WRITERS[format], request))


def export_rows(request: MixtureRequest, format: str) -> None:
    request.check_for(format)
    target = Target(request.out, request.overwrite, request.bales)
    _make(target, format, partial(mixture.WRITERS[format], request))


def _make(target: Target, format: str, write: Callable[[Path], None]) -> None:
    """The files are made beside their folder, and take its place once the bales are verified."""
    control = _native.Control()
    with file_errors(target.out), target.staged() as new, ThreadPoolExecutor(1) as pool:
        try:
            # An export is often the last copy with a checksum, so damage must not get past it.
            verified = [pool.submit(verification.verify, bale, control) for bale in target.bales]
            write(new)
            if format not in ownership.SELF_DESCRIBING:
                ownership.write_record(new, file_sizes(new))
            for each in verified:
                each.result()
        finally:
            control.cancel()
