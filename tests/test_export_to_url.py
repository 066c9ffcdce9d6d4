"""Exports to S3, and to the other file systems of fsspec."""

import base64
import hashlib
import shutil
import sys
import threading
import uuid
from itertools import count
from pathlib import Path

import fsspec
import pytest
import tokbale
from fsspec.implementations.memory import MemoryFile
from support import pack, run
from tokbale import ArgumentError, BaleError, FileError, FolderError, Texts, TokbaleWarning, cli
from tokbale.export import flat, remote_target, target
from tokbale.export import run as exporting
from tokbale.net import retrying
from tokbale.storage import verification
from tokbale.storage.opening import folder_at
from tokbale.storage.remote.writers import s3_parts
from tokbale.storage.remote.writers.choosing import writer_at
from tokbale.storage.stored_bale import StoredBale

pytestmark = pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")

OPTIONS = {
    "npy": {"seq_len": 32, "shuffle": True},
    "bin": {"seq_len": 32},
    "megatron": {},
    "llmc": {},
    "datatrove": {},
    "nanotron": {},
}


@pytest.fixture(autouse=True)
def retry_at_once(monkeypatch):
    monkeypatch.setattr(retrying, "WAITS", (0, 0))


@pytest.fixture
def memory():
    url = f"memory://{uuid.uuid4().hex}"
    yield url
    system = fsspec.filesystem("memory")
    if system.exists(url):
        system.rm(url, recursive=True)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return pack(Texts(["one", "two", "three"]), tmp_path_factory.mktemp("small") / "small")


def files_in(folder):
    system, root = fsspec.core.url_to_fs(str(folder))
    return {path[len(root) + 1 :]: system.cat_file(path) for path in system.find(root)}


def locally(source, format, **options):
    return files_in(source.export(f"local-{uuid.uuid4().hex}", format, **options))


def command_line(capsys, *arguments):
    status = cli.main(list(map(str, arguments)))
    return status, "".join(capsys.readouterr())


def is_completion(request):
    return request.method == "POST" and "uploadId=" in request.path


def cut_off_after(bucket, passed, counts):
    """As if the export were killed: from some request on, none gets through."""
    seen, is_dead = count(), False

    def fault(request):
        nonlocal is_dead
        is_dead = is_dead or (counts(request) and next(seen) == passed)
        return 403 if is_dead else None

    bucket.proxy.fault = fault


@pytest.mark.parametrize("format", OPTIONS)
def test_each_format_has_the_bytes_of_a_local_export(bale, memory, format):
    assert bale.export(f"{memory}/", format, **OPTIONS[format]) == memory
    found, expected = files_in(memory), locally(bale, format, **OPTIONS[format])
    assert found.keys() == expected.keys()
    differing = {name for name in found if found[name] != expected[name]}
    if format == "nanotron":
        assert found["train/train.ds.metadata"].startswith(f"{memory}|2\n".encode())
        differing -= {f"{split}/{split}.ds.metadata" for split in bale} | {".tokbale-export"}
    assert differing == set()


def test_views_and_mixtures_go_to_a_url(bale, memory):
    view = bale["train"][5:50]
    mixed = tokbale.mix({"a": view.rows(16), "b": bale["validation"].rows(16)}, tokens=2000)
    for source, format in [(view, "megatron"), (mixed, "npy"), (mixed, "bin"), (mixed, "llmc")]:
        assert files_in(source.export(memory, format, overwrite=True)) == locally(source, format)


def test_what_a_desktop_leaves_in_an_export_stays_and_is_not_in_the_way(small, memory):
    small.export(memory, "nanotron")
    left = {".DS_Store": b"outer", "train/.DS_Store": b"inner"}
    fsspec.filesystem("memory").pipe({f"{memory}/{name}": left[name] for name in left})
    small.export(memory, "megatron", overwrite=True)
    assert files_in(memory) == locally(small, "megatron") | left


def test_each_format_replaces_the_last_only_with_overwrite(bale, memory):
    bale.export(memory, "llmc")
    for format, options in [*OPTIONS.items(), ("bin", {})]:
        with pytest.raises(FolderError, match=r"it holds an export.*--overwrite"):
            bale.export(memory, format, **options)
        bale.export(memory, format, overwrite=True, **options)
        assert files_in(memory).keys() == locally(bale, format, **options).keys()


@pytest.mark.parametrize(
    ("format", "name"), [("npy", "train.npy"), ("megatron", "train.idx"), ("bin", "a/ckpt.pt")]
)
def test_what_tokbale_did_not_write_stays(bale, memory, format, name):
    before = files_in(bale.export(memory, format, **OPTIONS[format]))
    before[name] = before.get(name, b"mine")[::-1]
    fsspec.filesystem("memory").pipe_file(f"{memory}/{name}", before[name])
    with pytest.raises(FolderError, match=f"nothing proves them tokbale's .{name}"):
        bale.export(memory, "bin", overwrite=True)
    assert files_in(memory) == before


def test_a_large_file_goes_in_few_enough_checked_parts(bucket, monkeypatch):
    monkeypatch.setattr(s3_parts, "PART_BYTES", 1 << 20)
    monkeypatch.setattr(s3_parts, "MOST_PARTS", 2)
    rows = pack(Texts(["word " * 3000]))["train"].rows(1024)
    mixed = tokbale.mix({"a": rows}, tokens=5_500_000)
    digests = {}

    def note_digest(request):
        if "train.bin?" in request.path and request.method == "PUT":
            digests[int(request.path.split("partNumber=")[1][0])] = request.headers["content-md5"]

    bucket.proxy.fault = note_digest
    mixed.export(f"{bucket.url}/out", "bin")
    tokens = mixed.to_numpy().tobytes()
    assert bucket.get("out/train.bin") == tokens
    halves = tokens[: len(tokens) // 2], tokens[len(tokens) // 2 :]
    expected = [base64.b64encode(hashlib.md5(half).digest()).decode() for half in halves]
    assert digests == dict(enumerate(expected, 1))


def test_failed_requests_and_lost_answers_are_got_over(small, bucket):
    faults = {"PUT": [503, "lost", None, "drop"], "POST": ["lost", None, None, None, "lost"]}

    def fault(request):
        coming = faults.get(request.method)
        return coming.pop(0) if coming else None

    bucket.proxy.fault = fault
    small.export(f"{bucket.url}/out", "megatron")
    assert faults == {"PUT": [], "POST": []}
    assert (bucket.contents("out"), bucket.unfinished_uploads()) == (locally(small, "megatron"), [])


def test_another_store_gets_a_file_again_that_broke_or_arrived_damaged(small, memory, monkeypatch):
    mishaps = [None, "damage", "break"]

    def write(file, content, write=MemoryFile.write):
        mishap = mishaps.pop(0) if mishaps and ".tokbale-exporting-" in file.path else None
        if mishap == "break":
            raise ConnectionResetError
        return write(file, content[::-1] if mishap else content)

    monkeypatch.setattr(MemoryFile, "write", write)
    assert files_in(small.export(memory, "megatron")) == locally(small, "megatron")
    assert mishaps == []


def test_a_damaged_bale_leaves_the_old_export_as_it_was(small, bucket, memory):
    shard = next(Path(shutil.copytree(small.path, "damaged")).glob("*.bin"))
    shard.write_bytes(shard.read_bytes()[::-1])
    for url in (f"{bucket.url}/out", memory):
        small.export(url, "bin")
        with pytest.raises(BaleError, match=shard.name):
            tokbale.open("damaged").export(url, "megatron", overwrite=True)
    assert bucket.contents("out") == files_in(memory) == locally(small, "bin")
    assert bucket.unfinished_uploads() == []


def test_a_killed_export_shows_no_train_file_and_is_finished_by_the_next(bale, bucket):
    url, expected = f"{bucket.url}/out", locally(bale, "bin")
    cut_off_after(bucket, 1, is_completion)
    with pytest.raises(FileError):
        bale.export(url, "bin")
    assert bucket.keys() == ["out/.tokbale-exporting", "out/val.bin"]
    assert bucket.unfinished_uploads() == ["out/meta.json", "out/train.bin"]
    theirs = {"Bucket": "tokbale", "Key": f"{bucket.root}out/ckpt.pt"}
    bucket.server.client.create_multipart_upload(**theirs)
    bucket.proxy.fault = None
    bale.export(url, "bin")
    assert (bucket.contents("out"), bucket.unfinished_uploads()) == (expected, ["out/ckpt.pt"])


def test_an_overwrite_that_is_killed_while_uploading_keeps_the_old_export(small, bucket):
    url = small.export(f"{bucket.url}/out", "bin")
    cut_off_after(bucket, 1, lambda request: "partNumber" in request.path)
    with pytest.raises(FileError):
        small.export(url, "megatron", overwrite=True)
    bucket.proxy.fault = None
    assert locally(small, "bin").items() < bucket.contents("out").items()
    with pytest.raises(FolderError, match="it holds an export"):
        small.export(url, "megatron")
    small.export(url, "megatron", overwrite=True)
    assert (bucket.contents("out"), bucket.unfinished_uploads()) == (locally(small, "megatron"), [])


def test_a_store_that_hangs_after_a_failure_does_not_hold_the_error_back(
    small, bucket, monkeypatch
):
    monkeypatch.setattr(remote_target, "CLEARING_SECONDS", 0.05)
    has_failed, has_returned, held_back = threading.Event(), threading.Event(), []

    def fault(request):
        if has_failed.is_set() and not has_returned.wait(5):
            held_back.append(request)
        if "partNumber" in request.path:
            has_failed.set()
        return 403 if has_failed.is_set() else None

    bucket.proxy.fault = fault
    with pytest.raises(FileError, match="upload_part"):
        small.export(f"{bucket.url}/out", "bin")
    has_returned.set()
    assert held_back == []


def test_llmc_finds_no_first_shard_until_all_are_there(small, bucket, monkeypatch):
    monkeypatch.setattr(flat, "LLMC_SHARD_TOKENS", small["train"].tokens // 2 + 1)
    cut_off_after(bucket, 1, is_completion)
    with pytest.raises(FileError):
        small.export(f"{bucket.url}/out", "llmc")
    expected = locally(small, "llmc")
    assert bucket.get("out/small_train_000001.bin") == expected["small_train_000001.bin"]
    assert bucket.get("out/small_train_000000.bin").startswith(b"This export is unfinished")
    bucket.proxy.fault = None
    small.export(f"{bucket.url}/out", "llmc")
    assert bucket.contents("out") == expected


@pytest.mark.parametrize("moment", ["partNumber=", "uploadId="])
def test_of_two_writers_the_later_wins_and_the_other_is_told(small, bucket, moment):
    url = f"{bucket.url}/out"

    def let_another_in(request):
        if moment in request.path and (moment != "uploadId=" or is_completion(request)):
            bucket.proxy.fault = None
            small.export(url, "bin")

    bucket.proxy.fault = let_another_in
    with pytest.raises(FolderError, match="another export has taken it over"):
        small.export(url, "megatron")
    assert (bucket.contents("out"), bucket.unfinished_uploads()) == (locally(small, "bin"), [])


def test_the_claim_is_taken_by_a_conditional_put(small, bucket):
    def get_in_first(request):
        if request.method == "PUT":
            bucket.proxy.fault = None
            bucket.put("out/.tokbale-exporting", b"theirs")

    bucket.proxy.fault = get_in_first
    with pytest.raises(FolderError, match="another export"):
        small.export(f"{bucket.url}/out", "bin")
    assert bucket.contents("out") == {".tokbale-exporting": b"theirs"}


def test_places_that_take_no_export_are_refused(small, memory):
    with pytest.raises(ArgumentError, match=r"^http://127\.0\.0\.1:9/x: a web server"):
        small.export("http://me:secret@127.0.0.1:9/x", "bin")
    with pytest.raises(ArgumentError, match="cannot go to the Hub"):
        target.place_of("hf://datasets/owner/name")
    writer_at(memory).put("file", b"mine")
    with pytest.raises(FolderError, match="it is a file"):
        small.export(f"{memory}/file", "bin")


def test_a_bale_at_a_url_holds_no_export_and_is_not_verified_again(small, memory, monkeypatch):
    for name, content in files_in(small.path).items():
        writer_at(memory).put(name, content)
    remote = StoredBale.open(folder_at(memory))
    with pytest.raises(ArgumentError, match="it lies in the bale"):
        target.Target(f"{memory}/out", True, [remote]).staged()
    monkeypatch.delattr(verification, "verify")
    exporting._make(target.Target("out", False, [remote]), "bin", lambda folder: None)


def test_the_command_line_exports_and_verifies(bale, memory, capsys):
    export = ["export", bale.path, "-o", memory, "--overwrite"]
    with pytest.warns(TokbaleWarning, match="nanotron cannot load a tokenizer from memory://"):
        bale.export(memory, "nanotron")
    _, said = command_line(capsys, *export, "--format=nanotron")
    assert f"exported {memory}:" in said
    assert f"dataset_folder: {memory}/train\n" in said
    command_line(capsys, *export, "--format=npy", "--seq-len=32")
    assert "rows in train, validation" in command_line(capsys, "verify", memory)[1]
    writer_at(memory).put("train.npy", files_in(memory)["train.npy"] + b"\0")
    status, said = command_line(capsys, "verify", memory)
    assert status != 0
    assert f"{memory}/train.npy: the SHA-256 differs" in said
    with pytest.raises(ArgumentError, match="Download the export first"):
        tokbale.load_arrays(memory)


def test_a_local_export_imports_no_fsspec(small):
    export = f"tokbale.open({str(small.path)!r}).export('out', 'megatron')"
    run(
        [sys.executable, "-c", f"import sys, tokbale; {export}; assert 'fsspec' not in sys.modules"]
    )
