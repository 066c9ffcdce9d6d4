"""The side files of masks and pairs: opening, verifying, showing and exporting them."""

import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tokbale
from masked_bales import BLOCK, Stored, masked_bale, pair, random_document, turns
from released import FIXTURES
from support import BOS, EOS, assert_damage_is_found, cli, contents, pack, rewrite_manifest, write
from tokbale import ArgumentError, BaleError, FolderError, Texts, TokbaleWarning

SIDE = Stored([BOS, 7, 8, 9, EOS], [0, 0, 1, 1, 1])
PAIR = pair(SIDE, SIDE)
CHATS = [turns(f"question {n}?", " an answer" * (n % 3 + 1), "\n") for n in range(12)]


def shards_of(manifest):
    return manifest["splits"]["train"]["shards"]


def without(kind, count):
    return lambda manifest: [shard["files"].pop(kind) for shard in shards_of(manifest)[:count]]


def a_byte_longer(kind):
    def change(manifest):
        manifest["files"][shards_of(manifest)[1]["files"][kind]]["bytes"] += 1

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (without("mask", 1), "only 1 of its 2 shards have a file of mask"),
        (without("pairs", 1), "only 1 of its 2 shards have a file of pairs"),
        (without("mask", 2), "pairs, but no mask"),
        (without("pairs", 2), r"\.hashes 160 bytes where the counts need 128"),
        (a_byte_longer("mask"), r"\.mask 21 bytes where the counts need 20"),
        (a_byte_longer("pairs"), r"\.pairs 17 bytes where the counts need 16"),
    ],
)
def test_a_manifest_whose_side_files_do_not_fit_is_refused(change, message):
    rewrite_manifest(masked_bale([PAIR] * 7, "bale").path, change)
    with pytest.raises(BaleError, match=message):
        tokbale.open("bale")


@pytest.mark.parametrize(
    ("wrong", "extension", "message"),
    [
        (SIDE._replace(mask=[0, 0, 1, 2, 1]), "mask", "token 3 has the mask 2"),
        (SIDE._replace(mask=[1, 0, 0, 0, 0]), "mask", "nothing after its first token"),
        (PAIR._replace(chosen=0), "pairs", "the length of its chosen side"),
        (PAIR._replace(chosen=10), "pairs", "the length of its chosen side"),
        (PAIR._replace(chosen=2**64 - 1), "pairs", "the length of its chosen side"),
        (pair(SIDE._replace(mask=[0] * 5), SIDE), "mask", "nothing of its chosen side"),
        (pair(SIDE, SIDE._replace(mask=[0] * 5)), "mask", "nothing of its rejected side"),
        (pair(SIDE, SIDE._replace(ids=[BOS, 6, 8, 9, EOS])), "bin", "its two sides have different"),
        (pair(SIDE, SIDE._replace(mask=[0, 0, 0, 1, 1])), "bin", "its two sides have different"),
        (pair(SIDE._replace(ids=[BOS, 7, 8, 9, 9]), SIDE), "bin", "its EOS marker is missing"),
        (pair(SIDE, SIDE._replace(ids=[7, 7, 8, 9, EOS])), "bin", "its BOS marker is missing"),
    ],
)
def test_verify_names_the_file_and_document_that_break_a_rule(wrong, extension, message):
    sound = SIDE if wrong.chosen is None else PAIR
    masked_bale([sound] * 7, bos=BOS, eos=EOS).verify()
    with pytest.raises(BaleError, match=rf"000005-0+\.{extension}: document 6: {message}"):
        masked_bale([*[sound] * 6, wrong], bos=BOS, eos=EOS).verify()


def test_any_flipped_bit_cut_or_loss_is_found():
    bale, chance = masked_bale([PAIR] * 7, bos=BOS, eos=EOS), random.Random(0)
    for path in sorted(bale.path.glob("train-*")):
        assert_damage_is_found(path, 12, chance)


@pytest.mark.parametrize("kind", ["mask", "pairs"])
def test_the_fingerprint_covers_the_side_files(kind):
    first = Stored([7, 8, 7, 8, 7, 8], [0, 1, 0, 1, 0, 1], 2)
    other = first._replace(chosen=4) if kind == "pairs" else first._replace(mask=[0, 1, 0, 1, 1, 1])
    claimed = json.loads((masked_bale([first]).path / "manifest.json").read_bytes())

    def claim(manifest):
        manifest["fingerprint"] = claimed["fingerprint"]
        shards_of(manifest)[0]["documents_hash"] = shards_of(claimed)[0]["documents_hash"]

    rewrite_manifest(masked_bale([other], "bale").path, claim)
    with pytest.raises(BaleError, match="not those of the fingerprint"):
        tokbale.open("bale", verify=True)


def test_verify_names_the_documents_of_a_damaged_block():
    count = BLOCK // 8 + 100
    bale = masked_bale([Stored([7] * 8, [0, 1, 1, 1] * 2, 4)] * count, shard_documents=count)
    for kind in ("mask", "pairs"):
        [path] = Path(shutil.copytree(bale.path, kind)).glob(f"*.{kind}")
        np.memmap(path, np.uint8, "r+")[BLOCK + 10] ^= 1
        with pytest.raises(BaleError, match=f"{path.name}: .*documents 8192 to 8291: block 1"):
            tokbale.open(kind, verify=True)


def test_a_side_file_named_mask_means_nothing_in_format_1():
    shutil.copytree(FIXTURES / "bale-v1", "bale")

    def add_masks(manifest):
        for shard in shards_of(manifest):
            shard["files"]["mask"] = shard["files"]["origins"]

    rewrite_manifest("bale", add_masks)
    train = tokbale.open("bale", verify=True)["train"]
    assert train.mask(0).all()
    assert train.rows(8).settings.layout == "stream"


def test_a_pack_replaces_a_bale_with_side_files_but_not_a_users_file():
    masked_bale([PAIR] * 7, "bale")
    stray = write("bale/mine.mask", "mine")
    with pytest.raises(FolderError, match=r"mine\.mask"):
        pack(Texts(["a"]), "bale", overwrite=True)
    stray.unlink()
    pack(Texts(["a"]), "bale", overwrite=True)
    assert contents("bale").keys() == contents(pack(Texts(["a"])).path).keys()


def test_show_marks_supervised_text_in_a_way_that_text_cannot_imitate():
    document = turns("Q:\n+ forged", " yes\n| no", markers=True)
    masked_bale([document], "bale", bos=BOS, eos=EOS)
    size = f"{len(document.ids)} tokens, {sum(document.mask)} supervised (+)"
    lines = [
        f"-- document 0, {size}, from <texts>:1",
        "BOS [BOS]", "| Q:", "| + forged", "+  yes", "+ | no", "EOS [EOS], supervised",
    ]  # fmt: skip
    assert cli("show", "bale", "--doc=0").stdout.splitlines() == lines
    heading, *shown, _ = cli("show", "bale", "--row=0", "--seq-len=64").stdout.splitlines()
    assert (heading, shown) == ("== row 0 of 1 in train, best-fit, 64 tokens wide", lines)


def test_show_marks_a_later_piece_of_a_cut_document():
    masked_bale([turns("zzzzz", "qq", markers=True)], "bale", bos=BOS, eos=EOS)
    done = cli("show", "bale", "--row=0", "--seq-len=6", "--layout=padded", "--overflow=split")
    assert "cuts conversations" in done.stderr
    assert done.stdout.splitlines()[1:6] == [
        "-- document 0, 5 of its 9 tokens, 3 supervised (+), from <texts>:1",
        "BOS [BOS]", "| z", "+ qq", "EOS [EOS], supervised",
    ]  # fmt: skip


def test_show_and_info_of_pairs():
    masked_bale([pair(turns("z", "qq"), turns("z", "j"))], "bale")
    assert cli("show", "bale", "--doc=0").stdout.splitlines() == [
        "== document 0, a pair, from <texts>:1",
        "-- chosen, 3 tokens, 2 supervised (+)", "| z", "+ qq",
        "-- rejected, 2 tokens, 1 supervised (+)", "| z", "+ j",
    ]  # fmt: skip
    assert "Use --doc" in cli("show", "bale", "--row=0", "--seq-len=8", status=2).stderr
    told = cli("info", "bale", "--seq-len=2").stdout
    assert re.search(r"split +pairs +tokens +supervised +share\ntrain +1 +5 +3 +60.0%", told)
    assert re.search(r"dropped as too long +1", told)


def test_info_gives_the_supervised_share_only_where_there_is_a_mask(bale):
    chance = random.Random(0)
    documents = [random_document(chance, length) for length in range(2, 400, 20)]
    masked = masked_bale(documents[:15], "bale", validation=documents[15:], test=[])
    rewrite_manifest("bale", lambda it: it.update(read=22, dropped={"unsupervised": 2}))
    masks = [bit for each in documents for bit in each.mask]
    info = json.loads(cli("info", "bale", "--json").stdout)
    assert info["supervised_share"] == masked.info()["supervised_share"] == sum(masks) / len(masks)
    in_validation = sum(sum(each.mask) for each in documents[15:])
    assert info["splits"]["validation"]["supervised_tokens"] == in_validation
    told = cli("info", "bale", "--seq-len=128")
    assert re.search(r"nothing to supervise +2", told.stdout)
    assert re.search(r"dropped as too long +0 +8 +8", told.stdout)
    assert told.stderr == ""
    # No row is filled, so all of a stream is its tail.
    all_left_over = cli("info", "bale", "--seq-len=32k").stdout
    assert re.search(r"dropped as too long +0 +0 +0\n +tokens left over +[1-9]", all_left_over)
    assert "supervised" not in json.dumps(bale.info()) + cli("info", bale.path).stdout


@pytest.mark.parametrize("format", ["bin", "megatron", "llmc", "datatrove", "nanotron"])
@pytest.mark.filterwarnings("ignore:there is no val.bin", "ignore:llm.c puts its delimiter")
def test_an_export_loses_the_mask_only_when_told_to(format):
    documents = [turns("a question", " an answer", markers=True)] * 7
    bale = masked_bale(documents, bos=BOS, eos=EOS)
    with pytest.raises(ArgumentError, match=f"{format} cannot carry.*--drop-mask"):
        bale.export("out", format)
    assert not Path("out").exists()
    bale.export("out", format, drop_mask=True)
    tokens = documents[0].parts()[0] * 7
    assert any(path.is_file() and tokens in path.read_bytes() for path in Path("out").rglob("*"))


def test_no_export_takes_pairs():
    with pytest.raises(ArgumentError, match="preference pairs, which no export can carry"):
        masked_bale([PAIR]).export("out", "npy", seq_len=16, drop_mask=True)


def test_a_bin_export_without_the_mask_still_keeps_documents_whole():
    bale = masked_bale(CHATS, "bale", validation=CHATS[:2])
    cli("export", "bale", "-o", "out", "--format=bin", "--seq-len=64", "--drop-mask")
    assert Path("out/train.bin").read_bytes() == bale["train"].rows(64).to_numpy().tobytes()


def test_an_npy_export_carries_the_mask():
    bale = masked_bale([*CHATS, turns("long " * 99, "answer")], validation=CHATS[:2])
    with pytest.warns(TokbaleWarning, match="dropped 1 of 13"):
        bale.export("out", "npy", seq_len=48, layout="padded", shuffle=True)
    arrays, manifest = tokbale.load_arrays("out")
    assert list(arrays) == ["train", "train.mask", "validation", "validation.mask"]
    assert (manifest["format_version"], arrays["train.mask"].dtype) == (2, bool)
    found = [
        (ids.tolist(), mask.tolist())
        for ids, mask in zip(arrays["train"], arrays["train.mask"], strict=True)
    ]
    expected = [tuple(part + [0] * (48 - len(part)) for part in each[:2]) for each in CHATS]
    assert sorted(found) == sorted(expected)
    assert found != expected
    assert "ok, 14 rows in train, validation, with masks" in cli("verify", "out").stdout


def test_an_exported_mask_is_checked_and_is_the_exports_to_replace():
    bale = masked_bale(CHATS)
    bale.export("out", "npy", seq_len=64)
    assert tokbale.load_arrays("out")[1]["layout"] == "best-fit"
    mask = Path("out/train.mask.npy")
    sound = mask.read_bytes()
    mask.write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
    assert "train.mask.npy: the SHA-256 differs" in cli("verify", "out", status=1).stderr
    with pytest.raises(FolderError, match=r"train\.mask\.npy"):
        bale.export("out", "npy", seq_len=64, overwrite=True)
    mask.write_bytes(sound)
    bale.export("out", "npy", seq_len=64, drop_mask=True, overwrite=True)
    arrays, manifest = tokbale.load_arrays("out")
    assert (list(arrays), manifest["format_version"], mask.exists()) == (["train"], 1, False)
