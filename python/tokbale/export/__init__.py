"""Writes a bale in the formats that other trainers read."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tokbale import _native, checks, verification
from tokbale.errors import file_errors
from tokbale.export import arrays, flat, indexed
from tokbale.export.request import Request
from tokbale.export.target import staged

__all__ = ["FORMATS", "Request", "export"]

FORMATS = {
    "npy": arrays.write,
    "bin": flat.write_bin,
    "megatron": indexed.write_megatron,
    "llmc": flat.write_llmc,
    "datatrove": indexed.write_datatrove,
}


def export(request: Request, out: Path, format: str, overwrite: bool) -> Path:
    """The files are made beside `out`, and take its place once the bale has been verified."""
    checks.choice("format", format, FORMATS)
    request.check(format)
    bale, control = request.bale, _native.Control()
    with (
        file_errors(out),
        staged(out, bale.path, overwrite) as staging,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            # An export is often the last copy with a checksum, so damage must not get past it.
            verified = pool.submit(verification.verify, bale.path, control, bale.fingerprint)
            FORMATS[format](request, staging)
            verified.result()
        finally:
            control.cancel()
    return out
