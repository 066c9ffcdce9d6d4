"""An append gives what one pack of the old sources and then the new would, and spoils nothing."""

import gzip
import json
import os
import pickle
import random
import shutil
import subprocess
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
import released
import tokbale
import torch
from chats import SMOL2, assistant, chat, folder_of, user
from pyarrow import parquet
from support import (
    TOKENIZER,
    cli,
    command,
    contents,
    jsonl,
    pack,
    rewrite_manifest,
    run,
    status_if_killed_after,
    texts_of,
    with_a_bit_flipped,
    write,
    write_jsonl,
)
from test_safety import numbered, receipts, wait_for
from tokbale import ArgumentError, BaleError, DataError, FolderError, Texts, TokbaleWarning
from tokbale.torch import Loader
from tokenizers import Tokenizer

HOLDOUT = {"holdout": {"a,b": "held.jsonl"}, "max_docs": {"a": 5, "b": 400}}


def append(sources, out="bale", **options):
    return tokbale.pack(sources, out, append=True, **{"quiet": True, **options})


def scored(count, start):
    return [{"text": text, "n": n} for n, text in enumerate(numbered(count, start), start)]


def described(bale):
    """All that does not depend on where its shards are cut."""
    info = bale.info()
    documents = {
        split: [*map(each.origin, range(len(each))), each.to_arrow().to_pydict()]
        for split, each in bale.items()
    }
    return {key: info[key] for key in info if key != "earlier"}, documents


def identities(folder):
    """They change with any write to a file, or any replacing of it."""
    files = [path for path in Path(folder).iterdir() if path.name != "manifest.json"]
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


@pytest.fixture(autouse=True)
def sources(in_own_folder):
    write_jsonl("held.jsonl", scored(60, 290))
    write_jsonl("data/m.jsonl", scored(300, 0))


@pytest.mark.filterwarnings("ignore:the sources ran out")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dedup": True, "split": {"test": 0.2}, "keep": "n", "where": "n!=400"},
        HOLDOUT,
        {**HOLDOUT, "dedup": True, "max_tokens": 200_000},
    ],
    ids=["plain", "dedup", "holdout", "limits"],
)
def test_it_gives_one_packs_documents_though_the_old_sources_are_gone(options):
    later = [write_jsonl("b.jsonl", scored(200, 250)), write_jsonl("c.jsonl", scored(900, 400))]
    whole = pack(["data", *later], unit_bytes=20_000, **options)
    pack("data", "bale", unit_bytes=20_000, **options)
    before = identities("bale")
    shutil.rmtree("data")
    os.remove("held.jsonl")
    append(later[0])
    grown = append(later[1])
    grown.verify()
    assert described(grown) == described(whole)
    assert before.items() <= identities("bale").items()


def test_the_command_passes_over_what_the_bale_holds_and_then_is_up_to_date():
    pack("data", "bale", dedup=True)
    write_jsonl("data/a.jsonl", numbered(50, 290))
    flags = ["pack", "data", "-o", "bale"]
    refused = cli(*flags, f"--tokenizer={TOKENIZER}", "--dedup", status=2).stderr
    assert "To add what is new to it, say --append" in refused
    said = cli(*flags, "--append").stderr
    assert "passing over 1 source" in said
    assert "appended 40 documents to bale" in said
    before = contents("bale")
    assert cli(*flags, "--append", "--dedup").stderr == "bale is up to date\n"
    assert contents("bale") == before
    assert tokbale.open("bale")["train"].origin(300) == ("data/a.jsonl", 11)


@pytest.mark.parametrize("unit_bytes", [None, 3000])
@pytest.mark.parametrize("options", [{}, {"holdout": {"a": "held.jsonl"}, "max_docs": {"a": 5}}])
def test_sources_are_known_by_content_on_another_machine(monkeypatch, unit_bytes, options):
    write("data/z.jsonl.gz", gzip.compress(jsonl(numbered(40, 400)).encode()))
    parquet.write_table(pa.table({"text": numbered(90, 500)}), "data/p.parquet", row_group_size=20)
    fingerprint = pack("data", "bale", unit_bytes=unit_bytes, **options).fingerprint
    monkeypatch.setenv("TOKBALE_CACHE", "elsewhere")
    assert append("data", **options).fingerprint == fingerprint
    shutil.copytree("data", "moved")
    os.rename("moved/m.jsonl", "moved/renamed.jsonl")
    assert append("moved").fingerprint == fingerprint

    # The name and the size of an old source, but not its folder or its content.
    write("moved/m.jsonl", Path("data/m.jsonl").read_bytes().replace(b'"299 ', b'"X99 '))
    assert len(append("moved").info()["sources"]) == 4 + bool(options)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda old: old + b'{"text": "more"}\n', "has changed: it had"),
        (lambda old: old.replace(b'"299 ', b'"X99 '), "has changed. Put new"),
    ],
)
def test_a_changed_source_is_refused(change, words):
    before = contents(pack("data", "bale", unit_bytes=9000).path)
    write("data/m.jsonl", change(Path("data/m.jsonl").read_bytes()))
    write_jsonl("data/new.jsonl", ["new"])
    with pytest.raises(FolderError, match=f"its source data/m.jsonl {words}"):
        append("data")
    assert contents("bale") == before


@pytest.mark.parametrize("spelling", ["./data", "data/../data", "{}/data"])
def test_a_source_is_known_under_another_spelling_of_its_path(spelling):
    pack("data", "bale")
    write_jsonl("data/m.jsonl", scored(301, 0))
    with pytest.raises(FolderError, match=r"m\.jsonl has changed"):
        append(spelling.format(os.getcwd()))


def test_a_compressed_copy_of_a_divided_file_is_warned_of():
    pack("data", "bale", unit_bytes=9000)
    with pytest.warns(TokbaleWarning, match="as many bytes and lines as the bale's source data/m"):
        append(write("m.jsonl.gz", gzip.compress(Path("data/m.jsonl").read_bytes())))


def test_the_rest_of_a_limited_holdout_can_be_added():
    options = {"holdout": {"a": "held.jsonl"}, "max_docs": {"a": 5}}
    pack("data", "bale", **options)
    whole = pack(["data", "held.jsonl"], **options)
    assert len(whole["train"]) > 300
    for _ in range(2):
        assert append("held.jsonl").fingerprint == whole.fingerprint


def test_any_of_its_holdouts_may_be_named_again():
    holdouts = {"a": "held.jsonl", "b": write_jsonl("other.jsonl", ["other"])}
    pack("data", "bale", holdout=holdouts)
    assert texts_of(append(Texts(["new"]), holdout={"b": "other.jsonl"})["train"])[-1] == "new"
    with pytest.raises(FolderError, match=r"held\.jsonl is a new holdout"):
        append(Texts(["newer"]), holdout={"b": "held.jsonl"})


def test_bad_records_may_be_skipped_from_an_append_on():
    pack("data", "bale")
    new = write("new.jsonl", '{"text": "sound"}\n{"text": \n')
    with pytest.raises(DataError, match=r"new\.jsonl, line 2"):
        append(new)
    with pytest.warns(TokbaleWarning, match="skipped 1 bad record"):
        grown, whole = append(new, on_error="skip"), pack(["data", new], on_error="skip")
    assert described(grown) == described(whole)


def test_a_cache_key_vouches_only_for_what_was_packed_under_it():
    pack(Texts(["one"]), "bale", cache_key="k")
    append([Texts(["never read"]), Texts(["two"])], cache_key="k")
    append(Texts(["three"]), cache_key="other")
    streams = [Texts([text]) for text in ("one", "two", "four")]
    with pytest.raises(FolderError, match="its cache_key does not vouch"):
        pack(streams, "bale", cache_key="k")
    assert texts_of(append(streams, cache_key="k")["train"]) == ["one", "two", "three", "four"]


def test_an_unfinished_replacement_is_not_given_up():
    pack("data", "bale")
    bad = write("bad.jsonl", jsonl(numbered(900)) + "{\n")
    with pytest.raises(DataError):
        pack(bad, "bale", overwrite=True, unit_bytes=9000, threads=1)
    before = receipts("bale")
    with pytest.raises(FolderError, match="unfinished pack that is to replace its bale"):
        append(Texts(["new"]))
    assert receipts("bale") == before != []


def test_a_conflicting_setting_is_refused_and_an_equal_one_is_not():
    options = {"dedup": True, "field": "text,body", "holdout": {"a": "held.jsonl"}}
    before = contents(pack("data", "bale", **options).path)
    new = write_jsonl("new.jsonl", [{"body": "new"}])
    other = Tokenizer.from_file(str(TOKENIZER))
    other.add_tokens(["novel"])
    for conflict, words in [
        ({"dedup": False}, "dedup was True and is now False"),
        ({"field": "text"}, r"field was \['text', 'body'\] and is now \['text'\]"),
        ({"split": {"test": 0.1}}, "split test was not set"),
        ({"keep": "id"}, r"keep was \[\]"),
        ({"eos": None}, r"eos was '\[EOS\]' and is now None"),
        ({"transform": str.upper}, "transform was False"),
        ({"tokenizer": other}, "one vocabulary has 319 tokens and the other 320"),
        ({"holdout": {"b": "held.jsonl"}}, "A new holdout"),
        ({"holdout": {"a": write_jsonl("more.jsonl", ["x"])}}, "more.jsonl is a new holdout"),
    ]:
        with pytest.raises(FolderError, match=words):
            append(new, **conflict)
    with pytest.raises(ArgumentError, match="one of --append and --overwrite"):
        append(new, overwrite=True)
    assert contents("bale") == before
    grown = append(new, tokenizer=Tokenizer.from_file(str(TOKENIZER)), eos="[EOS]", **options)
    assert texts_of(grown["train"])[-1] == "new"
    assert contents("bale")["tokenizer.json"] == before["tokenizer.json"]


def test_a_transform_must_come_again_and_a_full_bale_takes_nothing():
    with pytest.warns(TokbaleWarning, match="ran out"):
        pack("data", "bale", transform=str.upper, max_docs=301)
    new = write_jsonl("new.jsonl", ["one", "two"])
    with pytest.raises(FolderError, match="Give its transform again"):
        append(new)
    assert texts_of(append(new, transform=str.upper)["train"][300:]) == ["ONE"]
    with pytest.raises(FolderError, match="reached its --max-docs"):
        append(write_jsonl("last.jsonl", ["three"]), transform=str.upper)


def test_streams_and_data_sets_are_added_once():
    pack(Texts(["one"]), "bale")
    for _ in range(2):
        append(Texts(["two"]))
        append(datasets.Dataset.from_dict({"text": ["three"]}))
        append(datasets.Dataset.from_dict({"text": ["four"]}))
    assert texts_of(tokbale.open("bale")["train"]) == ["one", "two", "three", "four"]
    with pytest.warns(TokbaleWarning, match="held the content of <texts> already"):
        append([Texts(["two"]), Texts(["five"], name="new")])
    fingerprint = append(Texts(["six"]), cache_key="k").fingerprint
    assert append(Texts(["never read"]), cache_key="k").fingerprint == fingerprint


def test_sources_that_add_nothing_are_recorded_but_make_no_version():
    fingerprint = pack("data", "bale", dedup=True).fingerprint
    info = append(write_jsonl("again.jsonl", numbered(9))).info()
    assert (info["fingerprint"], info["dropped"]) == (fingerprint, {"duplicate": 9})
    assert "earlier" not in info
    with pytest.warns(TokbaleWarning, match="blank.jsonl: no documents to pack"):
        append(write_jsonl("blank.jsonl", [" "]))


def test_without_a_bale_it_packs_the_first():
    with pytest.raises(ArgumentError, match="no bale to append to"):
        append("data")
    assert contents(append("data", tokenizer=TOKENIZER).path) == contents(pack("data").path)


def test_columns_widen_or_clash_across_an_append():
    old = pack("data", "bale", keep="n")
    with pytest.raises(DataError, match=r'b.jsonl, line 2: .*the text "x", but .* type int64'):
        append(write_jsonl("b.jsonl", ["none", {"text": "b", "n": "x"}]))
    grown = append(write_jsonl("b.jsonl", [{"text": "b", "n": 0.5}]))
    assert grown["train"].column("n")[-2:].tolist() == [299.0, 0.5]
    assert tokbale.open("bale", fingerprint=old.fingerprint)["train"].column("n").dtype == "int64"


@pytest.mark.parametrize("own_template", [False, True])
def test_conversations_keep_their_template(own_template):
    options = {"chat": True, "dedup": True, "tokenizer": folder_of(SMOL2)}
    template = "{% for m in messages %}<|im_start|>{{ m.role }} {{ x }}\n{{ m.content }}<|im_end|>"
    template += "{% endfor %}{{ '<|im_start|>assistant ' ~ x ~ '\n' if add_generation_prompt }}"
    if own_template:
        options |= {"chat_template": write("t.jinja", template), "template_var": {"x": 1}}
    chats = [chat(user(text), assistant("Yes.")) for text in numbered(30)]
    files = [write_jsonl("a.jsonl", chats[:20]), write_jsonl("b.jsonl", chats[10:])]
    pack(files[0], "bale", **options)
    with pytest.raises(FolderError, match=r"other.jinja is not the chat template"):
        append(files[1], chat_template=write("other.jinja", f" {template}"))
    assert described(append(files[1])) == described(pack(files, **options))


def test_a_run_carries_on_and_its_checkpoint_loads_by_fingerprint():
    old = pack("data", "bale", keep="n", split={"test": 0.1})
    info, saved = old.info(), pickle.dumps(old)

    def loader(bale, **options):
        return Loader(bale["train"].where("n>5").rows(64, "best-fit"), 8, **options)

    expected, running = (
        list(loader(old)),
        loader(old, num_workers=1, multiprocessing_context="spawn"),
    )
    state = running.state_dict()
    middle = append(write_jsonl("b.jsonl", scored(50, 300))).fingerprint
    grown = append(write_jsonl("c.jsonl", scored(50, 350)))
    for found, batch in zip(running, expected, strict=True):
        assert torch.equal(found["input_ids"], batch["input_ids"])

    with pytest.raises(ArgumentError, match="open it with that fingerprint="):
        loader(grown).load_state_dict(state)
    earlier = tokbale.open("bale", fingerprint=state["data"]["fingerprint"], verify=True)
    loader(earlier).load_state_dict(state)
    assert earlier.info() == pickle.loads(saved).info() == info
    assert [each["fingerprint"] for each in grown.info()["earlier"]] == [old.fingerprint, middle]
    assert f"  {old.fingerprint}\n    300 documents" in cli("info", "bale").stdout
    assert contents(earlier.export("one", "megatron")) == contents(old.export("two", "megatron"))
    with pytest.raises(
        BaleError, match="neither it nor an earlier version has the fingerprint 123"
    ):
        tokbale.open("bale", fingerprint="123")
    rewrite_manifest("bale", lambda it: it["earlier"][0]["splits"]["train"].update(shards=2))
    with pytest.raises(BaleError, match="in the version"):
        tokbale.open("bale", fingerprint=old.fingerprint)


@pytest.mark.parametrize("format_version", [1, 2])
def test_a_kill_at_any_step_leaves_the_old_bale_or_the_new(format_version):
    released.copy_inputs()
    if format_version == 2:
        pack("tiny.jsonl", "start", dedup=True)
    start = "start" if format_version == 2 else "bale-v1"
    new = write_jsonl("new.jsonl", numbered(2))
    whole = append(new, shutil.copytree(start, "whole"))
    fingerprints = {tokbale.open(start).fingerprint, whole.fingerprint}
    code = "tokbale.pack('new.jsonl', 'bale', append=True, quiet=True)"
    for steps in range(0, 99, 1 if format_version == 2 else 3):
        shutil.rmtree("bale", ignore_errors=True)
        shutil.copytree(start, "bale")
        status = status_if_killed_after(steps, code)
        assert tokbale.open("bale", verify=True).fingerprint in fingerprints
        assert contents(append(new).path) == contents("whole")
        if status == 0:
            break
    assert (status, steps > 5) == (0, True)


def test_it_resumes_after_a_real_kill():
    old = pack("data", "bale", dedup=True, unit_bytes=20_000)
    new = write_jsonl("new.jsonl", numbered(6000, 100))
    append(new, shutil.copytree("bale", "whole"))
    arguments = command("pack", new, "-o", "bale", "--append", "--threads=1")
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: "000001-000000.receipt" in receipts("bale"), process)
        process.kill()
    assert tokbale.open("bale", verify=True).fingerprint == old.fingerprint
    shutil.copytree("bale", "other")
    assert "resuming with" in run(arguments).stderr
    assert contents("bale") == contents("whole")
    # Another append takes nothing of that work.
    assert texts_of(append(Texts(["last"]), "other")["train"][300:]) == ["last"]


def test_damaged_keys_are_never_used():
    pack("data", "bale", dedup=True)
    [keys] = Path("bale").glob("*.keys")
    keys.write_bytes(with_a_bit_flipped(keys.read_bytes(), 9, random.Random(0)))
    for use in (lambda: append(Texts(["new"])), tokbale.open("bale").verify):
        with pytest.raises(BaleError, match=keys.name):
            use()


@pytest.mark.filterwarnings("ignore:skipped 1 bad record")
@pytest.mark.parametrize("name", ["bale-v1", "selected"])
def test_a_format_1_bale_gets_its_keys_from_its_sources(name):
    released.copy_inputs()
    shutil.copytree(released.FIXTURES / "release-0.1/selected", "selected")
    options = {
        **released.PACKS[name],
        "tokenizer": "bale-v1/tokenizer.json",
        "train_tokenizer": None,
    }
    old_sources = options.pop("sources")
    old_sources = [old_sources] if name == "bale-v1" else old_sources
    known = json.loads(Path("tiny.jsonl").read_text("utf-8").splitlines()[0])
    new = write_jsonl("new.jsonl", [known, "held out line 1 é 😀", "really new"])
    whole = pack([*old_sources, new], **options)
    old, before = tokbale.open(name), identities(name)

    needed = "tiny.jsonl" if name == "bale-v1" else "held.txt"
    os.rename(needed, f"moved-{needed}")
    with pytest.raises(FolderError, match=f"lacks the keys.*{needed}: no such file"):
        append(new, name)
    moved = f"moved-{needed}" if name == "bale-v1" else "--holdout=validation,test=moved-held.txt"
    said = cli("pack", moved, new, "-o", name, "--append").stderr
    assert "has format 1" in said
    grown = tokbale.open(name, verify=True)
    assert (grown.fingerprint, grown.info()["format_version"]) == (whole.fingerprint, 2)
    assert grown.info()["dropped"] == whole.info()["dropped"]
    assert grown["train"].origin(-1) in [("new.jsonl", line) for line in (2, 3)]
    assert before.items() <= identities(name).items()
    assert pickle.loads(pickle.dumps(old))["train"].tokens == old["train"].tokens

    os.remove(f"moved-{needed}")
    repeat = known if name == "bale-v1" else "held out line 1 é 😀"
    assert append(Texts([repeat]), name).fingerprint == grown.fingerprint
    # Its files are known for tokbale's own even without the manifest.
    os.remove(f"{name}/manifest.json")
    pack(new, name, overwrite=True).verify()


def test_a_damaged_format_1_shard_gets_no_new_hash():
    released.copy_inputs()
    shard = next(Path("bale-v1").glob("train*.origins"))
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(BaleError, match=shard.name):
        append(write_jsonl("new.jsonl", ["new"]), "bale-v1")
    assert tokbale.open("bale-v1").info()["format_version"] == 1


def test_a_format_1_bale_whose_condition_meant_something_else_is_refused():
    released.copy_inputs()
    rewrite_manifest("bale-v1", lambda it: it["settings"].update(where=["a=1 and b=2"]))
    with pytest.raises(FolderError, match="as a single comparison"):
        append(Texts(["new"]), "bale-v1")
