"""A file of many documents gives each of them, or else a warning or a refusal."""

import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import (
    TEXTS,
    command,
    jsonl,
    pack,
    pack_command,
    packed_texts,
    real_texts,
    run,
    texts_of,
    write,
)
from tokbale import DataError, Texts, TokbaleWarning


def warc_record(kind, text, number=0):
    headers = {
        "WARC-Type": kind,
        "WARC-Target-URI": f"http://site{number}.example/",
        "WARC-Identified-Content-Language": ["eng", "deu"][number % 2],
        "Content-Length": len(text.encode()),
    }
    lines = ["WARC/1.0", *(f"{name}: {value}" for name, value in headers.items()), "", text, "", ""]
    return "\r\n".join(lines).encode()


PAGES = ["Caffè\n", "It quotes a record:\r\n\r\nWARC/1.0\r\nContent-Length: 1\r\n", "The last."]
WET = [
    warc_record("warcinfo", "isPartOf: a test\r\n"),
    *(warc_record("conversion", page, number) for number, page in enumerate(PAGES)),
]


@pytest.mark.parametrize("unit_bytes", [None, 9])
def test_a_wet_file_gives_its_pages(unit_bytes):
    members = write("a.warc.wet.gz", b"".join(map(gzip.compress, WET)))
    for source in (members, write("renamed.txt", b"".join(WET))):
        bale = pack(source, unit_bytes=unit_bytes, encoding="latin1")
        assert (texts_of(bale["train"]), bale.info()["read"]) == (PAGES, 3)
        assert bale["train"].origin(1)[1] == b"".join(WET[:2]).count(b"\n") + 1


def test_a_wet_records_headers_are_fields():
    source = write("a.wet", b"".join(WET))
    where = "warc-identified-content-language=eng and not url ~ *site0*"
    assert packed_texts(source, where=where) == PAGES[2:]
    assert packed_texts(source, field="url", where="text ~ The*") == ["http://site2.example/"]


def test_a_cut_wet_file_keeps_its_whole_records():
    for cut in (10, len(WET[-1]) - 20, len(WET[-1]) - 3):
        with pytest.raises(DataError, match="the file is cut in this record"):
            pack(write("a.wet", b"".join(WET)[:-cut]))
        with pytest.warns(TokbaleWarning, match="skipped 1 bad record"):
            assert packed_texts("a.wet", on_error="skip") == PAGES[:2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"".join(WET).replace(b"\r\n", b"\n"), "line 1: .*line ends may have been converted"),
        (b"".join(WET).replace(b"Length: 7", b"Length: 7000"), "overruns the file"),
        (b"".join(WET).replace(b"Content-Length: 7", b"Size: 7"), "no Content-Length"),
        (b"stray\r\n".join(WET), "must start with `WARC/`"),
        (WET[0] + warc_record("response", "HTTP/1.1 200 OK"), '"response", not extracted text'),
    ],
    ids=range(5),
)
def test_warc_that_is_no_sound_wet_is_refused_even_when_skipping(content, message):
    with pytest.raises(DataError, match=message):
        pack(write("a.warc", content), on_error="skip")


ITEMS = [{"text": text, "n": number} for number, text in enumerate(TEXTS)]
BEFORE = {"version": "1", "note": 'a ] } " [', "other": [{"text": "not this"}] * 5000}
WRAPPERS = {
    "data.text": {"data": ITEMS},
    "texts": {"n": 4, "texts": TEXTS},
    "Response.docs.text": {"response": {"found": 4, "docs": ITEMS, "more": [1]}, "z": {}},
    "late.text": {**BEFORE, "late": ITEMS},
    "early.text": {"early": ITEMS, **BEFORE},
    "data.title,data.text": {"data": ITEMS},
}


@pytest.mark.parametrize("field", WRAPPERS)
@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("unit_bytes", [None, 61])
def test_a_list_under_a_key_is_read(field, indent, unit_bytes):
    content = " " * 70 + json.dumps(WRAPPERS[field], indent=indent).replace("\n", "\r\n")
    documents = pack(write("a.json", content), field=field, unit_bytes=unit_bytes)["train"]
    assert (texts_of(documents), documents.origin(3)[1]) == (TEXTS, 4)


def test_a_list_under_a_key_is_streamed_and_takes_conditions():
    items = [{"text": text, "n": number} for number, text in enumerate(real_texts(500))]
    source = write("a.json", json.dumps({"data": items}).replace('"n": 400}', '"n": 400}\n'))
    for where in ("n>=498", "data.n>=498"):
        found = packed_texts(source, field="data.text", where=where, unit_bytes=20_000)
        assert found == real_texts(500)[498:]


FRAME = pd.DataFrame({"id": range(len(TEXTS)), "text": TEXTS})
MISREAD = {
    "wrapped": (json.dumps({"v": 1, "data": ITEMS}), "text", "with --field data.text"),
    "two lists": (json.dumps({"a": {"b": ITEMS}, "c": TEXTS}), "text", "--field a.b.text or c$"),
    "both lists": (json.dumps({"a": ITEMS, "b": ITEMS}), "a.text,b.text", '"b.text" is not in'),
    "sentences": (json.dumps({"text": TEXTS}), "text", "is a list.*say --format json"),
    "wrong key": (json.dumps({"data": ITEMS}), "data.body", r'has \["data.text", "data.n"\]'),
    "cut": (json.dumps({"data": ITEMS})[:-1], "data.text", "the object is not closed"),
    "closed early": ('{"data": [{"text": "a"}], {"text": "b"}}', "data.text", "unexpected `{`"),
    "strings after": ('{"data": ["a"], "b", "c"}', "data", "unexpected `,`"),
    "key twice": ('{"data": ["a"], "data": ["b"]}', "data", '"data" comes again'),
    "bad item": ('{"data": ["a",\n"\\x"]}', "data", "item 2: .*bad escape on line 2"),
    "several": (jsonl([{"data": ITEMS}] * 2), "data.text", "only in a .json file that is one"),
    "several long": (jsonl([{"data": ITEMS * 900}] * 2), "data.text", "more follows the object"),
    "nested": (json.dumps({"a": [{"b": ITEMS}]}), "a.b.text", "no other list around them"),
    **{
        orient: (FRAME.to_json(orient=orient), "text", 'pandas.*orient="records"')
        for orient in ("columns", "index", "split")
    },
}


@pytest.mark.parametrize("case", MISREAD)
def test_json_of_another_shape_is_refused_with_what_helps(case):
    content, field, message = MISREAD[case]
    with pytest.raises(DataError, match=message):
        pack(write("a.json", content), field=field)


def test_a_list_is_divided_only_if_that_is_asked_for():
    assert packed_texts(write("a.json", json.dumps({"text": TEXTS})), format="json") == TEXTS
    for body in ("short", "long " * 20_000):
        source = write("a.json", json.dumps({"parts": TEXTS, "body": body}))
        assert packed_texts(source, field="body,parts") == [body]


def test_nan_for_a_text_is_null():
    records = [{"text": "a"}, {"text": float("nan")}]
    for source in (write("a.jsonl", jsonl(records)), Texts(records)):
        assert pack(source).info()["dropped"] == {"blank": 1}


@pytest.mark.parametrize("unit_bytes", [None, 30])
def test_a_record_that_leaves_the_text_out_points_to_skipping(unit_bytes):
    source = write("a.json", jsonl([{"text": "one"}] * 9 + [{"tags": ["a"]}, {"text": "three"}]))
    with pytest.raises(DataError, match=r"line 10: .*Earlier records had the field.*--on-error sk"):
        pack(source, unit_bytes=unit_bytes)
    with pytest.raises(DataError, match=r"b\.json, line 1: .*Name one with --field"):
        pack([write("c.json", jsonl(["a"])), write("b.json", jsonl([{"body": "a"}]))])


def test_a_separator_that_never_occurs_gets_a_warning():
    source = write("a.txt", "one\n\ntwo\n")
    with pytest.warns(TokbaleWarning, match=r"'\\n\\n' never occurs.*type \$'\\n\\n'"):
        pack(source, separator="\\n\\n")
    assert len(packed_texts([write("b.txt", "just one"), source], separator="\n\n")) == 3
    with pytest.warns(TokbaleWarning, match="--separator did nothing"):
        pack(write("a.jsonl", jsonl(["a<>b"])), separator="<>")


RUNS = {
    "# exported today\n" + jsonl("abc"): "lines of JSON",
    "{'text': 'a'}\n{'text': 'b'}\n": "lines of JSON",
    '["a", 1]\n["b", 2]\n': "lines of JSON",
    '<doc id="1">\nOne.\n</doc>\n<doc id="2">\nTwo.\n</doc>\n': "XML records",
    "<story>One.</story>\n<story>Two.</story>": "XML records",
    '<?xml version="1.0"?>\n<wiki>\n  <page>a</page>\n  <page>b</page>\n</wiki>': "XML records",
}
NO_RUNS = [
    '"Hello."\n"Goodbye."\n',
    'Send this:\n{"a": 1}\nand then this:\n{"a": 2}\n',
    "<p>One.</p>\n<p>Two.</p>\n",
    "<html>\n<div>a</div>\n<div>b</div>\n</html>",
    "<Stack>\n  <Stack>a</Stack>\n</Stack>",
    '<doc id="1">\nJust one.\n</doc>\n',
]


@pytest.mark.parametrize("content", RUNS)
def test_undivided_text_that_is_a_run_of_records_gets_a_warning(content):
    with pytest.warns(TokbaleWarning, match=f"a.txt: it looks like .*{RUNS[content]}"):
        assert packed_texts(write("a.txt", content)) == [content]
    assert packed_texts("a.txt", format="text") == [content]


@pytest.mark.parametrize("content", NO_RUNS)
def test_one_document_gets_none(content):
    assert packed_texts(write("a.txt", content)) == [content]


def test_sources_that_a_limit_left_unread_get_a_warning():
    sources = [write(f"{name}.jsonl", jsonl([f"{name}1", f"{name}2"])) for name in "abcd"]
    with pytest.warns(TokbaleWarning, match="before 2 of its 4 sources, starting with c.jsonl"):
        pack(sources, max_docs=3)
    assert len(packed_texts(sources, max_docs=7)) == 7


def test_a_second_field_with_nothing_new_gets_no_warning():
    records = [{"a": "one", "b": "one"}, {"a": "two", "b": " "}, {"a": "", "b": "three"}]
    assert packed_texts(Texts(records), field="a,b") == ["one", "two", "three"]


def test_a_token_file_is_not_text(bale):
    exports = [("npy", {"seq_len": 64}), ("megatron", {}), ("datatrove", {}), ("llmc", {})]
    files = [*bale.path.glob("train-000000-*.bin"), *bale.path.glob("train-000000-*.offsets")]
    with pytest.warns(TokbaleWarning):  # noqa: PT031
        for format, options in exports:
            out = bale.export(format, format, **options)
            files += [it for it in out.glob("*train*") if it.suffix != ".metadata"]
    assert {file.suffix for file in files} >= {".bin", ".npy", ".idx", ".ds", ".offsets"}
    for file in files:
        with pytest.raises(DataError, match="such as token ids, not text"):
            pack(file, lines=True, on_error="skip", encoding="latin1")
    ids = np.random.default_rng(0).integers(50_000, size=9000, dtype=np.uint16)
    with pytest.raises(DataError, match="binary data, not text"):
        pack(write("ids.dat", ids.tobytes()), lines=True, on_error="skip")


def test_lz4_is_refused_by_name():
    with pytest.raises(DataError, match="an lz4 archive"):
        pack(write("a.jsonl.lz4", pa.compress(jsonl(TEXTS).encode(), "lz4", asbytes=True)))


def test_a_line_end_in_a_name_forges_no_line():
    forged = "\nforged: all is well"
    write(f"data/a{forged}.jsonl", jsonl(["a"]) + "broken\n")
    write(f"data/.hidden{forged}", "")
    out = f"bale{forged}"
    commands = [
        (pack_command("data", "-o", out), 1),
        *[(pack_command("data", "-o", out, "--on-error", "skip"), 0)] * 2,
        (command("info", out), 0),
        (command("verify", out), 0),
        (command("show", out, "--doc", "0"), 0),
        (command("export", out, "-o", f"export{forged}", "--format", "megatron"), 0),
    ]
    for arguments, status in commands:
        done = run(arguments, status)
        lines = (done.stdout + done.stderr).splitlines()
        assert any("\\nforged" in line for line in lines), arguments
        assert not any(line.lstrip().startswith("forged") for line in lines), arguments
