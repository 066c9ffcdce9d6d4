"""The data set card of a bale on the Hub."""

import json
import re
from collections import Counter

from tokbale import _native
from tokbale.format.manifest import Manifest
from tokbale.printable import inert
from tokbale.support.terminal import plural

NAME = "README.md"
# No card that tokbale writes is larger.
MOST_BYTES = 1 << 20

_MOST_DATA_SETS = 50
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?")
# The Hub's viewer would take the manifest and the tokenizer for the data.
_HEAD = ["---", "tags:", "- tokbale", "viewer: false", "---", ""]


def text_of(manifest: Manifest, url: str) -> bytes:
    splits = [
        f"| {_code(name)} | {split.documents:,} | {split.tokens:,} |"
        for name, split in manifest.splits.items()
    ]
    lines = [
        *_HEAD,
        "# A tokenized corpus",
        "",
        "This is a bale: documents as token ids, which tokbale serves as training batches.",
        "",
        "```python",
        "import tokbale",
        "",
        f"bale = tokbale.open({json.dumps(url)})",
        f"documents = bale[{json.dumps(next(iter(manifest.splits)))}]",
        "```",
        "",
        "| Split | Documents | Tokens |",
        "|---|--:|--:|",
        *splits,
        "",
        *_facts(manifest),
        "",
        "## Sources",
        "",
        *_sources(manifest),
    ]
    body = "\n".join([*lines, "", ""]).encode()
    return body + _signature(body)


def is_ours(text: bytes) -> bool:
    """A card that somebody has edited is theirs."""
    body = text[: -len(_signature(b""))]
    return text == body + _signature(body)


def _signature(body: bytes) -> bytes:
    return f"<!-- Written by tokbale, and kept if edited: {_native.blake3(body)} -->\n".encode()


def _facts(manifest: Manifest) -> list[str]:
    tokenizer = manifest.tokenizer
    origin = f", from {_code(tokenizer.source)}" if _HUB_NAME.fullmatch(tokenizer.source) else ""
    facts = [
        f"- Tokenizer: `tokenizer.json`{origin}, with {plural(manifest.vocab_size, 'token')}",
        f"- Markers: {_code(tokenizer.markers.described(manifest.ids))}",
        f"- Ids: {manifest.dtype}",
    ]
    if manifest.is_paired:
        facts.append("- The documents are preference pairs.")
    elif manifest.is_masked:
        facts.append("- The documents have a loss mask.")
    if manifest.columns:
        facts.append(f"- Columns: {', '.join(map(_code, manifest.columns))}")
    return [*facts, f"- Fingerprint: `{manifest.fingerprint}`"]


def _sources(manifest: Manifest) -> list[str]:
    """Only those from the Hub are named, since the others' names are private paths."""
    data_sets = Counter(
        (source.dataset, source.revision, source.license)
        for source in manifest.sources
        if source.dataset
    )
    lines, others = [], len(manifest.sources)
    for (name, revision, licence), count in data_sets.most_common(_MOST_DATA_SETS):
        at = f" at {_code(revision)}" if revision else ""
        terms = f"under the licence {_code(licence)}" if licence else "with no known licence"
        lines.append(f"- {plural(count, 'file')} of {_code(name)}{at}, {terms}")
        others -= count
    if others:
        noun = "other source" if lines else "source"
        lines.append(f"- {plural(others, noun)}, with no licence given here")
    return lines


def _code(text: str) -> str:
    """Markdown that shows `text` as it is, whatever markup it holds."""
    text = inert(text)
    if "`" not in text:
        return f"`{text}`"
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"
