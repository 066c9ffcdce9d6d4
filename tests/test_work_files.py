"""Nothing damaged is built on: not the work folder's files, nor what a copy puts in the cache."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tokbale
from support import (
    TOKENIZER,
    contents,
    pack,
    status_if_killed_after,
    with_a_bit_flipped,
    write,
    write_jsonl,
)
from test_safety import numbered, receipts
from tokbale import BaleError, Curriculum, Stage, Texts

OPTIONS = {"unit_bytes": 20_000, "dedup": True, "split": {"test": 0.2}, "cache_key": "v1"}


def flip_a_bit(path, chance):
    content = path.read_bytes()
    path.write_bytes(with_a_bit_flipped(content, chance.randrange(len(content)), chance))


def leave_unfinished(out, **options):
    """Packs a.jsonl, whose second half repeats its first, up to an interruption near its end."""
    write_jsonl("a.jsonl", [*numbered(300), *numbered(250), "last", *numbered(50, 250)])

    def interrupt(text):
        if text == "last" and len(receipts(out)) >= 3:
            raise KeyboardInterrupt
        return text

    with pytest.raises(KeyboardInterrupt):
        pack("a.jsonl", out, transform=interrupt, threads=1, **OPTIONS, **options)


def finish(out, **options):
    return contents(pack("a.jsonl", out, transform=str, quiet=False, **OPTIONS, **options).path)


@pytest.mark.parametrize("options", [{}, {"train_tokenizer": 300}], ids=["given", "trained"])
def test_damage_to_any_work_file_still_ends_in_the_right_bytes(capsys, options):
    leave_unfinished("unfinished", **options)
    whole, chance = finish("whole", **options), random.Random(0)
    names = sorted(os.listdir("unfinished/.packing"))
    by_kind = {name.rpartition(".")[2]: name for name in reversed(names)}
    assert by_kind.keys() >= {
        "keys",
        "tokens",
        "offsets",
        "origins",
        "hashes",
        "receipt",
        "request",
    }
    assert ("trained" in by_kind) == bool(options)
    for kind, name in by_kind.items():
        out = shutil.copytree("unfinished", f"damaged-{kind}")
        flip_a_bit(Path(out, ".packing", name), chance)
        capsys.readouterr()
        assert finish(out, **options) == whole, name
        notices = {"request": "starting again", "trained": "starting again", "receipt": "with 0 of"}
        assert notices.get(kind, "redoing 1 unit with damaged") in capsys.readouterr().err


def test_without_an_order_only_the_damaged_unit_is_redone():
    sources = [write_jsonl("a.jsonl", numbered(300)), write("b.jsonl", "broken")]
    with pytest.raises(tokbale.DataError):
        pack(sources, "out", unit_bytes=20_000)
    first, *others = sorted(Path("out/.packing").glob("*.tokens"))
    # A second link keeps a file's inode from being used again.
    for path in others:
        Path(path.name).hardlink_to(path)
    flip_a_bit(first, random.Random(0))
    write_jsonl("b.jsonl", ["mended"])
    assert contents(pack(sources, "out", unit_bytes=20_000).path) == contents(
        pack(sources, unit_bytes=20_000).path
    )
    assert {Path(path.name).stat().st_nlink for path in others} == {2}


def test_work_that_the_release_began_is_done_again(capsys):
    write("out/.packing/plan.json", '{"version": "0.1.0"}')
    write("out/.packing/000000-000000.receipt", '{"unit": 0, "part": 0}')
    assert contents(pack(write("a.txt", "a"), "out", quiet=False).path) == contents(
        pack("a.txt").path
    )
    assert "starting again" in capsys.readouterr().err


def deaths(code, prepare):
    """Yields after `code` has died at each rename or removal in turn."""
    for steps in range(100):
        prepare()
        status = status_if_killed_after(steps, code)
        if status == 0:
            return
        assert status == 9
        yield
    raise AssertionError("it never got to its end")


@pytest.mark.parametrize("damaged", ["commit", "000000-000000-0.tokens", "manifest.json"])
def test_damage_to_a_commit_that_a_crash_interrupted(damaged):
    whole, chance, count = contents(pack(write("a.txt", "text"), "whole").path), random.Random(0), 0
    code = f"tokbale.pack('a.txt', 'out', tokenizer={str(TOKENIZER)!r}, quiet=True)"
    for _ in deaths(code, lambda: shutil.rmtree("out", ignore_errors=True)):
        if (path := Path("out/.packing", damaged)).exists() and Path(
            "out/.packing/commit"
        ).exists():
            flip_a_bit(path, chance)
            count += 1
            assert contents(pack("a.txt", "out").path) == whole
    assert count >= 4


@pytest.mark.filterwarnings("ignore:nanotron reads every")
def test_death_at_each_step_of_an_export_leaves_a_whole_one_or_none(bale):
    old, new = (contents(bale.export(format, format)) for format in ("megatron", "datatrove"))
    code = f"tokbale.open({str(bale.path)!r}).export('parent/out', 'datatrove', overwrite=True)"

    def prepare():
        shutil.rmtree("parent", ignore_errors=True)
        shutil.copytree("megatron", "parent/out")

    seen = []
    for _ in deaths(code, prepare):
        found = contents("parent/out") if Path("parent/out").exists() else None
        if found not in seen:
            seen.append(found)
        assert contents(bale.export("parent/out", "datatrove", overwrite=True)) == new
        assert os.listdir("parent") == ["out"]
    assert seen == [old, None, new]


@pytest.mark.filterwarnings("ignore:nanotron reads every")
def test_an_export_that_fails_or_dies_as_it_switches_gives_the_old_one_back(bale, monkeypatch):
    old, replace = contents(bale.export("out", "megatron")), os.replace

    def failing(source, destination):
        if Path(source).name == "new":
            raise OSError("no room")
        replace(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        with pytest.raises(tokbale.FileError, match="no room"):
            bale.export("out", "datatrove", overwrite=True)
    assert (os.listdir(), contents("out")) == (["out"], old)

    code = f"tokbale.open({str(bale.path)!r}).export('out', 'datatrove', overwrite=True)"
    for _ in deaths(code, lambda: bale.export("out", "megatron", overwrite=True)):
        if not Path("out").exists():
            break
    with pytest.raises(tokbale.FolderError, match="it holds an export"):
        bale.export("out", "datatrove")
    assert (os.listdir(), contents("out")) == (["out"], old)


def test_death_at_each_step_of_an_overwrite_that_drops_a_template():
    write("model/tokenizer.json", TOKENIZER.read_bytes())
    write("model/chat_template.jinja", "template")
    new = contents(pack(write("a.txt", "a"), "new").path)
    code = f"tokbale.pack('a.txt', 'out', tokenizer={str(TOKENIZER)!r}, overwrite=True, quiet=True)"
    count = 0
    for _ in deaths(code, lambda: pack(Texts(["b"]), "out", tokenizer="model", overwrite=True)):
        count += 1
        assert contents(pack("a.txt", "out", overwrite=True).path) == new
    assert count > 10


SHORT_OF_FILES = """
import os, resource, tokbale
documents = tokbale.open("bale")["train"]
documents.lengths(), documents.rows(8)
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
held = []
try:
    while True:
        held.append(os.open(os.devnull, os.O_RDONLY))
except OSError:
    os.close(held.pop())
print(len(documents.rows(8, "padded")))
"""


def test_a_plan_is_kept_in_memory_when_its_lock_cannot_be_checked():
    pack(Texts(["a"] * 50_000), "bale")
    done = subprocess.run(
        [sys.executable, "-c", SHORT_OF_FILES], capture_output=True, text=True, timeout=60
    )
    assert done.stdout == "50000\n"
    assert "kept in memory" in done.stderr


def test_an_interrupted_export_does_not_replace_what_a_user_has_put_there_since(bale):
    code = f"tokbale.open({str(bale.path)!r}).export('out', 'megatron')"
    assert any(Path(".out.exporting/commit").exists() for _ in deaths(code, lambda: None))
    write("out/notes.txt", "mine")
    with pytest.raises(tokbale.FolderError, match="other things"):
        bale.export("out", "megatron", overwrite=True)
    assert os.listdir("out") == ["notes.txt"]


@pytest.mark.parametrize("layout", ["best-fit", "padded"])
def test_a_damaged_copy_cannot_spoil_the_shared_plan(monkeypatch, layout):
    lengths = random.Random(0).choices(range(1, 30), k=50_000)
    sound = pack(Texts("a " * length for length in lengths), "sound")
    monkeypatch.setenv("TOKBALE_CACHE", "unshared")
    expected = sound["train"].rows(32, layout).to_numpy()

    monkeypatch.setenv("TOKBALE_CACHE", "shared")
    [path] = Path(shutil.copytree("sound", "damaged")).glob("*.offsets")
    # The offsets still rise, so only their hash tells.
    np.memmap(path, np.uint64, "r+")[100:20_000:2] += 1
    with pytest.raises(BaleError, match=f"{path.name}: the BLAKE3 differs"):
        tokbale.open("damaged")["train"].rows(32, layout)
    assert os.listdir("shared/plans") == []
    assert np.array_equal(sound["train"].rows(32, layout).to_numpy(), expected)


def test_a_damaged_copy_or_cache_cannot_spoil_what_a_curriculum_leaves_out(monkeypatch):
    monkeypatch.setenv("TOKBALE_CACHE", "cache")
    first = pack(Texts(["own text"]), "first", holdout={"validation": Texts(["shared text"])})
    second = pack(Texts(["shared text", "other text"]), "second")

    def curriculum(bale):
        return Curriculum([Stage("only", {"a": first, "b": bale}, tokens=40, seq_len=4)])

    [path] = Path(shutil.copytree("second", "damaged")).glob("*.bin")
    np.memmap(path, np.uint16, "r+")[1] ^= 1
    with pytest.raises(BaleError, match=path.name):
        curriculum(tokbale.open("damaged"))
    for _ in range(2):
        with pytest.warns(tokbale.TokbaleWarning, match="1 train documents"):
            documents = curriculum(second).rows("only").members["b"].documents
        assert documents.origin(0)[1] == 2
        [cached] = Path("cache/overlaps").iterdir()
        cached.write_bytes(cached.read_bytes().replace(b"[0]", b"[1]"))
