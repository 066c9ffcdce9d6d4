"""What format 2 adds: block hashes, each split's size in text, formats, the tokenizer's files."""

import gzip
import json
import os
import random
import re
import shutil
from pathlib import Path

import blake3
import numpy as np
import pyarrow as pa
import pytest
import tokbale
from pyarrow import feather, parquet
from reference import blake3_subtree
from released import FIXTURES
from support import (
    LINES,
    RECORDS,
    TOKENIZER,
    assert_damage_is_found,
    contents,
    ids_of,
    oracle,
    pack,
    real_texts,
    rewrite_manifest,
    texts_of,
    write,
    write_jsonl,
)
from tokbale import BaleError, FolderError, Texts

BLOCK = 65_536


def manifest_of(bale):
    return json.loads((bale.path / "manifest.json").read_bytes())


@pytest.fixture(scope="module")
def two_shards(tmp_path_factory):
    """Each of its files but for the hashes has several blocks."""
    folder = tmp_path_factory.mktemp("blocks")
    texts = [f"text {number}" for number in range(9000)]
    sources = [write_jsonl(folder / f"{name}.jsonl", texts) for name in "ab"]
    bale = pack(sources, folder / "bale", unit_bytes=sources[0].stat().st_size)
    assert len(manifest_of(bale)["splits"]["train"]["shards"]) == 2
    return bale


def test_the_naive_tree_is_blake3():
    for size in (0, 1, 64, 65, 1024, 1025, 5000):
        data = random.Random(size).randbytes(size)
        assert blake3_subtree(data) == blake3.blake3(data).digest()


@pytest.mark.parametrize("has_one_block", [False, True])
def test_the_hashes_file_is_as_documented(two_shards, has_one_block):
    bale = pack(Texts(["a"])) if has_one_block else two_shards
    files = manifest_of(bale)["splits"]["train"]["shards"][0]["files"]
    expected = b""
    for kind in sorted(files.keys() - {"hashes"}):
        data = (bale.path / files[kind]).read_bytes()
        assert (len(data) <= BLOCK) == has_one_block
        for start in range(0, len(data), BLOCK):
            expected += blake3_subtree(data[start : start + BLOCK], start, is_root=has_one_block)
    assert (bale.path / files["hashes"]).read_bytes() == expected


def test_any_flipped_bit_cut_or_loss_is_found(two_shards):
    copy, chance = Path(shutil.copytree(two_shards.path, "copy")), random.Random(0)
    for path in sorted(copy.iterdir()):
        assert_damage_is_found(path, 12, chance)
    tokbale.open(copy, verify=True)


@pytest.mark.parametrize("kind", ["tokens", "origins"])
def test_verify_names_the_documents_of_a_damaged_block(two_shards, kind):
    copy = Path(shutil.copytree(two_shards.path, "copy"))
    first, second = manifest_of(two_shards)["splits"]["train"]["shards"]
    path = copy / second["files"][kind]
    offsets = np.fromfile(copy / second["files"]["offsets"], "<u8").tolist()
    bounds = (
        [2 * token for token in offsets] if kind == "tokens" else range(0, 16 * len(offsets), 16)
    )
    sound = path.read_bytes()
    for document in (0, 5000, second["documents"] - 1):
        # In the tokens this changes an id into another of the vocabulary, and spares the markers.
        at = bounds[document] + 2
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        block = at // BLOCK
        touched = [
            first["documents"] + number
            for number in range(second["documents"])
            if bounds[number] < (block + 1) * BLOCK and bounds[number + 1] > block * BLOCK
        ]
        expected = f"{path.name}: documents {touched[0]} to {touched[-1]}: block {block} differs"
        with pytest.raises(BaleError, match=re.escape(expected)):
            tokbale.open(copy, verify=True)


def test_a_fault_in_one_document_comes_with_the_reach_of_the_damage(two_shards):
    copy = Path(shutil.copytree(two_shards.path, "copy"))
    files = manifest_of(two_shards)["splits"]["train"]["shards"][0]["files"]
    starts = np.fromfile(copy / files["offsets"], "<u8") * 2
    np.memmap(copy / files["tokens"], np.uint8, "r+")[2 * BLOCK - 2048 : 2 * BLOCK + 2048] = 0
    first, last = np.searchsorted(starts[:-1], [BLOCK, 3 * BLOCK - 1], side="right") - 1
    reach = f"The damage may reach documents {first} to {last}: 2 of blocks 1 to 2 differ"
    with pytest.raises(BaleError, match=rf"document \d+: its .OS marker is missing. {reach}"):
        tokbale.open(copy, verify=True)

    np.memmap(copy / files["offsets"], np.uint64, "r+")[:100] = 2**60
    with pytest.raises(
        BaleError, match=r"offsets fall.* reach documents 0 to 8191: block 0 differs"
    ):
        tokbale.open(copy, verify=True)


def test_an_offset_that_moves_between_unmarked_documents_is_found():
    bale = pack(Texts([f"text {number}" for number in range(9000)]), bos=None, eos=None)
    [path] = bale.path.glob("*.offsets")
    np.memmap(path, np.uint64, "r+")[8500] += 1
    with pytest.raises(BaleError, match=f"{path.name}: documents 8191 to 8999: block 1 differs"):
        bale.verify()


def test_block_hashes_must_be_those_of_the_files(two_shards):
    copy = Path(shutil.copytree(two_shards.path, "copy"))
    path = min(copy.glob("*.hashes"))
    path.write_bytes(path.read_bytes()[::-1])
    listed = blake3.blake3(path.read_bytes()).hexdigest()
    rewrite_manifest(copy, lambda manifest: manifest["files"][path.name].update(blake3=listed))
    with pytest.raises(BaleError, match=f"{path.name}: it does not hold the hashes"):
        tokbale.open(copy, verify=True)


def test_each_split_has_the_size_of_its_text():
    texts = [f" {text} é " for text in real_texts(300)]
    bale = pack(Texts(texts * 2), strip=True, dedup=True, split={"test": 0.3}, unit_bytes=20_000)
    sizes = {name: len("".join(texts_of(bale[name])).encode()) for name in bale}
    assert {
        name: split["text_bytes"] for name, split in manifest_of(bale)["splits"].items()
    } == sizes
    assert bale.info()["text_bytes"] == sum(sizes.values())


@pytest.mark.filterwarnings("ignore:a limit ended the pack")
def test_each_source_has_the_format_that_it_was_read_as():
    table = pa.Table.from_pylist(RECORDS)
    parquet.write_table(table, "named-otherwise.bin")
    feather.write_feather(table, "a.arrow")
    sources = {
        write("a.jsonl.gz", gzip.compress(LINES.encode())): "jsonl",
        write("lines.json", LINES): "jsonl",
        write("list.json", json.dumps(RECORDS)): "json",
        write("a.csv", "text,id\na,1\n"): "csv",
        write("a.tsv", "text\tid\na\t1\n"): "tsv",
        "named-otherwise.bin": "parquet",
        "a.arrow": "arrow",
        write("a.txt", "text"): "text",
        write("past-the-limit.txt", "text"): None,
    }
    bale = pack(list(sources), max_docs=5 * len(RECORDS) + 3)
    assert [source["format"] for source in manifest_of(bale)["sources"]] == [*sources.values()]


@pytest.fixture
def model():
    """A tokenizer's folder, with a config and a chat template."""
    write("model/tokenizer.json", TOKENIZER.read_bytes())
    write("model/tokenizer_config.json", '{"eos_token": "[EOS]",   "model_max_length": 77}')
    write("model/chat_template.jinja", "{{ messages[0].content }}é")
    return "model"


def test_the_tokenizers_files_keep_their_bytes_but_for_the_markers_in_the_config(model):
    bale = pack(Texts(["a"]), tokenizer=model)
    changed = contents(model).items() - contents(bale.path).items()
    assert [name for name, _ in changed] == ["tokenizer_config.json"]
    config = json.loads((bale.path / "tokenizer_config.json").read_bytes())
    assert (config["bos_token"], config["model_max_length"]) == ("[BOS]", 77)
    assert contents(model).keys() <= manifest_of(bale)["files"].keys()
    assert bale.fingerprint == pack(Texts(["a"])).fingerprint


def test_transformers_loads_the_tokenizer_of_a_bale(model):
    from transformers import AutoTokenizer

    trained = pack(Texts(real_texts(100)), train_tokenizer=300)
    loaded = AutoTokenizer.from_pretrained(trained.path)
    assert [loaded.bos_token_id, loaded.eos_token_id, loaded.pad_token_id] == [2, 3, 0]
    assert loaded.encode("some text") == oracle(trained.path / "tokenizer.json")("some text")

    loaded.chat_template = "{{ messages[0].content }}!"
    again = AutoTokenizer.from_pretrained(pack(Texts(["a"]), tokenizer=loaded).path)
    assert again.eos_token == "[EOS]"
    assert again.apply_chat_template([{"role": "user", "content": "a"}], tokenize=False) == "a!"


def test_a_bale_as_the_tokenizer_does_not_pass_on_the_markers_chosen_for_it():
    first = pack(Texts(["a"]), bos=None, eos="[UNK]")
    second = pack(Texts(["a"]), tokenizer=first.path)
    assert ids_of(second["train"]) == ids_of(pack(Texts(["a"]))["train"])


def test_an_overwrite_leaves_no_file_of_the_old_bale(model):
    fresh = contents(pack(write("a.txt", "a"), "fresh").path)
    pack(Texts(["b"]), "with-template", tokenizer=model)
    shutil.copytree(FIXTURES / "bale-v1", "format-1")
    for old in ("with-template", "format-1"):
        assert contents(pack("a.txt", old, overwrite=True).path) == fresh


@pytest.mark.parametrize("name", ["tokenizer_config.json", "chat_template.jinja"])
def test_a_config_that_a_user_has_put_into_a_bale_is_not_ours_to_replace(name):
    shutil.copytree(FIXTURES / "bale-v1", "bale")
    write(f"bale/{name}", "mine")
    with pytest.raises(FolderError, match=name):
        pack(Texts(["a"]), "bale", overwrite=True)
    assert Path("bale", name).read_text() == "mine"
    assert ".packing" not in os.listdir("bale")


@pytest.mark.parametrize("name", ["tokenizer_config.json", "chat_template.jinja"])
def test_nor_is_it_once_the_manifest_is_lost(name):
    shutil.copytree(FIXTURES / "bale-v1", "bale")
    os.remove("bale/manifest.json")
    write(f"bale/{name}", "mine")
    with pytest.raises(FolderError, match=name):
        pack(Texts(["a"]), "bale", overwrite=True)
    assert Path("bale", name).read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tokenizer_config.json", '{"eos_token": "[EOS]"}'),
        ("chat_template.jinja", "mended"),
        ("chat_template.jinja", None),
    ],
)
def test_a_changed_config_or_template_is_a_warning_and_overwrite_takes_it_in(model, name, content):
    before = contents(pack(write("a.txt", "a"), "bale", tokenizer=model).path)
    os.remove(f"model/{name}") if content is None else write(f"model/{name}", content)
    with pytest.warns(tokbale.TokbaleWarning, match=f"{name} has changed"):
        assert contents(pack("a.txt", "bale", tokenizer=model).path) == before
    after = contents(pack("a.txt", "bale", tokenizer=model, overwrite=True).path)
    assert after == contents(pack("a.txt", tokenizer=model).path) != before


def test_a_newer_format_is_called_so_whatever_its_checksum():
    write("bale/manifest.json", '{"format": "tokbale", "format_version": 3, "checksum": "b3:ab"}')
    with pytest.raises(BaleError, match="Upgrade tokbale"):
        tokbale.open("bale")
