"""A mixture's rows, exported in its own order."""

import json
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import tokbale
from masked_bales import masked_bale, turns
from support import BOS, EOS, PAD, TOKENIZER, cli, contents, pack, real_texts, write, write_jsonl
from tokbale import ArgumentError, Curriculum, Documents, Stage, Texts, TokbaleWarning, mix
from tokbale.export import flat, pieces

FORMATS = ["npy", "bin", "llmc"]
NO_DELIMITER_WARNING = pytest.mark.filterwarnings("ignore:llm.c puts its delimiter")


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """It has llm.c's markers, which are not those of `bale`."""
    texts = [f"Other: {text}" for text in real_texts(600)[:60]]
    return pack(Texts(texts), tmp_path_factory.mktemp("other") / "b", eos=None)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_TOKENS", 500)
    monkeypatch.setattr(flat, "LLMC_SHARD_TOKENS", 1111)


def arrays(dtype=np.uint16, largest=99, **markers):
    return Documents.from_arrays(
        np.arange(largest - 89, largest + 1, dtype=dtype), [0, 40, 90], **markers
    )


def mixture(*members, seq_len=16, **options):
    rows = {str(n): each.rows(seq_len, **options) for n, each in enumerate(members)}
    return mix(rows, dict.fromkeys(rows, 1), tokens=3000, seed=5)


def exported(mixed, format, out="out", **options):
    """The rows as a reader of that format finds them."""
    folder = mixed.export(out, format, **options)
    assert folder == Path(out)
    if format == "npy":
        return tokbale.load_arrays(folder)[0]["train"]
    if format == "bin":
        return np.fromfile(folder / "train.bin", mixed.dtype).reshape(-1, mixed.width)
    shards = []
    for path in sorted(folder.glob("mixture_train_*.bin")):
        shards.append(np.fromfile(path, mixed.dtype, offset=1024))
        header = [*flat.LLMC_KINDS[mixed.dtype.name], len(shards[-1])]
        assert np.fromfile(path, np.int32, 3).tolist() == header
    return np.concatenate(shards).reshape(-1, mixed.width)


@NO_DELIMITER_WARNING
@pytest.mark.parametrize("shift", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_the_files_hold_the_rows_in_their_order(bale, other, format, shift):
    inner = mixture(bale["train"].shuffled(seed=1)[:50], arrays(), shift=shift)
    nested = mix({"inner": inner, "other": other["train"].rows(16, shift=shift)}, tokens=4000)
    stages = [
        Stage("a", {"web": bale}, tokens=500, seq_len=8),
        Stage("b", {"other": other}, tokens=3000, seq_len=32, replay=0.3),
    ]
    for mixed in (nested, Curriculum(stages, shift=shift).rows("b")):
        assert np.array_equal(exported(mixed, format, overwrite=True), mixed.to_numpy())


def test_bin_describes_itself_and_has_nothing_to_warn_of(bale, other):
    mixed = mixture(bale["train"], other["train"], shift=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        mixed.export("out", "bin")
        mixture(other["train"]).export("shards", "llmc")
    assert sorted(os.listdir("out")) == ["meta.json", "train.bin"]
    assert json.loads(Path("out/meta.json").read_text()) == {
        "vocab_size": bale.vocab_size,
        "train_tokens": len(mixed) * 17,
        "val_tokens": 0,
        "sequence_length": 17,
        "total_documents": None,
    }


def test_the_manifest_says_only_what_is_true(bale, other):
    mixed = mixture(bale["validation"], other["train"][:9], layout="padded", shift=True)
    _, manifest = tokbale.load_arrays(mixed.export("out", "npy"))
    assert f"ok, {len(mixed)} rows in train" in cli("verify", "out").stdout
    keys = "layout", "max_length", "bos", "eos", "pad", "source", "format_version"
    assert [manifest[key] for key in keys] == ["mixture", 17, BOS, None, PAD, None, 1]
    train = manifest["splits"]["train"]
    assert (train["documents"], train["checks"]) == (None, {"bos": BOS, "pad": PAD})
    assert [(it["fingerprint"], it["split"], it["documents"]) for it in manifest["members"]] == [
        (bale.fingerprint, "validation", len(bale["validation"])),
        (other.fingerprint, "train", 9),
    ]

    # These arrays lack the BOS that they declare, and pad with another id.
    mixed = mixture(bale["train"], arrays(bos=BOS, pad=7), seq_len=64, layout="padded")
    _, changed = tokbale.load_arrays(mixed.export("out", "npy", overwrite=True))
    assert (changed["pad"], changed["members"][1]["fingerprint"]) == (None, None)
    assert changed["splits"]["train"]["checks"]["pad"] is None
    assert changed["fingerprint"] != manifest["fingerprint"]


def test_an_import_does_not_join_the_rows(bale):
    mixture(bale["train"]).export("out", "npy")
    with pytest.warns(TokbaleWarning, match="do not follow one another"):
        tokbale.import_tokens("out/train.npy", "back", tokenizer=TOKENIZER, quiet=True)


@NO_DELIMITER_WARNING
@pytest.mark.filterwarnings("ignore:.*are padding")
@pytest.mark.parametrize("shift", [False, True])
@pytest.mark.parametrize("options", [{"layout": "best-fit"}, {"layout": "padded", "trim": True}])
def test_masks(options, shift):
    chat = turns("Why?", " Because.")
    chats = masked_bale([chat] * 3)
    text = Documents.from_arrays(np.arange(300, 305, dtype=np.uint16), [0, 5], pad=PAD)
    mixed = mixture(chats["train"], text, seq_len=32, shift=shift, **options)
    loaded, manifest = tokbale.load_arrays(mixed.export("out", "npy"))
    assert manifest["format_version"] == 2
    assert np.array_equal(loaded["train"], mixed.to_numpy())
    for row, mask in zip(loaded["train"], loaded["train.mask"], strict=True):
        copies = int((row != PAD).sum()) // len(chat.ids)
        expected = [0, 1, 1, 1, 1] if row[0] == 300 else chat.mask * copies
        assert mask.tolist() == expected + [0] * (mixed.width - len(expected))

    for format in ("bin", "llmc"):
        with pytest.raises(ArgumentError, match=f"{chats.path.name} has a loss mask.*drop_mask"):
            mixed.export("flat", format)
    for format in FORMATS:
        assert np.array_equal(exported(mixed, format, format, drop_mask=True), loaded["train"])
    assert not Path("npy/train.mask.npy").exists()


def test_a_column_named_labels_is_not_the_mask():
    source = write_jsonl("a.jsonl", [{"prompt": "Why?", "completion": " So.", "labels": 1}])
    documents = pack(source, completion=True, keep=["labels"])["train"]
    mixed = mixture(documents, seq_len=32, layout="padded", columns=["labels"])
    mask = tokbale.load_arrays(mixed.export("out", "npy"))[0]["train.mask"]
    assert np.flatnonzero(mask[-1]).tolist() == np.flatnonzero(documents.mask(0)).tolist()


@pytest.mark.parametrize(
    ("format", "members", "options", "message"),
    [
        ("bin", [arrays()], {"layout": "padded"}, "are padding"),
        ("llmc", [arrays(bos=1)], {"tail": "pad"}, "are padding"),
        ("bin", [arrays(), arrays(np.uint32, 70_000)], {}, "uint32, because ids pass"),
        ("llmc", [arrays(np.int64, bos=1)], {}, "uint32, because a member's arrays"),
        ("bin", [arrays(largest=60_000)], {}, "at least 60001"),
        ("llmc", [arrays(bos=1), arrays(eos=EOS)], {}, "delimiter"),
    ],
)
def test_arrays_alone_export_with_the_usual_warnings(format, members, options, message):
    mixed = mixture(*members, **options)
    with pytest.warns(TokbaleWarning, match=message) as caught:
        assert np.array_equal(exported(mixed, format), mixed.to_numpy())
    assert [warning.filename for warning in caught] == [__file__]


def test_refusals(bale, other):
    mixed = mixture(bale["train"], other["train"][:20])
    for rows, out, format, message in [
        (mixed, "out", "megatron", "whole documents"),
        (mixed, "out", "zip", "format"),
        (mixed, other.path / "out", "bin", "lies in the bale"),
        (mixture(arrays()), "out", "npy", "import_tokens"),
        (mixture(bale["train"], arrays(pad=65_000)), "out", "npy", "65000 as its bos, eos or pad"),
        (mixture(arrays(np.uint32, 2**31)), "out", "llmc", r"below 2\^31"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            rows.export(out, format)
    assert os.listdir() == []


@NO_DELIMITER_WARNING
@pytest.mark.parametrize("format", FORMATS)
def test_only_an_export_is_replaced_and_only_by_a_sound_one(bale, other, format):
    copy = tokbale.open(shutil.copytree(other.path, "copy"))
    mixed = mixture(bale["train"], other["train"], copy["train"][:5])
    mixed.export("out", format)
    before = contents("out")
    with pytest.raises(tokbale.FolderError, match="overwrite"):
        mixed.export("out", format)
    write("mine/train.bin", "mine")
    with pytest.raises(tokbale.FolderError, match=r"train\.bin"):
        mixed.export("mine", format, overwrite=True)

    # The damage is in the last member, where none of its rows reach.
    shard = max(Path("copy").glob("train-*.bin"))
    with shard.open("r+b") as file:
        file.seek(-2, os.SEEK_END)
        file.write(b"\1\0")
    with pytest.raises(tokbale.BaleError, match=shard.name):
        mixed.export("out", format, overwrite=True)
    assert (contents("out"), sorted(os.listdir())) == (before, ["copy", "mine", "out"])
