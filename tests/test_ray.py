"""A real Ray cluster of two nodes on loopback gives the local run's bytes."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import fsspec.config
import pytest
import tokbale
from copies import TEMPLATE, logged, with_copies
from support import (
    ROOT,
    TOKENIZER,
    code_blocks,
    contents,
    jsonl,
    pack,
    pack_command,
    run,
    run_shell,
    write,
    write_jsonl,
)
from test_safety import numbered, receipts, wait_for
from tokbale import Texts
from tokbale.packing import on_ray
from tokbale.packing.by_ranges import matching
from tokbale.packing.ray_settings import DriverSettings
from urls import files_in, memory_with

LOOPBACK = "127.0.0.1"
ORDERED = {
    "dedup": True,
    "split": {"test": 0.2},
    "holdout": {"a,b": "held.jsonl"},
    "max_docs": {"a": 60, "b": 90},
    "max_tokens": 150_000,
}
SOURCES = ["a.jsonl.gz", "b.jsonl"]


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    import ray
    from ray.cluster_utils import Cluster

    with pytest.MonkeyPatch.context() as patch:
        # Without this file a head node asks cloud metadata services where it is, reports or not.
        home = write(tmp_path_factory.mktemp("home") / "ray_bootstrap_config.yaml", "{}").parent
        patch.setenv("HOME", str(home))
        # Nothing listens there. Only the driver's own setting leads a worker to a test's bucket.
        patch.setenv("AWS_ENDPOINT_URL", f"http://{LOOPBACK}:1")
        node = {"num_cpus": 1, "node_ip_address": LOOPBACK, "object_store_memory": 100 << 20}
        nodes = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        try:
            nodes.add_node(**node)
            patch.setenv("RAY_ADDRESS", nodes.address)
            ray.init(_node_ip_address=LOOPBACK)
            yield
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture(autouse=True)
def sources(in_own_folder):
    write_jsonl("held.jsonl", numbered(400, 300))
    write("a.jsonl.gz", gzip.compress(jsonl(numbered(500)).encode()))
    write_jsonl("b.jsonl", numbered(2000, 400))


def both(**options):
    return [
        contents(pack(SOURCES, executor=executor, unit_bytes=40_000, **options).path)
        for executor in ("ray", "local")
    ]


@pytest.mark.parametrize(
    "options",
    [{"split": {"test": 0.1}}, ORDERED, {"train_tokenizer": 400, "dedup": True}],
    ids=["plain", "ordered", "trained"],
)
def test_the_bytes_are_the_local_runs(options):
    on_cluster, local = both(**options)
    assert on_cluster == local


@pytest.mark.parametrize("options", [{}, {**ORDERED, "max_tokens": 60_000}], ids=["all", "limited"])
def test_so_are_those_of_near_dedup_in_many_ranges_and_its_log(options, monkeypatch):
    monkeypatch.setattr(matching, "LEAST_TASK_BYTES", 50_000)
    write_jsonl("b.jsonl", with_copies(2000))
    options = {**options, "near_dedup": True, "unit_bytes": 40_000}
    pack(SOURCES, "ray", **options, executor="ray", memory="50k", drop_log="ray.jsonl")
    pack(SOURCES, "local", **options, drop_log="local.jsonl")
    assert contents("ray") == contents("local")
    assert logged("ray.jsonl") == logged("local.jsonl")
    assert "near_duplicate" in {line["reason"] for line in logged("ray.jsonl")}


def test_so_are_those_of_a_decontaminated_pack():
    options = {"decontaminate": "held.jsonl", "holdout": {"test": "held.jsonl"}}
    on_cluster, local = both(**options)
    assert on_cluster == local
    bale = pack(SOURCES, **options)
    assert bale.info()["dropped"]["contaminated"] > 400
    assert len(bale["test"]) == 400


def test_so_are_those_of_an_append_with_columns():
    write_jsonl("new.jsonl", ({"text": text, "n": len(text)} for text in numbered(900, 2000)))
    options = {**ORDERED, "max_tokens": None, "keep": "n", "unit_bytes": 40_000}
    for executor in ("ray", "local"):
        pack(
            write_jsonl("old.jsonl", [{"text": "old", "n": 3}, *numbered(2100)]),
            executor,
            **options,
        )
        pack("new.jsonl", executor, append=True, executor=executor)
    assert contents("ray") == contents("local")


@pytest.mark.parametrize("kind", ["split_turns", "preference"])
def test_so_are_those_of_conversations_and_pairs(kind):
    def record(text):
        def answered(answer):
            turns = [
                ("user", text),
                ("assistant", "Yes."),
                ("user", "[EOS]?"),
                ("assistant", answer),
            ]
            return [{"role": role, "content": content} for role, content in turns]

        return {"messages": answered(text), "chosen": answered(text), "rejected": answered("No.")}

    records = list(map(record, numbered(300)))
    holdout = {"a,b": write_jsonl("held.jsonl", records[:40])}
    source = write_jsonl("chats.jsonl", records * 2)
    options = {**ORDERED, "holdout": holdout, "max_docs": {"a": 9}, "max_tokens": None, kind: True}
    options |= {"chat": True, "chat_template": write("t.jinja", TEMPLATE), "unit_bytes": 100_000}
    on_cluster, local = (
        contents(pack(source, executor=executor, **options).path) for executor in ("ray", "local")
    )
    assert on_cluster == local
    assert any(name.endswith(".mask") for name in local)


def test_an_ordered_pack_reads_and_encodes_each_text_once():
    calls = Path("calls").absolute()

    def counted(text):
        with calls.open("a") as file:
            file.write(".")
        return text

    options = {**ORDERED, "max_docs": None, "max_tokens": {"test": 5000}, "unit_bytes": 40_000}
    bale = pack(SOURCES, executor="ray", transform=counted, **options)
    assert calls.stat().st_size == bale.info()["read"] == 2900


def test_the_first_bad_line_is_reported_unless_a_limit_comes_first():
    write("b.jsonl", jsonl(numbered(900)) + "broken\n" + jsonl(numbered(900)) + "broken\n")
    for options in ({}, {"dedup": True}):
        with pytest.raises(tokbale.DataError, match=r"b\.jsonl, line 901"):
            both(**options)
    on_cluster, local = both(max_docs=1399)
    assert on_cluster == local


def test_a_worker_killed_in_mid_unit():
    mark, driver = Path("killed").absolute(), os.getpid()

    def die_once(text):
        if text.startswith("450 ") and os.getpid() != driver and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), 9)
        return text

    on_cluster, local = both(transform=die_once)
    assert mark.exists()
    assert on_cluster == local


def test_each_unit_run_twice(monkeypatch):
    import ray

    submit = on_ray.RayRun._submit

    def twice(*arguments):
        tasks = [submit(*arguments), submit(*arguments)]
        assert ray.get(tasks[0]) == ray.get(tasks[1])
        return tasks[1]

    monkeypatch.setattr(on_ray.RayRun, "_submit", twice)
    on_cluster, local = both(dedup=True)
    assert on_cluster == local


@pytest.mark.parametrize("finisher", ["ray", "local"])
def test_a_killed_driver_is_resumed(finisher):
    arguments = pack_command(
        *SOURCES, "--unit-bytes=5000", "--dedup", "--holdout=a=held.jsonl", "--max-docs=a=100", "-o"
    )
    process = subprocess.Popen([*arguments, "out", "--executor=ray"], stderr=subprocess.DEVNULL)
    wait_for(lambda: len(receipts()) > 50, process)
    process.kill()
    assert process.wait() == -9
    assert "resuming" in run([*arguments, "out", f"--executor={finisher}"]).stderr
    run([*arguments, "whole"])
    assert contents("out") == contents("whole")


def test_a_worker_that_cannot_see_the_output_or_an_input_says_so():
    # This path leads into each process's own working folder.
    with pytest.raises(tokbale.FileError, match=r"cannot see it.*all nodes share"):
        pack(SOURCES, "/proc/self/cwd/out", executor="ray")
    with pytest.raises(tokbale.FileError, match=r"b\.jsonl: .* cannot see it. An input must"):
        pack("/proc/self/cwd/b.jsonl", executor="ray")


def test_a_source_that_cannot_be_divided_is_refused():
    for source in ("-", Texts(["a"])):
        with pytest.raises(ValueError, match="cannot be divided"):
            pack(source, executor="ray")


HOST = """
import signal, sys, tokbale
signal.signal(signal.SIGTERM, signal.default_int_handler)
tokbale.pack(sys.argv[2:], "out", tokenizer=sys.argv[1], executor="ray")
assert signal.getsignal(signal.SIGTERM) is signal.default_int_handler
"""


def test_without_an_address_a_local_cluster_is_started_and_signals_stay_the_hosts():
    run([sys.executable, "-c", HOST, TOKENIZER, *SOURCES], env={"RAY_ADDRESS": ""})
    assert contents("out") == contents(pack(SOURCES).path)


def test_the_manuals_example():
    write_jsonl("data/corpus.jsonl", numbered(500) * 2)
    [(_, script)] = code_blocks(ROOT / "docs/scaling.md")
    run_shell(script.replace("openai-community/gpt2", str(TOKENIZER)))
    assert tokbale.open("bale", verify=True).info()["dropped"] == {"duplicate": 500}


def test_a_bucket_needs_no_shared_folder_and_no_settings_on_the_workers(bucket, monkeypatch):
    import ray

    monkeypatch.setitem(fsspec.config.conf, "unused", {"option": 1})
    monkeypatch.setenv("HF_TOKEN", "hf_dummysecret")
    bucket.put("b.jsonl", Path("b.jsonl").read_bytes())

    def check_settings(text):
        assert os.environ["HF_TOKEN"] == "hf_dummysecret"
        assert sys.modules["fsspec.config"].conf["unused"] == {"option": 1}
        assert "hf_dummysecret" not in str(ray.get_runtime_context().runtime_env)
        return text

    options = {"dedup": True, "cache_key": "same", "unit_bytes": 150_000}
    sources = ["a.jsonl.gz", f"{bucket.url}/b.jsonl"]
    pack(sources, f"{bucket.url}/bale", executor="ray", transform=check_settings, **options)
    local = pack(sources, transform=lambda text: text, **options)
    assert bucket.contents("bale") == files_in(local.path)
    with pytest.raises(tokbale.FileError, match="cannot see it"), memory_with() as memory:
        pack("a.jsonl.gz", memory.url, executor="ray")


@pytest.mark.parametrize(("profile", "adopted"), [("shared", "shared"), ("drivers", None)])
def test_a_worker_takes_only_an_aws_profile_that_it_has(monkeypatch, profile, adopted):
    monkeypatch.setattr(os, "environ", {})
    config = write("config", "[profile shared]\n").absolute()
    DriverSettings({"AWS_PROFILE": profile, "AWS_CONFIG_FILE": str(config)}, {}).adopt()
    assert os.environ.get("AWS_PROFILE") == adopted
