"""Exports, read back by the real readers."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tokbale
import torch
from datatrove.utils.dataset import DatatroveFolderDataset
from released import FIXTURES
from support import TOKENIZER, cli, contents, ids_of, pack, rewrite_manifest, write
from tokbale import Texts, TokbaleWarning
from tokbale.export import flat
from tokenizers import Tokenizer, models, pre_tokenizers


def stream(documents):
    return np.concatenate(list(documents))


def word_bale(largest):
    tokenizer = Tokenizer(models.WordLevel({"end": 0, "a": 1, "b": largest}, unk_token="a"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    path = write("words.json", tokenizer.to_str().replace('"b":2', f'"b":{largest}'))
    return pack(Texts(["a b a", "b b"]), tokenizer=path, eos="end")


@pytest.fixture(params=["uint16", "uint32"])
def either(request, bale):
    return bale if request.param == "uint16" else word_bale(70_000)


@pytest.mark.parametrize("layout", ["stream", "padded", "best-fit"])
def test_npy(bale, layout):
    cli("export", bale.path, "-o", "out", "--format=npy", "--seq-len=128", f"--layout={layout}")
    assert sorted(os.listdir("out")) == [
        "manifest.json",
        "tokenizer.json",
        "train.npy",
        "validation.npy",
    ]
    assert "ok" in cli("verify", "out").stdout
    arrays, manifest = tokbale.load_arrays("out")
    for split, array in arrays.items():
        lengths, described = bale[split].lengths(), manifest["splits"][split]
        assert np.array_equal(np.load(f"out/{split}.npy"), bale[split].rows(128, layout).to_numpy())
        assert (array.dtype, array.flags.writeable, type(array)) == (np.uint16, False, np.memmap)
        assert (
            described["array_sha256"]
            == hashlib.sha256(Path(f"out/{split}.npy").read_bytes()).hexdigest()
        )
        assert (described["documents"], described["windows"], described["text_tokens"]) == (
            len(lengths),
            len(array),
            (lengths - 2).sum(),
        )
        assert layout == "stream" or described["complete_story_windows"] == (lengths <= 128).sum()


@pytest.mark.parametrize(
    "options", [{"pad": "[EOS]"}, {"pad": "[BOS]"}, {"pad": "a"}, {"bos": None}], ids=str
)
@pytest.mark.parametrize("layout", ["stream", "padded", "best-fit"])
def test_a_sound_export_passes_whatever_the_pad(options, layout):
    bale = pack(Texts(["banana bread", "a", "and a much longer text than fits"]), **options)
    assert np.array_equal(
        tokbale.load_arrays(bale.export("out", "npy", seq_len=8, layout=layout))[0]["train"],
        bale["train"].rows(8, layout).to_numpy(),
    )


@pytest.mark.parametrize(
    ("column", "id", "message"),
    [
        (0, 9, "column 0: id 9 where BOS"),
        (1, 9999, "outside a vocabulary"),
        (-1, 9, "follows padding"),
        (1, 9, "SHA-256"),
    ],
)
def test_a_damaged_export_is_found(column, id, message):
    pack(Texts(["one", "two"])).export("out", "npy", seq_len=16, layout="padded")
    np.load("out/train.npy", mmap_mode="r+")[1, column] = id
    with pytest.raises(tokbale.BaleError, match=f"train.npy: .*{message}"):
        tokbale.load_arrays("out")
    rewrite_manifest("out", lambda manifest: manifest.update(max_length=8))
    assert "where the manifest says" in cli("verify", "out", status=1).stderr


def test_bin_with_the_validation_split(bale):
    bale.export("out", "bin", seq_len=100)
    for split, name in (("train", "train"), ("validation", "val")):
        expected = stream(bale[split])
        assert np.array_equal(
            np.memmap(f"out/{name}.bin", np.uint16, "r"), expected[: len(expected) // 100 * 100]
        )
    assert sorted(os.listdir("out")) == ["meta.json", "train.bin", "val.bin"]


@pytest.mark.parametrize("fraction", [0.001, 0.3])
@pytest.mark.parametrize("shuffle", [False, True])
def test_bin_with_a_validation_tail(bale, fraction, shuffle):
    with pytest.warns(tokbale.TokbaleWarning, match="validation is not exported"):
        bale.export("out", "bin", seq_len=512, val_tail=fraction, shuffle=shuffle)
    rows = bale["train"].rows(512).to_numpy().tolist()
    first, arranged = len(rows) - max(1, int(len(rows) * fraction)), sorted if shuffle else list
    train, val = (
        np.fromfile(f"out/{name}.bin", np.uint16).reshape(-1, 512).tolist()
        for name in ("train", "val")
    )
    assert (arranged(train), arranged(val), train == rows[:first]) == (
        arranged(rows[:first]),
        arranged(rows[first:]),
        not shuffle,
    )
    sizes = {
        "train_tokens": len(train) * 512,
        "val_tokens": len(val) * 512,
        "total_documents": len(bale["train"]),
    }
    assert json.loads(Path("out/meta.json").read_bytes()) == {
        "vocab_size": bale.vocab_size,
        "sequence_length": 512,
        **sizes,
    }


def test_wide_ids_are_warned_of_or_refused():
    with pytest.warns(tokbale.TokbaleWarning, match="nanoGPT"):
        word_bale(70_000).export("out", "bin", seq_len=2, val_tail=0.1)
    bale = tokbale.open(word_bale(70_000).path)
    bale.vocab_size = 2**31 + 1
    for format in ("megatron", "llmc"):
        with pytest.raises(ValueError, match=r"below 2\^31"):
            bale.export("refused", format)
    assert not list(Path().glob("*refused*"))


@pytest.mark.parametrize("shuffle", [False, True])
def test_megatron(either, shuffle, monkeypatch):
    # megatron-core's import decorates its GPU kernels with this, which newer torch has dropped.
    monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    either.export("out", "megatron", shuffle=shuffle, seed=1 if shuffle else None)
    for split in either:
        data, expected = IndexedDataset(f"out/{split}"), ids_of(either[split])
        found = [data[index].tolist() for index in range(len(data))]
        assert sorted(found) == sorted(expected)
        assert len(found) < 3 or (found == expected) != shuffle
        assert data.document_indices.tolist() == list(range(len(expected) + 1))


@pytest.mark.filterwarnings("ignore:nanotron reads every")
def test_datatrove(either):
    either.export("out", "datatrove")
    size, rows = np.dtype(either.dtype).itemsize, either["train"].rows(3)
    data = DatatroveFolderDataset(
        os.path.abspath("out"),
        seq_len=2,
        filename_pattern="train.ds",
        token_size=size,
        return_positions=True,
    )
    assert len(data) == len(rows)
    for index in range(min(len(rows), 2000)):
        expected = rows.batch([index])
        assert data[index]["input_ids"].tolist() == expected["input_ids"][0].tolist()
        assert data[index]["positions"].tolist() == expected["position_ids"][0].tolist()
    name, tokens, _ = Path("out/train.ds.metadata").read_text().split("\n")
    assert (name, int(tokens)) == (f"{either.path}/tokenizer.json|{size}", either["train"].tokens)


def test_datatrove_warns_where_held_out_splits_would_be_trained_on(bale):
    with pytest.warns(TokbaleWarning, match="train and validation alike.*--format nanotron"):
        bale.export("out", "datatrove")
    read = DatatroveFolderDataset(os.path.abspath("out"), seq_len=9, filename_pattern="*.ds")
    assert len(read) == bale["train"].tokens // 10 + bale["validation"].tokens // 10


def nanotrons_view(folder):
    """The tokenizer and the size of an id, found as nanotron finds them."""
    from transformers import AutoTokenizer

    [metadata] = Path(folder).glob("*.metadata")
    name, size = metadata.read_text().partition("\n")[0].strip().split("|")
    return AutoTokenizer.from_pretrained(name), int(size)


def test_nanotron(either, monkeypatch):
    done = cli("export", shutil.copytree(either.path, "copy"), "-o", "out", "--format=nanotron")
    assert f"dataset_folder: {os.path.abspath('out/train')}" in done.stderr
    assert "train/train.ds.index" in done.stderr
    out = Path("out").absolute()
    shutil.rmtree("copy")
    monkeypatch.chdir(out.parent.parent)
    assert {path.name for path in out.iterdir() if path.is_dir()} == set(either.splits)
    for split in either:
        tokenizer, size = nanotrons_view(out / split)
        assert max(tokenizer.get_vocab().values()) + 1 == either.vocab_size
        data = DatatroveFolderDataset(
            str(out / split), 2, "*.ds", token_size=size, return_positions=True
        )
        rows = either[split].rows(3)
        assert (len(data), tokenizer.eos_token_id) == (len(rows), either.eos)
        for index in range(min(len(rows), 500)):
            expected = rows.batch([index])
            assert data[index]["input_ids"].tolist() == expected["input_ids"][0].tolist()
            assert data[index]["positions"].tolist() == expected["position_ids"][0].tolist()


def test_nanotron_gets_the_bales_own_markers_and_vocabulary():
    write("model/tokenizer.json", TOKENIZER.read_bytes())
    write("model/tokenizer_config.json", '{"eos_token": "[EOS]"}')
    chosen = pack(Texts(["a"]), tokenizer="model", eos="[UNK]")
    for bale in (chosen, tokbale.open(FIXTURES / "bale-v1")):
        tokenizer, _ = nanotrons_view(bale.export("out", "nanotron", overwrite=True) / "train")
        assert (tokenizer.eos_token_id, len(tokenizer.get_vocab())) == (bale.eos, bale.vocab_size)
    with pytest.warns(TokbaleWarning, match="this bale has none"):
        pack(Texts(["a"]), eos=None).export("unmarked", "nanotron")
    with pytest.raises(tokbale.ArgumentError, match="cannot read a path"):
        chosen.export("a|b", "nanotron")


@pytest.mark.parametrize(
    ("source", "configured_eos", "is_kept"),
    [
        ("owner/model", "[EOS]", True),
        ("owner/model", {"content": "[EOS]"}, True),
        ("owner/model", "[UNK]", False),
        ("owner/model", None, False),
        ("owner/model@v1", "[EOS]", False),
    ],
)
def test_nanotron_gets_a_hub_name_only_if_that_gives_the_same(source, configured_eos, is_kept):
    write("model/tokenizer.json", TOKENIZER.read_bytes())
    write("model/tokenizer_config.json", json.dumps({"eos_token": configured_eos}))
    pack(Texts(["a"]), "bale", tokenizer="model", eos="[EOS]")
    rewrite_manifest("bale", lambda manifest: manifest["tokenizer"].update(source=source))
    tokbale.open("bale").export("out", "nanotron")
    name = source if is_kept else os.path.abspath("out")
    assert Path("out/train/train.ds.metadata").read_text().startswith(f"{name}|2\n")


def test_nanogpt_is_told_its_vocabulary_size(bale):
    done = cli("export", bale.path, "-o", "out", "--format=bin")
    assert f"vocab_size of at least {bale.vocab_size}" in done.stderr
    assert "warning" not in done.stderr
    word_bale(50_303).export("fits", "bin", seq_len=2, val_tail=0.1)
    with pytest.warns(TokbaleWarning, match="vocab_size of at least 50305"):
        word_bale(50_304).export("too-large", "bin", seq_len=2, val_tail=0.1)


@pytest.mark.parametrize(
    ("tokens", "sizes"),
    [(3, [3]), (100, [100]), (101, [51, 50]), (209, [100, 55, 54]), (210, [100, 100, 10])],
)
def test_llmc_has_no_tiny_last_shard(monkeypatch, tokens, sizes):
    monkeypatch.setattr(flat, "LLMC_SHARD_TOKENS", 100)
    bale = pack(Texts(["\x01" * (tokens - 1)]), eos=None)
    paths = sorted(bale.export("out", "llmc").glob("*.bin"))
    shards = [np.fromfile(path, np.uint16, offset=1024) for path in paths]
    assert [np.fromfile(path, np.int32, 3)[2] for path in paths] == list(map(len, shards)) == sizes
    assert np.array_equal(np.concatenate(shards), stream(bale["train"]))


def test_llmc_names_its_smallest_shard_and_warns_of_uint32():
    said = cli("export", word_bale(70_000).path, "-o", "out", "--format=llmc").stderr
    assert "warning: these shards are uint32" in said
    assert "the smallest shard has 7 tokens" in said


@pytest.mark.parametrize("shuffle", [False, True])
def test_llmc(either, shuffle, monkeypatch):
    size, kind = (30_000, [20240520, 1]) if either.dtype == "uint16" else (3, [20240801, 7])
    monkeypatch.setattr(flat, "LLMC_SHARD_TOKENS", size)
    with pytest.warns(TokbaleWarning) as warned:
        either.export("out", "llmc", shuffle=shuffle)
    assert "delimiter before" in str(warned[-1].message)
    assert len(warned) == (1 if either.dtype == "uint16" else 2)
    paths = sorted(Path("out").glob(f"{either.path.name}_train_00000?.bin"))
    shards = [np.fromfile(path, either.dtype, offset=1024) for path in paths]
    assert [np.fromfile(path, np.int32, 256).tolist() for path in paths] == [
        [*kind, len(shard), *[0] * 253] for shard in shards
    ]
    assert {len(shard) for shard in shards[:-1]} == {size}
    arranged = np.sort if shuffle else np.asarray
    assert np.array_equal(arranged(np.concatenate(shards)), arranged(stream(either["train"])))


def test_without_a_kernel_copy_the_bytes_are_the_same(bale, monkeypatch):
    expected = contents(bale.export("first", "megatron"))
    monkeypatch.delattr(os, "copy_file_range", raising=False)
    assert contents(bale.export("second", "megatron")) == expected


@pytest.mark.filterwarnings("ignore:nanotron reads every")
def test_exports_are_whole_or_absent_and_never_overwrite_unasked(bale):
    before = contents(bale.export("out", "megatron"))
    assert (
        "--overwrite"
        in cli("export", bale.path, "-o", "out", "--format=datatrove", status=2).stderr
    )
    shard = next(Path(shutil.copytree(bale.path, "damaged")).glob("train*.bin"))
    np.memmap(shard, np.uint16, "r+")[1] ^= 1
    with pytest.raises(tokbale.BaleError, match="BLAKE3"):
        tokbale.open("damaged").export("out", "datatrove", overwrite=True)
    assert (contents("out"), sorted(os.listdir())) == (before, ["damaged", "out"])
    assert "train.idx" not in contents(bale.export("out", "datatrove", overwrite=True))
    for folder in (
        "damaged",
        write("mine/notes.txt", "").parent,
        write("own/model.bin", "").parent,
    ):
        with pytest.raises(tokbale.FolderError, match="other things"):
            bale.export(folder, "bin", overwrite=True)


def test_to_datasets(bale):
    rows = bale["train"].rows(64, "best-fit")
    data = rows.to_datasets()
    assert (len(data), data[5:7]) == (
        len(rows),
        {name: values.tolist() for name, values in rows.batch([5, 6]).items()},
    )


@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
def test_any_export_replaces_any_other_and_what_a_killed_one_left(bale):
    write(".out.exporting/new/train.npy", "half written")
    bale.export("out", "nanotron")
    bale.export("out", "nanotron", overwrite=True)
    for format in ("npy", "bin", "megatron", "llmc", "datatrove", "npy"):
        options = {"seq_len": 64} if format == "npy" else {}
        replaced = contents(bale.export("out", format, overwrite=True, **options))
        assert replaced == contents(bale.export(format, format, overwrite=True, **options))
    assert not Path(".out.exporting").exists()


def test_the_working_folder_is_not_replaced(bale):
    with pytest.raises(tokbale.FolderError, match="in use"):
        bale.export(".", "megatron")
