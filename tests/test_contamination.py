"""`--decontaminate`: what is dropped, what a benchmark may be, and what holds for the bale."""

import csv
import gzip
import io
import json
import pickle
import random
import re
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
import tokbale
from chats import CHATML, assistant, call, chat, pack_chats, system, tool, user
from pyarrow import feather, parquet
from support import (
    TOKENIZER,
    cli,
    contents,
    jsonl,
    pack,
    pack_command,
    packed_texts,
    real_texts,
    run,
    texts_of,
    write,
    write_jsonl,
)
from tokbale import ArgumentError, DataError, FolderError, Texts, TokbaleWarning, _native
from tokbale.sources.benchmarks import load_benchmarks
from urls import memory_with


def words(name, count=13, start=0):
    """A text that shares no word with one of another name."""
    return " ".join(f"{name}{number}" for number in range(start, start + count))


QUESTION, CHOICE = words("question", 20), words("choice", 9)
RECORD = {
    "id": 7,
    "question": QUESTION,
    "answers": {"choices": [{"text": "Yes"}, {"text": CHOICE}]},
}
CLEAN = words("clean")
# As JSON, it has other words.
LINES = words("é").replace(" ", "\n")
LEAKS = [f"Before {words('question', 13, start=4)} after", f"Before {CHOICE} after"]


@pytest.fixture(autouse=True)
def files():
    write_jsonl("corpus.jsonl", [LEAKS[0], CLEAN, LEAKS[1]])
    write_jsonl("benchmark.jsonl", [RECORD])


def manifest_of(bale):
    return json.loads(Path(bale.path, "manifest.json").read_bytes())


def naive_words(text):
    return tuple(re.findall(r"[a-z0-9]+", text.lower()))


def naive_runs(text, length):
    own = naive_words(text)
    return {own[start : start + length] for start in range(len(own) - length + 1)}


def naive_clean(documents, benchmark, ngram):
    passages = set()
    for text in benchmark:
        length = min(len(naive_words(text)), ngram)
        passages |= naive_runs(text, length) if length >= min(8, ngram) else set()
    lengths = set(map(len, passages))
    return [
        document
        for document in documents
        if not any(naive_runs(document, length) & passages for length in lengths)
    ]


@pytest.mark.parametrize("ngram", [5, 8, 13, 20])
def test_what_is_dropped_is_what_a_naive_search_finds(ngram):
    chance = random.Random(ngram)
    plain = [re.sub(r"[^A-Za-z0-9\n]+", " ", text) for text in real_texts(900)]
    texts = [text for text in plain if text.strip()]
    benchmark, documents = texts[:200], texts[200:]
    for number, text in enumerate(benchmark):
        own = text.upper().split()
        start = chance.choice([0, chance.randrange(len(own))])
        planted = chance.choice([" ", ",\n"]).join(own[start:][: ngram + chance.randint(-2, 1)])
        documents[number] = chance.choice(["{} {}", "{1} {0}"]).format(documents[number], planted)
    expected = naive_clean(documents, benchmark, ngram)
    assert 30 < len(documents) - len(expected) < 300

    source = write_jsonl("corpus.jsonl", documents)
    options = {"decontaminate": Texts(benchmark), "ngram": ngram, "unit_bytes": 9000}
    bale = pack(source, **options, threads=3)
    assert texts_of(bale["train"]) == expected
    assert bale.info()["dropped"] == {"contaminated": len(documents) - len(expected)}
    assert contents(pack(source, **options, threads=1).path) == contents(bale.path)


def test_a_short_text_is_matched_only_whole_and_a_shorter_one_is_unchecked():
    benchmark = [words("a", 7), words("b", 8), words("c", 12), words("d", 13), " ", None]
    kept = [words("a", 7), words("b", 7), words("c", 11), words("c", 11, 1), words("d", 12)]
    dropped = [words("b", 8), f"x {words('c', 12)} y", words("d", 13)]
    bale = pack(Texts([*kept, *dropped]), decontaminate=Texts(benchmark))
    assert texts_of(bale["train"]) == kept
    [entry] = bale.info()["benchmarks"]
    assert (entry["texts"], entry["unchecked"]) == (4, 1)


def test_no_passage_spans_two_texts():
    record = {"a": words("a", 9), "b": [words("b", 9)]}
    kept = [f"{words('a', 7, start=2)} {words('b', 7)}"]
    assert packed_texts(Texts(kept), decontaminate=Texts([record])) == kept


def test_a_key_is_a_text_from_eight_words_up():
    record = {"target_scores": {words("long", 8): 1, words("short", 7): 0}}
    corpus = Texts([words("long"), words("short")])
    assert packed_texts(corpus, decontaminate=Texts([record]), ngram=5) == [words("short")]


@pytest.mark.parametrize("form", ["jsonl", "csv", "dataset"])
def test_a_text_that_is_json_has_the_texts_within_it_too(form):
    spelt = json.dumps([{"code": LINES}, CHOICE, "\ud83d"])
    benchmark = {
        "jsonl": write_jsonl("b.jsonl", [{"solutions": spelt, "other": "[no JSON"}]),
        "csv": write("b.csv", as_csv([["id", "solutions"], [1, spelt]])),
        "dataset": datasets.Dataset.from_dict({"solutions": [spelt]}),
    }[form]
    assert packed_texts(Texts([LINES, spelt, CHOICE, CLEAN]), decontaminate=benchmark) == [CLEAN]


def test_case_accents_and_punctuation_hide_nothing_and_each_cjk_character_is_a_word():
    benchmark = [
        "Où est la bibliothèque de la ville, s'il vous plaît?",
        "天地玄黄宇宙洪荒日月盈昃辰宿列张",
    ]
    leaks = [
        "OU EST LA\nBIBLIOTHEQUE -- de la ville (s'il vous plait)",
        "他说地玄黄，宇宙洪荒，日月盈昃，辰宿了",
    ]
    kept = ["他说玄黄宇宙洪荒日月盈昃辰宿了"]
    assert packed_texts(Texts([*leaks, *kept]), decontaminate=Texts(benchmark)) == kept


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def as_table(save, name):
    save(pa.Table.from_pylist([RECORD]), name)
    return name


@dataclass
class Choices:
    texts: set
    picture: bytes


FORMS = {
    "jsonl.gz": lambda: write("b.jsonl.gz", gzip.compress(jsonl([RECORD]).encode())),
    "list": lambda: write("b.json", json.dumps([RECORD], indent=1)),
    "wrapped": lambda: write("b.json", json.dumps({"data": [{"qas": [RECORD]}]}, indent=1)),
    "strings": lambda: write("b.json", json.dumps([QUESTION, "Yes", CHOICE])),
    "parquet": lambda: as_table(parquet.write_table, "b.parquet"),
    "arrow": lambda: as_table(feather.write_feather, "b.arrow"),
    "csv": lambda: write("b.csv", as_csv([[QUESTION, "Yes", CHOICE]])),
    "tsv": lambda: write("b.tsv", as_csv([[QUESTION, "Yes", CHOICE]], delimiter="\t")),
    "folder": lambda: (
        [
            write_jsonl("b/test.jsonl", [QUESTION]),
            write_jsonl("b/train.jsonl", ["Yes", CHOICE]),
        ][0].parent
    ),
    "glob": lambda: "bench*.jsonl",
    "texts": lambda: Texts(iter([RECORD])),
    "objects": lambda: Texts([{"a": QUESTION.encode(), "b": Choices({CHOICE, "Yes"}, b"\xff")}]),
    "splits": lambda: datasets.DatasetDict(
        train=datasets.Dataset.from_dict({"a": [QUESTION, "Yes"]}),
        test=datasets.Dataset.from_dict({"b": [CHOICE]}),
    ),
    "dataset": lambda: datasets.Dataset.from_list([RECORD]),
    "iterable": lambda: datasets.Dataset.from_list([RECORD]).to_iterable_dataset(),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_texts_in_any_form_are_the_same_benchmark(form):
    bale = pack("corpus.jsonl", decontaminate=FORMS[form]())
    assert texts_of(bale["train"]) == [CLEAN]
    assert bale.info()["settings"]["decontaminate"] == load_benchmarks("benchmark.jsonl").digests


def test_a_benchmark_at_a_url_or_on_the_hub(hub, monkeypatch, tmp_path):
    hub.stand_in_for_this_process(monkeypatch)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    table = Path(as_table(parquet.write_table, "b.parquet")).read_bytes()
    hub.commit("owner/name", {"test.parquet": table})
    with memory_with({"b.parquet": table}) as memory:
        for url in (memory.url, "hf://datasets/owner/name"):
            bale = pack("corpus.jsonl", decontaminate=url)
            grown = tokbale.pack(Texts([LEAKS[1], "New."]), bale.path, append=True, quiet=True)
            assert texts_of(grown["train"]) == [CLEAN, "New."]


CARD = """---
configs:
- config_name: main
  default: true
  data_files: [{split: train, path: main/train-*}, {split: test, path: main/test-*}]
- config_name: hard
  data_dir: hard
---
"""


@pytest.mark.filterwarnings("error")
def test_a_remote_benchmark_has_all_its_splits_and_configs(hub, monkeypatch, tmp_path):
    hub.stand_in_for_this_process(monkeypatch)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    names = ["hard/test.jsonl", "main/test-0.jsonl", "main/train-0.jsonl"]
    files = {name: jsonl([words(name[5:])]).encode() for name in names}
    hub.commit("owner/plain", files)
    hub.commit("owner/name", {**files, "README.md": CARD.encode(), "logo.png": b"\x89PNG\0"})
    with memory_with(files) as memory:
        for url, texts in [
            (memory.url, 3),
            ("hf://datasets/owner/plain", 3),
            ("hf://datasets/owner/name", 3),
            ("hf://datasets/owner/name/main", 2),
            ("hf://datasets/owner/name/*/test*", 2),
        ]:
            assert load_benchmarks(url).entries[0].texts == texts, url


@pytest.mark.parametrize(
    "content",
    [
        "id;question\n1;{}\n2;b, c\n",
        "A title\nid|question\n1|{}\n2|b",
        "{};A\nb, c;B\n",
        'id, question\n1, "{}"\n',
        'question\n"{}"\nb; c\nd\n',
    ],
)
def test_the_dialect_of_csv_is_found_without_names(content):
    write("b.csv", content.format(CHOICE.replace(" ", ", ", 1)))
    assert packed_texts("corpus.jsonl", decontaminate="b.csv") == [LEAKS[0], CLEAN]


def test_a_table_may_have_pictures_dictionaries_and_maps():
    columns = {
        "picture": [{"bytes": b"\xff\xd8\xff"}],
        "nothing": [None],
        "tags": pa.ListArray.from_arrays([0, 0], pa.array(["unused"]).dictionary_encode()),
        "question": pa.array([QUESTION]).dictionary_encode(),
        "choices": pa.array([[("A", CHOICE.encode())]], pa.map_(pa.string(), pa.binary())),
    }
    feather.write_feather(pa.table(columns), "b.arrow")
    assert packed_texts("corpus.jsonl", decontaminate="b.arrow") == [CLEAN]


def test_plain_text_is_one_text(capsys):
    write("b.txt", QUESTION.replace(" ", "\n") + "\n" + CHOICE)
    bale = pack("corpus.jsonl", decontaminate="b.txt", quiet=False)
    assert texts_of(bale["train"]) == [CLEAN, LEAKS[1]]
    assert "b.txt is plain text, which is checked as one text" in capsys.readouterr().err


def test_the_reading_options_are_the_corpuss_alone():
    write("corpus.txt", "%".join([*LEAKS, "Café"]).encode("utf-16-le"))
    options = {"format": "text", "separator": "%", "encoding": "utf-16le"}
    assert packed_texts("corpus.txt", decontaminate="benchmark.jsonl", **options) == ["Café"]
    records = Texts({"body": text, "n": 1} for text in [*LEAKS, CLEAN])
    options = {"field": "body", "where": "n=1", "transform": lambda text: text + "."}
    assert packed_texts(records, decontaminate="benchmark.jsonl", **options) == [CLEAN + "."]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.jsonl", jsonl([QUESTION] * 9000) + "{broken\n", r"b\.jsonl, line 9001: broken JSON"),
        ("b.jsonl", b'{}\n{"a": ["caf\xe9 "]}', r"b\.jsonl, line 2: invalid UTF-8.* No reading"),
        ("b.csv", "a,b\n1,2\n3,4\n5,6,7\n", r"b\.csv, line 4: .* this row has 3\. No reading"),
        ("b.jsonl.gz", gzip.compress(jsonl([QUESTION]).encode())[:-9], r"b\.jsonl\.gz.* is cut"),
        ("b.parquet", b"PAR1\x15 and no more", r"b\.parquet, row 1: the file is cut or damaged"),
        ("b.zip", b"PK\x03\x04", r"b\.zip, line 1: this is a zip"),
        ("b.jsonl", jsonl(["Too short."]), r"b\.jsonl: .* Of its 1 text, none has 8 words"),
        ("b.jsonl", "", r"b\.jsonl: this benchmark has nothing to check"),
        ("other.jsonl", "", r"b\.jsonl: no such file"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_a_bad_benchmark_is_refused_whatever_on_error_says(name, content, message):
    write(name, content)
    with pytest.raises(DataError, match=message):
        pack("corpus.jsonl", "bale", decontaminate=name.replace("other", "b"), on_error="skip")
    assert not Path("bale").exists()


def test_options_that_cannot_be_meant_are_refused():
    once = Texts(iter([QUESTION]))
    for options, message in [
        ({"ngram": 8}, "--ngram is for --decontaminate"),
        ({"decontaminate": "benchmark.jsonl", "ngram": 0}, "ngram"),
        ({"decontaminate": {"a": "benchmark.jsonl"}}, "cannot be a dict"),
        ({"decontaminate": once, "holdout": {"test": once}}, "can be read only once"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            pack("corpus.jsonl", **options)


def test_it_comes_before_dedup_and_holds_for_every_split():
    corpus = [f"{LEAKS[0]} {number % 40}" for number in range(80)] + real_texts(40)
    bale = pack(Texts(corpus), decontaminate="benchmark.jsonl", dedup=True, split={"test": 0.5})
    assert bale.info()["dropped"] == {"contaminated": 80}


@pytest.mark.parametrize(
    ("benchmark", "held_out"),
    [
        ("exam/test.jsonl", "exam/test.jsonl"),
        ("exam/test.jsonl", "copy.jsonl"),
        ("exam", "exam/test.jsonl"),
        (same := Texts([words("own"), QUESTION]), same),
        (data_set := datasets.Dataset.from_dict({"text": [words("own"), QUESTION]}), data_set),
    ],
)
def test_a_holdout_is_exempt_from_the_benchmark_that_fills_it_alone(benchmark, held_out):
    write_jsonl("exam/dev.jsonl", [words("own") + " again"])
    shutil.copy(write_jsonl("exam/test.jsonl", [words("own"), QUESTION]), "copy.jsonl")
    write_jsonl("other.jsonl", [words("own") + " too", "One.", "Two."])
    bale = pack(
        Texts([CLEAN, words("own") + " and more"]),
        decontaminate=[benchmark, "benchmark.jsonl"],
        holdout={"validation": "other.jsonl", "test": held_out},
    )
    found = {name: texts_of(documents) for name, documents in bale.items()}
    assert found == {"train": [CLEAN], "validation": ["One.", "Two."], "test": [words("own")]}


def test_a_holdout_that_is_the_benchmark_in_another_form_is_warned_of():
    write_jsonl("test.jsonl", [QUESTION, CHOICE, "Yes"])
    with pytest.warns(TokbaleWarning, match="2 of the 3 documents for test were dropped"):
        pack("corpus.jsonl", decontaminate="benchmark.jsonl", holdout={"test": "test.jsonl"})


def test_a_benchmark_among_the_main_sources_is_dropped():
    write_jsonl("b.jsonl", [QUESTION, CHOICE])
    assert packed_texts(["corpus.jsonl", "b.jsonl"], decontaminate="b.jsonl") == [CLEAN]


def test_a_conversations_calls_tools_and_variables_count_as_they_read_unescaped():
    def calling(arguments):
        return chat(user("a"), assistant("b", tool_calls=[call("run", arguments)]))

    plain = chat(user("a"), assistant("b"))
    records = [
        calling({"code": [LINES]}),
        calling(json.dumps({"code": LINES})),
        {**plain, "tools": [tool("run", LINES)]},
        {**plain, "chat_template_kwargs": {"custom_instructions": LINES}},
        calling({"code": CLEAN}),
    ]
    bale = pack_chats(records, "qwen2_5", decontaminate=Texts([LINES]))
    assert bale.info()["dropped"] == {"contaminated": 4}
    assert CLEAN in bale["train"].text(0)


def test_any_turn_of_a_conversation_counts():
    records = [
        chat(user(LEAKS[0]), assistant("b")),
        chat(user("a"), assistant("b"), user("c"), assistant(LEAKS[1])),
        chat(system(LEAKS[0]), user("a"), assistant("b")),
        chat(user("a"), assistant(CLEAN)),
    ]
    bale = pack_chats(records, CHATML, decontaminate="benchmark.jsonl", split_turns=True)
    assert len(bale["train"]) == 1
    assert CLEAN in bale["train"].text(0)
    pairs = [{"prompt": "a", "chosen": "b", "rejected": text} for text in [*LEAKS, CLEAN]]
    bale = pack(Texts(pairs), preference=True, decontaminate="benchmark.jsonl")
    assert bale.info()["dropped"] == {"contaminated": 2}


@pytest.mark.parametrize(
    ("form", "places"),
    [
        ("glob", [("benchmark.jsonl", 1), ("benchmark.jsonl", 1)]),
        ("strings", [("b.json", 1), ("b.json", 3)]),
        ("splits", [("<dataset train>", 1), ("<dataset test>", 1)]),
        ("folder", [("b/test.jsonl", 1), ("b/train.jsonl", 2)]),
    ],
)
def test_the_drop_log_names_the_benchmarks_record(form, places):
    pack("corpus.jsonl", decontaminate=FORMS[form](), drop_log="log.jsonl")
    lines = map(json.loads, Path("log.jsonl").read_text().splitlines())
    assert [tuple(line["match"].values()) for line in lines] == [
        (*places[0], words("question", start=4)),
        (*places[1], CHOICE),
    ]


def test_a_tokenizer_is_not_trained_on_what_is_dropped():
    clean = write_jsonl("clean.jsonl", real_texts(50))
    sources = [clean, write_jsonl("leaks.jsonl", LEAKS * 200)]

    def trained(name, *arguments, **options):
        tokbale.train_tokenizer(*arguments, f"{name}-alone", vocab_size=300, quiet=True, **options)
        pack(*arguments, name, train_tokenizer=300, **options)
        return [contents(folder)["tokenizer.json"] for folder in (name, f"{name}-alone")]

    expected = trained("clean", clean)
    assert trained("checked", sources, decontaminate="benchmark.jsonl") == expected
    assert not set(trained("unchecked", sources)) & set(expected)


def test_a_bale_is_up_to_date_while_its_benchmarks_have_the_same_texts(capsys):
    write_jsonl("other.jsonl", [words("other")])
    pack("corpus.jsonl", "bale", decontaminate=["benchmark.jsonl", "other.jsonl"])
    shutil.move("benchmark.jsonl", "moved.jsonl")
    again = ["other.jsonl", "moved.jsonl", Texts([RECORD])]
    pack("corpus.jsonl", "bale", decontaminate=again, quiet=False)
    assert "is up to date" in capsys.readouterr().err
    with pytest.raises(FolderError, match="ngram"):
        pack("corpus.jsonl", "bale", decontaminate=again, ngram=12)
    write_jsonl("other.jsonl", [words("otter")])
    for benchmarks in (again, "moved.jsonl", None):
        with pytest.raises(FolderError, match="the benchmarks of --decontaminate differ"):
            pack("corpus.jsonl", "bale", decontaminate=benchmarks)


def test_a_resumed_pack_needs_the_same_benchmark_and_counts_all_hits(capsys):
    write_jsonl("corpus.jsonl", (f"{n} {[CLEAN, LEAKS[0]][n % 2]}" for n in range(600)))
    seen = Counter()

    def packed(out, benchmark, stop_at=None):
        def transform(text):
            seen[out] += 1
            if seen[out] == stop_at:
                raise KeyboardInterrupt
            return text

        options = {"transform": transform, "cache_key": "1", "unit_bytes": 5000, "threads": 1}
        return pack("corpus.jsonl", out, decontaminate=benchmark, quiet=False, **options)

    with pytest.raises(KeyboardInterrupt):
        packed("bale", "benchmark.jsonl", stop_at=500)
    with pytest.raises(FolderError, match="the benchmarks of --decontaminate differ"):
        packed("bale", Texts([CLEAN]))
    resumed = packed("bale", "benchmark.jsonl")
    assert seen["bale"] < 900
    assert "found in 300 documents" in capsys.readouterr().err
    assert contents(resumed.path) == contents(packed("whole", "benchmark.jsonl").path)


def appended(sources, out="bale", **options):
    return tokbale.pack(sources, out, append=True, quiet=True, **options)


def test_an_append_finds_its_benchmarks_by_name_or_is_given_them():
    options = {"decontaminate": "benchmark.jsonl", "ngram": 10, "dedup": True}
    new = [write_jsonl(f"{n}.jsonl", [f"New {n}.", f"{words('question', 10)} {n}"]) for n in "abc"]
    whole = pack(["corpus.jsonl", *new], **options)
    pack("corpus.jsonl", "bale", **options)
    appended(new[0])
    shutil.move("benchmark.jsonl", "moved.jsonl")
    with pytest.raises(FolderError, match=r"benchmark\.jsonl: no such file.* with --decontaminate"):
        appended(new[1])
    appended(new[1], decontaminate="moved.jsonl")
    grown = appended(new[2])
    assert grown.fingerprint == whole.fingerprint
    assert grown.info()["dropped"] == {"contaminated": 5}


def test_an_append_refuses_other_benchmarks_even_with_nothing_new():
    both = ["benchmark.jsonl", write_jsonl("other.jsonl", [words("other")])]
    before = contents(pack("corpus.jsonl", "bale", decontaminate=both).path)
    pack("corpus.jsonl", "plain")
    for sources in ("corpus.jsonl", Texts(["New."])):
        for out, options, message in [
            ("bale", {"decontaminate": [*both, Texts([CLEAN])]}, "<texts> is a new benchmark"),
            ("bale", {"decontaminate": both[0]}, r"also checked against other\.jsonl"),
            ("bale", {"ngram": 8}, "ngram was 13 and is now 8"),
            ("plain", {"decontaminate": both[0]}, r"benchmark\.jsonl is a new benchmark"),
        ]:
            with pytest.raises(FolderError, match=message):
                appended(sources, out, **options)
    write_jsonl("other.jsonl", [words("otter")])
    with pytest.raises(FolderError, match=r"its benchmark other\.jsonl has changed"):
        appended(Texts(["New."]))
    assert contents("bale") == before


def test_a_merged_bale_claims_only_the_benchmarks_of_all():
    other = write_jsonl("other.jsonl", [words("other")])
    one = pack("corpus.jsonl", decontaminate="benchmark.jsonl")
    both = pack("corpus.jsonl", decontaminate=["benchmark.jsonl", other])
    tokbale.merge([one, one], "alike", quiet=True)
    assert texts_of(appended(Texts([*LEAKS, "New."]), "alike")["train"]) == [CLEAN, CLEAN, "New."]

    with pytest.warns(TokbaleWarning, match=r"not all .* against other\.jsonl with"):
        merged = tokbale.merge([both, one], "some", quiet=True)
    assert merged.info()["benchmarks"] == one.info()["benchmarks"]
    assert merged.info()["settings"] == one.info()["settings"]
    longer = pack("corpus.jsonl", decontaminate="benchmark.jsonl", ngram=14)
    for unlike in (pack("corpus.jsonl"), longer):
        with pytest.warns(TokbaleWarning, match=r"against benchmark\.jsonl"):
            manifest = manifest_of(tokbale.merge([one, unlike], "none", overwrite=True, quiet=True))
        assert "benchmarks" not in manifest
        assert "decontaminate" not in manifest["settings"]


def test_the_digest_is_the_one_that_the_format_specifies():
    texts = real_texts(2000)
    spelt = b"".join(len(text.encode()).to_bytes(8, "little") + text.encode() for text in texts)
    assert load_benchmarks(Texts(["\n", *texts])).digests == [_native.blake3(spelt)]


def test_the_index_pickles_in_less_than_its_texts():
    texts = real_texts(500)
    benchmarks = load_benchmarks(Texts(texts))
    pickled = pickle.dumps(benchmarks)
    assert len(pickled) < len("".join(texts)) / 2
    copy = pickle.loads(pickled)
    assert copy.entries == benchmarks.entries
    assert copy.native.provenance(0, 999) == benchmarks.native.provenance(0, 999)


def test_the_summary_has_each_benchmarks_hits_and_commonest_passages():
    write_jsonl("corpus.jsonl", [LEAKS[0], *[LEAKS[1]] * 3, f"{CHOICE} {words('piped')}", CLEAN])
    write_jsonl("benchmark.jsonl", ["Short.", RECORD])
    flags = ["--decontaminate", "benchmark.jsonl", "--decontaminate", "-", "--ngram", "12"]
    done = run(pack_command("corpus.jsonl", "-o", "bale", *flags), input=jsonl([words("piped")]))
    assert done.stderr.splitlines()[-6:] == [
        "  read 6 documents, dropped 5 contaminated",
        "  benchmark <stdin>: found in 1 document; 1 text, 0 unchecked",
        f'    1 document: "{words("piped", 12)}" (<stdin>:1)',
        "  benchmark benchmark.jsonl: found in 5 documents; 4 texts, 2 unchecked (under 8 words)",
        f'    4 documents: "{CHOICE}" (benchmark.jsonl:2)',
        f'    1 document: "{words("question", 12, 4)[:120]}..." (benchmark.jsonl:2)',
    ]
    assert "benchmark.jsonl (4 texts, 2 unchecked)" in cli("info", "bale").stdout
    twice = pack_command("-", "-o", "other", "--decontaminate", "-")
    assert "can be read only once" in run(twice, status=2, input="").stderr


@pytest.mark.parametrize(
    ("words_after", "is_warned_of"),
    [
        (["exams/b.jsonl", "corpus.jsonl"], True),
        (["exams/b.jsonl"], False),
        (["corpus.jsonl", "exams/b.jsonl"], False),
        (["--dedup", "exams/b.jsonl", "corpus.jsonl"], False),
    ],
)
def test_a_glob_of_benchmarks_that_the_shell_has_expanded_is_warned_of(words_after, is_warned_of):
    write_jsonl("exams/a.jsonl", [QUESTION])
    write_jsonl("exams/b.jsonl", [CHOICE])
    flags = ["-o", "bale", "--tokenizer", TOKENIZER, "--decontaminate", "exams/a.jsonl"]
    said = cli("pack", *flags, *words_after).stderr
    assert ("read as part of the corpus: exams/b.jsonl. If" in said) == is_warned_of


def test_a_benchmarks_name_may_hold_anything(capsys):
    name = write_jsonl("b\x1b[2J\udcff.jsonl", [RECORD])
    bale = pack("corpus.jsonl", decontaminate=name, quiet=False)
    assert texts_of(bale["train"]) == [CLEAN]
    assert r"benchmark b\x1b[2J\udcff.jsonl: found in 2" in capsys.readouterr().err
