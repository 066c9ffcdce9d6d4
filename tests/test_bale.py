"""The format, and that damage to it is found."""

import hashlib
import json
import pickle
import random
import shutil
from pathlib import Path

import blake3
import numpy as np
import pytest
import tokbale
import xxhash
from support import (
    BOS,
    EOS,
    ROOT,
    assert_damage_is_found,
    cli,
    contents,
    ids_of,
    oracle,
    pack,
    real_texts,
    rewrite_manifest,
    texts_of,
    write_jsonl,
)
from tokbale import BaleError, Texts

FIXTURE = ROOT / "tests/fixtures/bale-v1"


@pytest.fixture
def copy():
    return Path(shutil.copytree(FIXTURE, "copy"))


def test_a_version_1_bale_opens_whole():
    bale = tokbale.open(FIXTURE, verify=True)
    lines = [
        json.loads(line)["text"]
        for line in (FIXTURE.parent / "tiny.jsonl").read_text("utf-8").splitlines()
    ]
    places = {
        split: [bale[split].origin(index)[1] for index in range(len(bale[split]))] for split in bale
    }
    assert sorted(places["train"] + places["validation"]) == [1, 2, 3, 5, 6, *range(8, 15)]
    for split, numbers in places.items():
        assert texts_of(bale[split]) == [lines[number - 1] for number in numbers]
    assert bale.info()["dropped"] == {"blank": 1, "duplicate": 1}


def test_todays_pack_has_the_fixtures_fingerprint():
    again = pack(FIXTURE.parent / "tiny.jsonl", dedup=True, split={"validation": 0.3})
    assert again.fingerprint == tokbale.open(FIXTURE).fingerprint


def test_the_format_is_as_documented(bale):
    text = (bale.path / "manifest.json").read_bytes()
    manifest = json.loads(text)
    assert (
        hashlib.sha256(text.replace(manifest["checksum"].encode(), b"0" * 64, 1)).hexdigest()
        == manifest["checksum"]
    )
    listed = {name: [file["bytes"], file["blake3"]] for name, file in manifest["files"].items()}
    assert listed == {
        path.name: [path.stat().st_size, blake3.blake3(path.read_bytes()).hexdigest()]
        for path in bale.path.iterdir()
        if path.name != "manifest.json"
    }

    source, texts, encode = manifest["sources"][0], real_texts(600), oracle()
    for segment in source["segments"]:
        data = Path(source["name"]).read_bytes()[segment["start"] :][: segment["bytes"]]
        assert segment["xxh128"] == xxhash.xxh3_128_hexdigest(data)
    splits = {}
    for name, split in manifest["splits"].items():
        total = 0
        for shard in split["shards"]:
            tokens = np.fromfile(bale.path / shard["files"]["tokens"], manifest["dtype"])
            offsets = np.fromfile(bale.path / shard["files"]["offsets"], "<u8")
            origins = np.fromfile(bale.path / shard["files"]["origins"], "<u8").reshape(-1, 2)
            for ids, (_, line) in zip(
                np.split(tokens, offsets[1:-1]), origins.tolist(), strict=True
            ):
                assert ids.tolist() == [BOS, *encode(texts[line + shard["line_offset"] - 1]), EOS]
                total = (
                    total * 0x243F6A8885A308D313198A2E03707344
                    + xxhash.xxh3_128_intdigest(ids.tobytes())
                ) % (2**127 - 1)
        splits[name] = [split["documents"], split["tokens"], f"{total:032x}"]
    covered = {
        "bos": BOS,
        "dtype": "uint16",
        "eos": EOS,
        "splits": splits,
        "tokenizer": contents(bale.path)["tokenizer.json"],
    }
    assert (
        hashlib.sha256(
            json.dumps(covered, sort_keys=True, separators=(",", ":")).encode()
        ).hexdigest()
        == bale.fingerprint
    )


def test_the_fingerprint_covers_documents_and_not_cuts_or_paths(bale):
    texts, options = real_texts(600), {"split": {"validation": 0.1}}
    assert pack(Texts(texts), **options).fingerprint == bale.fingerprint
    assert pack(Texts(texts[::-1]), **options).fingerprint != bale.fingerprint


@pytest.mark.parametrize(
    "options", [{}, {"dedup": True, "split": {"test": 0.2}, "max_tokens": 200_000}]
)
def test_the_bytes_are_the_same_at_any_thread_count(options):
    sources = [write_jsonl("a.jsonl", real_texts(900)), write_jsonl("b.jsonl", real_texts(1500))]
    first, *others = (
        contents(pack(sources, threads=threads, unit_bytes=50_000, **options).path)
        for threads in (1, 2, 3, 16)
    )
    assert len(first) > 12
    assert others == [first] * 3


def test_any_flipped_bit_cut_or_loss_is_found(copy):
    chance = random.Random(0)
    for path in sorted(copy.iterdir()):
        assert_damage_is_found(path, 200 if path.name == "manifest.json" else 8, chance)
    tokbale.open(copy, verify=True)


@pytest.mark.parametrize(
    ("kind", "place", "value", "message"),
    [
        ("bin", lambda offsets: offsets[1] + 2, 60_000, "token 2 has id 60000"),
        ("bin", lambda offsets: offsets[1], 9, "its BOS marker is missing"),
        ("bin", lambda offsets: offsets[2] - 1, 9, "its EOS marker is missing"),
        ("offsets", lambda offsets: 2, 1, "its offsets fall"),
    ],
)
def test_verify_names_the_file_and_the_document(bale, kind, place, value, message):
    shutil.copytree(bale.path, "copy")
    first, offsets = (
        np.fromfile(path, np.uint64) for path in sorted(Path("copy").glob("train-*.offsets"))[:2]
    )
    [path] = Path("copy").glob(f"train-000001-*.{kind}")
    np.memmap(path, np.uint16 if kind == "bin" else np.uint64, "r+")[int(place(offsets))] = value
    assert f"{path}: document {len(first)}: {message}" in cli("verify", "copy", status=1).stderr


def test_verify_checks_that_every_document_is_accounted_for(copy):
    rewrite_manifest(copy, lambda manifest: manifest.update(read=15))
    with pytest.raises(BaleError, match="15 documents were read, but 12 written and 2 dropped"):
        tokbale.open(copy).verify()


def test_a_newer_format_is_refused(copy):
    rewrite_manifest(copy, lambda manifest: manifest.update(format_version=3))
    with pytest.raises(BaleError, match="format version 3 is newer"):
        tokbale.open(copy)


def test_a_shard_cut_after_opening_is_an_error_at_first_use(copy):
    documents = tokbale.open(copy)["train"]
    first, second = sorted(copy.glob("train-*.bin"))
    first.write_bytes(first.read_bytes()[:-2])
    second.unlink()
    with pytest.raises(BaleError, match=f"{first.name}: the file has"):
        documents.rows(8).batch([0])
    with pytest.raises(BaleError, match=f"{second.name}: the file is missing"):
        documents[-1]


def test_pickles_are_small_and_check_the_fingerprint(bale):
    shutil.copytree(bale.path, "moved")
    rows = tokbale.open("moved")["train"].rows(64, "best-fit", shift=True)
    expected, pickled = rows.to_numpy(), pickle.dumps(rows)
    assert len(pickled) < 1000
    assert np.array_equal(pickle.loads(pickled).to_numpy(), expected)
    pack(Texts(["other"]), "moved", overwrite=True)
    with pytest.raises(BaleError, match="fingerprint has changed"):
        pickle.loads(pickled)


def test_a_reader_of_a_replaced_bale_never_gets_the_new_tokens():
    old = pack(Texts(["ab"]), "bale")["train"]
    assert ids_of(pack(Texts(["ba"]), "bale", overwrite=True)["train"]) == [
        [BOS, *oracle()("ba"), EOS]
    ]
    with pytest.raises(BaleError, match="missing"):
        old[0]


def test_an_unknown_split_lists_the_known(bale):
    with pytest.raises(KeyError, match="it has train, validation"):
        bale["test"]


def test_verify_checks_the_bale_that_was_opened():
    old = pack(Texts(["a"]), "bale")
    assert dict(old).keys() == {"train"}
    pack(Texts(["b"]), "bale", overwrite=True)
    with pytest.raises(BaleError, match="fingerprint has changed"):
        old.verify()


def test_a_part_of_a_fingerprint_is_not_blamed_on_the_data(bale):
    for typed in (bale.fingerprint[:12], f"{bale.fingerprint}\n"):
        with pytest.raises(BaleError, match="Give all 64 digits"):
            tokbale.open(bale.path, fingerprint=typed)
    with pytest.raises(BaleError, match="now holds other data"):
        tokbale.open(bale.path, fingerprint="0" * 64)
