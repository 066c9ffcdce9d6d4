"""A bale that is written to a URL has a local one's bytes, and its place holds nothing else."""

import os
import shutil
import subprocess
import tempfile
import threading
import tracemalloc
from functools import partial
from itertools import count
from pathlib import Path

import pytest
import tokbale
from support import ROOT, TOKENIZER, command, jsonl, pack, write, write_jsonl
from test_safety import numbered
from tokbale import BaleError, DataError, FileError, FolderError, Texts, _native
from tokbale.net import retrying
from tokbale.storage.remote.writers import s3, s3_parts
from tokbale.storage.remote.writers.choosing import writer_at
from tokbale.storage.remote.writers.plain import Listed
from urls import files_in, memory_with, other_tokenizer

FORMAT_1 = ROOT / "tests/fixtures/bale-v1"
WORK = "bale/.packing/"
ORDERED = {"dedup": True, "holdout": {"test": "held.jsonl"}, "unit_bytes": 8000}


@pytest.fixture(autouse=True)
def sources(in_own_folder, tmp_path_factory, monkeypatch):
    write_jsonl("held.jsonl", numbered(10, 50))
    write_jsonl("a.jsonl", numbered(100))
    write_jsonl("b.jsonl", numbered(60, 80))
    monkeypatch.setattr(retrying, "WAITS", (0,) * len(retrying.WAITS))
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield
    assert os.listdir(scratch) == []


def assert_holds(bucket, local, prefix="bale"):
    assert bucket.contents(prefix) == files_in(local)
    assert bucket.unfinished_uploads() == []


def uploads_in(proxy):
    return [it for it in proxy.log if it.method == "PUT" and it.path.endswith(".file")]


def test_a_pack_and_an_append(bucket):
    url = f"{bucket.url}/bale"
    for out in ("local", url):
        bale = pack("a.jsonl", out, **ORDERED)
    assert (bale.path, bale.fingerprint) == (url, tokbale.open("local").fingerprint)
    assert_holds(bucket, "local")
    assert bale["train"].rows(32)[1].tolist() == tokbale.open("local")["train"].rows(32)[1].tolist()

    bucket.proxy.reset()
    pack("a.jsonl", url, **ORDERED)
    with pytest.raises(FolderError, match="a bale of something else"):
        pack("b.jsonl", url)
    assert {it.method for it in bucket.proxy.log} == {"GET"}

    for out in ("local", url):
        tokbale.pack(["a.jsonl", "b.jsonl"], out, append=True, quiet=True)
    assert_holds(bucket, "local")
    tokbale.open(url, fingerprint=bale.fingerprint)


def test_a_merge_a_copy_and_an_import_between_any_places(bucket):
    shutil.copytree(FORMAT_1, "old")
    new = pack("a.jsonl", "new")
    tokbale.merge(["old", "new"], "local", quiet=True)
    with memory_with(files_in("old")) as old, memory_with() as memory:
        for out in (memory.url, memory.url, "merged"):
            tokbale.merge([old.url, "new"], out, quiet=True)
        assert memory.contents() == files_in("merged") == files_in("local")
    with memory_with(files_in("new")) as memory:
        tokbale.copy(tokbale.copy(memory.url, f"{bucket.url}/bale", quiet=True), "back", quiet=True)
    assert files_in("back") == bucket.contents("bale") == files_in("new")

    with memory_with() as memory:
        for out in ("imported", memory.url, memory.url):
            tokbale.import_tokens(new["train"], out, quiet=True)
        assert memory.contents() == files_in("imported")
        tokbale.copy("old", memory.url, overwrite=True, quiet=True)
        assert memory.contents() == files_in("old")


@pytest.mark.filterwarnings("ignore:skipped 1 bad record")
def test_conversations_and_format_1_can_be_appended_to():
    template = write("t.jinja", "{% for m in messages %}{{ m.content }}[EOS]{% endfor %}")
    for text in ("one", "two"):
        turns = [{"role": role, "content": text} for role in ("user", "assistant")]
        write_jsonl(f"{text}.jsonl", [{"messages": turns}])
    options = {"chat": True, "chat_template": template, "train_on": "all"}
    pack("one.jsonl", "chats", tokenizer=other_tokenizer(), **options)
    shutil.copytree(FORMAT_1, "old")
    shutil.copy(FORMAT_1.parent / "tiny.jsonl", ".")
    for folder, source in (("chats", "two.jsonl"), ("old", "b.jsonl")):
        with memory_with(files_in(folder)) as memory:
            for out in (folder, memory.url):
                tokbale.pack(source, out, append=True, quiet=True)
            assert memory.contents() == files_in(folder)


@pytest.mark.parametrize(
    "name", ["notes.txt", "tokenizer.json", "in/deep", ".packing/mine", "train-000000-00000000.bin"]
)
def test_a_place_that_holds_other_things_is_refused(name):
    with memory_with({name: b"mine"}) as memory:
        with pytest.raises(FolderError, match=name.rpartition("/")[0] or name):
            pack("a.jsonl", memory.url, overwrite=True)
        assert memory.contents() == {name: b"mine"}


def test_a_file_is_not_taken_for_a_folder(bucket):
    bucket.put("data", b"mine")
    export = partial(tokbale.open(FORMAT_1).export, format="megatron")
    for write_to in (partial(pack, "a.jsonl"), export):
        with pytest.raises(FolderError, match="it is a file, not a folder"):
            write_to(f"{bucket.url}/data")
    assert bucket.contents("") == {"data": b"mine"}
    assert writer_at(f"{bucket.url}/dat").listing() == {}


@pytest.mark.parametrize("path", ["a//b", "a/../b", "./b", "b?sig=dummysecret", "b::memory://c"])
def test_a_url_whose_files_would_land_elsewhere_is_refused(bucket, path):
    with pytest.raises(tokbale.ArgumentError, match=f"^{bucket.url}/") as refusal:
        pack("a.jsonl", f"{bucket.url}/{path}")
    assert "dummysecret" not in str(refusal.value)
    assert bucket.proxy.log == []


def test_a_huge_wrong_place_is_refused_before_all_of_it_is_listed(bucket, monkeypatch):
    def pages(writer):
        yield {"photos/1.jpg": Listed(1)}
        raise AssertionError("the listing went on")

    monkeypatch.setattr(s3.S3Writer, "_listed_pages", pages)
    with pytest.raises(FolderError, match="photos"):
        pack("a.jsonl", bucket.url)
    with pytest.raises(FolderError, match="photos"):
        tokbale.open(FORMAT_1).export(bucket.url, "bin")


def test_a_damaged_bale_is_mended_only_if_asked():
    sound = files_in(pack("a.jsonl").path)
    tokens = next(name for name in sound if name.endswith(".bin"))
    for name in (tokens, "tokenizer.json", "manifest.json"):
        with memory_with({**sound, name: sound[name][:-9]}) as memory:
            with pytest.raises(FolderError, match="does not open"):
                pack("a.jsonl", memory.url)
            pack("a.jsonl", memory.url, overwrite=True)
            assert memory.contents() == sound


def test_a_bale_that_has_lost_a_shard_is_not_appended_to():
    files = files_in(pack("a.jsonl").path)
    lost = next(name for name in files if name.endswith(".bin"))
    del files[lost]
    with memory_with(files) as memory:
        for source in ("a.jsonl", "b.jsonl"):
            with pytest.raises(BaleError, match=f"{lost}: the file is missing"):
                tokbale.pack(source, memory.url, append=True, quiet=True)
        assert memory.contents() == files


def test_a_damaged_original_is_not_copied():
    folder = pack("a.jsonl").path
    tokens = next(folder.glob("*.bin"))
    tokens.write_bytes(tokens.read_bytes()[::-1])
    with memory_with(files_in(folder)) as original, memory_with() as memory:
        for source in (folder, original.url):
            with pytest.raises(BaleError, match=tokens.name):
                tokbale.copy(source, memory.url, quiet=True)
            assert memory.contents() == {}


def test_sources_stay_out_of_the_output():
    with memory_with({"a.jsonl": Path("a.jsonl").read_bytes()}) as memory:
        first = pack(memory.url, f"{memory.url}/bale")
        assert pack(f"{memory.url}/**", f"{memory.url}/bale").fingerprint == first.fingerprint
        with pytest.raises(tokbale.ArgumentError, match="lies in the output folder"):
            pack(f"{memory.url}/bale/tokenizer.json", f"{memory.url}/bale", overwrite=True)


def test_after_bad_data_the_finished_units_are_kept(capsys):
    write("c.jsonl", jsonl(numbered(5)) + "broken\n")
    with memory_with() as memory:
        with pytest.raises(DataError):
            pack(Texts(["a", 3]), memory.url)
        assert memory.contents() == {}
        with pytest.raises(DataError, match="line 6"):
            pack(["a.jsonl", "c.jsonl"], memory.url, unit_bytes=8000)
        for refused in (
            lambda: pack("b.jsonl", memory.url),
            lambda: tokbale.copy(FORMAT_1, memory.url),
        ):
            with pytest.raises(FolderError, match="unfinished pack"):
                refused()
        write_jsonl("c.jsonl", numbered(5))
        for out in (memory.url, "local"):
            pack(["a.jsonl", "c.jsonl"], out, unit_bytes=8000, quiet=False)
        assert "resuming with" in capsys.readouterr().err
        assert memory.contents() == files_in("local")


def test_a_slow_link_holds_the_pack_back(bucket):
    write_jsonl("many.jsonl", numbered(3000))
    receipts_on_disk = []

    def look_and_refuse(request):
        if not request.path.endswith(".file"):
            return None
        # A pack that is not held back writes all its parts meanwhile.
        threading.Event().wait(0.5)
        receipts_on_disk.append(len(list(Path(tempfile.gettempdir()).rglob("*.receipt"))))
        return 403

    bucket.proxy.fault = look_and_refuse
    with pytest.raises(FileError, match=f"{bucket.url}/bale/.packing/"):
        pack("many.jsonl", f"{bucket.url}/bale", unit_bytes=8000, threads=2)
    assert 0 < max(receipts_on_disk) <= 5


def test_each_request_may_fail_once(bucket):
    met, turns = set(), count()

    def once(request):
        kind = request.method, request.path.rpartition(".")[2]
        if kind in met:
            return None
        met.add(kind)
        if "if-match" in request.headers or "if-none-match" in request.headers:
            return "lost"
        if request.method == "GET" and request.path.endswith("manifest.json"):
            return "corrupt"
        return ["drop", 500, "lost", 429][next(turns) % 4]

    bucket.proxy.fault = once
    for source, options in (("a.jsonl", {}), ("b.jsonl", {"append": True})):
        met.clear()
        for out in ("local", f"{bucket.url}/bale"):
            pack(source, out, **options)
        assert_holds(bucket, "local")


def test_large_files_go_in_checked_parts(bucket, monkeypatch):
    for module, limit in (
        (s3, "MOST_WHOLE_BYTES"),
        (s3, "MOST_COPIED_BYTES"),
        (s3_parts, "PART_BYTES"),
    ):
        monkeypatch.setattr(module, limit, 5 << 20)
    content, writer = os.urandom(6 << 20), writer_at(bucket.url)
    file, bodies = writer.prepare(write("large", content)), []
    bucket.proxy.fault = lambda it: bodies.append(it) if it.method == "PUT" else None
    writer.upload("one", file, _native.Control())
    assert ["content-md5" in request.headers for request in bodies] == [True, True]
    assert writer.listing() == {"one": (len(content), file.checksum)}
    writer.copy("one", "two", len(content))
    assert bucket.get("two") == content

    bucket.proxy.fault = lambda request: 403 if "partNumber=2" in request.path else None
    with pytest.raises(FileError, match="three"):
        writer.upload("three", file, _native.Control())
    assert (bucket.keys(), bucket.unfinished_uploads()) == (["one", "two"], [])


def test_a_body_that_is_damaged_on_the_way_is_sent_again(bucket, monkeypatch):
    writer = writer_at(bucket.url)
    call, bodies = writer.bucket.system.call_s3, []

    def damaging(method, **arguments):
        if "Body" in arguments:
            bodies.append(arguments["Body"])
            if len(bodies) % 2:
                arguments["Body"] = arguments["Body"].upper()
        return call(method, **arguments)

    monkeypatch.setattr(writer.bucket.system, "call_s3", damaging)
    writer.upload("file", write("file", "sound"), _native.Control())
    assert writer.swap("created", b"sound", None)
    assert bucket.contents("") == {"file": b"sound", "created": b"sound"}


def test_a_store_that_lacks_conditions_is_looked_at_first(bucket):
    writer = writer_at(bucket.url)
    bucket.proxy.fault = lambda request: 501 if "if-none-match" in request.headers else None
    assert writer.swap("file", b"one", None)
    assert not writer.swap("file", b"two", None)


def test_a_botocore_that_lacks_conditions_has_the_store_looked_at_first(bucket, monkeypatch):
    writer = writer_at(bucket.url)
    system = writer.bucket.system
    known = system.s3.meta.service_model.operation_model("PutObject").input_shape.members
    monkeypatch.delitem(known, "IfNoneMatch", raising=False)
    assert writer.swap("file", b"one", None)
    assert not writer.swap("file", b"two", None)


def test_a_missing_bucket_and_a_missing_right_are_named(bucket):
    with pytest.raises(FileError, match="s3://absent/bale: its bucket does not exist"):
        pack("a.jsonl", "s3://absent/bale")
    with pytest.raises(FileError, match=r"^s3://absent/bale: .*URL takes no credentials\)$"):
        pack("a.jsonl", "s3://key:secret@absent/bale")
    bucket.proxy.fault = lambda request: 403 if request.method == "PUT" else None
    with pytest.raises(FileError, match=r"denies access \(put_object\). A writer must be allowed"):
        pack("a.jsonl", f"{bucket.url}/bale")


def test_a_large_file_is_not_in_memory_while_it_waits_its_turn(bucket):
    writer, path = writer_at(bucket.url), write("large", bytes(8 << 20))
    tracemalloc.start()
    try:
        writer.prepare(path)
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def kill_at(bucket, arguments, is_the_moment):
    """Runs a command, and kills it at that request. No later one reaches the store."""
    process = subprocess.Popen(command(*arguments), stderr=subprocess.DEVNULL)
    killed = threading.Event()

    def fault(request):
        if killed.is_set() or is_the_moment(request):
            killed.set()
            process.kill()
            return "drop"
        return None

    bucket.proxy.fault = fault
    assert process.wait() == -9
    bucket.proxy.fault = None
    bucket.proxy.reset()


def is_the_manifests(request):
    return request.method == "PUT" and request.path.endswith("manifest.json")


def test_a_killed_pack_is_resumed_elsewhere_without_its_damaged_work(bucket, monkeypatch, capsys):
    url = f"{bucket.url}/bale"
    write_jsonl("a.jsonl", numbered(150) * 2)
    flags = ["--dedup", "--holdout=test=held.jsonl", "--unit-bytes=8000", "--max-docs=140"]
    kill_at(
        bucket,
        ["pack", "a.jsonl", "-o", url, "--train-tokenizer=300", *flags],
        lambda request: sum(key.endswith(".receipt") for key in bucket.keys(WORK)) >= 3,
    )
    with pytest.raises(BaleError, match="unfinished"):
        tokbale.open(url)
    assert os.listdir(tempfile.gettempdir())
    # The store has an upload of it that was never completed, and a file that has gone bad.
    [request] = [key for key in bucket.keys(WORK) if key.endswith(".request")]
    unfinished = bucket.root + request.replace("request", "large.file")
    bucket.server.client.create_multipart_upload(Bucket="tokbale", Key=unfinished)
    options = {**ORDERED, "train_tokenizer": 300, "max_docs": 140}
    tokens = next(pack("a.jsonl", "local", **options).path.glob("train-000001-*.bin")).read_bytes()
    [damaged] = [key for key in bucket.keys(WORK) if _native.blake3(tokens) in key]
    bucket.put(damaged, tokens[::-1])

    monkeypatch.setenv("TOKBALE_CACHE", "another-cache")
    os.utime("a.jsonl")
    pack("a.jsonl", url, quiet=False, **options)
    said = capsys.readouterr().err
    assert "resuming with 2 of" in said
    assert "training" not in said
    assert_holds(bucket, "local")


def test_a_pack_that_is_killed_in_its_commit_uploads_nothing_again(bucket):
    url = f"{bucket.url}/bale"
    pack("b.jsonl", url, tokenizer=other_tokenizer())
    puts = count()
    kill_at(
        bucket,
        ["pack", "a.jsonl", "-o", url, "--tokenizer", TOKENIZER, "--overwrite"],
        # The first withdraws the old bale, since the tokenizer changes.
        lambda request: is_the_manifests(request) and next(puts) == 1,
    )
    with pytest.raises(BaleError, match="unfinished"):
        tokbale.open(url)
    pack("a.jsonl", url, overwrite=True)
    assert uploads_in(bucket.proxy) == []
    assert_holds(bucket, pack("a.jsonl").path)


def test_a_killed_copy_uploads_only_what_is_not_soundly_there(bucket):
    url = f"{bucket.url}/bale"
    kill_at(bucket, ["copy", pack("a.jsonl", "local").path, url], is_the_manifests)
    damaged = next(key for key in bucket.keys(WORK) if key.endswith(".file"))
    bucket.put(damaged, bucket.get(damaged)[::-1])
    tokbale.copy("local", url, quiet=True)
    assert len(uploads_in(bucket.proxy)) == 1
    assert_holds(bucket, "local")


@pytest.mark.parametrize("append", [False, True])
def test_of_two_writers_that_meet_at_the_manifest_one_is_told(bucket, append):
    url, meeting, outcomes = f"{bucket.url}/bale", threading.Barrier(2), {}
    if append:
        for out in ("a", "b", url):
            pack("held.jsonl", out)
    first_has_ended = threading.Event()

    def meet(request):
        # moto does not check and write in one step, so they are let through one after the other.
        if is_the_manifests(request) and meeting.wait(60):
            first_has_ended.wait(60)

    def write_bale(name):
        try:
            outcomes[name] = pack(f"{name}.jsonl", url, append=append, overwrite=not append)
        except FolderError as error:
            outcomes[name] = str(error)
        first_has_ended.set()

    bucket.proxy.fault = meet
    threads = [threading.Thread(target=write_bale, args=[name]) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    [winner] = [name for name in "ab" if isinstance(outcomes[name], tokbale.Bale)]
    assert "another writer" in outcomes["a" if winner == "b" else "b"]
    assert_holds(bucket, pack(f"{winner}.jsonl", winner, append=append).path)
