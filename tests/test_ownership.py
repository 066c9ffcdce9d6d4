"""tokbale deletes and overwrites only what it wrote, and only inside the folder it was given."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tokbale
from released import FIXTURES
from support import cli, contents, pack, write
from tokbale import FolderError, Texts
from tokbale.export import flat, output, run
from tokbale.storage import sealed
from tokbale.storage.staging import Commit, Move

pytestmark = pytest.mark.filterwarnings("ignore:nanotron reads every", "ignore:llm.c puts its")

RECORD = ".tokbale-export"
FORMATS = ["npy", "bin", "megatron", "llmc", "datatrove", "nanotron"]


def everything():
    """Each file, folder and link under the working folder."""
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
        for path in Path().rglob("*")
    }


def assert_refused_and_untouched(action, message):
    before = everything()
    with pytest.raises(FolderError, match=message):
        action()
    assert everything() == before


def export(bale, format="megatron", **options):
    rows = {"seq_len": 16} if format == "npy" else {}
    return bale.export("out", format, overwrite=True, **rows, **options)


def repack():
    return pack(Texts(["new"]), "out", overwrite=True)


@pytest.fixture
def other():
    return pack(Texts([f"other {number}" for number in range(40)]), split={"validation": 0.3})


SCRIPTS_META = {
    "vocab_size": 9,
    "train_tokens": 2,
    "val_tokens": 0,
    "sequence_length": 2,
    "total_documents": 1,
}


@pytest.mark.parametrize(
    "files",
    [
        {"model_step_001000.bin": "weights"},
        {"corpus.bin": "ids", "corpus.idx": "MMIDIDX\0\0"},
        {"train.ds": "ids!", "train.ds.index": "ends", "train.ds.metadata": "gpt2|2\n2\n2 T"},
        {"train.ds": "ids!", "train.ds.metadata": "absent/tokenizer.json|2\n2\n2 T"},
        {"train.bin": "ids!", "meta.json": json.dumps(SCRIPTS_META)},
        {"train.bin": "ids!", "meta.json": '{"train_tokens": 2}'},
        {"meta.json": "[1]"},
        {"manifest.json": '{"format": "tokbale-arrays", "splits": {"a": 1}}', "a.npy": ""},
        {RECORD: '{"train.bin": {"size": 4}}', "train.bin": "ids!"},
        {"train/deep/train.ds": "ids"},
    ],
    ids=lambda files: " ".join(files),
)
def test_an_export_refuses_files_that_only_look_like_its_own(bale, files):
    for name, content in files.items():
        write(f"out/{name}", content)
    assert_refused_and_untouched(lambda: export(bale), "other things than an export")


def largest_file():
    files = (path for path in Path("out").rglob("*") if path.is_file())
    return max(files, key=lambda path: path.stat().st_size)


def put_a_link_in_its_place(path):
    path.rename("moved")
    path.symlink_to(Path("moved").absolute())


INTRUSIONS = {
    "a checkpoint": lambda: write(largest_file().with_name("model_step_001000.bin"), "weights"),
    "a pair": lambda: (write("out/mine.bin", "ids"), write("out/mine.idx", "index")),
    "a folder": lambda: Path("out/cache").mkdir(),
    "a file in the place of ours": lambda: write(largest_file(), "mine"),
    "a link in the place of ours": lambda: put_a_link_in_its_place(largest_file()),
}


@pytest.mark.parametrize("intrusion", INTRUSIONS)
@pytest.mark.parametrize("format", FORMATS)
def test_an_export_that_somebody_has_added_to_is_not_replaced(bale, format, intrusion):
    export(bale, format)
    INTRUSIONS[intrusion]()
    assert_refused_and_untouched(lambda: export(bale), "other things")


def test_nor_is_an_array_that_somebody_has_saved_again(bale):
    bale.export("out", "npy", seq_len=64)
    np.save("out/train.npy", np.load("out/train.npy")[::-1])
    assert_refused_and_untouched(lambda: export(bale), r"\(train.npy\)")


def test_nor_is_a_file_of_the_same_name_and_size(bale):
    export(bale)
    np.memmap("out/train.bin", np.uint16, "r+")[:] = 7
    assert_refused_and_untouched(lambda: export(bale), r"\(train.bin\)")


def test_nor_what_arrives_while_the_export_is_written(bale, monkeypatch):
    before = contents(export(bale))
    monkeypatch.setitem(run._WRITERS, "llmc", lambda *_: write("out/notes.txt", "mine"))
    with pytest.raises(FolderError, match=r"notes\.txt"):
        export(bale, "llmc")
    assert contents("out").keys() == {*before, "notes.txt"}


@pytest.mark.parametrize("format", FORMATS)
def test_any_bale_replaces_a_copied_export_that_has_lost_a_file(bale, other, format):
    shutil.copytree(export(bale, format).rename("first"), "out")
    largest_file().unlink()
    assert contents(export(other)) == contents(other.export("fresh", "megatron"))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("format", ["megatron", "llmc", "datatrove"])
def test_an_export_with_no_record_is_ours_if_it_holds_the_bales_tokens(
    bale, format, shuffle, monkeypatch
):
    monkeypatch.setattr(output, "_STEP_BYTES", 1000)
    monkeypatch.setattr(flat, "LLMC_SHARD_TOKENS", 30_000)
    gone = tokbale.open(shutil.copytree(bale.path, "gone"))
    (export(gone, format, shuffle=shuffle) / RECORD).unlink()
    shutil.rmtree("gone")

    tokens = np.memmap(largest_file(), np.uint16, "r+")
    tokens[len(tokens) // 2] ^= 1
    assert_refused_and_untouched(lambda: export(bale, shuffle=True), "nothing proves")
    tokens[len(tokens) // 2] ^= 1
    assert (export(bale, shuffle=True) / RECORD).exists()


def test_or_if_it_says_so_itself(bale, other):
    shutil.copytree(FIXTURES / "release-0.1/arrays", "out")
    (export(bale, "datatrove") / RECORD).unlink()
    (export(other) / RECORD).unlink()
    assert_refused_and_untouched(lambda: export(bale), "nothing proves")


def test_an_export_through_a_link_replaces_the_folder_and_keeps_the_link(bale):
    bale.export("disk/real", "bin")
    Path("out").symlink_to("disk/real")
    export(bale)
    assert (os.readlink("out"), os.listdir("disk")) == ("disk/real", ["real"])
    assert "train.idx" in os.listdir("disk/real")


def link(path, target):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).symlink_to(Path(target).absolute())


SQUATTERS = {
    "work is a link": lambda work, lock: link(work, "scratch"),
    "work is a dangling link": lambda work, lock: link(work, "absent"),
    "work is a file": lambda work, lock: write(work, "mine"),
    "work holds a file": lambda work, lock: write(f"{work}/notes.txt", "mine"),
    "work holds a folder": lambda work, lock: write(f"{work}/request/notes.txt", "mine"),
    "work holds a link": lambda work, lock: link(f"{work}/stopped", "absent"),
    "the new export is a link": lambda work, lock: link(f"{work}/new", "scratch"),
    "the lock is a link": lambda work, lock: link(lock, "absent"),
    "the lock has content": lambda work, lock: write(lock, "mine"),
}


@pytest.mark.parametrize("squatter", SQUATTERS)
def test_a_work_folder_or_lock_that_is_not_ours_is_left_alone(bale, squatter):
    write("scratch/notes.txt", "mine")
    SQUATTERS[squatter]("out/.packing", "out/.lock")
    assert_refused_and_untouched(repack, "not tokbale's to clear")
    shutil.rmtree("out")
    SQUATTERS[squatter](".out.exporting", ".out.exporting.lock")
    assert_refused_and_untouched(lambda: export(bale), "not tokbale's to clear")


def test_no_journal_leads_out_of_the_folder():
    write("scratch/notes.txt", "mine")
    expected = contents(repack().path)
    write("out/.packing/request", "ours")
    moves = {"request": "../scratch/notes.txt", "../../scratch/notes.txt": "taken"}
    write("out/.packing/moves.json", json.dumps(moves))
    assert contents(repack().path) == expected

    Path("out/.packing").mkdir()
    commit = Commit(switch=Move("absent", "absent"), obsolete=("../scratch/notes.txt",))
    sealed.write(Path("out/.packing/commit"), commit)
    assert contents(repack().path) == expected
    assert (os.listdir("scratch"), Path("scratch/notes.txt").read_text()) == (["notes.txt"], "mine")


@pytest.mark.parametrize("holds", ["nothing", "a bale", "a bale with no manifest", "their files"])
@pytest.mark.parametrize("extensions", [["bin"], ["bin", "offsets", "origins", "hashes"]])
def test_a_pack_refuses_files_that_are_only_named_like_shards(holds, extensions):
    if holds.startswith("a bale"):
        pack(Texts(["old"]), "out")
    if holds == "a bale with no manifest":
        os.remove("out/manifest.json")
    if holds == "their files":
        write("out/manifest.json", '{"files": {"backup-202401-deadbeef.bin": {}}}')
        write("out/tokenizer.json", "mine")
    for extension in extensions:
        write(f"out/backup-202401-deadbeef.{extension}", "mine")
    assert_refused_and_untouched(repack, "backup-202401-deadbeef.bin")


def test_nor_are_the_shards_of_another_bale_its_own(other):
    repack()
    for path in other.path.glob("validation-*"):
        shutil.copy(path, "out")
    assert_refused_and_untouched(repack, "validation-000000")


@pytest.mark.parametrize("manifest", [None, b"", b"\0" * 100])
def test_shards_that_have_lost_their_manifest_are_known_by_their_hashes(other, manifest):
    expected = contents(pack(Texts(["new"])).path)
    for old in (other.path, FIXTURES / "bale-v1"):
        path = Path(shutil.copytree(old, "out"), "manifest.json")
        path.unlink() if manifest is None else path.write_bytes(manifest)
        assert contents(repack().path) == expected
        shutil.rmtree("out")


def test_a_commit_that_the_release_left_half_done_is_packed_again():
    shutil.copytree(FIXTURES / "bale-v1", "out")
    write("out/.packing/moves.json", "{}")
    for name in ("manifest.json", "tokenizer.json"):
        os.rename(f"out/{name}", f"out/.packing/{name}")
    min(Path("out").glob("*.bin")).rename("out/.packing/000000-000000-0.bin")
    assert contents(pack(Texts(["new"]), "out").path) == contents(pack(Texts(["new"])).path)


def test_replacing_a_bale_of_links_spares_what_they_lead_to(other):
    before = contents(other.path)
    for path in other.path.iterdir():
        link(f"out/{path.name}", path)
    repack().verify()
    assert contents(other.path) == before


def test_a_refusal_is_status_2(bale):
    write("out/model_step_001000.bin", "weights")
    done = cli("export", bale.path, "-o", "out", "--format=llmc", "--overwrite", status=2)
    assert "model_step_001000.bin" in done.stderr
