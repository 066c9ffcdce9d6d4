"""`merge` and `copy`, and the comparing of tokenizers that `merge` and `mix` rest on."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import released
import tokbale
from chats import SMOL2, folder_of
from masked_bales import masked_bale, turns
from released import FIXTURES
from support import (
    TOKENIZER,
    cli,
    contents,
    ids_of,
    pack,
    status_if_killed_after,
    write,
    write_jsonl,
)
from test_append import append, described, scored
from tokbale import ArgumentError, BaleError, Documents, FolderError, Texts, TokbaleWarning, mix
from tokenizers import Tokenizer
from transformers import AutoTokenizer

GPT2 = "openai-community/gpt2"


def merge(bales, out="merged", **options):
    return tokbale.merge(bales, out, quiet=True, **options)


@pytest.fixture
def parts():
    options = {"keep": "n", "split": {"test": 0.2}, "unit_bytes": 9000, "where": "n!=7"}
    files = [write_jsonl(f"{start}.jsonl", scored(100, start)) for start in (0, 100, 200)]
    return [pack(file, f"part{file.stem}", **options) for file in files], pack(files, **options)


def test_a_merge_is_one_pack_of_all_and_links_its_shards(parts):
    bales, whole = parts
    merged = merge([merge(bales[:2], "two"), bales[2].path])
    merged.verify()
    (info, documents), expected = described(merged), described(whole)
    assert (info.pop("made_by"), (info, documents)) == ("merge", expected)
    assert merged["test"].where("_source=200.jsonl").tokens == bales[2]["test"].tokens
    assert all(path.stat().st_nlink > 1 for path in Path("merged").glob("*.bin"))
    for bale in bales:
        shutil.rmtree(bale.path)
    merged.verify()


def test_without_links_it_copies_and_checks(parts, monkeypatch):
    linked = contents(merge(parts[0], "linked").path)

    def refuse(*_):
        raise OSError(errno.EXDEV, "another file system")

    monkeypatch.setattr(os, "link", refuse)
    assert contents(merge(parts[0]).path) == linked
    shard = next(Path("part100").glob("*.bin"))
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(BaleError, match=f"part100/{shard.name}"):
        merge(parts[0], "damaged")
    assert not Path("damaged").exists()


def test_the_command_says_that_it_does_not_deduplicate_and_keeps_what_is_there(parts):
    said = cli("merge", "part0", "part0", "-o", "merged").stderr
    assert "does not deduplicate" in said
    assert ids_of(tokbale.open("merged")["test"]) == ids_of(parts[0][0]["test"]) * 2
    assert "merged is up to date" in cli("merge", "part0", "part0", "-o", "merged").stderr
    for out in ("merged", "part0", "part100/inner", parts[1].path):
        with pytest.raises(FolderError):
            merge(["part0", "part100"], out)
    merge(["part0", "part100"], overwrite=True).verify()
    with pytest.raises(FolderError, match="`tokbale merge` made it"):
        pack(["0.jsonl", "100.jsonl"], "merged", keep="n", split={"test": 0.2})


def test_splits_holdouts_and_columns_that_only_some_have():
    first = pack(Texts([{"text": "a", "n": 1}]), keep="n", holdout={"x": Texts(["b"], name="b")})
    records = [{"text": "c", "n": 0.5, "lang": "en"}]
    second = pack(Texts(records), keep="lang,n", holdout={"y": Texts(["d"], name="d")})
    merged = merge([first, second, FIXTURES / "bale-v1"])
    merged.verify()
    assert merged.splits == ("train", "x", "y", "validation")
    assert merged["train"][:3].to_arrow().to_pydict() == {
        "n": [1, 0.5, None],
        "lang": [None, "en", None],
    }
    assert merged["y"].origin(0) == ("d", 1)
    old = tokbale.open(FIXTURES / "bale-v1")["validation"]
    assert (ids_of(merged["validation"]), merged["validation"].origin(-1)) == (
        ids_of(old),
        old.origin(-1),
    )
    assert "held out for y" in cli("info", "merged").stdout
    with pytest.raises(FolderError, match="merged from bales that were made differently"):
        append(Texts(["new"]), "merged")


def test_masks_are_kept_and_keys_serve_a_later_append():
    stored = [turns("q", f" answer {number}") for number in range(12)]
    merged = merge([masked_bale(stored[:7]), masked_bale(stored[7:])], "masked")
    assert merged.fingerprint == masked_bale(stored).fingerprint
    assert merged["train"].mask(9).tolist() == stored[9].mask

    merge([pack(Texts([text]), dedup=True, cache_key=text) for text in ("one", "two")])
    assert append(Texts(["two", "one", "new"]), "merged").info()["dropped"] == {"duplicate": 2}


def test_bales_that_do_not_go_together_are_refused():
    plain = pack(Texts([{"text": "a", "n": 1}]), keep="n")
    for other, words in [
        (pack(Texts(["a"]), bos=None), r"differ in markers: BOS \[BOS\] .* against BOS none"),
        (pack(Texts(["a"]), tokenizer=GPT2), "differ in tokenizer: one vocabulary has 319"),
        (pack(Texts([{"text": "a", "n": "x"}]), keep="n"), "the column 'n' is text in"),
        (pack(Texts([{"prompt": "a", "completion": "b"}]), completion=True), "with a loss mask"),
    ]:
        with pytest.raises(ArgumentError, match=words):
            merge([plain, other])
    with pytest.raises(ArgumentError, match="takes a list"):
        merge(plain)
    assert not Path("merged").exists()
    with pytest.warns(TokbaleWarning, match="differ in their pad token"):
        merge([plain, pack(Texts(["a"]), pad="[UNK]")])


@pytest.mark.parametrize("code", ["merge(['one', 'one'], 'out')", "copy('one', 'out')"])
def test_a_kill_leaves_a_whole_bale_or_none(code):
    pack(Texts(["a"]), "one")
    expected = contents(eval(f"tokbale.{code}").path)
    for steps in range(0, 99, 3):
        shutil.rmtree("out")
        status = status_if_killed_after(steps, f"tokbale.{code}")
        if Path("out/manifest.json").exists():
            tokbale.open("out", verify=True)
        assert contents(eval(f"tokbale.{code}").path) == expected
        if status == 0:
            break
    assert (status, steps > 3) == (0, True)


def test_a_copy_has_the_same_bytes_in_files_of_its_own():
    old = pack(Texts(scored(9, 0)), "bale", keep="n", dedup=True)
    append(Texts(scored(9, 9)))
    for number, source in enumerate(["bale", FIXTURES / "bale-v1"]):
        assert "copied to" in cli("copy", source, number).stderr
        assert contents(str(number)) == contents(source)
    assert {path.stat().st_nlink for path in Path("0").iterdir()} == {1}
    assert cli("copy", "bale", 0).stderr == "0 is up to date\n"
    assert "--overwrite" in cli("copy", "bale", 1, status=2).stderr
    assert contents(tokbale.copy("bale", "1", overwrite=True, quiet=True).path) == contents("bale")

    earlier = tokbale.copy(old, "earlier", quiet=True)
    earlier.verify()
    assert described(earlier) == described(old)
    write("notes/mine.txt", "mine")
    with pytest.raises(FolderError, match="other things than a bale"):
        tokbale.copy("bale", "notes", overwrite=True)


def test_a_bale_is_copied_as_it_was_opened_though_its_format_has_changed_since():
    released.copy_inputs()
    old = tokbale.open("bale-v1")
    append(Texts(["new"]), "bale-v1")
    copied = tokbale.copy(old, "out", quiet=True)
    copied.verify()
    assert copied.fingerprint == old.fingerprint
    with pytest.raises(ArgumentError, match="import_tokens makes a bale of documents"):
        tokbale.copy(old["train"], "other")


def test_a_damaged_copy_is_not_up_to_date():
    [path] = tokbale.copy(pack(Texts(["a b"]), "bale"), "out", quiet=True).path.glob("*.bin")
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(BaleError, match=f"out/{path.name}"):
        tokbale.copy("bale", "out")


@pytest.mark.parametrize("pattern", ["*.bin", "*.keys", "tokenizer.json"])
def test_damage_is_not_copied(pattern):
    [path] = pack(Texts(["a b"]), "bale", dedup=True).path.glob(pattern)
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(BaleError, match=f"bale/{path.name}"):
        tokbale.copy("bale", "out", quiet=True)
    assert not Path("out").exists()


def test_gpt2_goes_with_itself_however_it_is_given():
    text = Texts(["some words to fill a row"])
    spellings = [GPT2, Tokenizer.from_pretrained(GPT2), AutoTokenizer.from_pretrained(GPT2)]
    bales = [pack(text, tokenizer=each, eos="<|endoftext|>") for each in spellings]
    assert len({bale.fingerprint for bale in bales}) > 1
    members = {str(number): bale for number, bale in enumerate(bales)}
    assert len(mix({name: bale["train"].rows(4) for name, bale in members.items()})) == 3
    tokbale.Curriculum([tokbale.Stage("all", members, tokens=8, seq_len=4)])
    assert merge(bales).fingerprint == pack([text] * 3, tokenizer=GPT2).fingerprint


def swap_ids(spelt):
    vocab = spelt["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda it: it.update(decoder=None, post_processor=None), None),
        (lambda it: it.update(normalizer={"type": "Sequence", "normalizers": []}), None),
        (lambda it: it["model"].update(merges=list(map(" ".join, it["model"]["merges"]))), None),
        (lambda it: it["pre_tokenizer"].update(trim_offsets=False), None),
        (swap_ids, r"id \d+ is 'a' against 'b'"),
        (lambda it: it["model"]["merges"].pop(), r"merge 58 is \[.*\] against None"),
        (lambda it: it.update(normalizer={"type": "NFC"}), r"the normalizer is \[\] against .*NFC"),
        (lambda it: it["pre_tokenizer"].update(add_prefix_space=True), "pre-tokenizer is .*True"),
        (lambda it: it["model"].update(ignore_merges=True), "ignore_merges is False against True"),
        (lambda it: it["added_tokens"][1].update(special=False), r"added tokens \[UNK\]"),
    ],
)
def test_only_what_can_change_an_id_is_a_difference(change, words):
    spelt = json.loads(TOKENIZER.read_bytes())
    change(spelt)
    tokenizers = {"one": TOKENIZER, "other": write("other.json", json.dumps(spelt))}
    members = {
        name: pack(Texts(["some words"]), tokenizer=path)["train"].rows(2)
        for name, path in tokenizers.items()
    }
    if words is None:
        assert len(mix(members)) == 2 * len(members["one"])
        return
    with pytest.raises(ArgumentError, match=f"'one' and 'other' differ in tokenizer.*{words}"):
        mix(members)


def test_how_special_tokens_match_counts_only_where_they_are_parsed():
    spelt = json.loads(TOKENIZER.read_bytes())
    spelt["added_tokens"][1]["lstrip"] = True
    tokenizers = TOKENIZER, write("other.json", json.dumps(spelt))
    merge([pack(Texts(["a"]), tokenizer=each) for each in tokenizers])
    parsed = [pack(Texts(["a"]), tokenizer=each, parse_special=True) for each in tokenizers]
    with pytest.raises(ArgumentError, match=r"added tokens \[UNK\] is \[\] against \['lstrip'\]"):
        merge(parsed, "parsed")


def test_transformers_own_change_to_a_pipeline_is_a_difference():
    spellings = (folder_of(SMOL2), AutoTokenizer.from_pretrained(SMOL2))
    bales = [pack(Texts(["x =  1"]), tokenizer=each, eos="<|endoftext|>") for each in spellings]
    with pytest.raises(ArgumentError, match=r"pre-tokenizer is .*Digits"):
        merge(bales)


def test_mix_refuses_arrays_beyond_the_vocabulary(bale):
    def members(largest):
        arrays = Documents.from_arrays(np.array([1, 2, 3, largest]), [0, 4])
        return {"bale": bale["train"].rows(4), "arrays": mix({"inner": arrays[:].rows(4)})}

    assert len(mix(members(bale.vocab_size - 1))) > 1
    with pytest.raises(ArgumentError, match="'arrays' has the id 319, outside the vocabulary"):
        mix(members(bale.vocab_size))
