"""Past `--memory` the keys go to disk by range, and every byte stays what one pass gives."""

import gzip
import random
import signal
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import tokbale
from copies import TEMPLATE, conversation, with_copies
from support import TOKENIZER, cli, contents, jsonl, pack, run, write, write_jsonl
from tokbale import DataError, FileError, Texts, TokbaleWarning
from tokbale.packing.by_ranges import matching, replaying, rounds
from tokbale.packing.locally import LocalCrew
from tokbale.support.terminal import Reporter
from urls import files_in, memory_with

pytestmark = pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")

SOURCES = ["a.jsonl.gz", "b.jsonl", "small"]
NEAR = {"near_dedup": True, "unit_bytes": 20_000}


@pytest.fixture(autouse=True)
def sources(in_own_folder, monkeypatch):
    monkeypatch.setattr(matching, "LEAST_TASK_BYTES", 30_000)
    records = [{"text": text, "n": len(text)} for text in with_copies(1700)]
    write_jsonl("held.jsonl", records[:300])
    write_jsonl("other.jsonl", records[250:400])
    write("a.jsonl.gz", gzip.compress(jsonl(records[400:900]).encode()))
    write_jsonl("b.jsonl", records[900:1500])
    for start in range(1500, 1700, 25):
        write_jsonl(f"small/{start}.jsonl", records[start : start + 25])


@pytest.fixture
def matchings(monkeypatch):
    made, match = [], rounds.match
    monkeypatch.setattr(rounds, "match", lambda *given: made.append(match(*given)) or made[-1])
    return made


def outcome(sources=SOURCES, out=None, **options):
    """The bale's files, and its drop log."""
    Path("drops.jsonl").unlink(missing_ok=True)
    bale = pack(sources, out, drop_log="drops.jsonl", **options)
    return contents(bale.path), Path("drops.jsonl").read_text("utf-8")


def random_options(chance):
    options = chance.choice([{}, {"dedup": True}, {"near_dedup": True}, {"near_dedup": True}])
    splits = ["train"]
    if not options or chance.random() < 0.6:
        options["holdout"] = {"a,b": "held.jsonl", "c": "other.jsonl"}
        splits += ["a", "b", "c"]
    if chance.random() < 0.5:
        options["split"] = {"test": 0.2}
        splits.append("test")
    for name, most in [("max_docs", 200), ("max_tokens", 30_000)]:
        share = chance.choice([0, 0.4, 0.9])
        options[name] = {it: chance.randrange(1, most) for it in splits if chance.random() < share}
    options["unit_bytes"] = chance.choice([4000, 20_000, 10**6])
    return {**options, "keep": chance.choice([None, "n"])}


@pytest.mark.parametrize("seed", range(24))
def test_any_budget_gives_the_bytes_and_the_log_of_one_pass(seed, matchings):
    chance = random.Random(seed)
    options = random_options(chance)
    expected = outcome(**options)
    assert not matchings
    assert outcome(**options, memory=1, threads=chance.randrange(1, 5)) == expected
    assert matchings
    assert outcome(**options, memory=chance.randrange(40_000, 160_000)) == expected


def test_a_pack_goes_to_disk_only_once_its_keys_outgrow_the_budget(matchings, capsys):
    expected = outcome(**NEAR)
    assert outcome(**NEAR, memory="1M") == expected
    assert not matchings
    assert outcome(**NEAR, memory=1) == expected
    assert outcome(**NEAR, memory="130k", threads=1, quiet=False) == expected
    assert "the keys need more than 130 kB, so they go to disk" in capsys.readouterr().err
    whole, rest = matchings
    assert min(whole.batches, whole.ranges) > 5
    assert 0 < rest.surveys < whole.surveys


@pytest.mark.parametrize(("total_bytes", "tasks"), [(24, 1), (10**9, 63), (5 * 10**12, 5000)])
def test_a_large_cluster_does_not_cut_few_keys_into_millions_of_slices(total_bytes, tasks):
    crew = SimpleNamespace(memory=10**9, width_with_keys=4000)
    assert matching._task_count(total_bytes, crew) == tasks


@pytest.mark.parametrize(("memory", "splits", "most"), [(1, 1, 3), (10**12, 16, 4)])
def test_many_threads_keep_few_shards_open(memory, splits, most, monkeypatch):
    start, running = LocalCrew._start, []

    def start_and_count(crew, task):
        handle = start(crew, task)
        running.extend([len(crew._running)] if task.func is replaying._replay else [])
        return handle

    monkeypatch.setattr(LocalCrew, "_start", start_and_count)
    split = {f"s{number}": 0.01 for number in range(splits - 1)}
    pack(Texts(iter(with_copies(1700))), **NEAR, split=split, memory=memory, threads=64)
    assert max(running) == most


def test_the_turns_of_a_conversation_stay_together():
    records = [conversation(text, "Yes.", "Really?", text) for text in with_copies(400)]
    options = {"chat": True, "split_turns": True, "chat_template": write("t.jinja", TEMPLATE)}
    options |= {**NEAR, "holdout": {"a,b": write_jsonl("held.jsonl", records[:150])}}
    source = write_jsonl("chats.jsonl", records[150:])
    expected = outcome(source, **options, max_docs={"a": 31})
    assert "near_duplicate" in expected[1]
    assert outcome(source, **options, max_docs={"a": 31}, memory=1) == expected


def test_an_append_matches_with_the_bales_keys():
    outcomes = []
    for out, memory in [("one", None), ("other", 1)]:
        pack(SOURCES[0], out, holdout={"a": "held.jsonl"}, **NEAR)
        outcomes.append(outcome(SOURCES, out, append=True, memory=memory))
    assert outcomes[0] == outcomes[1]
    whole = pack(SOURCES, holdout={"a": "held.jsonl"}, **NEAR)
    assert tokbale.open("other", verify=True).fingerprint == whole.fingerprint


def test_so_does_a_pack_to_a_url(matchings):
    for out, options in [("plain", NEAR), ("limited", {**NEAR, "max_docs": 400})]:
        with memory_with() as memory:
            for given, more in [(SOURCES[:1], options), (SOURCES[1:], {"append": True})]:
                pack(given, out, **more, drop_log=f"{out}{len(given)}.local")
                pack(given, memory.url, **more, memory=1, drop_log=f"{out}{len(given)}.remote")
                local, remote = sorted(Path().glob(f"{out}{len(given)}.*"))
                assert local.read_bytes() == remote.read_bytes()
            assert memory.contents() == files_in(out)
    assert len(matchings) >= 4


def counting(calls):
    return lambda text: calls.update([text]) or text


def test_a_stream_is_read_and_encoded_once(matchings):
    texts, calls = with_copies(600), Counter()
    expected = outcome(Texts(iter(texts)), **NEAR, transform=str)
    assert outcome(Texts(iter(texts)), **NEAR, transform=counting(calls), memory=1) == expected
    assert matchings
    assert calls == Counter(texts)


def test_an_endless_stream_ends_at_its_limit_and_says_that_the_budget_does_not_hold():
    endless = Texts(f"number {number}" for number in range(10**12))
    with pytest.warns(TokbaleWarning, match="--memory has no effect"):
        assert len(pack(endless, dedup=True, max_docs=50, memory=1)["train"]) == 50


def test_little_is_read_past_a_limit():
    calls = Counter()
    pack("b.jsonl", dedup=True, max_docs=30, memory=1, unit_bytes=2000, transform=counting(calls))
    assert 30 < calls.total() < 200


@pytest.mark.parametrize("limit", [1, 30, 60])
def test_nor_is_all_of_an_archive_spooled(limit, matchings):
    options = {"dedup": True, "max_docs": limit, "unit_bytes": 2000}
    assert outcome("a.jsonl.gz", **options, memory=1) == outcome("a.jsonl.gz", **options)
    needed = len(list(Path(pack("a.jsonl.gz", **options).path).glob("train-*.bin")))
    assert 0 < sum(each.surveys for each in matchings) <= 2 * needed


def test_an_error_counts_only_if_it_comes_before_the_limit():
    texts = [f"text {number}" for number in range(2000)]
    write("bad.jsonl", jsonl(texts[:900] * 2) + "broken\n" + jsonl(texts[900:]) + "broken\n")

    def fail_at_900(text):
        return text if text != "text 900" else 1 / 0

    for unit_bytes in (3000, 10**6):
        options = {"dedup": True, "unit_bytes": unit_bytes}
        for source, more, error, message in [
            ("bad.jsonl", {}, DataError, r"bad\.jsonl, line 1801"),
            (
                write_jsonl("good.jsonl", texts),
                {"transform": fail_at_900},
                ZeroDivisionError,
                "zero",
            ),
        ]:
            expected = outcome(source, **options, **more, max_docs=900)
            assert outcome(source, **options, **more, max_docs=900, memory=1) == expected
            for limit in (None, 901):
                with pytest.raises(error, match=message):
                    pack(source, **options, **more, max_docs=limit, memory=1)


def test_mended_data_keeps_the_surveys_that_it_leaves_sound(capsys):
    sound = Path("small/1675.jsonl").read_bytes()
    write("small/1675.jsonl", b"broken\n")
    with pytest.raises(DataError, match=r"1675\.jsonl, line 1"):
        pack(SOURCES, "out", **NEAR, memory=1)
    write("small/1675.jsonl", sound)
    write("a.jsonl.gz", gzip.compress(jsonl(with_copies(500, seed=1)).encode()))
    assert outcome(out="out", **NEAR, quiet=False) == outcome(**NEAR)
    assert "parts encoded" in capsys.readouterr().err


KILLED = """
import ast, os, pkgutil, sys, tokbale
from tokbale.packing.by_ranges import matching
matching.LEAST_TASK_BYTES = 30_000
place, name, calls_left, sources, options = ast.literal_eval(sys.argv[1])
owner = pkgutil.resolve_name(place)
original = getattr(owner, name)
def die_in_time(*arguments):
    global calls_left
    calls_left -= 1
    if calls_left == 0:
        os.kill(os.getpid(), 9)
    return original(*arguments)
setattr(owner, name, die_in_time)
tokbale.pack(sources, "out", drop_log="drops.jsonl", memory=1, **options)
"""
STAGES = {
    "surveying": ("tokbale.packing.executor", "files_listed_in", 5),
    "scattering": ("tokbale.packing.by_ranges.matching", "_scatter", 4),
    "joining": ("tokbale.packing.by_ranges.matching", "_join", 4),
    "replaying": ("tokbale.packing.by_ranges.replaying", "_replay", 7),
    "clearing": ("tokbale.storage.work_folder:LocalWorkFolder", "remove", 8),
    "logging": ("tokbale.packing.drop_log", "write", 1),
    "committing": ("tokbale.packing.writer:Draft", "commit", 1),
}
ORDERED = {**NEAR, "holdout": {"a,b": "held.jsonl"}, "max_docs": {"a": 70, "train": 400}}


def kill_while(stage, options):
    plan = (*STAGES[stage], SOURCES, {**options, "tokenizer": str(TOKENIZER)})
    run([sys.executable, "-c", KILLED, repr(plan)], status=-signal.SIGKILL)


@pytest.mark.parametrize(("options", "memory"), [(NEAR, None), (ORDERED, 1)])
@pytest.mark.parametrize("stage", STAGES)
def test_a_kill_at_any_stage_resumes(stage, options, memory, capsys):
    kill_while(stage, options)
    assert outcome(out="out", **options, memory=memory, quiet=False) == outcome(**options)
    assert "resuming with" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["spool", "candidates", "survey", "keys", "drops", "receipt"])
def test_damaged_work_is_done_again(kind):
    kill_while("replaying", NEAR)
    damaged = sorted(Path("out/.packing").glob(f"*.{kind}"))[-2]
    write(damaged, damaged.read_bytes()[::-1])
    assert outcome(out="out", **NEAR) == outcome(**NEAR)


@pytest.mark.parametrize("pattern", ["*.spool", "*-0.slices", "*-1.slices"])
@pytest.mark.parametrize("damage", [lambda it: bytes(len(it)), lambda it: it[:-1]])
def test_damage_in_the_middle_of_a_run_stops_it(pattern, damage, monkeypatch):
    begin = Reporter.begin

    def damage_and_begin(*arguments, **keywords):
        with suppress(ValueError):
            last = max(Path("out/.packing").glob(pattern))
            write(last, damage(last.read_bytes()))
        begin(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Reporter, "begin", damage_and_begin)
        with pytest.raises(FileError, match=r"damaged\. Run the same pack again"):
            pack(SOURCES, "out", **NEAR, memory=1)
    assert outcome(out="out", **NEAR) == outcome(**NEAR)


def test_the_budget_is_no_setting_of_the_bale():
    arguments = ["pack", *SOURCES, "-o", "out", "--tokenizer", TOKENIZER, "--dedup"]
    assert "go to disk" in cli(*arguments, "--memory", "1k").stderr
    assert "up to date" in cli(*arguments, "--memory", "2G").stderr
    assert "may end in k, M, G or T" in cli(*arguments, "--memory", "2GiB", status=2).stderr
