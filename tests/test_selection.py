import warnings
from collections import Counter
from datetime import datetime
from itertools import count

import pyarrow as pa
import pytest
import tokbale
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from support import contents, oracle, pack, packed_texts, texts_of, write, write_jsonl
from tokbale import Texts


def select(held_out, main, strip, min_chars, dedup, split, max_docs, max_tokens):
    """The documented selection, one document at a time."""
    kept = {name: [] for name in ("train", *split, *(["x", "y"] if held_out else []))}
    dropped, seen, encode = Counter(), set(), oracle()

    def is_closed(name):
        if name in split and name not in max_docs and name not in max_tokens:
            return is_closed("train")
        tokens = sum(len(encode(text)) + 2 for text in kept[name])
        return len(kept[name]) >= max_docs.get(name, 1e9) or tokens >= max_tokens.get(name, 1e9)

    def split_of(collapsed):
        point, end = xxhash.xxh3_128_intdigest(collapsed.encode()) >> 64, 0
        for name in sorted(split):
            end += split[name]
            if point < end * 2**64:
                return name
        return "train"

    for texts, names in ((held_out, ["x", "y"]), (main, ["train", *split])):
        earlier, turn = set(seen), count()
        for text in texts:
            if all(map(is_closed, names)):
                break
            text, collapsed = text.strip() if strip else text, " ".join(text.split())
            if not collapsed or len(text) < min_chars:
                dropped["min_chars" if collapsed else "blank"] += 1
            elif collapsed in (seen if dedup else earlier):
                dropped["duplicate" if dedup else "holdout"] += 1
            else:
                seen.add(collapsed)
                name = names[next(turn) % 2] if texts is held_out else split_of(collapsed)
                dropped.update(["limit"]) if is_closed(name) else kept[name].append(text)
    return kept, dropped


TEXT = st.lists(
    st.sampled_from(["a", "b", "é", "the rows", " ", "\n", "\x1f", "\u3000"]), max_size=4
).map("".join)


@settings(max_examples=150)
@given(
    st.data(),
    st.lists(TEXT, max_size=12),
    st.lists(TEXT, min_size=10, max_size=60),
    st.sampled_from([None, 60]),
)
def test_selection_matches_the_reference(data, held_out, main, unit_bytes):
    main = ["always kept", *main]
    split = data.draw(st.sampled_from([{}, {"test": 0.25}, {"z": 0.25, "test": 0.125}]))
    names = st.sampled_from(["train", *split, *(["x", "y"] if held_out else [])])
    options = {
        "strip": data.draw(st.booleans()),
        "min_chars": data.draw(st.integers(0, 3)),
        "dedup": data.draw(st.booleans()),
        "split": split,
        "max_docs": data.draw(st.dictionaries(names, st.integers(1, 6))),
        "max_tokens": data.draw(st.dictionaries(names, st.integers(1, 50), max_size=1)),
    }
    holdout = {"x,y": write_jsonl("held.jsonl", held_out)} if held_out else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        bale = pack(
            write_jsonl("main.jsonl", main),
            holdout=holdout,
            unit_bytes=unit_bytes,
            threads=3,
            **options,
        )
    bale.verify()
    assert ({name: texts_of(bale[name]) for name in bale}, bale.info()["dropped"]) == select(
        held_out, main, **options
    )


def test_the_split_hash_is_pinned():
    bale = pack(
        Texts(f" text\n{number}" for number in range(12)), split={"b": 0.25, "a": 0.25}, strip=True
    )
    assert {name: [int(text[5:]) for text in texts_of(bale[name])] for name in bale} == {
        "train": [0, 3, 4, 5, 8],
        "a": [2, 6, 7, 11],
        "b": [1, 9, 10],
    }


RECORDS = [
    {"text": "a", "score": 2.5, "lang": "en", "ok": True, "id": 2**62 + 1, "meta": {"year": 2020}},
    {"text": "b", "score": 3.0, "lang": "de", "ok": False, "id": 2**62, "meta": {"year": 2024}},
    {"text": "c", "score": 10.0, "lang": "10", "ok": True, "id": 0, "meta": None},
    {"text": "d", "score": float("nan")},
]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("score>=3", "bc"),
        ("score > 3", "c"),
        ("score<3", "a"),
        ("score<=3", "ab"),
        ("score=3", "b"),
        ("score!=3", "ac"),
        ("lang=en", "a"),
        ("lang != 'en'", "bc"),
        ("lang<'9'", "c"),
        ("ok=true", "ac"),
        ("ok=False", "b"),
        (f"id={2**62}", "b"),
        ("meta.year>2020", "b"),
        (["score>=3", "ok=true"], "c"),
    ],
)
def test_where(where, expected):
    parquet.write_table(pa.Table.from_pylist(RECORDS), "a.parquet")
    rows = [
        [
            *(record.get(name, "") for name in list(RECORDS[0])[:5]),
            (record.get("meta") or {}).get("year", ""),
        ]
        for record in RECORDS[:3]
    ]
    write(
        "a.csv",
        "text,score,lang,ok,id,meta.year\n"
        + "".join(",".join(map(str, row)) + "\n" for row in rows),
    )
    for source in (write_jsonl("a.jsonl", RECORDS), "a.parquet", "a.csv", Texts(RECORDS)):
        assert "".join(packed_texts(source, where=where)) == expected


def test_a_text_that_encodes_to_nothing_is_dropped():
    bale = pack(
        Texts(["\u200b\x01", "word"]), tokenizer="google-bert/bert-base-uncased", eos="[SEP]"
    )
    assert (len(bale["train"]), bale.info()["dropped"]) == (1, {"no_tokens": 1})


@pytest.mark.filterwarnings("ignore:a limit ended the pack")
def test_nothing_past_a_limit_shows():
    sources = [write("a.jsonl", '"a"\n"b"\n""\nbroken\n'), write("b.jsonl", b"\xff")]
    first, second = (
        pack(sources, max_docs=2, threads=threads, unit_bytes=1000) for threads in (1, 8)
    )
    assert (first.info()["read"], first.info()["dropped"]) == (2, {})
    assert contents(first.path) == contents(second.path)


def test_a_limit_ends_an_endless_source():
    assert len(pack(Texts(map(str, count())), max_docs="1k")["train"]) == 1000


def test_an_unmet_limit_and_an_empty_split_are_warnings():
    with pytest.warns(tokbale.TokbaleWarning, match="train has 1 of the 10,000,000 documents"):
        pack(Texts(["a"]), max_docs="10M")
    with pytest.warns(tokbale.TokbaleWarning, match="test is empty"):
        pack(Texts(["a"]), split={"test": 1e-9})


@pytest.mark.parametrize(
    "options",
    [
        {"split": {"a": 0.5, "b": 0.5}},
        {"split": {"train": 0.1}},
        {"split": {"../a": 0.1}},
        {"split": {"a": 0}},
        {"split": 0.1},
        {"split": {"a": 0.1}, "holdout": {"a": "x"}},
        {"max_docs": 0},
        {"max_docs": "1.5"},
        {"max_tokens": {"test": 5}},
        {"where": "score"},
        {"where": "score=>3"},
        {"lines": True, "separator": "x"},
        {"separator": ""},
        {"field": ""},
        {"threads": 0},
        {"on_error": "ignore"},
        {"min_chars": -1},
        {"tokenizer_docs": 5},
        {"tokenizer": None},
        {"transform": "x"},
        {"train_tokenizer": 259},
        {"train_tokenizer": 300, "max_tokens": 5},
        {"train_tokenizer": 300, "eos": "</s>"},
    ],
    ids=str,
)
def test_bad_options_are_refused_before_any_work(options):
    items = iter(["untouched"])
    with pytest.raises(tokbale.ArgumentError):
        pack(Texts(items), **options)
    assert list(items) == ["untouched"]


def test_errors_of_users_code_past_a_limit_are_ignored():
    def inverses():
        return Texts(str(1 / number) for number in (1, 2, 0))

    assert packed_texts(inverses(), max_docs=2) == ["1.0", "0.5"]
    options = {"transform": lambda text: str(1 / int(text))}
    assert packed_texts(Texts(list("120")), max_docs=2, **options) == ["1.0", "0.5"]
    for source, extra in ((inverses(), {}), (Texts(list("120")), options)):
        with pytest.raises(ZeroDivisionError):
            pack(source, max_docs=3, on_error="skip", **extra)


def test_where_on_times_and_on_words_against_numbers():
    records = [
        {"text": str(hour), "at": datetime(2020, 1, 1, hour), "code": code}
        for hour, code in ((3, "404"), (12, "ok"))
    ]
    parquet.write_table(pa.Table.from_pylist(records), "a.parquet")
    for source in ("a.parquet", Texts(records)):
        for where in ("at>=2020-01-01T06:00", "code!=404"):
            assert packed_texts(source, where=where) == ["12"]
