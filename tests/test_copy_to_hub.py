"""`copy` to the Hub, through the Hub's own client."""

import json
import shutil
from pathlib import Path

import pytest
import tokbale
from huggingface_hub import constants
from support import cli, pack, real_texts, rewrite_manifest
from tokbale import ArgumentError, BaleError, FileError, FolderError, Texts
from tokbale.net import retrying
from tokbale.packing import to_hub

REPO = "owner/name"
URL = f"hf://datasets/{REPO}"


@pytest.fixture(autouse=True)
def use_the_stand_in(hub, monkeypatch, tmp_path):
    hub.stand_in_for_this_process(monkeypatch)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
    monkeypatch.setenv("HF_TOKEN", hub.uploads.writer)
    monkeypatch.setattr(retrying, "WAITS", (0, 0))
    monkeypatch.setattr(to_hub, "FILES_IN_A_COMMIT", 4)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    return pack(Texts(real_texts(40), name="first"), folder, split={"a": 0.3, "b": 0.3})


@pytest.fixture(scope="module")
def second(tmp_path_factory, first):
    """Its tokenizer's file has other bytes."""
    folder = tmp_path_factory.mktemp("second")
    tokenizer = folder / "tokenizer.json"
    tokenizer.write_bytes((first.path / "tokenizer.json").read_bytes() + b"\n")
    return pack(Texts(["other", "texts"], name="second"), folder / "bale", tokenizer=tokenizer)


def files_of(bale, folder=""):
    return {folder + path.name: path.read_bytes() for path in bale.path.iterdir()}


def on_hub(hub, branch=REPO):
    files = hub.commits[hub.branches[branch]]
    return {name: data for name, data in files.items() if name != ".gitattributes"}


def without_card(files):
    return {name: data for name, data in files.items() if Path(name).name != "README.md"}


def assert_never_partial(hub, *bales):
    wholes = [files_of(bale).items() for bale in bales]
    for files in hub.uploads.history:
        assert "manifest.json" not in files or any(whole <= files.items() for whole in wholes)


def test_the_command_makes_a_private_data_set_in_commits_that_the_hub_takes(hub):
    source = Path("texts.jsonl")
    source.write_text("".join(json.dumps({"text": text}) + "\n" for text in real_texts(200)))
    bale = pack(source.absolute(), unit_bytes=2000)
    assert len(files_of(bale)) > 100
    said = cli("copy", bale.path, URL, env=hub.environment).stderr
    assert hub.uploads.private == {REPO}
    assert "which is private" in said
    assert f"copied to {URL}@{hub.branches[REPO]}:" in said
    assert without_card(on_hub(hub)) == files_of(bale)
    assert_never_partial(hub, bale)
    card = on_hub(hub)["README.md"].decode()
    assert f"| `train` | 200 | {bale['train'].tokens:,} |" in card
    assert f'tokbale.open("{URL}")' in card
    assert "texts.jsonl" not in card
    assert "fixtures" not in card
    assert hub.uploads.writer not in card + said


def test_the_copy_is_pinned_and_a_second_run_sends_nothing(hub, first, second, capsys):
    copied = tokbale.copy(first, f"{URL}@dev/a/b/")
    assert copied.path == f"{URL}@{hub.branches[f'{REPO}@dev']}/a/b"
    assert (on_hub(hub), copied.fingerprint) == ({}, first.fingerprint)
    assert without_card(on_hub(hub, f"{REPO}@dev")) == files_of(first, "a/b/")
    commits = len(hub.uploads.history)
    assert tokbale.copy(first, f"{URL}@dev/a/b").path == copied.path
    assert capsys.readouterr().err.endswith("is up to date\n")
    assert len(hub.uploads.history) == commits
    tokbale.copy(second, f"{URL}@dev/a/b", overwrite=True)
    copied.verify()


def test_overwrite_removes_only_the_old_bale(hub, first, second):
    theirs = {"notes.txt": b"mine", "train-000009-0123abcd.bin": b"mine", "sub/a.bin": b"mine"}
    hub.commit(REPO, theirs)
    tokbale.copy(first, URL)
    with pytest.raises(FolderError, match=r"a bale of something else.*--overwrite"):
        tokbale.copy(second, URL)
    tokbale.copy(second, URL, overwrite=True)
    assert without_card(on_hub(hub)) == {**theirs, **files_of(second)}
    assert second.fingerprint.encode() in on_hub(hub)["README.md"]
    assert_never_partial(hub, first, second)
    assert hub.uploads.private == set()


@pytest.mark.parametrize("commits", range(4))
def test_a_stopped_copy_is_finished_by_the_next(hub, first, second, commits):
    tokbale.copy(first, URL)
    hub.uploads.mishaps = [None] * commits + [400]
    with pytest.raises(FileError, match=r"status 400.*again to finish it"):
        tokbale.copy(second, URL, overwrite=True)
    tokbale.copy(second, URL, overwrite=True)
    assert without_card(on_hub(hub)) == files_of(second)
    assert len(hub.uploads.sent) == len(set(hub.uploads.sent))
    assert_never_partial(hub, first, second)


def test_another_bale_clears_an_unfinished_copy_only_with_overwrite(hub, first, second):
    hub.uploads.mishaps = [None, None, 400]
    with pytest.raises(FileError):
        tokbale.copy(first, URL)
    with pytest.raises(FolderError, match="unfinished copy of another bale"):
        tokbale.copy(second, URL)
    tokbale.copy(second, URL, overwrite=True)
    assert without_card(on_hub(hub)) == files_of(second)


def test_failures_lost_answers_and_commits_elsewhere_are_got_over(hub, first):
    def commit_elsewhere():
        hub.commit(REPO, {**on_hub(hub), "other/a.txt": b"theirs"})

    hub.uploads.mishaps = [503, "unanswered", None, commit_elsewhere]
    tokbale.copy(first, URL)
    assert without_card(on_hub(hub)) == {**files_of(first), "other/a.txt": b"theirs"}


def test_the_loser_of_two_writers_is_told(hub, first, second):
    hub.uploads.mishaps = [lambda: hub.commit(REPO, files_of(second))]
    with pytest.raises(FolderError, match="another job has written to it"):
        tokbale.copy(first, URL)
    assert on_hub(hub) == files_of(second)


@pytest.mark.parametrize("name", ["manifest.json", "tokenizer.json", ".tokbale-upload"])
def test_a_file_of_somebody_elses_is_never_replaced(hub, first, name):
    hub.commit(REPO, {name: b"{}"})
    with pytest.raises(FolderError, match=f"{name}: .* nothing proves"):
        tokbale.copy(first, URL, overwrite=True)
    assert on_hub(hub) == {name: b"{}"}


def test_an_edited_card_stays(hub, first, second, capsys):
    tokbale.copy(first, URL)
    edited = on_hub(hub)["README.md"].replace(b"A tokenized corpus", b"Mine")
    hub.commit(REPO, {**on_hub(hub), "README.md": edited})
    tokbale.copy(second, URL, overwrite=True)
    assert on_hub(hub) == {**files_of(second), "README.md": edited}
    assert "README.md is not tokbale's" in capsys.readouterr().err


def test_the_card_gives_licences_and_keeps_text_as_text(hub, second):
    shutil.copytree(second.path, "bale")
    origin = {"dataset": "a/b", "revision": "c", "license": "mit`\n# <img src=x>"}
    rewrite_manifest("bale", lambda manifest: manifest["sources"][0].update(origin))
    tokbale.copy("bale", URL)
    line = "\n- 1 file of `a/b` at `c`, under the licence `` mit`\\n# <img src=x> ``\n"
    assert line in on_hub(hub)["README.md"].decode()


def test_damage_is_not_sent_and_is_found_on_the_hub(hub, second):
    name = next(second.path.glob("*.bin")).name
    damaged = (second.path / name).read_bytes()[::-1]
    Path(shutil.copytree(second.path, "bale"), name).write_bytes(damaged)
    with pytest.raises(BaleError, match=name):
        tokbale.copy("bale", URL)
    assert hub.uploads.sent == []
    assert {name, "manifest.json"}.isdisjoint(on_hub(hub))
    hub.commit(REPO, {**files_of(second), name: damaged})
    with pytest.raises(FolderError, match=f"{name} is not as its manifest says"):
        tokbale.copy(second, URL)
    tokbale.copy(second, URL, overwrite=True)
    assert on_hub(hub) == files_of(second)


def test_a_bale_at_a_url_is_not_downloaded_twice(hub, first):
    hub.plain = {f"/bale/{name}": data for name, data in files_of(first).items()}
    tokbale.copy(f"{hub.url}/bale", URL)
    assert without_card(on_hub(hub)) == files_of(first)
    hub.plain = {"/bale/manifest.json": hub.plain["/bale/manifest.json"]}
    assert tokbale.copy(f"{hub.url}/bale", URL).fingerprint == first.fingerprint


def test_a_file_that_the_hub_ignores_keeps_the_manifest_back(hub, second):
    hub.commit(REPO, {".gitignore": "*.bin"})
    with pytest.raises(FileError, match=r"\.bin: the Hub did not store it.*\.gitignore"):
        tokbale.copy(second, URL)
    assert "manifest.json" not in on_hub(hub)


@pytest.mark.parametrize("exists", [False, True])
def test_a_login_that_may_not_write_is_explained(hub, second, monkeypatch, exists):
    if exists:
        hub.commit(REPO, {"a.txt": "a"})
    monkeypatch.setenv("HF_TOKEN", hub.uploads.reader)
    with pytest.raises(FileError, match=f"may not write to {REPO}.*write access"):
        tokbale.copy(second, URL)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(FileError, match="hf auth login"):
        tokbale.copy(second, URL)


def test_what_the_hub_cannot_take_is_refused_before_anything_is_made(hub, second, monkeypatch):
    for url in ("hf://owner/name", f"{URL}@{'a' * 40}", f"{URL}/a/../b", f"{URL}/*"):
        with pytest.raises(ArgumentError, match=r"^hf://"):
            tokbale.copy(second, url)
    monkeypatch.setattr(to_hub, "MOST_FILES_IN_A_FOLDER", 5)
    with pytest.raises(FolderError, match="takes 5 in a folder"):
        tokbale.copy(second, URL)
    assert hub.branches == {}
