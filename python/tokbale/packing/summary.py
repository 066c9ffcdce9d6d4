"""What a finished pack has to say."""

from tokbale.errors import warn
from tokbale.format.manifest import Manifest
from tokbale.format.names import EOS
from tokbale.format.settings import PackSettings
from tokbale.packing.receipts import Receipts
from tokbale.support.terminal import plural, short, table

# Text that spells EOS at least this often was probably meant to be divided there.
_BYTES_FOR_EACH_EOS = 100_000
# A document this long is hardly one that a separator has divided off.
_LONG_DOCUMENT_BYTES = 100_000


def likely_separator(settings: PackSettings, eos: str | None) -> str | None:
    """What plain text would be full of, had a separator been forgotten."""
    if settings.separator or settings.parse_special:
        return None
    # No corpus knows the EOS of a tokenizer that is yet to be trained on it.
    return "<|endoftext|>" if settings.train_tokenizer and eos == EOS else eos


def _account(manifest: Manifest) -> str:
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in manifest.dropped.items())
    return f"read {plural(manifest.read, 'document')}, dropped {dropped or 'none'}"


def nothing_packed(manifest: Manifest) -> str:
    first = f". The first error: {manifest.skipped[0]}" if manifest.skipped else ""
    others = " and the other sources" if len(manifest.sources) > 1 else ""
    return f"{manifest.sources[0].name}{others}: no documents to pack: {_account(manifest)}{first}"


def closing(manifest: Manifest, out: str, seconds: float) -> str:
    splits = [
        (name, plural(split.documents, "document"), plural(split.tokens, "token"))
        for name, split in manifest.splits.items()
    ]
    bytes_read = sum(read.bytes for source in manifest.sources for read in source.segments)
    speed = f"{short(bytes_read, 'B')} in {seconds:.1f} s, {short(bytes_read / seconds, 'B/s')}"
    return f"packed {out}: {speed}\n{table(splits, '  ')}\n  {_account(manifest)}"


def warn_of_surprises(manifest: Manifest, receipts: Receipts) -> None:
    if errors := manifest.dropped.get("error"):
        heading = (
            f"skipped {plural(errors, 'bad record')}{', starting with' if errors > 1 else ''}:"
        )
        warn("\n  ".join([heading, *manifest.skipped]))
    _warn_of_short_splits(manifest)
    _warn_of_separators(manifest, sum(receipt.eos_texts for receipt in receipts))
    with_markers = sum(receipt.documents_with_markers for receipt in receipts)
    if with_markers and not manifest.settings.parse_special:
        warn(
            "the tokenizer made a BOS or EOS id out of the text of "
            f"{plural(with_markers, 'document')}"
        )


def _warn_of_short_splits(manifest: Manifest) -> None:
    settings = manifest.settings
    for name, split in manifest.splits.items():
        limits = [
            ("documents", split.documents, settings.max_docs.get(name)),
            ("tokens", split.tokens, settings.max_tokens.get(name)),
        ]
        asked = [(noun, count, most) for noun, count, most in limits if most]
        if asked and all(count < most for _, count, most in asked):
            has = " and ".join(f"{count:,} of the {most:,} {noun}" for noun, count, most in asked)
            warn(f"the sources ran out: {name} has {has} asked for")
        elif not split.documents:
            warn(f"the split {name} is empty")


def _warn_of_separators(manifest: Manifest, eos_texts: int) -> None:
    settings = manifest.settings
    if eos_texts > 1 and eos_texts * _BYTES_FOR_EACH_EOS > manifest.text_bytes:
        eos = likely_separator(settings, manifest.tokenizer.markers.eos)
        warn(
            f"the text holds {eos} {eos_texts:,} times. If that divides its documents, "
            f"pack with --separator '{eos}'"
        )
    is_one_for_each_source = manifest.read <= len(manifest.sources)
    are_long = manifest.text_bytes > manifest.read * _LONG_DOCUMENT_BYTES
    if settings.separator and is_one_for_each_source and are_long:
        warn(
            f"the separator {settings.separator!r} divided no file. It is matched as given, "
            "with no escapes"
        )
