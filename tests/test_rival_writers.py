"""A writer to a URL is killed, or overtaken by another, before each change that it makes."""

import threading
from contextlib import suppress
from itertools import count

import pytest
import tokbale
from support import pack, write_jsonl
from tokbale import BaleError, FolderError
from tokbale.storage.remote.writers import plain
from tokbale.storage.remote.writers.plain import BucketWriter
from urls import files_in, memory_with, other_tokenizer

# What is there at first, and the two writers. Each is a source, and `pack`'s options.
OTHER = {"tokenizer": "other"}
APPEND, OVERWRITE = {"append": True}, {"overwrite": True}
CASES = {
    "same": (None, ("a", {}), ("a", {})),
    "tokenizers": (None, ("a", OTHER), ("b", OVERWRITE)),
    "appends": ({}, ("a", APPEND), ("b", APPEND)),
    "overwrites": ({}, ("a", OVERWRITE | OTHER), ("b", OVERWRITE)),
    "back again": (OTHER, ("a", OVERWRITE), ("b", OVERWRITE | OTHER)),
}


@pytest.fixture(autouse=True)
def sources(in_own_folder):
    other_tokenizer()
    for name in ("old", "a", "b"):
        write_jsonl(f"{name}.jsonl", [f"{name} text"] * (2 + "oab".index(name[0])))


@pytest.fixture
def before_change(monkeypatch):
    """Sets a function that is called with the number of each change, before that is made."""
    state = {"event": None}

    def watched(method):
        def change(writer, *arguments):
            if state["event"]:
                state.setdefault("writer", writer)
                if writer is state["writer"] and not hasattr(inside, "change"):
                    with state["lock"]:
                        state["event"](next(state["steps"]))
            is_outermost = not hasattr(inside, "change")
            inside.change = True
            try:
                return method(writer, *arguments)
            finally:
                if is_outermost:
                    del inside.change

        return change

    def arrange(event):
        state.clear()
        state.update(event=event, steps=count(), lock=threading.Lock())

    inside = threading.local()
    for name in ("put", "swap", "copy", "delete"):
        monkeypatch.setattr(BucketWriter, name, watched(getattr(BucketWriter, name)))
    monkeypatch.setattr(plain, "REQUESTS_AT_ONCE", 1)
    return arrange


def run(writer, out):
    source, options = writer
    return pack(f"{source}.jsonl", out, **options)


def bale_after(old, *writers):
    out = pack("old.jsonl", **old).path if old is not None else None
    for writer in writers:
        out = run(writer, out).path
    return files_in(out) if out else {}


@pytest.mark.parametrize("case", ["tokenizers", "appends", "back again"])
def test_a_writer_dies_at_each_step(case, before_change):
    old, writer, _ = CASES[case]
    before, after = bale_after(old), bale_after(old, writer)
    for last in count():
        deaths = []

        def die(step, last=last, deaths=deaths):
            if step >= last:
                deaths.append(step)
                raise KeyboardInterrupt

        with memory_with(before) as memory:
            before_change(die)
            with suppress(KeyboardInterrupt):
                run(writer, memory.url)
            before_change(None)
            try:
                bale = tokbale.open(memory.url)
            except BaleError:
                assert case != "appends"
            else:
                bale.verify()
            run(writer, memory.url)
            assert memory.contents() == after, last
        if not deaths:
            assert last > 8
            return


@pytest.mark.parametrize("case", CASES)
def test_a_writer_is_overtaken_at_each_step(case, before_change):
    old, slow, quick = CASES[case]
    before, quick_alone = bale_after(old), bale_after(old, quick)
    in_turn = bale_after(old, slow, quick)
    refusals = []
    for moment in count():
        with memory_with(before) as memory:
            overtaken = []

            def overtake(step, moment=moment, overtaken=overtaken, memory=memory):
                if step == moment:
                    overtaken.append(run(quick, memory.url))

            before_change(overtake)
            try:
                run(slow, memory.url)
            except FolderError as error:
                refusals.append(str(error))
                expected = quick_alone
            else:
                expected = in_turn
            if not overtaken:
                break
            assert memory.contents() == expected, moment
    assert moment > 8
    assert refusals or case == "same"
    assert all("another writer has got there first" in refusal for refusal in refusals)


def test_a_commit_between_a_listing_and_the_manifest_leaves_no_strays(monkeypatch):
    listing = BucketWriter.listing

    def outdated(writer, *arguments):
        monkeypatch.setattr(BucketWriter, "listing", listing)
        found = listing(writer, *arguments)
        pack("b.jsonl", memory.url)
        return found

    monkeypatch.setattr(BucketWriter, "listing", outdated)
    with memory_with() as memory:
        pack("a.jsonl", memory.url, overwrite=True)
        assert memory.contents() == bale_after(None, ("a", {}))
