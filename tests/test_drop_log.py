"""`--drop-log` has a line for each document that is read and not written."""

import errno
import gzip
import os
import resource
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
import tokbale
from copies import TEMPLATE, conversation, logged, with_copies
from support import (
    ROOT,
    TOKENIZER,
    cli,
    contents,
    jsonl,
    pack,
    pack_command,
    run,
    write,
    write_jsonl,
)
from tokbale import ArgumentError, DataError, FolderError, Texts, TokbaleWarning
from tokbale.packing import drop_log

LONG = "The quick brown fox jumps over the lazy dog, and then it runs far away into the woods"


def place(source, line):
    return {"source": source, "line": line}


def dropped(line, reason, source="a.jsonl", **more):
    return {**place(source, line), "reason": reason, **more}


@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
@pytest.mark.parametrize("memory", [None, 1])
def test_each_reason_is_logged_with_what_it_matched(memory):
    records = [LONG, {"text": "x", "bad": 1}, "transformed", " ", "ab", LONG + " ", LONG.upper()]
    write("a.jsonl", jsonl([*records, LONG.upper(), "held out"]) + "\nbroken\n")
    bale = pack(
        "a.jsonl",
        holdout={"a,b": write_jsonl("held.jsonl", ["held out", "second", "third", "fourth"]).name},
        max_docs={"a": 1},
        where="not bad=1",
        transform=lambda text: None if text == "transformed" else text,
        min_chars=3,
        near_dedup=True,
        on_error="skip",
        drop_log="drops.jsonl",
        memory=memory,
    )
    *others, error = logged()
    assert others == [
        dropped(3, "limit", "held.jsonl"),
        dropped(2, "where"),
        dropped(3, "transform"),
        dropped(4, "blank"),
        dropped(5, "min_chars"),
        dropped(6, "duplicate", match=place("a.jsonl", 1)),
        dropped(7, "near_duplicate", match=place("a.jsonl", 1)),
        dropped(8, "duplicate", match=place("a.jsonl", 7)),
        dropped(9, "duplicate", match=place("held.jsonl", 1)),
    ]
    assert [f"a.jsonl, line 11: {error.pop('cause')}"] == bale.info()["skipped"]
    assert error == dropped(11, "error")
    assert Counter(line["reason"] for line in logged()) == bale.info()["dropped"]


def test_a_holdout_is_named_without_dedup():
    write_jsonl("held.jsonl", ["one", "two", "two"])
    write_jsonl("a.jsonl", ["new", "new", "two"])
    pack("a.jsonl", holdout={"test": "held.jsonl"}, drop_log="drops.jsonl")
    assert logged() == [dropped(3, "holdout", match=place("held.jsonl", 2))]


def test_a_conversation_has_a_line_for_each_turn_and_its_instructions_are_not_compared():
    rules = " ".join(with_copies(40))
    records = [
        conversation(LONG, "Yes.", "Really?", "No.", system=rules),
        conversation("What is the capital of France, please?", "It is Paris.", system=rules),
        conversation(LONG.lower(), "Yes!", "Really?", "No!"),
        conversation("Nobody answers."),
    ]
    options = {"chat": True, "split_turns": True, "chat_template": write("t.jinja", TEMPLATE)}
    source = write_jsonl("a.jsonl", records).name
    bale = pack(source, **options, near_dedup=True, drop_log="drops.jsonl")
    assert [bale["train"].origin(index)[1] for index in range(len(bale["train"]))] == [1, 1, 2]
    near = dropped(3, "near_duplicate", match=place("a.jsonl", 1))
    assert logged() == [near, near, dropped(4, "unsupervised")]


def naive_copies(sources):
    """The line of each repeat among `sources`, which has the texts of each by its name."""
    firsts = {}
    for name, texts in sources.items():
        for line, text in enumerate(texts, 1):
            first = firsts.setdefault(" ".join(text.split()), place(name, line))
            if first != place(name, line):
                yield dropped(line, "duplicate", name, match=first)


def test_lines_count_from_the_start_of_their_source_across_units_appends_and_merges():
    texts = [text for text in with_copies(3000) if text.strip()]
    names = ["a.jsonl", "b.jsonl.gz", "c.jsonl", "d.jsonl"]
    sources = {name: texts[number::4] for number, name in enumerate(names)}
    for name, own in sources.items():
        write(name, gzip.compress(jsonl(own).encode()) if "gz" in name else jsonl(own))
    expected, options = list(naive_copies(sources)), {"dedup": True, "unit_bytes": 9000}
    pack(names, **options, drop_log="drops.jsonl")
    assert logged() == expected

    tokbale.merge([pack(name, **options).path for name in names[:2]], "bale", quiet=True)
    for name in names[2:]:
        pack(name, "bale", append=True, drop_log=f"{name}.log")
        assert logged(f"{name}.log") == [line for line in expected if line["source"] == name]


def test_more_drops_than_the_budget_holds_are_matched_in_turns():
    sources = {"a.txt": [str(number % 70_001) for number in range(240_000)]}
    write("a.txt", "\n".join(sources["a.txt"]))
    pack("a.txt", lines=True, dedup=True, drop_log="drops.jsonl", memory="8M", unit_bytes=100_000)
    assert logged() == list(naive_copies(sources))


def test_a_format_1_bale_is_matched_by_the_keys_that_are_made_for_it():
    shutil.copytree(ROOT / "tests/fixtures/bale-v1", "bale")
    shutil.copy(next((ROOT / "tests/fixtures").rglob("tiny.jsonl")), ".")
    documents = tokbale.open("bale")["train"]
    text, origin = documents.text(3), documents.origin(3)
    write_jsonl("a.jsonl", ["Something new.", text])
    pack(["tiny.jsonl", "a.jsonl"], "bale", append=True, drop_log="drops.jsonl", tokenizer=None)
    assert logged() == [dropped(2, "duplicate", match=place(*origin))]


@pytest.mark.parametrize("memory", [None, 1])
def test_work_that_was_begun_without_a_log_is_done_again_where_it_dropped_any(memory):
    texts, options = with_copies(900), {"dedup": True, "unit_bytes": 9000}
    write("a.jsonl", jsonl(texts))
    write("b.jsonl", "broken\n")
    with pytest.raises(DataError):
        pack(["a.jsonl", "b.jsonl"], "bale", **options, memory=memory)
    write_jsonl("b.jsonl", ["mended"])
    pack(["a.jsonl", "b.jsonl"], "bale", **options, drop_log="drops.jsonl")
    pack(["a.jsonl", "b.jsonl"], **options, drop_log="whole.jsonl")
    assert logged() == logged("whole.jsonl") != []


def test_a_bale_that_is_up_to_date_gets_its_log_once_and_stays_as_it_is():
    write_jsonl("a.jsonl", ["one", "one"])
    arguments = ["pack", "a.jsonl", "-o", "bale", "--tokenizer", TOKENIZER, "--dedup"]
    cli(*arguments)
    before = contents("bale"), Path("bale/manifest.json").stat().st_mtime_ns
    for _ in range(2):
        assert "another pass" in cli(*arguments, "--drop-log=logs/drops.jsonl").stderr
        assert cli(*arguments, "--drop-log=logs/drops.jsonl").stderr == "bale is up to date\n"
        assert logged("logs/drops.jsonl") == [dropped(2, "duplicate", match=place("a.jsonl", 1))]
        write("logs/drops.jsonl", "")
    assert (contents("bale"), Path("bale/manifest.json").stat().st_mtime_ns) == before


def test_another_stream_under_the_same_key_gives_no_log():
    pack(Texts(["one", "one"]), "bale", dedup=True, cache_key="same")
    with pytest.raises(DataError, match="no longer give its documents"):
        pack(Texts(["two", "two"]), "bale", dedup=True, cache_key="same", drop_log="drops.jsonl")
    assert sorted(os.listdir()) == ["bale"]


def test_a_pack_that_drops_all_still_says_why_and_one_that_drops_none_leaves_an_empty_log():
    with pytest.raises(DataError, match="no documents to pack"):
        pack(write_jsonl("a.jsonl", [" "]).name, drop_log="drops.jsonl")
    assert logged() == [dropped(1, "blank")]
    pack(Texts(["kept"]), drop_log="drops.jsonl")
    assert logged() == []


def test_a_name_that_is_no_text_is_logged_as_the_bale_has_it():
    name = os.fsdecode(b'caf\xe9 "\x1b".jsonl')
    bale = pack(write_jsonl(name, ["one", "one"]), dedup=True, drop_log=os.fsdecode(b"\xff.log"))
    assert logged(os.fsdecode(b"\xff.log"))[0]["source"] == bale["train"].origin(0)[0]


def test_nothing_but_a_drop_log_is_replaced():
    write_jsonl("data/a.jsonl", ["one", "one"])
    write("notes.txt", "mine")
    write("deep.json", "[" * 100_000)
    write("latin.jsonl", b'{"source": "caf\xe9"}')
    write_jsonl("annotated.jsonl", [dropped(1, "blank", note="mine")])
    for path, error, message in [
        ("notes.txt", FolderError, "is no drop log"),
        ("deep.json", FolderError, "is no drop log"),
        ("latin.jsonl", FolderError, "is no drop log"),
        ("annotated.jsonl", FolderError, "is no drop log"),
        (".", FolderError, "is no drop log"),
        ("-", ArgumentError, "plain, uncompressed file"),
        ("drops.jsonl.gz", ArgumentError, "plain, uncompressed file"),
        ("data/a.jsonl", ArgumentError, "among the sources"),
        ("bale/drops.jsonl", ArgumentError, "holds only the bale"),
        ("s3://bucket/drops.jsonl", ArgumentError, "is a URL"),
        ("notes.txt/drops.jsonl", tokbale.FileError, "notes.txt"),
    ]:
        with pytest.raises(error, match=message):
            pack("data", "bale", dedup=True, drop_log=path, overwrite=True)
    assert Path("notes.txt").read_text() == "mine"

    pack("data", "bale", dedup=True, drop_log="drops.jsonl")
    write_jsonl("data/b.jsonl", ["two", "one"])
    with pytest.raises(FolderError, match="holds an earlier log"):
        pack("data", "bale", append=True, drop_log="drops.jsonl")
    for _ in range(2):
        pack("data", "bale", append=True, drop_log="second.jsonl")
    assert [len(logged(name)) for name in ("drops.jsonl", "second.jsonl")] == [1, 1]
    with pytest.warns(TokbaleWarning, match="is not written"):
        pack("data", "bale", append=True, drop_log="third.jsonl")


def test_no_log_is_put_where_the_next_pack_would_read_it():
    source = write_jsonl("data/a.jsonl", ["one", "one"])
    other = write_jsonl("other.jsonl", ["two"])
    for sources, options, path in [
        ("data", {}, "data/drops.jsonl"),
        ([other, Path(".")], {}, "logs/drops.jsonl"),
        ("data/*.jsonl", {}, "data/drops.jsonl"),
        ("d*", {}, "data/new/drops.jsonl"),
        ("**/*.jsonl", {}, "drops.jsonl"),
        (other, {"holdout": {"test": "data"}}, "data/drops.jsonl"),
        (other, {"decontaminate": ["data"]}, "data/drops.jsonl"),
    ]:
        with pytest.raises(ArgumentError, match="the next pack would read it"):
            pack(sources, "bale", **options, drop_log=path)
    with pytest.raises(ArgumentError, match="among the sources"):
        pack(source, "bale", drop_log=source)
    for sources, path in [("data/*.jsonl", "data/drops.log"), ("*/*.jsonl", "drops.jsonl")]:
        pack(sources, "bale", drop_log=path)
    with pytest.raises(ArgumentError, match="the next pack would read it"):
        pack("data", "bale", append=True, drop_log="data/drops.jsonl")


def test_a_folder_that_takes_no_file_is_refused_before_a_stream_is_read(monkeypatch):
    def refuse(dir):
        raise OSError(errno.EROFS, "Read-only file system", os.path.join(dir, "trial"))

    # Permissions would not stop root.
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    texts = iter(["one"])
    with pytest.raises(tokbale.FileError, match=r"drops\.jsonl: Read-only"):
        pack(Texts(texts), "bale", drop_log="drops.jsonl")
    assert list(texts) == ["one"]


def test_an_appends_log_does_not_pass_for_that_of_the_whole_bale():
    sources = [write_jsonl(f"{name}.jsonl", [name, name]).name for name in "ab"]
    pack(sources[0], "bale", dedup=True)
    pack(sources, "bale", append=True, drop_log="drops.jsonl")
    pack(sources, "bale", dedup=True, drop_log="drops.jsonl")
    assert [line["source"] for line in logged()] == sources


def test_an_unfinished_pass_for_a_log_resumes_or_gives_way_to_an_append(monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    pack(write_jsonl("a.jsonl", ["one", "one"]), "bale", dedup=True)
    monkeypatch.setattr(drop_log, "write", interrupt)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            pack("a.jsonl", "bale", dedup=True, drop_log="drops.jsonl", quiet=False)
    assert "resuming with 1 of 1 unit" in capsys.readouterr().err
    assert len(pack(write_jsonl("b.jsonl", ["two"]), "bale", append=True)["train"]) == 2


@pytest.mark.filterwarnings("error::tokbale.TokbaleWarning")
def test_an_append_of_near_copies_alone_is_no_surprise():
    pack(write_jsonl("a.jsonl", [LONG]), "bale", near_dedup=True)
    pack(write_jsonl("b.jsonl", [LONG.upper()]), "bale", append=True, drop_log="drops.jsonl")
    assert logged() == [dropped(1, "near_duplicate", "b.jsonl", match=place("a.jsonl", 1))]


def test_a_full_disk_names_the_log_and_the_same_command_carries_on():
    write_jsonl("a.jsonl", ["one"] * 5000)
    arguments = pack_command("a.jsonl", "-o", "bale", "--dedup", "--drop-log=drops.jsonl")
    failed = run(
        arguments,
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
    )
    assert "drops.jsonl: File too large" in failed.stderr
    assert sorted(os.listdir()) == ["a.jsonl", "bale"]
    assert "resuming" in run(arguments).stderr
    assert len(logged()) == 4999
