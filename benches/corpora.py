"""The benchmark corpora: real prose, code and multilingual text out of Debian 12 packages.

They are built on first use, with apt-get and dpkg-deb, into $TOKBALE_CORPORA or
~/.cache/tokbale-corpus. No document is repeated, since repeats flatter word caches.
"""

import gzip
import html
import json
import os
import random
import re
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

FOLDER = Path(os.environ.get("TOKBALE_CORPORA") or Path.home() / ".cache/tokbale-corpus")

RECIPES = {
    "prose": [
        ("linux-doc-6.1", "Documentation/**/*.rst.gz"),
        ("python3.11-doc", "*.rst.txt"),
        ("perl-doc", "*.pod"),
        *((f"dict-{name}", "*.dict.dz") for name in ("gcide", "wn", "foldoc")),
    ],
    "code": [("golang-1.19-src", "*.go"), ("libpython3.11-testsuite", "*.py")],
    "multilingual": [
        ("debian-handbook", "*.html"),
        *((f"manpages-{language}", "man?/*.gz") for language in ("zh", "ja", "ru", "de")),
    ],
}


def corpus(name):
    """The path of a JSONL file whose documents average about 4 KB, as web pages do."""
    path = FOLDER / f"{name}.jsonl"
    if not path.exists():
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        chance, documents = random.Random(0), {}
        for package, pattern in RECIPES[name]:
            for text in _texts_in(package, pattern):
                documents.update(dict.fromkeys(filter(None, _cut(text, chance))))
        order = list(documents)
        chance.shuffle(order)
        _write(path, order)
    return path


def all_corpora():
    return [corpus(name) for name in RECIPES]


def short_documents():
    """Two million documents of about 100 bytes, cut from the other corpora."""
    path = FOLDER / "short.jsonl"
    if not path.exists():
        texts = (text for name in RECIPES for text in texts_of(corpus(name)))
        pieces = (text[at : at + 100] for text in texts for at in range(0, len(text), 100))
        kept = (piece for piece in pieces if piece.strip())
        _write(path, (piece for _, piece in zip(range(2_000_000), kept, strict=False)))
    return path


def many_short_documents():
    """Twenty million: the short ones after each digit from 0 to 8, and after 0 again."""
    path = FOLDER / "many-short.jsonl"
    if not path.exists():
        texts = list(texts_of(short_documents()))
        _write(path, (f"{turn % 9} {text}" for turn in range(10) for text in texts))
    return path


def with_fields(path):
    """The records of a corpus, each with a made-up URL, score and language."""
    out, chance = path.with_name(f"{path.stem}-fields.jsonl"), random.Random(0)

    def record(number, text):
        url = f"https://example.org/{chance.getrandbits(64):x}/{number}"
        language = chance.choice(["en", "de", "ja"])
        return {"text": text, "url": url, "score": round(chance.uniform(0, 5), 3), "lang": language}

    if not out.exists():
        _write_records(out, (record(*numbered) for numbered in enumerate(texts_of(path))))
    return out


def conversations():
    """Each document of the corpora, cut at line ends into one to three questions and answers."""
    path = FOLDER / "conversations.jsonl"
    if not path.exists():
        chance = random.Random(0)
        texts = (text for name in RECIPES for text in texts_of(corpus(name)))
        _write_records(path, ({"messages": _messages(text, chance)} for text in texts))
    return path


def _messages(text, chance):
    lines, count = text.splitlines(keepends=True), 2 * chance.randint(1, 3)
    pieces = lines if len(lines) >= count else [text[: len(text) // 2], text[len(text) // 2 :]]
    count = min(count, len(pieces))
    cuts = [0, *sorted(chance.sample(range(1, len(pieces)), count - 1)), len(pieces)]
    return [
        {"role": ("user", "assistant")[number % 2], "content": "".join(pieces[start:end])}
        for number, (start, end) in enumerate(pairwise(cuts))
    ]


def texts_of(path):
    with open(path, "rb") as file:
        for line in file:
            yield json.loads(line)["text"]


def _write(path, texts):
    _write_records(path, ({"id": str(number), "text": text} for number, text in enumerate(texts)))


def _write_records(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path.with_suffix(".partial"), "w", encoding="utf-8") as file:
        for record in records:
            print(json.dumps(record, ensure_ascii=False), file=file)
    path.with_suffix(".partial").rename(path)


def _texts_in(package, pattern):
    with tempfile.TemporaryDirectory() as folder:
        fetch = f"apt-get download -qq {package} 2>/dev/null && dpkg-deb -x *.deb files"
        subprocess.run(fetch, shell=True, cwd=folder, check=True)
        for path in sorted(Path(folder, "files").rglob(pattern)):
            if path.is_symlink() or path.is_dir():
                continue
            is_compressed = path.name.endswith((".gz", ".dz"))
            with (gzip.open if is_compressed else open)(path, "rb") as file:
                text = file.read().decode(errors="ignore")
            yield html.unescape(re.sub("<[^>]*>", "", text)) if pattern == "*.html" else text


def _cut(text, chance):
    """Pieces of log-normal length that end where lines do."""
    position = 0
    while position < len(text):
        aim = position + int(chance.lognormvariate(7.9, 1.0))
        stop = (text.find("\n", aim) + 1) or len(text)
        yield text[position:stop].strip()
        position = stop
