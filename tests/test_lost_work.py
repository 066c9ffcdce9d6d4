"""Finished work outlives whatever leaves its inputs' content alone, and signals leave no litter."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import tokbale
from support import contents, jsonl, pack, run, texts_of, write, write_jsonl
from test_safety import numbered, stalled_pack
from tokbale import DataError
from tokbale.packing import training
from tokbale.packing.host import Host
from tokbale.packing.run import Packer

pytestmark = pytest.mark.filterwarnings("ignore:a limit ended the pack")

SOURCES = ["a.jsonl", "b.jsonl"]


@pytest.fixture(autouse=True)
def sources():
    write_jsonl("a.jsonl", numbered(100))
    write_jsonl("b.jsonl", [*numbered(100, 100), "aaaa"])


def packed(out=None, **options):
    return contents(pack(SOURCES, out, unit_bytes=8000, **options).path)


@pytest.fixture
def before_step(monkeypatch):
    """Has something happen to the inputs just before a step of the next pack."""

    def arrange(step, event):
        original = getattr(Packer, step)

        def once(*arguments):
            monkeypatch.setattr(Packer, step, original)
            event()
            return original(*arguments)

        monkeypatch.setattr(Packer, step, once)

    return arrange


def copy_over(name):
    os.replace(shutil.copy(name, "copy"), name)


def change(old, new):
    """Keeps the file's inode and its time of modification."""
    status = os.stat("b.jsonl")
    write("b.jsonl", Path("b.jsonl").read_bytes().replace(old, new))
    os.utime("b.jsonl", ns=(status.st_atime_ns, status.st_mtime_ns))


TOUCHES = {
    "link": lambda: os.link("b.jsonl", "link"),
    "mode": lambda: os.chmod("b.jsonl", 0o600),
    "time": lambda: os.utime("b.jsonl", (1, 1)),
    "inode": lambda: copy_over("b.jsonl"),
}


@pytest.mark.parametrize("touch", TOUCHES)
@pytest.mark.parametrize("options", [{}, {"max_docs": 120}], ids=str)
def test_a_new_stamp_on_the_same_content_loses_nothing(before_step, monkeypatch, touch, options):
    expected = packed(**options)
    before_step("_finished_receipts", TOUCHES[touch])
    assert packed("out", **options) == expected
    # The new stamp is the one remembered, so nothing is read again.
    monkeypatch.delattr(Host, "first_changed")
    assert packed("out", **options) == expected


CHANGES = {
    "same size": lambda: change(b"aaaa", b"bbbb"),
    "grown": lambda: change(b'aaaa"}\n', b'aaaa"}\n{"text": "more"}\n'),
    "shrunk": lambda: change(b"aaaa", b"a"),
    "gone": lambda: os.rename("b.jsonl", "away"),
}


@pytest.mark.parametrize("kind", CHANGES)
@pytest.mark.parametrize("options", [{}, {"dedup": True}], ids=str)
def test_a_real_change_is_caught_and_costs_only_its_own_work(before_step, kind, options):
    before_step("_finished_receipts", CHANGES[kind])
    with pytest.raises(DataError, match=r"b\.jsonl: it changed while it was being packed"):
        packed("out", **options)
    assert not Path("out/manifest.json").exists()
    os.link("out/.packing/000000-000000-0.tokens", "first-shard")

    if kind == "gone":
        write_jsonl("b.jsonl", ["another"])
    copy_over("a.jsonl")
    assert packed("out", **options) == packed(**options)
    assert os.stat("first-shard").st_nlink == 2


def test_a_new_stamp_does_not_cost_a_trained_pack_its_stream(before_step):
    before_step("_finished_receipts", TOUCHES["link"])
    sources = [write_jsonl("b.jsonl", numbered(100)), tokbale.Texts(iter(["a stream"]))]
    assert len(pack(sources, train_tokenizer=270)["train"]) == 101


def test_after_a_change_any_pack_may_take_the_folder(before_step):
    before_step("_finished_receipts", CHANGES["gone"])
    with pytest.raises(DataError, match="changed while"):
        packed("out")
    assert texts_of(pack("a.jsonl", "out")["train"]) == numbered(100)


def test_a_change_that_is_undone_before_the_end_is_caught(before_step):
    before_step("_run_units", lambda: change(b"aaaa", b"bbbb"))
    before_step("_finished_receipts", lambda: change(b"bbbb", b"aaaa"))
    with pytest.raises(DataError, match="changed while"):
        packed("out")
    assert packed("out") == packed()


def test_lines_that_move_before_they_are_read_are_caught(before_step):
    texts = [f"{number:05}" for number in range(1000)]
    write_jsonl("b.jsonl", texts)
    before_step("_run_units", lambda: write("b.jsonl", jsonl(["a", *texts[1:-1], "123456789"])))
    with pytest.raises(DataError, match="changed while"):
        packed("out", on_error="skip")
    assert packed("out", on_error="skip") == packed(on_error="skip")


# Training reads all of both inputs, and packing only the start of the first.
TRAINED = {"train_tokenizer": 300, "tokenizer_docs": 1000, "max_tokens": 10}


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("when", ["during", "before a resume", "afterwards"])
def test_a_trained_tokenizer_outlives_a_new_stamp(before_step, monkeypatch, when):
    expected = packed(**TRAINED)
    if when == "during":
        before_step("_finished_receipts", TOUCHES["inode"])
    if when == "before a resume":
        before_step("_finished_receipts", interrupt)
        with pytest.raises(KeyboardInterrupt):
            packed("out", **TRAINED)
    else:
        packed("out", **TRAINED)
    TOUCHES["inode"]()
    monkeypatch.delattr(training, "train")
    assert packed("out", **TRAINED) == expected


def test_a_change_to_what_only_training_read_is_caught(before_step):
    before_step("_run_units", CHANGES["same size"])
    with pytest.raises(DataError, match=r"b\.jsonl: it changed while"):
        packed("out", **TRAINED)
    assert packed("out", **TRAINED) == packed(**TRAINED)

    before_step("_finished_receipts", interrupt)
    with pytest.raises(KeyboardInterrupt):
        packed("cut short", **TRAINED)
    change(b"bbbb", b"cccc")
    with pytest.raises(tokbale.FolderError, match="changed since training"):
        packed("cut short", **TRAINED)


def test_mending_what_training_never_read_keeps_the_tokenizer(monkeypatch):
    options = {"train_tokenizer": 300, "tokenizer_docs": 10}
    expected = packed(**options)
    change(b'"aaaa"', b"broken")
    with pytest.raises(DataError, match="line 101"):
        packed("out", **options)
    change(b"broken", b'"aaaa"')
    monkeypatch.delattr(training, "train")
    assert packed("out", **options) == expected


SIGNALLED_EXPORT = """
import os, signal, sys
from tokbale import cli
from tokbale.export import target
from tokbale.storage.staging import Staging

def signalled(function):
    def call(*arguments):
        if os.path.exists(".out.exporting/new/train.bin"):
            os.kill(os.getpid(), signal.{name})
        return function(*arguments)
    return call

target.file_sizes, Staging.clear = signalled(target.file_sizes), signalled(Staging.clear)
{setup}
sys.argv[1:] = ["export", {bale!r}, "-o", "out", "--format=megatron", "--overwrite"]
sys.exit(cli.main({arguments}))
"""


def signalled_export(bale, name, status, setup="", arguments=""):
    """The signal comes when the files are written, and again when they are being cleared away."""
    code = SIGNALLED_EXPORT.format(name=name, setup=setup, bale=str(bale.path), arguments=arguments)
    return run([sys.executable, "-c", code], status=status)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_terminated_export_clears_up_and_keeps_the_old_one(bale, name):
    old = contents(bale.export("out", "bin"))
    default = f"signal.signal(signal.{name}, signal.SIG_DFL)"
    done = signalled_export(bale, name, 128 + signal.Signals[name], default)
    assert done.stderr == "terminated\n"
    assert (sorted(os.listdir()), contents("out")) == ([*SOURCES, "out"], old)


def test_a_signal_that_is_ignored_stays_so(bale):
    signalled_export(bale, "SIGHUP", 0, "signal.signal(signal.SIGHUP, signal.SIG_IGN)")
    assert Path("out/train.idx").exists()


def test_a_host_keeps_its_signals_and_the_next_export_clears_up_even_if_refused(bale):
    bale.export("out", "bin")
    signalled_export(bale, "SIGTERM", -signal.SIGTERM, arguments="sys.argv[1:]")
    assert Path(".out.exporting/new/train.bin").exists()
    with pytest.raises(tokbale.FolderError, match="it holds an export"):
        bale.export("out", "megatron")
    assert sorted(os.listdir()) == [*SOURCES, "out"]


def test_a_terminated_pack_ends_as_an_interrupted_one():
    with stalled_pack() as process:
        process.terminate()
        assert (process.wait(), process.stderr.read()) == (143, "terminated\n")
    assert not Path("out").exists()
