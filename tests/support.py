"""Texts, tokenizers and shortcuts that the tests share."""

import hashlib
import json
import os
import random
import re
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

import pytest
import tokbale
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parent.parent
# A small trained tokenizer, with [PAD], [UNK], [BOS] and [EOS] at 0 to 3.
TOKENIZER = ROOT / "tests/fixtures/bale-v1/tokenizer.json"
PAD, BOS, EOS = 0, 2, 3


@cache
def real_texts(count):
    """Distinct paragraphs of the standard library, the same on every run."""
    paragraphs = {}
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        paragraphs |= {
            " ".join(text.split()): text
            for text in path.read_text("utf-8").split("\n\n")
            if text.strip()
        }
    return random.Random(0).sample(list(paragraphs.values()), count)


def oracle(path=TOKENIZER, parse_special=False):
    """A text's ids by Python `tokenizers`, with no markers."""
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = not parse_special
    return lambda text: tokenizer.encode(text, add_special_tokens=False).ids


@cache
def _decoder():
    return Tokenizer.from_file(str(TOKENIZER))


def texts_of(documents):
    """The texts of documents packed with `TOKENIZER`, which loses nothing."""
    return [_decoder().decode(ids[1:-1].tolist(), skip_special_tokens=False) for ids in documents]


def ids_of(documents):
    return [ids.tolist() for ids in documents]


def jsonl(records):
    lines = (
        json.dumps({"text": record} if isinstance(record, str) else record, ensure_ascii=False)
        for record in records
    )
    return "".join(line + "\n" for line in lines)


# A small corpus that needs quoting or escapes in every format.
TEXTS = ['say "hi", then;\tgo', "two\nlines é 😀", "no\u2028line\u2029ends\x85here", "back\\slash"]
RECORDS = [{"id": number, "text": text} for number, text in enumerate(TEXTS)]
LINES = jsonl(RECORDS)


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_jsonl(path, records):
    return write(path, jsonl(records))


def pack(sources, out=None, **options):
    tokenizer = {} if "train_tokenizer" in options else {"tokenizer": TOKENIZER}
    return tokbale.pack(
        sources,
        out or tempfile.mkdtemp(prefix="bale", dir="."),
        **{"quiet": True, **tokenizer, **options},
    )


def packed_texts(sources, **options):
    return texts_of(pack(sources, **options)["train"])


def contents(folder):
    return {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in Path(folder).iterdir()
    }


def command(*arguments):
    return [sys.executable, "-m", "tokbale", *map(str, arguments)]


def torchrun(ranks, *arguments):
    """The command for so many ranks, which meet on loopback."""
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    return [*launcher, *meeting, *map(str, arguments)]


def pack_command(*arguments):
    return command("pack", "--tokenizer", TOKENIZER, *arguments)


def run(arguments, status=0, env=None, **options):
    """Run a process, and check its exit status and that it shows no traceback."""
    done = subprocess.run(
        arguments,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        **options,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def cli(*arguments, **options):
    return run(command(*arguments), **options)


def code_blocks(page):
    """The language and code of each example. A `console` block is one that cannot run in a test."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_shell(script, env=None):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return run(["bash", "-ec", script], env={"PATH": path, **(env or {})})


def rewrite_manifest(folder, change):
    """Change a manifest and give it a valid checksum, as docs/format.md describes."""
    path = Path(folder, "manifest.json")
    content = json.loads(path.read_bytes())
    change(content)
    text = json.dumps({**content, "checksum": "0" * 64})
    path.write_text(text.replace("0" * 64, hashlib.sha256(text.encode()).hexdigest(), 1))


def with_a_bit_flipped(content, at, chance):
    return content[:at] + bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :]


def assert_damage_is_found(path, random_flips, chance):
    """Flips bits of one file of a bale, cuts it, lengthens it and removes it, then mends it."""
    sound = path.read_bytes()
    places = [0, len(sound) - 1, *(chance.randrange(len(sound)) for _ in range(random_flips))]
    flipped = [with_a_bit_flipped(sound, at, chance) for at in places]
    for damaged in [*flipped, sound[:-1], sound + b"\n", b"", None]:
        path.unlink() if damaged is None else path.write_bytes(damaged)
        with pytest.raises(tokbale.BaleError, match=path.name):
            tokbale.open(path.parent, verify=True)
    path.write_bytes(sound)


_DYING = """
import os, sys, tokbale
steps = int(sys.argv[1])
def die(event, arguments):
    global steps
    steps -= event in ("os.rename", "os.remove", "os.rmdir")
    if steps < 0:
        os._exit(9)
sys.addaudithook(die)
exec(sys.argv[2])
"""


def status_if_killed_after(steps, code):
    """Runs `code` in a process that dies, with status 9, after so many renames and removals."""
    return subprocess.run([sys.executable, "-c", _DYING, str(steps), code]).returncode
