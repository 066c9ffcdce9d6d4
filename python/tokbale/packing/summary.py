"""What a finished pack has to say."""

from tokbale.errors import warn
from tokbale.manifest import Manifest
from tokbale.packing.options import Settings
from tokbale.packing.receipts import Receipts
from tokbale.terminal import plural, short, table
from tokbale.tokenizer.markers import EOS

# Text that spells EOS at least this often was probably meant to be divided there.
_BYTES_FOR_EACH_EOS = 100_000
# A document this long is hardly one that a separator has divided off.
_LONG_DOCUMENT_BYTES = 100_000


def likely_separator(settings: Settings, eos: str | None) -> str | None:
    """What plain text would be full of, had a separator been forgotten."""
    if settings.separator or settings.parse_special:
        return None
    # No corpus knows the EOS of a tokenizer that is yet to be trained on it.
    return "<|endoftext|>" if settings.train_tokenizer and eos == EOS else eos


def account(content: Manifest) -> str:
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in content["dropped"].items())
    return f"read {plural(content['read'], 'document')}, dropped {dropped or 'none'}"


def nothing_packed(content: Manifest) -> str:
    first = f". The first error: {content['skipped'][0]}" if content["skipped"] else ""
    name = content["sources"][0]["name"] + " and the other sources" * (len(content["sources"]) > 1)
    return f"{name}: no documents to pack: {account(content)}{first}"


def closing(content: Manifest, out: str, bytes_read: int, seconds: float) -> str:
    splits = [
        (name, plural(split["documents"], "document"), plural(split["tokens"], "token"))
        for name, split in content["splits"].items()
    ]
    speed = f"{short(bytes_read, 'B')} in {seconds:.1f} s, {short(bytes_read / seconds, 'B/s')}"
    return f"packed {out}: {speed}\n{table(splits, '  ')}\n  {account(content)}"


def warn_of_surprises(content: Manifest, settings: Settings, receipts: Receipts) -> None:
    if errors := content["dropped"].get("error"):
        warn(
            "\n  ".join(
                [
                    f"skipped {plural(errors, 'bad record')}{', starting with' * (errors > 1)}:",
                    *content["skipped"],
                ]
            )
        )
    for name, split in content["splits"].items():
        limits = {"documents": settings.max_docs.get(name), "tokens": settings.max_tokens.get(name)}
        asked = {count: most for count, most in limits.items() if most}
        if asked and all(split[count] < most for count, most in asked.items()):
            short_by = " and ".join(
                f"{split[count]:,} of the {most:,} {count}" for count, most in asked.items()
            )
            warn(f"the sources ran out: {name} has {short_by} asked for")
        elif not split["documents"]:
            warn(f"the split {name} is empty")

    eos, text_bytes = (
        likely_separator(settings, content["tokenizer"]["markers"]["eos"]),
        content["text_bytes"],
    )
    eos_texts = sum(receipt["eos_texts"] for receipt in receipts)
    if eos_texts > 1 and eos_texts * _BYTES_FOR_EACH_EOS > text_bytes:
        warn(
            f"the text holds {eos} {eos_texts:,} times. If that divides its documents, "
            f"pack with --separator '{eos}'"
        )
    undivided = (
        content["read"] <= len(content["sources"])
        and text_bytes > content["read"] * _LONG_DOCUMENT_BYTES
    )
    if settings.separator and undivided:
        warn(
            f"the separator {settings.separator!r} divided no file. It is matched as given, "
            "with no escapes"
        )
    with_markers = sum(receipt["documents_with_markers"] for receipt in receipts)
    if with_markers and not settings.parse_special:
        warn(
            "the tokenizer made a BOS or EOS id out of the text of "
            f"{plural(with_markers, 'document')}"
        )
