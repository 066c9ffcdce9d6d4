"""Crashes, repeats and rivals never leave a wrong bale."""

import gzip
import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tokbale
from support import (
    TOKENIZER,
    contents,
    jsonl,
    pack,
    pack_command,
    real_texts,
    run,
    status_if_killed_after,
    texts_of,
    write,
    write_jsonl,
)
from tokbale import DataError, FolderError, Texts


def wait_for(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.001)


def receipts(folder="out"):
    try:
        return [name for name in os.listdir(f"{folder}/.packing") if name.endswith(".receipt")]
    except FileNotFoundError:
        return []


def numbered(count, start=0):
    return [
        f"{number % 3000} {real_texts(1000)[number % 1000]}"
        for number in range(start, start + count)
    ]


@pytest.mark.parametrize(
    "options",
    [
        [],
        [
            "--dedup",
            "--split=test=0.2",
            "--holdout=a,b=held.jsonl",
            "--max-docs=a=200",
            "--max-docs=b=300",
            "--max-docs=1800",
        ],
    ],
    ids=["unordered", "ordered"],
)
def test_real_kills_end_in_the_bytes_of_an_unbroken_run(options):
    write_jsonl("held.jsonl", numbered(900, 500))
    write("a.jsonl.gz", gzip.compress(jsonl(numbered(2000)).encode()))
    write_jsonl("b.jsonl", numbered(3000, 1500))
    arguments = ["a.jsonl.gz", "b.jsonl", "--unit-bytes=20000", *options, "-o"]
    run(pack_command(*arguments, "whole"))

    chance, kills, finished = random.Random(0), 0, {}
    while not Path("out/manifest.json").exists():
        aim = len(receipts()) + chance.randint(3, 12)
        process = subprocess.Popen(
            pack_command(*arguments, "out", f"--threads={chance.randint(1, 4)}"),
            stderr=subprocess.DEVNULL,
        )
        wait_for(lambda aim=aim: len(receipts()) >= aim, process)
        process.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
        kills += process.wait() != 0
        finished = finished or {
            path.stat().st_ino for path in Path("out").glob(".packing/000000-000000-*.tokens")
        }
    run(pack_command(*arguments, "out"))
    assert kills >= 2
    assert contents("out") == contents("whole")
    assert finished
    assert finished <= {path.stat().st_ino for path in Path("out").iterdir()}


OVERWRITE = 'tokbale.pack("new.jsonl", "out", tokenizer="other.json", overwrite=True, quiet=True)'


def test_death_at_each_step_of_an_overwrite_leaves_a_whole_bale_or_none():
    write("other.json", TOKENIZER.read_bytes() + b"\n")
    old = pack(write_jsonl("old.jsonl", ["old"]), "old")
    new = pack(write_jsonl("new.jsonl", ["new"]), "new", tokenizer="other.json")
    seen = []
    for steps in range(100):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("old", "out")
        if not status_if_killed_after(steps, OVERWRITE):
            break
        seen.append(
            tokbale.open("out", verify=True).fingerprint
            if Path("out/manifest.json").exists()
            else None
        )
        pack("new.jsonl", "out", tokenizer="other.json", overwrite=True)
        assert contents("out") == contents("new")
    assert list(dict.fromkeys(seen)) == [old.fingerprint, None, new.fingerprint]


def test_a_full_disk_is_an_error_and_the_same_command_carries_on():
    sources = [
        write_jsonl("a.jsonl", numbered(100)),
        write_jsonl("b.jsonl", [*numbered(100), "x " * 200_000]),
    ]
    arguments = pack_command(*sources, "--unit-bytes=20000", "-o")
    failed = run(
        [*arguments, "out"],
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
    )
    assert "File too large" in failed.stderr
    assert "resuming" in run([*arguments, "out"]).stderr
    run([*arguments, "whole"])
    assert contents("out") == contents("whole")


def test_a_full_disk_never_passes_for_ctrl_c_among_many_threads():
    source = write_jsonl("a.jsonl", ["x " * 200_000] * 60)
    for attempt in range(8):
        failed = run(
            pack_command(source, "--unit-bytes=1M", "--threads=64", "-o", f"out{attempt}"),
            status=1,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
        )
        assert "File too large" in failed.stderr


def stalled_pack():
    process = subprocess.Popen(
        pack_command("-", "-o", "out"), stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    while "markers" not in process.stderr.readline():
        assert process.poll() is None
    return process


def test_ctrl_c_ends_a_pack_that_waits_for_input():
    with stalled_pack() as process:
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, "interrupted\n")
    assert not Path("out").exists()


def test_a_word_that_ctrl_c_cuts_short_is_not_skipped_as_a_bad_record(monkeypatch):
    def interrupt(reporter, done, tokens):
        if reporter._label == "packing" and done:
            raise KeyboardInterrupt

    word = "".join(random.Random(0).choices("etaoinsh", k=5_000_000))
    source = write("word.txt", word)
    with monkeypatch.context() as patch:
        patch.setattr("tokbale.support.terminal.Reporter.tick", interrupt)
        patch.setattr("tokbale.support.supervisor._TICK_SECONDS", 0.001)
        with pytest.raises(KeyboardInterrupt):
            pack(source, "out", on_error="skip")
    assert texts_of(pack(source, "out", on_error="skip")["train"]) == [word]


@pytest.mark.parametrize("has_started", [False, True])
def test_ctrl_c_while_the_working_thread_starts_leaves_nothing_running(monkeypatch, has_started):
    start, workers = threading.Thread.start, []

    def interrupted_start(thread):
        if thread.name != "tokbale":
            return start(thread)
        thread.daemon = True
        if has_started:
            start(thread)
            workers.append(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted_start)
    with pytest.raises(KeyboardInterrupt):
        pack(Texts(["never asked for"]), "out")
    for thread in workers:
        thread.join(30)
        assert not thread.is_alive()
    assert not Path("out").exists()


def test_ctrl_c_while_an_export_starts_verifying_cancels_that(bale, monkeypatch):
    controls = []

    def interrupted_submit(pool, verify, stored, control):
        controls.append(control)
        raise KeyboardInterrupt

    monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupted_submit)
    with pytest.raises(KeyboardInterrupt):
        bale.export("out", "megatron")
    assert [control.done_reading() for control in controls] == [True]
    assert not Path("out").exists()


def test_a_second_pack_into_one_folder_is_refused():
    with stalled_pack() as process:
        with pytest.raises(FolderError, match="another pack"):
            pack(Texts(["second"]), "out", overwrite=True)
        process.communicate("first")
    assert texts_of(tokbale.open("out", verify=True)["train"]) == ["first"]


def stamps(folder):
    return {path.name: path.stat().st_ctime_ns for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    "options", [{}, {"max_docs": 50, "unit_bytes": 3000}, {"train_tokenizer": 300}]
)
def test_a_repeat_is_up_to_date_also_when_touched_or_moved(capsys, options):
    pack(write_jsonl("a.jsonl", numbered(200)), "out", **options)
    before = stamps("out")
    for source, extra in (
        ("a.jsonl", {}),
        ("a.jsonl", {"overwrite": True}),
        (write_jsonl("moved/a.jsonl", numbered(200)), {"threads": 1}),
    ):
        pack(source, "out", quiet=False, **options, **extra)
        assert capsys.readouterr().err == "out is up to date\n"
    assert stamps("out") == before


def change_in_place(path):
    status = os.stat(path)
    write(path, Path(path).read_bytes().replace(b"0 ", b"1 ", 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "a.jsonl has changed": lambda: change_in_place("a.jsonl") or {},
    "a.jsonl has changed: it had": lambda: write_jsonl("a.jsonl", numbered(300)) and {},
    "the tokenizer differs": lambda: (
        write("tokenizer.json", TOKENIZER.read_text("utf-8").replace("[UNK]", "[unk]"))
        and {"eos": "[EOS]"}
    ),
    "strip was False and is now True": lambda: {"strip": True},
    r"eos was '\[EOS\]' and is now None": lambda: {"eos": None},
}


def interrupt(text):
    if text.startswith("150 ") and not Path("go on").exists():
        while len(receipts()) < 3:
            time.sleep(0.001)
        raise KeyboardInterrupt
    return text


@pytest.mark.parametrize("difference", CHANGES)
@pytest.mark.parametrize("is_finished", [True, False])
def test_any_difference_is_refused_by_name_and_never_reused(difference, is_finished):
    write_jsonl("a.jsonl", numbered(200))
    options = {
        "tokenizer": shutil.copy(TOKENIZER, "."),
        "unit_bytes": 3000,
        "transform": interrupt,
        "cache_key": "v1",
        "threads": 1,
    }
    if not is_finished:
        with pytest.raises(KeyboardInterrupt):
            pack("a.jsonl", "out", **options)
    write("go on", "")
    if is_finished:
        pack("a.jsonl", "out", **options)
    options |= CHANGES[difference]()
    with pytest.raises(FolderError, match=difference):
        pack("a.jsonl", "out", **options)
    assert contents(pack("a.jsonl", "out", overwrite=True, **options).path) == contents(
        pack("a.jsonl", **options).path
    )


@pytest.mark.parametrize("remedy", ["mend", "skip"])
def test_after_a_bad_record_the_finished_units_are_kept(capsys, remedy):
    sources, options = (
        [write_jsonl("a.jsonl", numbered(200)), write("b.jsonl", "broken")],
        {"unit_bytes": 5000, "dedup": True},
    )
    with pytest.raises(DataError):
        pack(sources, "out", **options)
    if remedy == "mend":
        write_jsonl("b.jsonl", [*numbered(5), "mended"])
    arguments = pack_command(
        *sources, "--unit-bytes=5000", "--dedup", *["--on-error=skip"] * (remedy == "skip"), "-o"
    )
    assert "resuming" in run([*arguments, "out"]).stderr
    run([*arguments, "whole"])
    assert contents("out") == contents("whole")


def test_one_shot_sources_need_a_cache_key():
    pack(Texts(["a"]), "plain")
    with pytest.raises(FolderError, match="cache_key"):
        pack(Texts(["a"]), "plain")
    pack(Texts(["a"]), "keyed", cache_key="v1")
    assert texts_of(pack(Texts(1 / 0 for _ in "x"), "keyed", cache_key="v1")["train"]) == ["a"]
    with pytest.raises(FolderError, match="cache_key was 'v1'"):
        pack(Texts(["a"]), "keyed", cache_key="v2")


def test_a_failed_overwrite_keeps_the_old_bale():
    before = contents(pack(Texts(["old"]), "out").path)
    with pytest.raises(DataError):
        pack(write("a.jsonl", "broken"), "out", overwrite=True)
    assert contents("out") == before


def test_overwrite_repairs_a_damaged_bale():
    before = contents(pack(write("a.txt", "text"), "out").path)
    [shard] = Path("out").glob("*.bin")
    shard.write_bytes(shard.read_bytes()[::-1])
    assert contents(pack("a.txt", "out", overwrite=True).path) == before


def test_an_input_that_changes_during_the_pack_is_an_error():
    with pytest.raises(DataError, match="changed while it was being packed"):
        pack(
            write("a.txt", "text"),
            "out",
            transform=lambda text: write("a.txt", "other text") and text,
        )


@pytest.mark.parametrize("name", ["notes.txt", "tokenizer.json", "manifest.json", "train.bin"])
def test_a_folder_that_holds_other_things_is_refused(name):
    write(f"out/{name}", "{}")
    with pytest.raises(FolderError, match=name):
        pack(Texts(["a"]), "out", overwrite=True)
    assert os.listdir("out") == [name]


def test_work_stopped_by_bad_data_is_not_taken_by_another_pack():
    with pytest.raises(DataError):
        pack([write_jsonl("a.jsonl", numbered(200)), write("b.jsonl", "{")], "out", unit_bytes=5000)
    with pytest.raises(FolderError, match="unfinished pack of something else"):
        pack("a.jsonl", "out", unit_bytes=5000)


def test_a_change_that_only_training_read_is_noticed():
    options = {"train_tokenizer": 300, "tokenizer_docs": 200, "max_tokens": 10, "unit_bytes": 2000}
    pack(write_jsonl("a.jsonl", [*numbered(150), "aaaa"]), "out", **options)
    with pytest.raises(FolderError, match="changed since training"):
        pack(write_jsonl("a.jsonl", [*numbered(150), "bbbb"]), "out", **options)
