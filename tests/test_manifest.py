"""A manifest is checked whole when it is opened, also where its checksum holds."""

import copy
import json
import os
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
import tokbale
from released import FIXTURES
from support import cli, pack, rewrite_manifest, write
from tokbale import BaleError

SHARD = ("splits", "train", "shards", 0)


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def version(request, in_own_folder):
    """Puts a bale of each format into the folder `bale`."""
    if request.param == 1:
        shutil.copytree(FIXTURES / "bale-v1", "bale")
    else:
        pack(FIXTURES / "tiny.jsonl", "bale", dedup=True, split={"validation": 0.3}, unit_bytes=600)
    assert tokbale.open("bale").info()["format_version"] == request.param
    return request.param


def at(manifest, place):
    return reduce(getitem, place, manifest)


def put(place, value):
    return lambda manifest: at(manifest, place[:-1]).__setitem__(place[-1], value)


def renamed(place, new_key):
    def change(manifest):
        holder = at(manifest, place[:-1])
        holder[new_key] = holder.pop(place[-1])

    return change


def places(value, above=()):
    """The way to every value in a nest of dicts and lists."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*above, key)
            yield from places(value[key], (*above, key))


def complaints(folder, changes, opened=tokbale.open):
    """What opening says after each change alone, or None where it says nothing."""
    path = Path(folder, "manifest.json")
    sound, found = path.read_bytes(), {}
    for name, change in changes.items():
        rewrite_manifest(folder, change)
        found[name] = None
        try:
            opened(folder)
        except BaleError as error:
            found[name] = str(error)
            assert folder in found[name]
        path.write_bytes(sound)
    return found


def accepted(folder, changes, opened=tokbale.open):
    return {name for name, said in complaints(folder, changes, opened).items() if said is None}


def manifest_of(folder):
    return json.loads(Path(folder, "manifest.json").read_bytes())


def test_any_missing_key_is_refused(version):
    keys = [place for place in places(manifest_of("bale")) if isinstance(place[-1], str)]
    changes = {place: lambda manifest, p=place: at(manifest, p[:-1]).pop(p[-1]) for place in keys}
    # `rewrite_manifest` puts the checksum back. The others are entries that users choose.
    may_be_absent = {("checksum",), ("settings", "split", "validation")}
    if version == 2:
        # An append reads the sources again for keys that a bale lacks.
        may_be_absent |= {("files", "tokenizer_config.json"), ("keys",)}
    assert len(changes) > 100
    assert accepted("bale", changes) == may_be_absent


def test_any_wrong_type_or_negative_number_is_refused(version):
    manifest, changes = manifest_of("bale"), {}
    for place in places(manifest):
        value = at(manifest, place)
        wrong = [[[1.5]]]
        if type(value) in (int, float):
            wrong += [-1, str(value), True, 2**64]
        elif value is not None:
            wrong += [7]
        if place != ("checksum",):
            changes |= {(place, repr(other)): put(place, other) for other in wrong}
    assert len(changes) > 400
    assert accepted("bale", changes) == set()


def test_what_does_not_add_up_is_refused_by_name(version):
    tokens = at(manifest_of("bale"), (*SHARD, "files", "tokens"))
    changes = {
        "eos id 319 is outside a vocabulary of 319": put(["eos"], 319),
        "pad id 70000 is outside": put(["pad"], 70_000),
        "a vocabulary of 65537 does not fit uint16": put(["vocab_size"], 65_537),
        "Invalid enum value 'int8' - at `$.dtype`": put(["dtype"], "int8"),
        "the counts need": put([*SHARD, "tokens"], 10**9),
        f"it gives {tokens} 2 bytes": put(["files", tokens, "bytes"], 2),
        "split train are not the sum": put(["splits", "train", "documents"], 4),
        "the fingerprint is not that": put([*SHARD, "documents_hash"], "1" * 32),
        "no split train": renamed(["splits", "train"], "other"),
        "a holdout that the settings do not have": put(["sources", 0, "holdout"], 0),
        "no format version 0": put(["format_version"], 0),
    }
    for expected, said in complaints("bale", changes).items():
        assert expected in said


@pytest.mark.parametrize(
    "name", ["../secret", "/etc/hostname", "a/b", "..\\secret", "C:secret", "..", "", "a\0b", "a\n"]
)
def test_a_file_or_split_must_have_a_plain_name(version, name):
    tokens = at(manifest_of("bale"), (*SHARD, "files", "tokens"))
    shutil.copy(f"bale/{tokens}", "secret")

    def listed_too(manifest):
        put([*SHARD, "files", "tokens"], name)(manifest)
        renamed(["files", tokens], name)(manifest)

    changes = {
        "not among the bale's files": put([*SHARD, "files", "tokens"], name),
        "has no plain name": listed_too,
        f"the split {name!r} has no plain name": renamed(["splits", "validation"], name),
    }
    for expected, said in complaints("bale", changes).items():
        assert expected in said


def test_a_split_cannot_lead_an_export_out_of_its_folder(version):
    rewrite_manifest("bale", renamed(["splits", "validation"], "../../x"))
    done = cli("export", "bale", "-o", "deep/out", "--format=megatron", status=1)
    assert "the split '../../x' has no plain name" in done.stderr
    assert os.listdir() == ["bale"]


def test_format_1_ignores_unknown_keys_and_format_2_refuses_them(version):
    manifest = manifest_of("bale")
    file = ("files", "tokenizer.json")
    source, markers = ("sources", 0), ("tokenizer", "markers")
    holders = [(), ("settings",), markers[:1], markers, source, (*source, "segments", 0), file]
    holders += [SHARD[:2], SHARD]
    assert all(isinstance(at(manifest, holder), dict) for holder in holders)
    changes = {holder: put([*holder, "novelty"], 1) for holder in holders}
    assert accepted("bale", changes) == (set(holders) if version == 1 else set())


def test_an_unknown_side_file_is_checked_in_format_1_and_refused_in_format_2(version):
    origins = at(manifest_of("bale"), (*SHARD, "files", "origins"))
    side = Path(shutil.copy(f"bale/{origins}", "bale/train.novelty"))

    def add_side_file(manifest):
        at(manifest, SHARD)["files"]["novelty"] = side.name
        manifest["files"][side.name] = copy.copy(manifest["files"][origins])

    rewrite_manifest("bale", add_side_file)
    if version == 1:
        tokbale.open("bale", verify=True)
    side.write_bytes(side.read_bytes()[::-1])
    with pytest.raises(BaleError, match="SHA-256 differs" if version == 1 else "Upgrade tokbale"):
        tokbale.open("bale", verify=True)


def test_a_format_1_manifest_may_hold_lone_surrogates():
    shutil.copytree(FIXTURES / "bale-v1", "bale")
    rewrite_manifest("bale", put(["tokenizer", "source"], "caf\udce9.json"))
    bale = tokbale.open("bale", verify=True)
    assert bale.info()["tokenizer"]["source"] == "caf\udce9.json"
    _, exported = tokbale.load_arrays(bale.export("arrays", "npy", seq_len=8))
    assert exported["tokenizer_source"] == "caf\udce9.json"


def test_names_that_are_not_utf8_pack_resume_and_export():
    tokenizer = shutil.copy(FIXTURES / "bale-v1/tokenizer.json", "caf\udce9.json")
    arguments = write("caf\udce9.txt", "text"), "bal\udce9"
    for _ in range(2):
        bale = pack(*arguments, tokenizer=tokenizer, cache_key="caf\udce9")
        bale.export("export\udce9", "megatron", overwrite=True)
    assert bale["train"].origin(0) == ("caf\\udce9.txt", 1)
    assert sorted(os.listdir("export\udce9")) == [".tokbale-export", "train.bin", "train.idx"]


def test_the_manifest_of_an_npy_export_is_checked_too():
    shutil.copytree(FIXTURES / "release-0.1/arrays", "arrays")
    shutil.copy("arrays/test.npy", "secret.npy")
    changes = {
        "has no plain name": renamed(["splits", "test"], "../secret"),
        "missing required field `max_length`": lambda manifest: manifest.pop("max_length"),
        "Expected `int` >= 0": put(["splits", "train", "windows"], -1),
        "pad id 70000 is outside": put(["splits", "train", "checks", "pad"], 70_000),
    }
    for expected, said in complaints("arrays", changes, tokbale.load_arrays).items():
        assert expected in said


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format": "tokbale"}', "[" * 100_000])
def test_what_is_no_manifest_at_all_is_a_bale_error(text):
    write("bale/manifest.json", text)
    with pytest.raises(BaleError, match="damaged, or not tokbale's"):
        tokbale.open("bale")
