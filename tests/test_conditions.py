"""`--where`: its language, and where it finds its fields."""

import csv
import json
import operator
import warnings
from decimal import Decimal
from fnmatch import fnmatchcase
from itertools import product

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from support import cli, pack, pack_command, packed_texts, run, write, write_jsonl
from tokbale import ArgumentError, DataError, FolderError, Texts, TokbaleWarning

RECORDS = [
    {"text": "a", "q": 1, "lang": "en", "title": "War and Peace", "size (kb)": 2, "url": "x.edu/a"},
    {"text": "b", "q": 3, "lang": "en", "title": "War", "size (kb)": 4, "url": "x.com/?id=1&n=2"},
    {"text": "c", "q": 4, "lang": "de", "title": "Emma (1815)", "state": "OR"},
    {"text": "d", "q": 5, "title": "it's :)", "this and that": 1},
]


def kept(where, records=RECORDS):
    return "".join(packed_texts(Texts(records), where=where))


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("q>=3 and lang=en", "b"),
        ("q>=3 AND lang=en", "b"),
        ("q<2 or lang=de", "ac"),
        ("q=5 or q>1 and lang=en", "bd"),
        ("(q=5 or q>1) and lang=en", "b"),
        ("not lang=en", "cd"),
        ("lang!=en", "c"),
        ("not q<4 and lang=de", "c"),
        ("not(q<4 or lang=de)", "d"),
        ("not not q=1", "a"),
        ("(q=1)or(q=3)", "ab"),
        ("(q>4)", "d"),
        ("q>1\n  and lang=en", "b"),
        ("lang in (en, 'de')", "abc"),
        ("lang in(de,)", "c"),
        ("lang not in (en)", "c"),
        ("q in (1.0, 5) and title in (War and Peace, 'a, b')", "a"),
        ("url ~ *.edu/*", "a"),
        ("url~x.???/**", "ab"),
        ("title ~ [A-E]* or url ~ '*id=*'", "bc"),
        ("url ~ *id=*", "b"),
        ("size (kb)>3 or title=Emma (1815)", "bc"),
        ("state = OR or q=1", "ac"),
        ("title='War and Peace' or q=5", "ad"),
        ('"this and that"=1 or `size (kb)`=2', "ad"),
        # A lone comparison needs no quotes.
        ("size (kb)>3", "b"),
        ("this and that=1", "d"),
        ("title=it's :)", "d"),
        ("url=x.com/?id=1&n=2", "b"),
        ("title!='q=1 and q=2'", "abcd"),
    ],
)
def test_what_a_condition_keeps(where, expected):
    assert kept(where) == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("title=War and Peace", "a"),
        ("lang!=en or de", "abc"),
        ("lang!=en, q>3", "abc"),
        ("lang!=en && toxic", "abc"),
        ("q<1,000", "a"),
        ("q>4k", "d"),
    ],
)
def test_a_value_that_looks_like_more_stays_a_value_with_a_warning(where, expected):
    with pytest.warns(TokbaleWarning, match="compares .* with the text .* in quotes"):
        assert kept(where) == expected


def test_a_field_named_like_a_negation_is_still_that_field():
    records = [{"text": "a", "not toxic": True}, {"text": "b", "not toxic": False}]
    with pytest.warns(TokbaleWarning, match="two ways.*'not toxic'"):
        assert kept("not toxic=true", records) == "a"
    assert kept("'not toxic'=true", records) == "a"


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("q>1 and (lang=en", r"expected `\)` at its end"),
        ("q>1 and lang=en)", r'expected `and`, `or` or the end at "\)"'),
        ("q>1 and lang=", "expected a value"),
        ("q>1 and lang in [en, de]", "expected"),
        ("lang in (en and q>1", "expected"),
        ("lang in (en) and and q>1", "expected"),
        ("title=War and Peace and q>1", 'at "and q>1".*quotes'),
        ("lang='en and q>1", "quote closed"),
        ("lang in ()", "expected a value"),
        ("url ~ [a", "a glob"),
        ("q>1 && lang=en", "not `&&`"),
        ("q>1 | lang=en", r"not `\|`"),
        ("(" * 500 + "q=1 or q=2" + ")" * 500, "nesting"),
    ],
    ids=lambda text: text[:30],
)
def test_a_broken_condition_is_refused_with_its_place(where, message):
    with pytest.raises(ArgumentError, match=message):
        kept(where)


GRID = [
    {"text": f"{number} ", **{key: value for key, value in pair if value is not None}}
    for number, pair in enumerate(
        product([("n", n) for n in (None, 1, 2, 10)], [("s", s) for s in (None, "a", "ab", "b/c")])
    )
]
OPERATORS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}


def leaf(field, written, test):
    return f"{field} {written}", 3, lambda record: field in record and test(record[field])


def within(node, binding):
    return node[0] if node[1] >= binding else f"({node[0]})"


def joined(word, binding, join, nodes):
    written = f" {word} ".join(within(node, binding) for node in nodes)
    return written, binding, lambda record: join(node[2](record) for node in nodes)


LEAVES = [
    *(
        leaf(field, f"{sign} {value}", lambda found, it=it, value=value: it(found, value))
        for sign, it in OPERATORS.items()
        for field, value in (("n", 2), ("s", "ab"))
    ),
    leaf("n", "in (1, 10)", lambda found: found in (1, 10)),
    leaf("s", "not in ('a')", lambda found: found != "a"),
    *(leaf("s", f"~ {it}", lambda found, it=it: fnmatchcase(found, it)) for it in ("a*", "*[!a]")),
]
# Each is how it is written, how tightly that binds, and what it keeps.
TREES = st.recursive(
    st.sampled_from(LEAVES),
    lambda nodes: st.one_of(
        nodes.map(lambda node: (f"not {within(node, 2)}", 2, lambda record: not node[2](record))),
        st.lists(nodes, min_size=2, max_size=3).map(lambda parts: joined("and", 1, all, parts)),
        st.lists(nodes, min_size=2, max_size=3).map(lambda parts: joined("or", 0, any, parts)),
    ),
    max_leaves=8,
)


@settings(max_examples=120)
@given(TREES)
def test_any_condition_keeps_what_python_would(tree):
    written, _, holds = tree
    expected = "".join(record["text"] for record in GRID if holds(record))
    if expected:
        assert kept(written, GRID) == expected
    else:
        with pytest.raises(DataError, match="dropped 16 where"):
            kept(written, GRID)


def test_a_field_that_no_record_has_is_named():
    with pytest.warns(TokbaleWarning, match="--where tests 'language', but no record"):
        assert kept("q=1 or language=de") == "a"
    with pytest.raises(DataError, match=r"dropped 4 where\. --where tests 'language', but no"):
        kept("q>=1 and language=en")
    with pytest.raises(DataError, match="tests 'tags'"):
        kept("tags=a", [{"text": "a", "tags": ["a"]}])
    with pytest.raises(DataError, match=r"dropped 4 where$"):
        kept("q>9 and state=OR")


def test_partition_folders_are_fields():
    rows = {"text": list("abcd"), "lang": ["en", "en", "de/AT", None], "year": [9, 10, 10, 10]}
    parquet.write_to_dataset(pa.table(rows), "table", partition_cols=["lang", "year"])
    for where, expected in [
        ("lang=en", "ab"),
        ("LANG=en and year>9", "b"),
        ("lang=de/AT", "c"),
        ("not lang ~ *", "d"),
    ]:
        for source in ("table", "table/*/*/*.parquet"):
            assert "".join(sorted(packed_texts(source, where=where))) == expected


def test_a_records_own_field_wins_over_its_folder_and_text_files_have_folders_too():
    write_jsonl("d/lang=en/a.jsonl", [{"text": "a"}, {"text": "b", "lang": "de"}])
    assert packed_texts("d", where="lang=en") == ["a"]
    sources = [write("t/lang=en/a.txt", "c"), write("t/lang=de/lang=en.txt", "d")]
    assert packed_texts(sources, where="lang=en") == ["c"]
    assert packed_texts(["t/lang=de/../lang=en/a.txt", sources[1]], where="lang=de") == ["d"]


def test_a_bale_is_not_up_to_date_once_its_input_is_in_another_partition():
    first = write_jsonl("lang=en/a.jsonl", ["a"])
    pack(first, "bale", where="lang in (en, de)")
    moved = write_jsonl("run=2/lang=en/a.jsonl", ["a"])
    pack(moved, "bale", where="lang in (en, de)")
    with pytest.raises(FolderError, match="other partition folders"):
        pack(write_jsonl("lang=fr/a.jsonl", ["a"]), "bale", where="lang in (en, de)")


def test_a_decimal_is_a_number():
    numbers = [Decimal("2.50"), Decimal("10"), Decimal(2**63 + 1)]
    records = [{"text": text, "n": number} for text, number in zip("abc", numbers, strict=True)]
    parquet.write_table(pa.Table.from_pylist(records), "a.parquet")
    for source in ("a.parquet", Texts(records)):
        assert packed_texts(source, where="n>3") == ["b", "c"]
        assert packed_texts(source, where="n=2.5") == ["a"]
    assert kept(f"n>{2**63}", [*records, {"text": "d", "n": Decimal("NaN")}]) == "c"


def in_every_format(record):
    parquet.write_table(pa.Table.from_pylist([record]), "a.parquet")
    yield from (write_jsonl("a.jsonl", [record]), write("a.json", json.dumps([record])))
    yield from ("a.parquet", Texts([record]))
    if not any(isinstance(value, dict) for value in record.values()):
        with open("a.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([record, record.values()])
        yield "a.csv"


@pytest.mark.parametrize(
    ("field", "record"),
    [
        ("über", {"id": "no", "ÜBER": "yes"}),
        ("ТЕКСТ", {"текст": "yes"}),
        ("οδος", {"ΟΔΟΣ": "yes"}),
        ("über", {"ÜBER": "no", "über": "yes", "Über": "no"}),
        ("text", {"Text": "yes", "TEXT": "no"}),
        ("straße", {"STRASSE": "no", "STRAẞE": "yes"}),
        ("ä.ö", {"Ä": {"Ö": "yes"}}),
        ("a.b", {"a": {"c": "no"}, "A": {"b": "yes"}}),
        ("a.b", {"a": {"B": "no"}, "a.b": "yes"}),
        ("a.b.c", {"A.b": {"c": "yes"}}),
    ],
    ids=str,
)
def test_names_match_by_one_rule_in_every_format(field, record):
    for source in in_every_format(record):
        assert packed_texts(source, field=field, where=f"{field}=yes") == ["yes"]


def test_the_command_line_takes_a_whole_condition_and_warns_once():
    write_jsonl("a.jsonl", RECORDS)
    run(pack_command("a.jsonl", "-o", "bale", "--where", "q>=3 and lang=en"))
    assert json.loads(cli("info", "bale", "--json").stdout)["dropped"] == {"where": 3}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pack("a.jsonl", where="title=War and Peace")
    assert len(caught) == 1
