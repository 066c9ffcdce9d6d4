"""One export, from its request to a whole folder."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tokbale import _native
from tokbale.errors import file_errors
from tokbale.export import arrays, flat, indexed, mixture, nanotron, ownership
from tokbale.export.mixture import MixtureRequest
from tokbale.export.output import NewFolder
from tokbale.export.request import ExportRequest
from tokbale.export.target import Target
from tokbale.storage import verification
from tokbale.storage.folder import Folder
from tokbale.support.files import StrPath

_WRITERS = {
    "npy": arrays.write,
    "bin": flat.write_bin,
    "megatron": indexed.write_megatron,
    "llmc": flat.write_llmc,
    "datatrove": indexed.write_datatrove,
    "nanotron": nanotron.write,
}


def export(request: ExportRequest, out: StrPath, format: str) -> None:
    request.options.check_for(format)
    request.check_mask_fits(format)
    target = Target(out, request.options.overwrite, [request.bale], request)
    _make(target, format, partial(_WRITERS[format], request))


def export_rows(request: MixtureRequest, out: StrPath, format: str) -> None:
    request.check_for(format)
    target = Target(out, request.overwrite, request.bales)
    _make(target, format, partial(mixture.WRITERS[format], request))


def _make(target: Target, format: str, write: Callable[[NewFolder], None]) -> None:
    """The files are made out of sight, and take their place once the bales are verified."""

    def write_all(new: NewFolder) -> None:
        write(new)
        if format not in ownership.SELF_DESCRIBING:
            new.write_record()

    control = _native.Control()
    # Each block that is read of a bale at a URL is checked, so it need not be downloaded twice.
    local = [bale for bale in target.bales if isinstance(bale.folder, Folder)]
    with file_errors(target.out), target.staged() as new, ThreadPoolExecutor(1) as pool:
        try:
            # An export is often the last copy with a checksum, so damage must not get past it.
            verified = [pool.submit(verification.verify, bale, control) for bale in local]
            new.fill(write_all)
            for each in verified:
                each.result()
        finally:
            control.cancel()
