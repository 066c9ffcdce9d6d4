"""Tokens that other tools have written become the documents that they stand for."""

import random
import struct
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pytest
import tokbale
import torch
from datatrove.pipeline.tokens.tokenizer import TokenizedFile
from masked_bales import masked_bale, turns
from pyarrow import parquet
from support import BOS, EOS, TOKENIZER, cli, contents, ids_of, pack, write, write_jsonl
from tokbale import ArgumentError, DataError, Documents, FolderError, Texts, TokbaleWarning
from tokbale.export import flat
from tokbale.packing import plan

GPT2, END = "openai-community/gpt2", 50256
_chance = random.Random(0)
BODIES = [_chance.choices(range(4, 319), k=_chance.choice([1, 2, 40, 700])) for _ in range(200)]
MARKED = [[BOS, *body, EOS] for body in BODIES]


def imported(sources, out="bale", **options):
    bale = tokbale.import_tokens(sources, out, **{"tokenizer": TOKENIZER, "quiet": True, **options})
    bale.verify()
    return bale


def lines_of(documents):
    return [documents.origin(index)[1] for index in range(len(documents))]


@pytest.fixture(params=[None, 3000], ids=["whole", "in pieces"])
def pieces(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(plan, "_LEAST_UNIT_BYTES", request.param)


@pytest.fixture
def megatron(monkeypatch):
    """Writes documents, each a list of sentences, with Megatron's own builder."""
    # megatron-core's import decorates its GPU kernels with this, which newer torch has dropped.
    monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)
    from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder

    def write_pair(documents, dtype=np.uint16):
        builder = IndexedDatasetBuilder("corpus.bin", dtype=dtype)
        for sentences in documents:
            ids = torch.tensor([id for sentence in sentences for id in sentence])
            builder.add_document(ids, list(map(len, sentences)))
        builder.finalize("corpus.idx")

    return write_pair


def datatrove(documents, masks=None, **options):
    file = TokenizedFile(
        str(Path("ds").absolute()), "0.ds", save_loss_metadata=bool(masks), **options
    )
    for number, ids in enumerate(documents):
        file.write(ids, masks and np.array(masks[number]))
    file.close()


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.int64])
def test_megatrons_own_files(megatron, pieces, dtype):
    documents = [[body[:1], [*body[1:], EOS]] for body in BODIES]
    megatron([*documents[:5], [], [[EOS]], *documents[5:]], dtype)
    bale = imported("corpus.idx")
    assert ids_of(bale["train"]) == MARKED
    assert lines_of(bale["train"]) == [1, 2, 3, 4, 5, *range(8, 203)]
    assert (bale.info()["read"], bale.info()["dropped"]) == (202, {"no_tokens": 2})
    for number, named in enumerate(["corpus.bin", "corpus", ["corpus.bin", "corpus.idx"], "corp*"]):
        assert contents(imported(named, str(number), threads=1).path) == contents("bale")


@pytest.mark.parametrize("token_size", [2, 4])
@pytest.mark.parametrize("has_metadata", [False, True])
def test_datatroves_own_files(pieces, token_size, has_metadata):
    options = {"save_final_metadata": has_metadata, "tokenizer_name_or_path": "a|b"}
    datatrove([[*body, EOS] for body in BODIES], token_size=token_size, **options)
    assert ids_of(imported("ds")["train"]) == MARKED
    assert ids_of(imported("ds/0.ds.index", "bare", bos=None, eos=None)["train"]) == [
        ids[1:] for ids in MARKED
    ]


def test_datatroves_loss_file_is_the_mask():
    datatrove([[5, 6, EOS], [7, EOS], [8, 9]], [[0, 1, 1], [0, 0], [1, 0]])
    bale = imported("ds")
    assert [bale["train"].mask(index).tolist() for index in range(2)] == [
        [0, 0, 1, 1],
        [0, 1, 0, 0],
    ]
    assert bale.info()["dropped"] == {"unsupervised": 1}


@pytest.mark.parametrize("seed", range(12))
def test_flat_files_are_divided_at_either_marker_wherever_pieces_are_cut(monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(plan, "_LEAST_UNIT_BYTES", chance.choice([4, 14, 100]))
    before, after = chance.choice([([BOS], [EOS]), ([], [EOS]), ([], [EOS, EOS, 0, 0])])
    bodies = [chance.choices(range(4, 319), k=chance.choice([1, 2, 3, 30])) for _ in range(12)]
    ids = np.array([id for body in bodies for id in before + body + after])
    dtype = chance.choice(["uint16", "uint32", "int64"])
    ids.astype(dtype).tofile("a.bin")
    np.save("a.npy", ids.astype(dtype))
    for name, options in (("a.bin", {"dtype": dtype}), ("a.npy", {})):
        documents = imported(name, f"of-{name}", pad="[PAD]", **options)["train"]
        assert ids_of(documents) == [[BOS, *body, EOS] for body in bodies]
        assert lines_of(documents) == list(range(1, 13))


def test_a_document_longer_than_a_step_of_reading():
    bodies = [[7] * 300_000, [8], [9] * 131_071]
    np.array([id for body in bodies for id in [*body, EOS]], np.uint16).tofile("a.bin")
    assert ids_of(imported("a.bin")["train"]) == [[BOS, *body, EOS] for body in bodies]


def llmc(name, ids, count=None):
    header = struct.pack("<3i1012x", 20240520, 1, len(ids) if count is None else count)
    return write(name, header + np.array(ids, np.uint16).tobytes())


def test_llmc_documents_go_on_across_shards(pieces):
    ids = [id for body in BODIES for id in [END, *body]]
    cuts = [0, 5000, 5001, 5002, 20_000, len(ids)]
    shards = [llmc(f"web_train_{n:06}.bin", ids[cuts[n] : cuts[n + 1]]) for n in range(5)]
    llmc("web_val_000000.bin", [END, 9])
    bale = imported(".", tokenizer=GPT2, bos="<|endoftext|>", eos=None)
    assert ids_of(bale["train"]) == [[END, *body] for body in BODIES]
    assert ids_of(bale["validation"]) == [[END, 9]]
    assert ids_of(imported(shards, "usual", tokenizer=GPT2)["train"]) == [
        [*it, END] for it in BODIES
    ]
    with pytest.warns(TokbaleWarning, match="is not the shard that follows"):
        imported([shards[0], shards[4]], "gap", tokenizer=GPT2)


@pytest.mark.filterwarnings("ignore:llm.c puts", "ignore:nanotron reads")
@pytest.mark.parametrize("format", ["megatron", "datatrove", "nanotron", "llmc", "bin"])
def test_an_export_comes_back_as_the_same_bale(monkeypatch, format):
    monkeypatch.setattr(flat, "LLMC_SHARD_TOKENS", 1000)
    texts = Texts(f"text number {number} " * (number % 9 + 1) for number in range(300))
    bale = pack(texts, split={"validation": 0.1, "probe": 0.1})
    cli("import", bale.export("out", format), "-o=back", f"--tokenizer={bale.path}")
    assert tokbale.open("back", verify=True).fingerprint == bale.fingerprint
    assert "made by      tokbale import" in cli("info", "back").stdout


def test_rows_of_an_npy_export(bale):
    bale.export("padded", "npy", seq_len=4096, layout="padded", overflow="error")
    with pytest.warns(TokbaleWarning, match="rows do not follow one another"):
        assert imported("padded").fingerprint == bale.fingerprint
    bale.export("stream", "npy", seq_len=64)
    with pytest.warns(TokbaleWarning, match=r"train.npy: it does not end with \[EOS\]"):
        back = ids_of(imported("stream/train.npy", "cut")["train"])
    assert back[:-1] == ids_of(bale["train"])[: len(back) - 1]
    masked_bale([turns("q", " a")]).export("masked", "npy", seq_len=8)
    with pytest.raises(DataError, match="loss mask would be lost"):
        imported("masked", "none")


@pytest.mark.parametrize("format", ["jsonl", "json", "parquet", "dataset", "iterable", "lists"])
def test_records_with_ids_get_their_markers_once(pieces, format):
    spellings = [[ids, ids[1:], ids[:-1], ids[1:-1]][n % 4] for n, ids in enumerate(MARKED)]
    records = [{"id": "x", "input_ids": ids} for ids in spellings]
    table = pa.Table.from_pylist(records)
    parquet.write_table(table, "a.parquet", row_group_size=30)
    source = {
        "jsonl": lambda: write_jsonl("a.jsonl", records),
        "json": lambda: write("a.json", str(records).replace("'", '"')),
        "parquet": lambda: "a.parquet",
        "dataset": lambda: datasets.Dataset(table),
        "iterable": lambda: datasets.Dataset(table).to_iterable_dataset(),
        "lists": lambda: write_jsonl("a.jsonl", spellings),
    }[format]()
    documents = imported(source)["train"]
    assert (ids_of(documents), lines_of(documents)) == (MARKED, list(range(1, 201)))


@pytest.mark.parametrize("field", ["labels", "completion_mask"])
def test_labels_are_the_mask_and_padding_is_left_out(field):
    stored = [turns("question", f" answer {number}", markers=True) for number in range(5)]
    records = [
        {
            "tokens": [0, 0, *ids],
            "attention_mask": [0, 0] + [1] * len(ids),
            field: [-100, -100, *np.where(mask, ids, -100).tolist()]
            if field == "labels"
            else [False, False, *map(bool, mask)],
        }
        for ids, mask, _ in stored
    ]
    bale = imported(datasets.Dataset.from_list(records))
    assert bale.fingerprint == masked_bale(stored, bos=BOS, eos=EOS).fingerprint


def test_every_mask_of_a_record_counts_and_packed_rows_come_apart():
    record = {
        "input_ids": [5, 6, 7, EOS, 8, 9, EOS],
        "labels": [5, 6, 7, EOS, 8, 9, -100],
        "completion_mask": [0, 1, 1, 1, 0, 1, 1],
        "loss_mask": [1.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0],
        "seq_lengths": [4, 3],
    }
    documents = imported(write_jsonl("a.jsonl", [record]))["train"]
    assert ids_of(documents) == [[BOS, 5, 6, 7, EOS], [BOS, 8, 9, EOS]]
    assert [documents.mask(at).tolist() for at in range(2)] == [[0, 0, 0, 1, 1], [0, 0, 1, 0]]


@pytest.mark.parametrize(("pad", "pad_id"), [("[PAD]", 0), ("[EOS]", EOS)])
def test_padding_after_a_records_eos_is_left_out(pad, pad_id):
    source = write_jsonl("a.jsonl", [[5, EOS, pad_id, pad_id], [BOS, BOS, EOS], [6, 0]])
    bale = imported(source, pad=pad)
    assert ids_of(bale["train"]) == [[BOS, 5, EOS], [BOS, 6, 0, EOS]]
    assert bale.info()["dropped"] == {"no_tokens": 1}


@pytest.mark.parametrize("marker", [BOS, EOS])
def test_a_marker_within_a_document_that_gets_another_is_named(marker):
    source = write_jsonl("a.jsonl", [{"ids": [5, marker, 6]}])
    with pytest.warns(TokbaleWarning, match="held one further in.*--eos none"):
        imported(source)
    assert ids_of(imported(source, "own", bos=None, eos=None)["train"]) == [[5, marker, 6]]


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"input_ids": [5, 319]}, "the id 319 is outside the tokenizer's vocabulary of 319"),
        ({"input_ids": [-1]}, "the id -1 is outside"),
        ({"input_ids": [1.5]}, 'the field "input_ids" is no list of integers'),
        ({"input_ids": [True]}, 'the field "input_ids" is no list of integers'),
        ({"ids": [5], "loss_mask": [0.5]}, 'the field "loss_mask" is no list of 0 and 1'),
        ({"ids": [5], "seq_lengths": [2]}, 'the field "seq_lengths" does not add up to its 1 ids'),
        ({"text": "a"}, r'no list of ids .* the record has \["text"\]'),
        ({"input_ids": [5, 6], "labels": [6, -100]}, "label 0 is 6, where the id is 5"),
        ({"input_ids": [5, 6], "labels": [5]}, 'it has 2 ids, but 1 entries in "labels"'),
        ({"input_ids": [5, 6], "labels": [5, 6]}, "it has labels, and earlier records have none"),
    ],
)
def test_a_bad_record_is_named(pieces, record, words):
    source = write_jsonl(
        "a.jsonl", [*({"input_ids": ids} for ids in MARKED[:9]), {"ids": [5]}, record]
    )
    with pytest.raises(DataError, match=f"a.jsonl, line 11: {words}"):
        imported(source)
    assert not Path("bale").exists()


def test_sources_with_and_without_labels_do_not_go_together():
    sources = [
        write_jsonl("a.jsonl", [{"ids": [5, 6], "labels": [5, 6]}]),
        write_jsonl("b.jsonl", [{"ids": [5, 6]}]),
    ]
    with pytest.raises(DataError, match=r"a.jsonl has documents with labels.*b.jsonl has some"):
        imported(sources)


def test_documents_of_arrays_and_views(bale, pieces):
    arrays = Documents.from_arrays(np.concatenate(BODIES), np.cumsum([0, *map(len, BODIES)]))
    assert ids_of(imported(arrays)["train"]) == MARKED
    view = bale["train"].shuffled(1)[:100]
    assert ids_of(imported(view, "view", tokenizer=None)["train"]) == ids_of(view)
    assert ids_of(imported(view, "bare", bos=None)["train"]) == [ids[1:] for ids in ids_of(view)]
    masked = masked_bale([turns("q", f" a {number}") for number in range(9)])
    assert imported(masked["train"], "masked").fingerprint == masked.fingerprint
    with pytest.raises(ArgumentError, match="differ in their bos"):
        imported([view, tokbale.open("bare")["train"]], "other")
    with pytest.raises(ArgumentError, match=r"Documents\.from_arrays"):
        imported(np.array([5, 6]), "other")
    with pytest.raises(ArgumentError, match="differ in tokenizer"):
        imported(view, "other", tokenizer=GPT2)
    with pytest.raises(DataError, match="document 1, token 2: the id 70000 is outside"):
        imported(Documents.from_arrays([5, 5, 6, 70_000], [0, 1, 4]), "other")


def test_ids_are_widened_for_a_large_vocabulary(megatron):
    megatron([[[5, 6]], [[250_001]]], np.int32)
    tokenizer = "FacebookAI/xlm-roberta-base"
    assert ids_of(imported("corpus", tokenizer=tokenizer)["train"]) == [
        [0, 5, 6, 2],
        [0, 250_001, 2],
    ]
    megatron([[[5, 6]]], np.uint16)
    assert imported("corpus", "narrow", tokenizer=tokenizer)["train"][0].tolist() == [0, 5, 6, 2]


def test_every_cut_file_is_named(megatron):
    megatron([[ids] for ids in MARKED[:9]])
    datatrove(MARKED[:9], save_final_metadata=True, tokenizer_name_or_path="t")
    ids = [id for each in MARKED[:9] for id in each]
    llmc("shard.bin", ids)
    np.save("a.npy", ids)
    names = ["corpus.bin", "corpus.idx", "ds/0.ds", "ds/0.ds.index", "shard.bin", "a.npy"]
    for path in map(Path, names):
        sound = path.read_bytes()
        for damaged in (
            sound[:-1],
            sound[:-8],
            sound[: len(sound) // 2],
            sound[:20],
            sound + bytes(8),
        ):
            path.write_bytes(damaged)
            with pytest.raises(DataError, match=path.name):
                imported(path)
        path.write_bytes(sound)
    write("flat.bin", np.array(ids, np.uint16).tobytes()[:-1])
    with pytest.raises(DataError, match=r"flat.bin: its .* bytes are no whole number of uint16"):
        imported("flat.bin")
    for lost, named in (("corpus.bin", "corpus.idx"), ("ds/0.ds.index", "ds")):
        Path(lost).unlink()
        with pytest.raises(DataError, match=f"{lost}: no such file"):
            imported(named)
    assert not Path("bale").exists()


def test_no_change_to_a_megatron_index_passes_for_other_tokens(megatron):
    megatron([[[5, 6], [7]], [[8]], [[9, 10, 11]]])
    sound, expected = Path("corpus.idx").read_bytes(), ids_of(imported("corpus", "sound")["train"])
    assert len(expected) == 3
    for at in range(len(sound)):
        write("corpus.idx", sound[:at] + bytes([sound[at] ^ 0x90]) + sound[at + 1 :])
        with pytest.raises(DataError, match="corpus"):
            imported("corpus")


def test_flat_files_that_would_be_misread_are_refused():
    ids = np.array([5, 6, 7, 8, EOS] * 4)
    ids.astype(np.uint32).tofile("wide.bin")
    with pytest.raises(DataError, match=r"wide.bin: .* probably wider.*--dtype"):
        imported("wide.bin")
    np.array([5, 400, EOS], np.uint16).tofile("a.bin")
    with pytest.raises(DataError, match=r"a.bin, token 1: the id 400 is outside"):
        imported("a.bin")
    with pytest.raises(DataError, match=r"a.bin: no marker divides it .*--bos or --eos"):
        imported("a.bin", tokenizer=GPT2)
    with pytest.raises(ArgumentError, match="only a marker can divide it"):
        imported("a.bin", bos=None, eos=None)
    np.save("floats.npy", ids.astype(float))
    with pytest.raises(DataError, match=r"floats.npy: it holds <f8"):
        imported("floats.npy")
    ids.astype(np.uint16).tofile("bare.npy")
    with pytest.raises(DataError, match="no npy header"):
        imported("bare.npy")
    with pytest.raises(DataError, match="header, which would be read as ids"):
        imported("floats.npy", format="bin")
    with pytest.raises(ArgumentError, match="--dtype is for a flat"):
        imported(llmc("shard.bin", ids), dtype="uint32")
    with pytest.raises(DataError, match=r"web_1\.bin: no marker divides it"):
        imported([llmc("code_1.bin", ids), llmc("web_1.bin", [5, 6])])
    assert len(imported("bare.npy", format="bin")["train"]) == 4


def flat_file(name, ids=(5, EOS)):
    return write(name, np.array(ids, np.uint16).tobytes())


def test_a_pad_id_is_text_unless_it_lies_between_documents():
    source = flat_file("a.bin", [0, 5, 0, EOS, 0, 0, 6, EOS])
    assert ids_of(imported(source, bos=None)["train"]) == [[0, 5, 0, EOS], [0, 0, 6, EOS]]
    padded = [[5, 0, EOS], [6, EOS]]
    assert ids_of(imported(source, "named", bos=None, pad="[PAD]")["train"]) == padded
    write("meta.json", '{"sequence_length": 4}')
    with pytest.warns(TokbaleWarning, match="rows are read end to end"):
        assert ids_of(imported(source, "rows", bos=None)["train"]) == padded
    with pytest.warns(TokbaleWarning, match=r"does not start with \[BOS\]"):
        imported(flat_file("cut/a.bin", [5, BOS, 6]), "open", eos=None)


def test_a_folder_gives_its_tokens_and_says_what_else_it_has(megatron):
    megatron([[[5, 6]]])
    datatrove([[7, EOS]])
    write("ds/merged.ds.metadata", "t|2\n2\n")
    Path("corpus/cache").mkdir(parents=True)
    np.save("corpus/cache/1f-GPTDataset-train-document_index.npy", np.arange(9))
    Path("ds/loop").symlink_to("..")
    flags = ["import", ".", "-o=bale", f"--tokenizer={TOKENIZER}"]
    assert "passing over 2 files" in cli(*flags).stderr
    assert ids_of(tokbale.open("bale")["train"]) == [[BOS, 5, 6, EOS], [BOS, 7, EOS]]
    assert "up to date" in cli(*flags).stderr
    assert len(imported(sorted(Path("ds").glob("*.ds*")), ".listed")["train"]) == 1
    for make, words in [
        (lambda: flat_file("other.bin"), r"other\.bin has no \.idx"),
        (lambda: flat_file("other.bin.part"), r"unfinished: other\.bin\.part"),
        (lambda: write_jsonl("more.jsonl", [[5]]), r"and not more\.jsonl"),
    ]:
        path = make()
        with pytest.warns(TokbaleWarning, match=words):
            imported(".", overwrite=True)
        path.unlink()
    with pytest.warns(TokbaleWarning, match="read more than once"):
        imported(["ds", "ds/loop/ds/0.ds"], overwrite=True)
    flat_file("odd/part-0.tok")
    assert len(imported("odd/*", format="bin", overwrite=True)["train"]) == 1


@pytest.mark.parametrize("ending", [".bin", ".jsonl"])
@pytest.mark.parametrize(
    "splits",
    [
        {"training": "train", "dev": "validation", "test": "test", "other": "train"},
        {"corpus": "train", "val": "validation"},
        {"train/0": "train", "validation/train-0": "validation"},
        {"web_train": "train", "web_eval": "validation", "unit_test_logs/train": "train"},
        {"pretraining": "train", "contest": "train"},
    ],
)
def test_files_go_to_the_splits_that_they_are_named_for(splits, ending):
    for stem in splits:
        name = f"test/data/{stem}{ending}"
        flat_file(name) if ending == ".bin" else write_jsonl(name, [{"ids": [5]}])
    found = {
        documents.origin(at)[0]: split
        for split, documents in imported("test/data").items()
        for at in range(len(documents))
    }
    assert found == {f"test/data/{stem}{ending}": split for stem, split in splits.items()}


def test_a_saved_dataset_dict_keeps_its_splits():
    bodies = {"train": [5], "holdout": [6]}
    saved = {split: datasets.Dataset.from_dict({"ids": [ids]}) for split, ids in bodies.items()}
    datasets.DatasetDict(saved).save_to_disk("saved")
    found = {split: ids_of(documents) for split, documents in imported("saved").items()}
    assert found == {split: [[BOS, *ids, EOS]] for split, ids in bodies.items()}


def test_a_file_that_only_may_be_named_for_a_split_is_warned_of():
    with pytest.warns(TokbaleWarning, match=r"web_val\.bin may be named for another split"):
        assert imported([flat_file("web.bin"), flat_file("web_val.bin")]).splits == ("train",)


def test_the_folder_is_kept_unless_it_may_be_replaced(bale):
    np.array([5, EOS], np.uint16).tofile("a.bin")
    before = contents(imported("a.bin").path)
    flags = ["import", "a.bin", "-o=bale", f"--tokenizer={TOKENIZER}"]
    assert "bale is up to date" in cli(*flags).stderr
    np.array([6, EOS], np.uint16).tofile("a.bin")
    assert "--overwrite" in cli(*flags, status=2).stderr
    assert contents("bale") == before
    assert ids_of(imported("a.bin", overwrite=True)["train"]) == [[BOS, 6, EOS]]
    with pytest.raises(DataError, match="is a bale already"):
        imported(bale.path, "other")
    with pytest.raises(FolderError, match="it was imported"):
        tokbale.pack(Texts(["a"]), "bale", append=True)
