"""One export, from its request to a whole folder."""

from concurrent.futures import ThreadPoolExecutor

from tokbale import _native
from tokbale.errors import file_errors
from tokbale.export import arrays, flat, indexed, nanotron, ownership
from tokbale.export.request import ExportRequest
from tokbale.export.target import staged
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
    """The files are made beside their folder, and take its place once the bale is verified."""
    request.options.check_for(format)
    request.check_mask_fits(format)
    fingerprint, control = request.manifest.fingerprint, _native.Control()
    with (
        file_errors(request.out),
        staged(request) as new,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            # An export is often the last copy with a checksum, so damage must not get past it.
            verified = pool.submit(verification.verify, request.folder.path, control, fingerprint)
            _WRITERS[format](request, new)
            if format not in ownership.SELF_DESCRIBING:
                ownership.write_record(new, file_sizes(new))
            verified.result()
        finally:
            control.cancel()
