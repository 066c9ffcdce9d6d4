from tokbale.format import arrays, codec
from tokbale.printable import inert
from tokbale.storage import verification
from tokbale.storage.folder import Folder
from tokbale.storage.opening import folder_at
from tokbale.storage.readable import ReadableFolder
from tokbale.storage.stored_bale import StoredBale
from tokbale.support.redaction import redacted_url
from tokbale.support.supervisor import Supervisor
from tokbale.support.terminal import Reporter, plural, short


def run(folder: str) -> None:
    found = folder_at(folder)
    if isinstance(found, Folder):
        is_export = found.format() == arrays.FORMAT
    else:
        is_export = codec.format_in(found.manifest_text()) == arrays.FORMAT
    content = _verified_export(found) if is_export else _verified_bale(found)
    print(inert(f"{redacted_url(folder)}: ok, {content}"))


def _verified_export(folder: ReadableFolder) -> str:
    from tokbale.export.arrays import verify

    manifest = verify(folder)
    splits = manifest.splits
    rows = plural(sum(split.windows for split in splits.values()), "row")
    masks = ", with masks" if len(manifest.hashes) > len(splits) else ""
    return f"{rows} in {', '.join(splits)}{masks}"


def _verified_bale(folder: ReadableFolder) -> str:
    bale = StoredBale.open(folder)
    manifest = bale.manifest
    size = sum(file.bytes for file in manifest.files.values())
    reporter, supervisor = Reporter(quiet=False), Supervisor()
    reporter.begin("verifying", size)
    try:
        supervisor.run(lambda: verification.verify_files(bale, supervisor.control), reporter.tick)
    finally:
        reporter.clear()
    counts = f"{plural(manifest.documents, 'document')}, {plural(manifest.tokens, 'token')}"
    return f"{counts}, {short(size, 'B')}"
