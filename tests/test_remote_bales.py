"""A bale at a URL serves what its local copy does, and nothing that is damaged."""

import copy
import gzip
import hashlib
import json
import pickle
import random
import shutil
import sys
import time
from collections import Counter
from pathlib import Path

import fsspec
import numpy as np
import pytest
import tokbale
from large_bale import BLOCK, files_of, flipped, served, size_of
from masked_bales import masked_bale, pair, random_document
from support import ROOT, cli, contents, ids_of, pack, rewrite_manifest, run, write_jsonl
from tokbale import ArgumentError, BaleError, Curriculum, FileError, Stage, TokbaleWarning
from tokbale.cli import main
from tokbale.net import retrying
from tokbale.storage.remote import folder as remote_folder
from tokbale.storage.remote import store

FORMAT_1 = ROOT / "tests/fixtures/bale-v1"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retrying, "WAITS", (0.01,) * len(retrying.WAITS))


def kinds_fetched(bucket):
    return {record.path.rpartition(".")[2] for record in bucket.proxy.log}


def everything_of(bale):
    train, chosen = bale["train"], random.Random(2).sample(range(40_000), 20)
    good = train.where("score>=5 and title ~ t*1 and _tokens>9 and _source ~ *.jsonl")
    mixed = tokbale.mix({"a": train.rows(64), "b": good.rows(64)}, {"a": 3, "b": 1}, tokens=20_000)
    stages = [
        Stage("a", {"a": bale}, tokens=5000, seq_len=32),
        Stage("b", {"b": good}, tokens=5000, seq_len=64),
    ]
    return [
        bale.info(),
        ids_of(train.select(chosen)),
        [(train.origin(index), train.text(index)) for index in chosen[:3]],
        good.to_arrow().to_pydict(),
        train.rows(100).stats,
        served(train.rows(100, shift=True), 5, rank=1, world_size=3),
        served(train.rows(100, "best-fit"), 5, shuffle_block=16, shuffle_window=8),
        served(train[20_000:].rows(64, "padded", trim=True, columns=["title", "score"]), 5),
        served(train.shuffled(1).without([3]).rows(50), 5, shuffle=False, prefetch=2),
        served(mixed),
        served(Curriculum(stages)),
    ]


def test_it_serves_the_batches_and_states_of_a_local_copy(large, large_url):
    expected = everything_of(large)
    assert everything_of(tokbale.open(large_url)) == expected
    assert everything_of(tokbale.open(large.path, verify="reads")) == expected


def test_masks_and_pairs(bucket):
    chance = random.Random(3)
    documents = [random_document(chance, chance.randrange(2, 400)) for _ in range(900)]
    masked = masked_bale(documents, shard_documents=500)
    remote = tokbale.open(bucket.upload(masked.path, "masked"))

    def cut_rows(bale):
        with pytest.warns(TokbaleWarning, match="cuts conversations"):
            return served(bale["train"].rows(128, "padded", overflow="split"), 20)

    assert remote["train"].rows(400).stats == masked["train"].rows(400).stats
    assert kinds_fetched(bucket) == {"json", "offsets"}
    assert (cut_rows(remote), remote.info()) == (cut_rows(masked), masked.info())

    paired = masked_bale([pair(each, each) for each in documents], shard_documents=500)
    remote = tokbale.open(bucket.upload(paired.path, "paired"))
    assert served(remote["train"].pairs(400), 20) == served(paired["train"].pairs(400), 20)


@pytest.mark.parametrize("layout", ["best-fit", "padded"])
def test_a_plan_reads_only_offsets(large, large_url, bucket, layout):
    rows = tokbale.open(large_url)["train"].rows(64, layout)
    assert rows.stats == large["train"].rows(64, layout).stats
    assert kinds_fetched(bucket) == {"json", "hashes", "offsets"}
    assert len(bucket.proxy.log) <= 1 + 2 * len(files_of(large, ".bin"))


def test_the_commands_take_a_url(large, large_url, capsys):
    for command, *flags in (["verify"], ["info", "--json"], ["show", "--doc=7:9"]):
        assert main([command, str(large.path), *flags]) == 0
        expected = capsys.readouterr().out.replace(str(large.path), large_url)
        assert main([command, large_url, *flags]) == 0
        assert capsys.readouterr().out == expected != ""


@pytest.mark.parametrize(
    "options",
    [{"format": "megatron"}, {"format": "npy", "seq_len": 256, "shuffle": True}],
    ids=["in order", "shuffled"],
)
def test_an_export_downloads_the_bale_once(large, large_url, bucket, options):
    expected = contents(large.export("local", **options))
    assert contents(tokbale.open(large_url).export("remote", **options)) == expected
    assert bucket.proxy.bytes_down < size_of(Path(large.path).iterdir())
    assert len(bucket.proxy.log) < 150


def test_going_through_the_documents_takes_ever_larger_requests(large, large_url, bucket):
    documents = tokbale.open(large_url)["train"][:9000]
    assert ids_of(documents) == ids_of(large["train"][:9000])
    assert len(bucket.proxy.log) < 15 < bucket.proxy.bytes_down / BLOCK


def test_documents_that_are_larger_than_the_cache(bucket, monkeypatch):
    monkeypatch.setattr(remote_folder, "_PIECE_BYTES", 8 * BLOCK)
    local = pack(write_jsonl("long.jsonl", ["\x01" * 600_000, "\x02" * 600_000]))
    remote = tokbale.open(bucket.upload(local.path, "long"), cache_bytes="1M")
    assert ids_of(remote["train"]) == ids_of(local["train"])


def test_format_1_goes_by_whole_checked_files(bucket):
    url, local = bucket.upload(FORMAT_1, "old"), tokbale.open(FORMAT_1)
    remote = tokbale.open(url, verify=True)
    for bale in (remote, tokbale.open(FORMAT_1, verify="reads")):
        assert served(bale["train"].rows(8)) == served(local["train"].rows(8))
        assert bale["train"].origin(-1) == local["train"].origin(-1)
    name = files_of(local, ".bin", "validation")[0].name
    bucket.put(f"old/{name}", flipped(bucket.get(f"old/{name}"), -2))
    with pytest.raises(BaleError, match=f"{url}/{name}: the SHA-256 differs"):
        remote["validation"][0]


def as_format_1(bale, folder):
    """Its large shards, as the first release would list them."""

    def change(manifest):
        manifest["format_version"] = 1
        for split in manifest["splits"].values():
            for shard in split["shards"]:
                del shard["files"]["hashes"], shard["files"]["columns"], shard["columns"]
        del manifest["columns"], manifest["settings"]["keep"]
        for name, file in manifest["files"].items():
            file["sha256"] = hashlib.sha256(Path(folder, name).read_bytes()).hexdigest()

    shutil.copytree(bale.path, folder)
    rewrite_manifest(folder, change)
    return folder


def test_large_shards_of_format_1_are_each_downloaded_once(large, bucket):
    url, expected = (
        bucket.upload(as_format_1(large, "old"), "old"),
        served(large["train"].rows(64), 9),
    )
    assert served(tokbale.open(url)["train"].rows(64), 9) == expected
    assert set(Counter(record.path for record in bucket.proxy.log).values()) == {1}
    assert served(tokbale.open("old", verify="reads")["train"].rows(64), 9) == expected
    with pytest.raises(ArgumentError, match="cache_bytes must be at least"):
        tokbale.open(url, cache_bytes="2M")["train"][0]


@pytest.mark.parametrize("fault", ["drop", "cut", "stall", "corrupt", 429, 500, 503])
def test_a_request_that_goes_wrong_is_made_again(large, large_url, bucket, monkeypatch, fault):
    monkeypatch.setattr(store, "FIRST_PATIENCE", 0.2)
    asked = Counter()

    def first_time(request):
        asked[request.path] += 1
        return fault if asked[request.path] == 1 else None

    bucket.proxy.fault = first_time
    assert tokbale.open(large_url)["train"][9000].tolist() == large["train"][9000].tolist()
    assert len(asked) == 4
    assert min(asked.values()) >= 2


def test_a_store_that_keeps_failing_is_an_error_and_may_recover(large, large_url, bucket):
    documents = tokbale.open(large_url)["train"]
    bucket.proxy.fault = lambda request: 500 if request.path.endswith(".bin") else None
    with pytest.raises(FileError, match=rf"^{large_url}/train-000000-\w+\.bin: the request failed"):
        documents[0]
    bucket.proxy.reset()
    bucket.proxy.fault = lambda request: 503
    with pytest.raises(FileError, match="the request failed"):
        documents[0]
    assert len(bucket.proxy.log) == 9
    bucket.proxy.reset()
    bucket.proxy.fault = lambda request: 403
    with pytest.raises(FileError, match="the request failed"):
        documents[0]
    assert len(bucket.proxy.log) == 1
    bucket.proxy.fault = None
    assert documents[0].tolist() == large["train"][0].tolist()


@pytest.mark.parametrize("suffix", [".bin", ".offsets", ".hashes", ".columns", ".origins"])
def test_damage_in_the_store_is_named(large, large_url, bucket, suffix):
    path = files_of(large, suffix)[1]
    sound, key = path.read_bytes(), f"large/{path.name}"

    def read_all():
        shutil.rmtree(bucket.cache, ignore_errors=True)
        train = tokbale.open(large_url)["train"]
        if suffix == ".bin":
            rows = train.rows(512)
            return rows.to_numpy(np.arange(len(rows) // 2))
        return train.lengths(), train.column("title"), train.column("_source")

    at = len(sound) - 100
    bucket.put(key, flipped(sound, at))
    fault = "the BLAKE3 differs" if suffix == ".hashes" else f"block {at // BLOCK} differs"
    with pytest.raises(BaleError, match=f"^{large_url}/{path.name}: {fault}.* each of 3 downloads"):
        read_all()
    with pytest.raises(BaleError, match=f"^{large_url}/{path.name}: "):
        tokbale.open(large_url, verify=True)
    bucket.put(key, sound[:100])
    with pytest.raises(BaleError, match=f"{path.name}: the file does not have the size"):
        read_all()
    bucket.delete(key)
    with pytest.raises(BaleError, match=f"{path.name}: the file is missing"):
        read_all()


def test_what_is_no_bale_or_no_option(bucket):
    for url in (f"{bucket.url}/none", "s3://no-such-bucket/bale", "memory://none"):
        with pytest.raises(BaleError, match=f"^{url}: there is no bale"):
            tokbale.open(url)
    with pytest.raises(BaleError, match=r"none\.zip: the file is missing"):
        tokbale.open("zip://bale::file://none.zip")
    for options in ({"verify": "read"}, {"cache_bytes": 100}, {"storage_options": "key"}):
        with pytest.raises(ArgumentError, match=next(iter(options))):
            tokbale.open(bucket.url, **options)
    with pytest.raises(ArgumentError, match="may end in k, M, G or T, not '20GB'"):
        tokbale.open(bucket.url, cache_bytes="20GB")


def test_any_fsspec_url(bale, tmp_path):
    memory = fsspec.filesystem("memory")
    memory.put(str(bale.path), "/bale", recursive=True)
    archive = shutil.make_archive("bale", "zip", bale.path.parent, "bale")
    try:
        for url in ("memory://bale", f"zip://bale::file://{tmp_path / archive}"):
            assert ids_of(tokbale.open(url, verify=True)["train"]) == ids_of(bale["train"])
    finally:
        memory.rm("/bale", recursive=True)


def test_an_archive_that_cannot_be_read_by_several_threads_at_once(bale, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKBALE_CACHE", str(tmp_path / "cache"))
    seek = gzip.GzipFile.seek
    # This lets another thread in between each seek and its read.
    monkeypatch.setattr(gzip.GzipFile, "seek", lambda *args: (seek(*args), time.sleep(0.001))[0])
    archive = shutil.make_archive("bale", "gztar", bale.path.parent, "bale")
    remote = tokbale.open(f"tar://bale::file://{tmp_path / archive}", verify=True)
    assert served(remote["train"].rows(256), 1, 64) == served(bale["train"].rows(256), 1, 64)


def on_the_web(hub, bale):
    hub.plain = {f"/bale/{path.name}": path.read_bytes() for path in bale.path.iterdir()}


def test_a_web_server(large, hub, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKBALE_CACHE", str(tmp_path / "cache"))
    on_the_web(hub, large)
    hub.mishaps = [503, None, "cut", 429]
    remote = tokbale.open(f"{hub.url}/bale/")
    assert served(remote["train"].rows(64), 3) == served(large["train"].rows(64), 3)
    assert hub.bytes_sent < size_of(files_of(large, ".bin")) / 3
    remote.verify()

    hub.honours_ranges = False
    shutil.rmtree("cache")
    with pytest.warns(TokbaleWarning, match="ignores ranges"):
        assert remote["train"][9000].tolist() == large["train"][9000].tolist()


ON_THE_HUB = """
import pickle, sys, tokbale
bale = tokbale.open(sys.argv[1]) if sys.argv[1:] else pickle.load(open("pickle", "rb"))
pickle.dump(bale, open("pickle", "wb"))
print(bale.path, sum(int(bale["train"][index].sum()) for index in range(0, 9000, 3000)))
"""


def test_the_hub_at_one_commit(large, hub):
    files = {f"bales/a/{path.name}": path.read_bytes() for path in large.path.iterdir()}
    commit = hub.commit("owner/name", files)
    total = sum(int(large["train"][index].sum()) for index in range(0, 9000, 3000))
    expected = f"hf://datasets/owner/name@{commit}/bales/a {total}\n"

    def read(cache, *arguments):
        environment = {**hub.environment, "TOKBALE_CACHE": cache}
        return run([sys.executable, "-c", ON_THE_HUB, *arguments], env=environment).stdout

    hub.redirects = []
    assert read("first", "hf://datasets/owner/name/bales/a") == expected
    # The Hub limits how often it is asked, and its file servers do not.
    assert len(set(hub.redirects)) == len(hub.redirects) < len(hub.ranges)
    hub.commit("owner/name", {"other": "files"})
    hub.redirects, hub.mishaps = None, [429, "cut"]
    assert read("second") == expected
    refused = cli("info", "hf://datasets/owner/none", status=1, env=hub.environment)
    assert "was not found" in refused.stderr


FORKING = """
import os, signal, sys, threading
os.register_at_fork(after_in_child=lambda: signal.alarm(30))
import huggingface_hub, tokbale
bale = tokbale.open(sys.argv[1])
# A thread that is making a request often holds this.
client = huggingface_hub.get_session()
if hasattr(client, "get_adapter"):
    lock = client.get_adapter("http://").poolmanager.pools.lock
else:
    lock = client._transport._pool._optional_thread_lock
holder = threading.Thread(target=lock.__enter__)
holder.start()
holder.join()
if os.fork() == 0:
    print(len(bale["train"][0]), flush=True)
else:
    os.wait()
os._exit(0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it cannot fork")
def test_a_worker_is_forked_amid_requests_to_the_hub(bale, hub):
    hub.commit("owner/name", {path.name: path.read_bytes() for path in bale.path.iterdir()})
    command = [sys.executable, "-c", FORKING, "hf://datasets/owner/name"]
    assert run(command, env=hub.environment, timeout=60).stdout == f"{len(bale['train'][0])}\n"


COLLECTING = """
import gc, os, sys, tokbale
tokbale.open(sys.argv[1])
for _ in range(2):
    if os.fork() == 0:
        tokbale.open(sys.argv[1])
        gc.collect()
        gc.collect()
        os._exit(0)
    os.wait()
    tokbale.open(sys.argv[1])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it cannot fork")
def test_a_forked_worker_leaves_its_parents_connections_working(large_url, bucket):
    run([sys.executable, "-c", COLLECTING, large_url])
    # An answer that the parent never hears would be asked for again.
    assert len(bucket.proxy.log) == 5


def assert_kept_secret(bale, cache):
    rows = bale["train"].rows(64)
    _, state = served(rows, 2)
    loader = tokbale.torch.Loader(rows, 2)
    names = [str(path) for path in Path(cache).rglob("*")]
    assert len(names) > 2
    for text in (pickle.dumps([bale, loader]), json.dumps([state, bale.info(), names]), bale):
        assert "dummysecret" not in repr(text)
    assert served(copy.deepcopy(rows), 2)[1] == state


def test_no_credential_is_kept_or_shown(large, hub, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKBALE_CACHE", str(tmp_path / "cache"))
    on_the_web(hub, large)
    for path, content in hub.plain.items():

        def guarded(handler, content=content):
            given = handler.path.endswith("=dummysecret") and "Authorization" in handler.headers
            return handler.send_content(content) if given else handler.fail(403)

        hub.plain[path] = guarded
    url = hub.url.replace("//", "//me:dummysecret@") + "/bale?token=dummysecret"
    bale = tokbale.open(url)
    assert bale.path == f"{hub.url}/bale"
    assert_kept_secret(bale, "cache")
    assert "dummysecret" not in cli("info", url).stdout
    assert "dummysecret" not in cli("info", url.replace("bale", "none"), status=1).stderr

    # A worker does get them.
    shutil.rmtree("cache")
    spawned = served(bale["train"].rows(64), 2, num_workers=1, multiprocessing_context="spawn")
    assert spawned == served(large["train"].rows(64), 2)


def test_no_credential_is_shown_after_a_space_or_with_a_line_break(bale, hub):
    hub.plain = {f"/a%20b/{path.name}": path.read_bytes() for path in bale.path.iterdir()}
    assert tokbale.open(f"{hub.url}/a b?token=dummysecret").path == f"{hub.url}/a b"
    for url, options in [
        ("http://127.0.0.1:99999/a b?token=dummysecret", None),
        ("hf://datasets/owner/name", {"endpoint": hub.url, "token": "hf_dummysecret\n"}),
    ]:
        with pytest.raises(FileError) as raised:
            tokbale.open(url, storage_options=options)
        assert "dummysecret" not in str(raised.value)


def test_storage_options_reach_the_store_and_only_its_address_reaches_a_pickle(
    large_url, bucket, monkeypatch
):
    # Nothing listens there.
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    options = {"endpoint_url": bucket.proxy.url, "s3_additional_kwargs": {"Tagging": "dummysecret"}}
    if bucket.server.kind == "moto":
        options |= {"key": "dummy", "secret": "dummysecret"}
    bale = tokbale.open(large_url, storage_options=options)
    assert_kept_secret(bale, bucket.cache)
    assert bucket.proxy.url.encode() in pickle.dumps(bale)
