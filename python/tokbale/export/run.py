"""One export, from its request to a whole folder."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tokbale import _native
from tokbale.errors import file_errors
from tokbale.export import arrays, flat, indexed
from tokbale.export.request import ExportRequest
from tokbale.export.target import staged
from tokbale.storage import verification

_WRITERS = {
    "npy": arrays.write,
    "bin": flat.write_bin,
    "megatron": indexed.write_megatron,
    "llmc": flat.write_llmc,
    "datatrove": indexed.write_datatrove,
}


def export(request: ExportRequest, out: Path, format: str) -> None:
    """The files are made beside `out`, and take its place once the bale has been verified."""
    request.options.check_for(format)
    fingerprint, control = request.manifest.fingerprint, _native.Control()
    with (
        file_errors(out),
        staged(out, request.folder.path, request.options.overwrite) as new,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            # An export is often the last copy with a checksum, so damage must not get past it.
            verified = pool.submit(verification.verify, request.folder.path, control, fingerprint)
            _WRITERS[format](request, new)
            verified.result()
        finally:
            control.cancel()
