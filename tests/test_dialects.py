"""Encodings and CSV dialects are read by option, and a refusal names the option."""

import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import jsonl, pack, pack_command, packed_texts, run, texts_of, write
from tokbale import ArgumentError, DataError, Texts, TokbaleWarning
from tokbale import open as open_bale

ENCODED = {
    "latin-1": "café, naïve",
    "cp1252": "“quoted” – €5",
    "windows-1251": "привет, мир",
    # The second bytes of these characters are a backslash and a bar.
    "shift_jis": "表示ポ, ソ",
    "cp949": "똠방각하, 뷁",
    "euc_kr": "안녕, 세상",
    "gbk": "你好, 世界",
    "utf-16-le": "wide, é 😀",
    "UTF-16BE": "wide, é 😀",
}


@pytest.mark.parametrize("encoding", ENCODED)
@pytest.mark.parametrize("unit_bytes", [None, 40])
def test_an_encoding_is_read_by_name_in_every_format(encoding, unit_bytes):
    texts = [f"{ENCODED[encoding]} {number}" for number in range(9)]
    files = {
        "a.jsonl": jsonl(texts),
        "a.csv": "text\r\n" + "".join(f'"{text}"\r\n' for text in texts),
        "a.txt": "\n".join(texts),
    }
    for name, content in files.items():
        with pytest.raises(DataError, match="--encoding"):
            pack(write(name, content.encode(encoding)), lines=True)
        for source in (name, write(f"{name}.gz", gzip.compress(content.encode(encoding)))):
            options = {"encoding": encoding, "lines": True, "unit_bytes": unit_bytes}
            assert packed_texts(source, **options) == texts


def test_a_byte_order_mark_and_pythons_own_text_need_no_encoding():
    sources = [write("a.txt", "\ufeffé"), write("b.txt", "ü".encode("utf-16")), Texts(["ö"])]
    assert packed_texts(sources, encoding="latin1") == ["é", "ü", "ö"]


def test_utf8_read_in_another_encoding_gets_a_warning():
    with pytest.warns(TokbaleWarning, match="b.txt: it looks like UTF-8, but is read as latin1"):
        pack([write("a.txt", b"caf\xe9"), write("b.txt", "é" * 50_000)], encoding="latin1")


def test_what_the_encoding_lacks_is_a_bad_record():
    with pytest.raises(DataError, match=r"a\.txt, line 2: invalid Shift_JIS"):
        pack(write("a.txt", b"fine\n\x83 broken\n"), encoding="shift_jis", lines=True)


@pytest.mark.parametrize(
    "options",
    [{"encoding": "ebcdic"}, {"encoding": "iso-2022-kr"}, {"delimiter": "::"}, {"delimiter": '"'}],
    ids=str,
)
def test_an_unknown_dialect_is_refused(options):
    with pytest.raises(ArgumentError, match=f"--{next(iter(options))} takes"):
        pack(Texts(["a"]), **options)


SPARK = 'id,text\n1,Plain.\n2,"She said \\"go\\", and left."\n3,"C:\\\\temp, \\d"\n4,C:\\temp\n'
UNPAIRED = ['"Go home, she said.', "Plain row.", 'And stay there."', "Last row."]
ONE_COLUMN = "\n".join(["text", *UNPAIRED])
PAIRED = "id\ttext\n" + "".join(f"1\t{text}\n" for text in UNPAIRED)
# Each file, the option that its refusal must name, and the texts that the option gives.
DIALECTS = {
    "spark.csv": (
        SPARK,
        {"backslash_escapes": True},
        ["Plain.", 'She said "go", and left.', "C:\\temp, \\d", "C:\\temp"],
    ),
    "escape on a later line.csv": (
        'text,id\n"one\nand \\"two\\" more",1\n',
        {"backslash_escapes": True},
        ['one\nand "two" more'],
    ),
    "escape at the end.csv": ('text\n"say \\"hi\\""\n', {"backslash_escapes": True}, ['say "hi"']),
    "one column.tsv": (ONE_COLUMN, {"no_quotes": True}, UNPAIRED),
    "paired.tsv": (PAIRED, {"no_quotes": True}, UNPAIRED),
    "quoted cell.tsv": ('text\n"a,\nb"\nc, d\n', {"format": "csv", "delimiter": "tab"}, None),
    "stray.csv": ('id,text\n1,"Go\n2,on\n', {"no_quotes": True}, ['"Go', "on"]),
    "hive.csv": ("id\x01text\n1\x01a, b\n", {"delimiter": "\x01"}, ["a, b"]),
    "commas.csv": ("text\none, two\n", {"delimiter": "\\t"}, ["one, two"]),
    "headless.csv": ('"a, b"\nc\n', {"no_header": True}, ["a, b", "c"]),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_a_refusal_names_the_option_that_reads_the_file(name):
    content, options, texts = DIALECTS[name]
    flag = "--" + next(iter(options)).replace("_", "-")
    with pytest.raises(DataError, match=flag):
        pack(write(name, content))
    for unit_bytes in (None, 7):
        assert packed_texts(name, unit_bytes=unit_bytes, **options) == (texts or ["a,\nb", "c, d"])


def test_skipping_rows_of_another_dialect_names_the_option_too():
    with pytest.warns(TokbaleWarning, match="line 3: .*--backslash-escapes"):
        pack(write("a.csv", SPARK), on_error="skip")


def test_backslashes_that_may_be_escapes_and_are_kept_get_a_warning():
    with pytest.warns(TokbaleWarning, match="a.tsv: .*say --backslash-escapes"):
        assert packed_texts(write("a.tsv", 'text\n"a \\"b\\" c"\n')) == ['"a \\"b\\" c"']
    assert packed_texts("a.tsv", backslash_escapes=True) == ['a "b" c']
    with pytest.warns(TokbaleWarning, match="a.csv: .*as Spark writes them"):
        assert packed_texts(write("a.csv", "text\na\\\\b\n"), backslash_escapes=True) == ["a\\\\b"]


def test_a_databases_dump():
    dump = '1\t"a"\\tb\\nc\\\\n\n2\t\\N\n3\tone\\\ntwo\\\tthree\n'
    options = {"no_header": True, "no_quotes": True, "backslash_escapes": True, "field": "2"}
    bale = pack(write("dump.tsv", dump), **options)
    assert texts_of(bale["train"]) == ['"a"\tb\nc\\n', "one\ntwo\tthree"]
    assert bale.info()["dropped"] == {"blank": 1}


def test_columns_without_a_header_are_numbered_from_one():
    write("a.dat", "text;1\nb;5\nc;7;extra\n")
    options = {"no_header": True, "delimiter": ";"}
    with pytest.raises(DataError, match=r'line 1: no field "text"; the record has \["1", "2"\]'):
        pack("a.dat", **options)
    with pytest.raises(DataError, match="line 3: the first row has 2 cells, but this row has 3"):
        pack("a.dat", field="1", **options)
    flags = ["--no-header", "--delimiter", ";", "--field", "1", "--where", "2<3"]
    run(pack_command("a.dat", "-o", "bale", "--on-error", "skip", *flags))
    assert texts_of(open_bale("bale")["train"]) == ["text"]
    assert open_bale("bale").info()["settings"]["delimiter"] == ";"


def test_an_option_that_no_source_used_gets_a_warning():
    with pytest.warns(TokbaleWarning, match="--no-header did nothing: no source was read as CSV"):
        pack(write("a.txt", "a,b\n"), no_header=True)


CELL = st.text(alphabet='ab ,;\t"\\\né', max_size=6)
WRITERS = [
    ({"delimiter": ";"}, {}),
    (
        {"delimiter": ",", "quoting": csv.QUOTE_ALL, "doublequote": False, "escapechar": "\\"},
        {"backslash_escapes": True},
    ),
    (
        {"delimiter": "\t", "quoting": csv.QUOTE_NONE, "escapechar": "\\"},
        {"backslash_escapes": True, "no_quotes": True},
    ),
]


@settings(max_examples=90)
@given(st.lists(st.tuples(CELL, CELL), max_size=6), st.sampled_from(WRITERS), st.integers(3, 40))
def test_what_pythons_csv_writes_is_read_back(rows, dialect, unit_bytes):
    written, options = dialect
    rows, out = [("1", "first"), *rows], io.StringIO()
    csv.writer(out, lineterminator="\n", **written).writerows(rows)
    options = {"delimiter": written["delimiter"], "no_header": True, "field": "2", **options}
    found = packed_texts(write("a.csv", out.getvalue()), unit_bytes=unit_bytes, **options)
    assert found == [text for _, text in rows if text.strip()]


@pytest.mark.parametrize("rows", [3, 270_000])
def test_a_stray_quote_costs_one_row_however_far_the_file_goes_on(rows):
    def corpus(name, delimiter):
        filler = f"1{delimiter}{'x' * 1000}\n" * rows
        content = f'n{delimiter}text\n2{delimiter}"open\n{filler}2{delimiter}last\n'
        return write(name, gzip.compress(content.encode(), 1))

    assert packed_texts(corpus("a.tsv.gz", "\t"), where="n=2") == ['"open', "last"]
    with pytest.warns(TokbaleWarning, match="line 2: a quoted cell is not closed"):
        bale = pack(corpus("a.csv.gz", ","), where="n=2", on_error="skip")
    assert (texts_of(bale["train"]), bale.info()["read"]) == (["last"], rows + 2)
