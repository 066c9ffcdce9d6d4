"""A view is what a new pack of its documents would be, wherever documents go."""

import json
import pickle
import random
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import reference
import tokbale
import torch
from masked_bales import masked_bale, pair, random_document, turns
from pyarrow import compute
from support import EOS, cli, contents, ids_of, pack, real_texts, run, write_jsonl
from tokbale import (
    ArgumentError,
    BaleError,
    Curriculum,
    Documents,
    Stage,
    Texts,
    TokbaleWarning,
    mix,
)
from tokbale.torch import Loader, RowDataset

KEPT = ["quality", "score", "meta.lang", "toxic", "label"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """The records by their origins, and their bale."""
    folder, chance, records = tmp_path_factory.mktemp("views"), random.Random(0), {}
    for domain, texts in (("code", real_texts(500)[:200]), ("web", real_texts(500)[200:])):
        own = [
            {
                "text": text,
                "quality": chance.choice([None, 1, 2, 3, 4, 5]),
                "score": chance.choice([None, -1.5, 0.25, 3, 1e9]),
                "meta": {"lang": chance.choice([None, "en", "de", "", "10"])},
                "toxic": chance.choice([None, True, False]),
                "label": chance.randrange(3),
            }
            for text in texts
        ]
        path = write_jsonl(folder / f"data/{domain}/a.jsonl", own)
        records |= {(str(path), line): record for line, record in enumerate(own, 1)}
    options = {"keep": KEPT, "unit_bytes": 9000, "split": {"validation": 0.2}}
    return records, pack(folder / "data", folder / "bale", **options)


@pytest.fixture
def docs(corpus):
    return corpus[1]["train"]


def origins(documents):
    return [documents.origin(index) for index in range(len(documents))]


def random_view(chance, documents, steps):
    """A view, and the numbers that plain lists say its documents have."""
    numbers = list(range(len(documents)))
    labels = documents.column("label").tolist() if documents.columns else None
    for _ in range(steps):
        count, kind = len(numbers), chance.randrange(6)
        some = [
            chance.randrange(-count, count) for _ in range(chance.choice([1, count]) * bool(count))
        ]
        if kind == 0:
            ends = [chance.choice([None, chance.randint(-count - 2, count + 2)]) for _ in range(2)]
            cut = slice(*ends, chance.choice([None, None, 2, -1]))
            documents, numbers = documents[cut], numbers[cut]
        elif kind == 1:
            documents, numbers = documents.select(some), [numbers[index] for index in some]
        elif kind == 2:
            gone = {index % count for index in some}
            documents = documents.without(some)
            numbers = [number for index, number in enumerate(numbers) if index not in gone]
        elif kind == 3:
            flags = np.array([chance.random() < 0.7 for _ in numbers], bool)
            documents, numbers = documents.select(flags), np.array(numbers, int)[flags].tolist()
        elif kind == 4 and labels:
            documents, numbers = documents.where("label>0"), [n for n in numbers if labels[n] > 0]
        else:
            order = reference.shuffled(count, [7])
            documents, numbers = documents.shuffled(7), [numbers[index] for index in order]
    return documents, numbers


@pytest.mark.filterwarnings("ignore:this view has no rows")
@pytest.mark.parametrize("seed", range(40))
def test_views_compose_and_give_the_rows_of_their_documents(docs, seed):
    chance = random.Random(seed)
    view, numbers = random_view(chance, docs, chance.randint(1, 4))
    view = pickle.loads(pickle.dumps(view))
    expected = [docs[number].tolist() for number in numbers]
    assert (ids_of(view), view.tokens) == (expected, sum(map(len, expected)))
    assert origins(view) == [docs.origin(number) for number in numbers]
    assert view.column("score").tolist() == docs.column("score")[numbers].tolist()
    assert view.column("_tokens").tolist() == view.lengths().tolist() == list(map(len, expected))
    assert view.column("_source").tolist() == [source for source, _ in origins(view)]

    tokens = np.array([id for ids in expected for id in ids], np.uint16)
    offsets = np.cumsum([0, *map(len, expected)])
    copied = Documents.from_arrays(tokens, offsets, docs.bos, docs.eos, docs.pad)
    for layout in ("stream", "padded", "best-fit"):
        rows, same = (each.rows(64, layout, shift=True) for each in (view, copied))
        assert rows.stats == same.stats
        if len(rows):
            everything = range(len(rows))
            np.testing.assert_equal(rows.batch(everything), same.batch(everything))


@pytest.mark.parametrize("seed", range(8))
def test_views_of_masks_and_of_arrays_with_empty_documents(seed):
    chance = random.Random(seed)
    stored = [random_document(chance, chance.randint(2, 30)) for _ in range(300)]
    view, numbers = random_view(chance, masked_bale(stored, shard_documents=70)["train"], 2)
    assert [view.mask(i).tolist() for i in range(len(view))] == [stored[n].mask for n in numbers]

    lengths = [chance.choice([0, 0, 1, 9]) for _ in range(600)]
    arrays = Documents.from_arrays(np.arange(sum(lengths)), np.cumsum([0, *lengths]))
    view, numbers = random_view(chance, arrays, 2)
    flat = [id for number in numbers for id in arrays[number].tolist()]
    if len(flat) >= 4:
        assert view.rows(4).to_numpy().ravel().tolist() == flat[: len(flat) // 4 * 4]
    assert len(arrays.where("_tokens>0")) == np.count_nonzero(lengths)


def test_a_view_of_pairs_serves_those_pairs():
    pairs = [pair(turns("q", f" yes {n}"), turns("q", " no")) for n in range(9)]
    documents = masked_bale(pairs)["train"]
    chosen = documents.select([7, 2]).pairs(32).batch([0, 1])
    np.testing.assert_equal(chosen, documents.pairs(32).batch([7, 2]))


@pytest.mark.parametrize(
    "condition",
    [
        "quality>=3",
        "Quality != 3",
        "not quality<3",
        "quality in (1, 5.0) or score<0",
        "quality not in (1, 2)",
        "quality ~ [12]",
        "quality='3'",
        "quality>2.5 and (toxic=false or meta.lang in (en, de))",
        "score=1e9",
        "score>=3",
        "toxic!=True",
        "meta.lang>5",
        "meta.lang!=en",
        "meta.lang ~ *",
    ],
)
def test_where_keeps_what_a_pack_with_that_condition_keeps(corpus, docs, condition):
    repacked = pack(corpus[1].path.parent / "data", where=condition, split={"validation": 0.2})
    assert origins(docs.where(condition)) == origins(repacked["train"]) != []


def test_one_pack_serves_each_domain(docs):
    code = docs.where("_source ~ */data/code/*")
    assert origins(code) == [each for each in origins(docs) if "/code/" in each[0]] != []
    short = docs.where(["_tokens<=50", "label=1"])
    flags = (docs.column("_tokens") <= 50) & (docs.column("label") == 1)
    assert origins(short) == origins(docs.select(flags)) != []
    assert origins(docs.select(docs.column("quality") < 3)) == origins(docs.where("quality<3"))


def test_a_column_that_was_not_kept_is_named(docs):
    with pytest.raises(ArgumentError, match=r"no document matches: .*'qualty'.*It has quality"):
        docs.where("qualty>3")
    with pytest.warns(TokbaleWarning, match="tests 'nsfw', but there is no such column"):
        assert len(docs.where("not nsfw=true")) == len(docs)
    assert len(docs.where("quality>9")) == 0


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("toxic=1", 'compares "toxic", which is true or false, with "1"'),
        ("score!=abc", 'compares the numbers in "score" with the text "abc"'),
        ("label=1 and _tokens>'10'", 'the numbers in "_tokens" with the text "10"'),
        ("_source ~ code/*", "names none of the bale's sources, which are spelt as .*a.jsonl"),
        ("_source != a.jsonl", "names none of the bale's sources"),
    ],
)
def test_a_comparison_that_cannot_fit_its_column_is_warned_of(docs, condition, words):
    with pytest.warns(TokbaleWarning, match=words):
        docs.where(condition)


def test_integers_in_a_column_of_floats_are_compared_as_they_are_read():
    parts = [pack(Texts([{"text": "a", "n": n}]), keep="n") for n in (2**53 + 1, 0.5)]
    documents = tokbale.merge(parts, "merged", quiet=True)["train"]
    assert documents.where(f"n={2**53}").column("n").tolist() == [2.0**53]


def test_arrows_comparisons_choose_documents(docs):
    flags = compute.less(docs.to_arrow()["quality"], 3)
    assert origins(docs.select(flags)) == origins(docs.where("quality<3"))


def test_wrong_choices_are_refused(docs):
    with pytest.raises(IndexError, match=f"document {len(docs)} is out of range"):
        docs.without([0, len(docs)])
    for wrong in ([True, False], [0.5], [[1]], "a", docs.column("quality")):
        with pytest.raises(ArgumentError):
            docs.select(wrong)
    with pytest.raises(ArgumentError, match="no slice"):
        docs[::0]
    with pytest.raises(ArgumentError, match="expected"):
        docs.where("quality")


def test_a_state_fits_only_a_view_of_the_same_documents(docs):
    def loader(view):
        return Loader(view.rows(32, "best-fit"), 4)

    first = loader(docs.where("quality>=3"))
    batches = iter(first)
    next(batches)
    state = json.loads(json.dumps(first.state_dict()))
    same = loader(docs.select(docs.column("quality") > 2))
    same.load_state_dict(state)
    assert torch.equal(next(iter(same))["input_ids"], next(batches)["input_ids"])
    for other in (docs, docs.where("quality>=4"), docs.where("quality>=3").shuffled(1)):
        with pytest.raises(ArgumentError, match=r"another loader.*view"):
            loader(other).load_state_dict(state)
    loader(docs[:]).load_state_dict(loader(docs).state_dict())


def test_locate_names_documents_by_their_numbers_in_the_split(docs):
    members = {"a": docs.shuffled(3)[:50].rows(32), "b": docs.where("label=2").rows(32, "padded")}
    loader = Loader(mix(members), 16)
    for place in loader.locate(1):
        assert docs.origin(place.document) == (place.source, place.line)
        assert place.member == "a" or docs.column("label")[place.document] == 2


def test_stages_take_views_and_validate_on_the_same_condition(corpus, docs):
    code, web = (docs.where(f"_source ~ */{name}/*") for name in ("code", "web"))
    stages = [
        Stage("one", {"code": code.shuffled(1)}, tokens=3200, seq_len=32),
        Stage("two", {"web": web}, tokens=3200, seq_len=32, replay=0.25),
    ]
    curriculum = pickle.loads(pickle.dumps(Curriculum(stages)))
    assert curriculum.rows("two").summary()["code"].rows == 25
    loader = Loader(curriculum, 20)
    for place in (place for step in range(10) for place in loader.locate(step)):
        assert f"/{place.member}/" in place.source
    held_out = corpus[1]["validation"].where("_source ~ */code/*").rows(32, tail="pad")
    np.testing.assert_equal(curriculum.validation()["one"].to_numpy(), held_out.to_numpy())


def test_a_stage_validates_on_each_document_once(corpus, docs):
    def validation(**views):
        return Curriculum([Stage("one", views, tokens=320, seq_len=32)]).validation()["one"]

    assert len(validation(a=docs[:50], b=docs[50:])) == len(validation(all=docs))
    lengths = set(docs.lengths().tolist()) - set(corpus[1]["validation"].lengths().tolist())
    with pytest.warns(TokbaleWarning, match="no validation document .* meets the `where`"):
        validation(all=docs, rare=docs.where(f"_tokens={max(lengths)}"))


def test_a_view_in_a_stage_is_not_trained_on_what_another_bale_holds_out(corpus, docs):
    view = docs.shuffled(2)[:40]
    held = write_jsonl("held.jsonl", [view.text(5), docs.shuffled(2).text(41)])
    other = pack(write_jsonl("b.jsonl", ["other words " * 30]), holdout={"validation": held})
    stage = Stage("all", {"view": view, "other": other}, tokens=640, seq_len=32)
    with pytest.warns(TokbaleWarning, match="^1 train documents"):
        trained = Curriculum([stage]).rows("all").members["view"].documents
    assert origins(trained) == origins(view.without([5]))


@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
@pytest.mark.parametrize("format", ["npy", "bin", "megatron", "llmc"])
def test_an_export_of_a_view_is_that_of_its_own_pack(corpus, docs, format):
    options = {"seq_len": 64} if format in ("npy", "bin") else {}
    data = corpus[1].path.parent / "data"
    repacked = pack(data, "bale", where="quality>=3", split={"validation": 0.2})
    expected = contents(repacked.export("expected", format, **options))
    flags = [f"--seq-len={options['seq_len']}"] if options else []
    cli("export", corpus[1].path, "-o=found", f"--format={format}", "--where=quality>=3", *flags)
    alone = contents(docs.where("quality>=3").export("alone", format, **options))
    for name, found in contents("found").items():
        assert found == expected[name] or name == "manifest.json"
        assert "train" not in name or alone[name] == found
    if format == "npy":
        assert (
            tokbale.load_arrays("found")[1]["splits"]
            == tokbale.load_arrays("expected")[1]["splits"]
        )


def test_exports_refuse_nothing_arrays_and_unknown_options(docs):
    with pytest.raises(tokbale.DataError, match="nothing to export"):
        docs[:0].export("out", "megatron")
    with pytest.raises(ArgumentError, match="an option of export"):
        docs.export("out", "megatron", suffle=True)
    with pytest.raises(ArgumentError, match="arrays have none"):
        Documents.from_arrays([1, 2], [0, 2]).export("out", "megatron")


def test_a_large_view_pickles_small_and_is_shared_through_the_cache(monkeypatch):
    monkeypatch.setenv("TOKBALE_CACHE", "cache")

    def packed(shift):
        records = ({"text": f"t {n}", "n": (n + shift) % 4} for n in range(80_000))
        return pack(write_jsonl("a.jsonl", records), "bale", keep="n", overwrite=True)["train"]

    rows = packed(0).where("n>0").shuffled(5)[10:].rows(16)
    assert len(pickle.dumps(rows)) < 1000
    Path("rows").write_bytes(pickle.dumps(rows))
    tables = {path: path.stat().st_mtime_ns for path in Path("cache/views").iterdir()}
    assert len(tables) == 4
    code = "import pickle; print(pickle.load(open('rows', 'rb'))[777].tolist())"
    assert json.loads(run([sys.executable, "-c", code]).stdout) == rows[777].tolist()
    assert tables == {path: path.stat().st_mtime_ns for path in Path("cache/views").iterdir()}

    expected = rows[777].tolist()
    for path in tables:
        path.unlink()
        path.write_bytes(bytes(999))
    assert pickle.loads(Path("rows").read_bytes())[777].tolist() == expected
    packed(1)
    with pytest.raises(BaleError, match="other documents match 'n>0'"):
        pickle.loads(Path("rows").read_bytes())


def test_two_ways_to_the_same_documents_share_no_table(monkeypatch):
    monkeypatch.setenv("TOKBALE_CACHE", "cache")
    documents = pack(tokbale.Texts(f"t {n}" for n in range(60_000)))["train"]
    sliced, listed = documents[9:].shuffled(1), documents.select(np.arange(9, 60_000)).shuffled(1)
    assert ids_of(sliced[:50]) == ids_of(listed[:50])


def test_a_classifier_gets_berts_own_truncation_and_its_labels():
    from transformers import AutoTokenizer

    bert, texts = "google-bert/bert-base-uncased", real_texts(120)
    records = [{"text": text, "label": n % 3, "name": f"n{n}"} for n, text in enumerate(texts)]
    documents = pack(write_jsonl("a.jsonl", records), tokenizer=bert, keep="label,name")["train"]
    rows = documents.rows(24, "padded", overflow="truncate-text", columns=["label", "name"])
    options = {"truncation": True, "max_length": 24, "padding": "max_length"}
    expected = AutoTokenizer.from_pretrained(bert)(texts, **options)
    batch = pickle.loads(pickle.dumps(rows)).batch(range(120))
    assert batch["input_ids"].tolist() == rows.to_numpy().tolist() == expected["input_ids"]
    assert batch["attention_mask"].tolist() == expected["attention_mask"]
    assert batch["label"].tolist() == [record["label"] for record in records]
    assert batch["name"] == rows.to_datasets()["name"][:] == [record["name"] for record in records]
    stats = rows.stats
    assert stats.tokens == batch["attention_mask"].sum() == documents.tokens - stats.tokens_dropped
    assert stats.documents_truncated == (documents.lengths() > 24).sum() > 0
    dataset = RowDataset(rows, ["input_ids"])
    collated = dataset.collate([dataset[4], dataset[2]])
    assert (collated["label"].tolist(), collated["name"]) == ([1, 2], ["n4", "n2"])


def test_a_classifier_is_given_the_column_label_as_its_labels(docs):
    from transformers import BertConfig, BertForSequenceClassification

    rows = docs.rows(16, "padded", overflow="truncate-text", columns=np.array(["label"]))
    dataset = RowDataset(rows, fields=["input_ids", "attention_mask"])
    sizes = {"hidden_size": 12, "intermediate_size": 12, "num_hidden_layers": 1}
    model = BertForSequenceClassification(BertConfig(vocab_size=319, num_labels=3, **sizes))
    output = model(**dataset.collate_for_transformers([dataset[n] for n in range(8)]))
    labels = torch.tensor(docs[:8].column("label").tolist())
    assert output.loss == torch.nn.functional.cross_entropy(output.logits, labels)
    with pytest.raises(ArgumentError, match="renames none"):
        docs.rows(16, "padded", columns={"label": "labels"})


def test_pickled_rows_do_not_serve_the_columns_of_a_new_pack():
    def rows(label):
        bale = pack(Texts([{"text": "a", "label": label}]), "bale", keep="label", overwrite=True)
        return bale["train"].rows(8, "padded", columns=["label"])

    saved = pickle.dumps(rows(0))
    rows(1)
    with pytest.raises(BaleError, match="its columns have changed"):
        pickle.loads(saved)


def test_the_eos_after_a_cut_answer_is_not_supervised():
    bale = masked_bale([turns("q", " a long answer" * 9, markers=True)], bos=2, eos=EOS)
    batch = bale["train"].rows(8, "padded", overflow="truncate-text").batch([0])
    assert (batch["input_ids"][0, -1], batch["labels"][0, -1]) == (EOS, -100)
    assert batch["labels"][0, -2] == batch["input_ids"][0, -2]
    flags = ["--row=0", "--seq-len=8", "--layout=padded", "--overflow=truncate-text"]
    assert cli("show", bale.path, *flags).stdout.endswith("\nEOS [EOS]\n")


def test_each_row_has_its_documents_value_in_mixtures_and_on_ranks(docs):
    def rows(view):
        return view.rows(32, "padded", columns=["label", "_tokens"])

    inner = mix({"a": rows(docs[:9]), "b": rows(docs.shuffled(1)[:9])})
    mixed = mix({"inner": inner, "c": rows(docs[-5:])}, tokens=32 * 13)
    for rank in range(2):
        loader = Loader(mixed, 4, rank=rank, world_size=2, drop_last=False)
        for step, batch in enumerate(islice(loader, 2)):
            numbers = [place.document for place in loader.locate(step) if place.rank == rank]
            fillers = 4 - len(numbers)
            for name in ("label", "_tokens"):
                assert (
                    batch[name].tolist() == docs.column(name)[numbers].tolist() + [-100] * fillers
                )
    assert fillers == 3
    with pytest.raises(ArgumentError, match="differ in columns"):
        mix({"a": rows(docs), "b": docs.rows(32, "padded")})


def test_columns_that_no_batch_can_hold_are_refused(docs):
    with pytest.raises(ArgumentError, match=r"have no 'quality'.*where\(\"quality ~ \*\"\)"):
        docs.rows(32, "padded", columns=["quality"])
    assert docs.where("quality ~ *").rows(32, "padded", columns="quality").batch([0])["quality"] > 0
    with pytest.raises(ArgumentError, match="columns are for the padded layout"):
        docs.rows(32, columns=["label"])
    with pytest.raises(ArgumentError, match="truncate-text is for the padded layout"):
        docs.rows(32, "best-fit", overflow="truncate-text")
    source = write_jsonl("a.jsonl", [{"text": "words", "labels": 2, "input_ids": 1}])
    own = pack(source, keep="labels,input_ids")["train"]
    assert own.rows(8, "padded", columns=["labels"]).batch([0])["labels"].tolist() == [2]
    with pytest.raises(ArgumentError, match="a field input_ids of its own"):
        own.rows(8, "padded", columns=["input_ids"])


def test_text_and_decode(corpus, docs):
    records, bale = corpus
    view = docs.shuffled(1)
    assert [view.text(i) for i in range(-3, 3)] == [
        records[view.origin(i)]["text"] for i in range(-3, 3)
    ]
    assert bale.decode(torch.tensor(view[0].tolist())) == f"[BOS]{view.text(0)}[EOS]"
    with pytest.raises(ArgumentError, match="the id -100 is outside"):
        bale.decode([5, -100])


def test_show_takes_a_range_and_a_condition_and_prints_ids(corpus, docs):
    path, view = corpus[1].path, docs.where("label=1")
    shown = cli("show", path, "--where=label=1", "--doc=2:5", "--ids").stdout.splitlines()
    assert [list(map(int, line[2:].split())) for line in shown if line[0] == "|"] == ids_of(
        view[2:5]
    )
    numbers = np.flatnonzero(docs.column("label") == 1)[2:5]
    assert [line.split()[2] for line in shown if line[0] == "-"] == [f"{n}," for n in numbers]
    assert cli("show", path, "--row=:3", "--seq-len=16").stdout.count("== row") == 3
    assert "range such as 10:20" in cli("show", path, "--doc=1-3", status=2).stderr
    assert "holds no document" in cli("show", path, "--doc=9999:", status=2).stderr
    info = json.loads(cli("info", path, "--where=label=1", "--json", "--seq-len=32").stdout)
    assert info["splits"]["train"] == {"documents": len(view), "tokens": view.tokens}
    assert info["layouts"]["padded"]["rows"] == len(view.rows(32, "padded"))
