"""What a finished pack has to say."""

from tokbale import _native
from tokbale.format.manifest import Manifest
from tokbale.packing import doubts
from tokbale.packing.receipts import Receipts
from tokbale.support.terminal import plural, short, table


def _account(manifest: Manifest) -> str:
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in manifest.dropped.items())
    return f"read {plural(manifest.read, 'document')}, dropped {dropped or 'none'}"


def nothing_packed(manifest: Manifest, recipe: _native.Recipe, receipts: Receipts) -> str:
    first = f". The first error: {manifest.skipped[0]}" if manifest.skipped else ""
    others = " and the other sources" if len(manifest.sources) > 1 else ""
    absent = doubts.of_absent_fields(recipe, receipts)
    account = _account(manifest) + (f". {absent}" if absent else "")
    return f"{manifest.sources[0].name}{others}: no documents to pack: {account}{first}"


def closing(manifest: Manifest, out: str, seconds: float) -> list[str]:
    splits = [
        (name, plural(split.documents, "document"), plural(split.tokens, "token"))
        for name, split in manifest.splits.items()
    ]
    bytes_read = sum(read.bytes for source in manifest.sources for read in source.segments)
    speed = f"{short(bytes_read, 'B')} in {seconds:.1f} s, {short(bytes_read / seconds, 'B/s')}"
    return [f"packed {out}: {speed}", *table(splits, "  ").split("\n"), f"  {_account(manifest)}"]
