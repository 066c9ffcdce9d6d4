"""What arrives is the file, or the pack fails: against servers and stores that misbehave."""

import gzip
import io
import pickle
import random
import time
import zlib
from email.utils import formatdate
from typing import ClassVar

import fsspec
import pyarrow as pa
import pytest
import tokbale
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from pyarrow import parquet
from support import jsonl, pack, packed_texts, real_texts
from tokbale.net import retrying
from tokbale.sources import urls
from tokbale.sources.joined_reads import JoinedReads
from tokbale.storage.remote import pickling
from tokbale.storage.remote.stores import store_at
from tokbale.support.redaction import redacted, redacted_url

TEXTS = real_texts(900)
DATA = jsonl(TEXTS).encode()
# aiohttp drops what it has buffered when a connection breaks. Half of this is more than that.
LONG = DATA * 16
REWRITTEN = LONG.replace(b"e", b"a").replace(b'"taxt"', b'"text"')
GROWN = LONG + jsonl(["more"]).encode()
MONDAY, TUESDAY = "Mon, 01 Jan 2024 00:00:00 GMT", "Tue, 02 Jan 2024 00:00:00 GMT"
HTML = {"Content-Type": "text/html; charset=utf-8"}
LOGIN = b'\n<!DOCTYPE html><html><form><input type="password"></form></html>'
ARTICLE = b"<html><p>An article.</p></html>"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retrying, "WAITS", (0, 0, 0))


def serve(hub, get, head=None, name="a.jsonl"):
    """The URL of a file whose GETs are answered by `get`, or by its members and then the last."""
    gets = get if isinstance(get, list) else [get]
    head = head or gets[0]

    def answer(handler):
        if handler.command == "HEAD":
            return head(handler)
        return (gets.pop(0) if len(gets) > 1 else gets[0])(handler)

    hub.plain[f"/{name}"] = answer
    return f"{hub.url}/{name}"


def content(data, headers=None, shift=0):
    return lambda handler: handler.send_content(data, headers or {}, shift)


def just(body, length, headers=None, status=200):
    """An answer that heeds no range, and says whatever length it is told to."""

    def answer(handler):
        handler.start(status, length, headers or {})
        handler.wfile.write(body * (handler.command == "GET"))
        handler.close_connection = True

    return answer


def wide_parquet(groups=10, **columns):
    chance, out = random.Random(0), io.BytesIO()
    texts = [chance.randbytes(400).hex() for _ in range(100 * groups)]
    table = pa.table({"id": range(len(texts)), "text": texts, **columns})
    parquet.write_table(table, out, row_group_size=100, compression="none")
    return texts, out.getvalue()


@pytest.mark.parametrize("on_error", ["fail", "skip"])
@pytest.mark.parametrize(
    ("before", "later", "after", "evidence"),
    [
        ({"ETag": '"1"'}, REWRITTEN, {"ETag": '"2"'}, "its ETag"),
        ({"Last-Modified": MONDAY}, REWRITTEN, {"Last-Modified": TUESDAY}, "its Last-Modified"),
        ({"x-goog-generation": "1"}, REWRITTEN, {"x-goog-generation": "2"}, "generation"),
        ({"Last-Modified": MONDAY}, GROWN, {"Last-Modified": MONDAY}, f"has {len(GROWN)}"),
        ({"Last-Modified": MONDAY}, REWRITTEN, {"Last-Modified": MONDAY}, "are others"),
        ({}, REWRITTEN, {}, "are others"),
        ({}, DATA[:100], {}, "ends before"),
    ],
    ids=range(7),
)
def test_a_file_that_changes_during_a_break(hub, before, later, after, evidence, on_error):
    url, hub.mishaps = serve(hub, [content(LONG, before), content(later, after)]), ["cut"]
    with pytest.raises(tokbale.DataError, match=f"changed while it was being read.*{evidence}"):
        pack(url, on_error=on_error)


def test_parquet_that_changes_between_its_reads(hub):
    _, data = wide_parquet()
    answers = [content(data, {"Last-Modified": day}) for day in (MONDAY, MONDAY, MONDAY, TUESDAY)]
    with pytest.raises(tokbale.DataError, match="changed while it was being read"):
        pack(serve(hub, answers, name="a.parquet"), on_error="skip")


@pytest.mark.parametrize("length", [len(GROWN), None])
def test_a_file_that_is_longer_than_head_said(hub, length):
    with pytest.raises(tokbale.DataError, match="changed while it was being read"):
        pack(serve(hub, just(GROWN, length), head=content(LONG)))


def test_a_version_that_only_get_gives_is_checked_too(hub):
    late_change = b"A" + LONG[1:]
    gets = [content(LONG, {"ETag": '"1"'}), content(late_change, {"ETag": '"2"'})]
    url, hub.mishaps = serve(hub, gets, head=content(LONG)), ["cut"]
    with pytest.raises(tokbale.DataError, match="its ETag"):
        pack(url)


def test_dates_that_are_not_the_files_own_refuse_nothing(hub):
    head, get = (content(DATA, {"Last-Modified": day}) for day in (MONDAY, TUESDAY))
    assert packed_texts(serve(hub, get, head=head)) == TEXTS
    texts, data = wide_parquet()
    seconds = iter(range(1000))

    def stamped(handler):
        now = formatdate(next(seconds), usegmt=True)
        handler.date_time_string = lambda: now
        handler.send_content(data, {"Last-Modified": now}, 0)

    assert packed_texts(serve(hub, stamped, name="a.parquet")) == texts


def test_only_what_is_sent_as_html_is_a_page_without_saying_so(hub):
    text = b"<!-- licence -->\nA text."
    assert packed_texts(serve(hub, just(text, len(text)), name="a.txt")) == [text.decode()]
    with pytest.raises(tokbale.DataError, match="a web page"):
        pack(serve(hub, content(b"<center>Log in</center>", HTML), name="a.txt"))


def test_a_password_with_a_slash_is_redacted_and_a_path_with_an_at_is_not():
    assert redacted("http://me:SEC/RET@host:80/a") == "http://host:80/a"
    for url in ("http://host:80/a@b", "hf://datasets/a/b@main/c", "http://[::1]:80/a@b"):
        assert redacted(url) == url


def test_mirrors_may_differ_in_date_where_the_etag_agrees(hub):
    first = content(LONG, {"ETag": '"1"', "Last-Modified": MONDAY})
    second = content(LONG, {"ETag": 'W/"1"', "Last-Modified": TUESDAY})
    hub.mishaps = ["cut"]
    assert packed_texts(serve(hub, [first, second])) == TEXTS * 16


@pytest.mark.parametrize("headers", [{}, {"ETag": '"1"'}])
def test_a_range_that_starts_early_is_trimmed(hub, headers):
    hub.mishaps = ["cut", "cut"]
    assert packed_texts(serve(hub, content(LONG, headers, shift=-1000))) == TEXTS * 16
    texts, data = wide_parquet()
    assert packed_texts(serve(hub, content(data, headers, -1000), name="a.parquet")) == texts


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (content(LONG, shift=10), "the server began at"),
        (just(b"{}", 2, status=206), "did not say which"),
        (just(b"", 0, status=204), "HTTP status 204"),
        (just(DATA[:9000], None), "the download stopped"),
    ],
    ids=["late", "unplaced", "no content", "always short"],
)
def test_an_answer_that_leaves_a_gap(hub, second, message):
    url, hub.mishaps = serve(hub, [content(LONG), second]), ["cut"]
    with pytest.raises(tokbale.FileError, match=message):
        pack(url)


def test_a_server_that_gives_a_piece_at_a_time(hub):
    def piece(handler):
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1])
        handler.headers["Range"] = handler.headers.get("Range", "")
        handler.headers.replace_header("Range", f"bytes={start}-{start + 20_000}")
        handler.send_content(DATA)

    assert packed_texts(serve(hub, piece)) == TEXTS


@pytest.mark.parametrize(
    "head", [just(b"", 0), just(b"", None), just(b"", 0, status=403), just(b"", 9, HTML)]
)
def test_get_settles_what_head_does_not(hub, head):
    bale = pack(serve(hub, content(DATA), head))
    assert (len(bale["train"]), bale.info()["sources"][0]["size"]) == (len(TEXTS), len(DATA))


def test_an_empty_file_is_just_that(hub):
    sources = [serve(hub, content(b""), name="empty.jsonl"), serve(hub, content(DATA))]
    assert packed_texts(sources) == TEXTS


# Two members, as a concatenation of archives has.
ZIPPED = gzip.compress(DATA[:5000]) + gzip.compress(DATA[5000:])
GZIP = {"Content-Encoding": "gzip"}
TWICE_ZIPPED, DEFLATED = gzip.compress(ZIPPED), zlib.compress(DATA)


@pytest.mark.parametrize("mishaps", [[], [None, "cut"], ["cut", "cut"]], ids=str)
@pytest.mark.parametrize(
    ("get", "head"),
    [
        (content(ZIPPED, GZIP), None),
        (content(ZIPPED, GZIP), content(ZIPPED)),
        (content(DATA), content(ZIPPED, GZIP)),
        (content(DATA, {"x-goog-stored-content-encoding": "gzip"}), content(ZIPPED)),
        (content(ZIPPED, GZIP), content(DATA)),
        (content(TWICE_ZIPPED, GZIP), None),
        (content(DEFLATED, {"Content-Encoding": "deflate"}), None),
        (content(DATA, {"Content-Encoding": "utf-8"}), None),
    ],
    ids=["stored", "quiet head", "undone", "google", "on the way", "twice", "deflate", "charset"],
)
def test_content_encoding_is_undone_whole(hub, get, head, mishaps):
    hub.mishaps = list(mishaps)
    assert packed_texts(serve(hub, get, head)) == TEXTS


@pytest.mark.parametrize("quiet_head", [False, True])
def test_a_long_encoded_download_goes_on_after_a_break(hub, quiet_head):
    zipped = gzip.compress(LONG, 0)
    answers = [just(zipped[:-1000], len(zipped), GZIP)] * 2 + [content(zipped, GZIP)]
    url = serve(hub, answers, content(zipped) if quiet_head else None)
    assert packed_texts(url) == TEXTS * 16


def test_encoded_parquet_is_refused(hub):
    zipped = gzip.compress(wide_parquet()[1])
    for head in (None, content(zipped)):
        with pytest.raises(tokbale.DataError, match="Download it first"):
            pack(serve(hub, content(zipped, GZIP), head, name="a.parquet"))


def test_an_unknown_length_is_warned_of(hub):
    with pytest.warns(tokbale.TokbaleWarning, match="a.jsonl: the server does not give its length"):
        assert packed_texts(serve(hub, just(DATA, None))) == TEXTS
    cut_short = just(ZIPPED[:-100], None, {**GZIP, "Content-Type": "text/plain"})
    with pytest.warns(tokbale.TokbaleWarning), pytest.raises(tokbale.FileError, match="ended"):
        pack(serve(hub, cut_short))


def redirect(hub, path, page):
    hub.plain[path] = content(page, HTML)
    return just(b"", 0, {"Location": f"{path}?next=dummysecret"}, status=302)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl.gz", "a.parquet", "download", "a.html"])
def test_a_redirect_to_a_login_page(hub, name):
    with pytest.raises(tokbale.DataError, match=f"/{name}: the server sent a web page"):
        pack(serve(hub, redirect(hub, "/users/sign_in", ARTICLE), name=name))


@pytest.mark.parametrize(
    ("name", "get", "head"),
    [
        ("a.txt", content(ARTICLE, HTML), None),
        ("a.txt", content(LOGIN), None),
        ("download", content(LOGIN, HTML), None),
        ("download", content(ARTICLE, HTML), content(DATA)),
        ("a.jsonl", [just(DATA[:9000], len(DATA)), just(LOGIN, len(LOGIN), HTML)], None),
    ],
    ids=["typed", "untyped", "form", "only for GET", "expired"],
)
def test_a_page_in_place_of_the_data(hub, name, get, head):
    with pytest.raises(tokbale.DataError, match="the server sent a web page"):
        pack(serve(hub, get, head, name), on_error="skip")


def test_what_only_looks_like_a_login_page_is_read(hub):
    assert packed_texts(serve(hub, content(DATA, HTML))) == TEXTS
    for name, data, headers in [
        ("a.html", LOGIN, HTML),
        ("a.txt", LOGIN, {"Content-Type": "text/plain"}),
        ("b.txt", b"<about> things", HTML),
    ]:
        assert packed_texts(serve(hub, content(data, headers), name=name)) == [data.decode()]
    with pytest.warns(tokbale.TokbaleWarning, match="it is a web page"):
        assert packed_texts(serve(hub, content(ARTICLE, HTML), name="news")) == [ARTICLE.decode()]


def test_a_web_server_cannot_be_listed(hub):
    with pytest.raises(tokbale.DataError, match="give each file's URL"):
        pack(f"{hub.url}/*.jsonl")


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"RateLimit": '"resolvers";r=0;t=280'}, 281),
        ({"RateLimit": '"hour";r=9;t=3000, "minute";r=0;t=20'}, 21),
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": formatdate(1060, usegmt=True)}, 60),
    ],
)
def test_a_rate_limit_is_waited_out(hub, monkeypatch, capsys, headers, seconds):
    slept = []

    class Clock:
        sleep, monotonic, time = slept.append, time.monotonic, lambda: 1000

    monkeypatch.setattr(retrying, "time", Clock)
    monkeypatch.setattr(retrying, "_notices", retrying._WaitNotices())
    hub.mishaps = [(429, headers)] * 2
    assert packed_texts(serve(hub, content(DATA)), quiet=False) == TEXTS
    assert slept == [seconds] * 2
    assert capsys.readouterr().err.count(f"a.jsonl: waiting {seconds} s") == 1


def test_parquet_takes_few_requests_on_one_connection(hub):
    texts, data = wide_parquet()
    assert packed_texts(serve(hub, content(data), name="a.parquet")) == texts
    assert (len(hub.ranges), len(hub.connections)) == (5, 1)
    assert hub.bytes_sent < len(data) + 70_000


def test_a_limit_ends_the_download_of_parquet(hub):
    texts, data = wide_parquet(groups=400)
    assert packed_texts(serve(hub, content(data), name="a.parquet"), max_docs=10) == texts[:10]
    assert hub.bytes_sent < len(data) / 3


@pytest.mark.parametrize("size", [0, 1000, 3_000_000])
def test_joined_reads_give_what_a_file_does(size):
    chance = random.Random(size)
    data = chance.randbytes(size)
    for _ in range(20):
        joined, plain = JoinedReads(lambda start, stop: data[start:stop], size), io.BytesIO(data)
        for _ in range(100):
            position = max(plain.tell() + chance.choice([0, 0, 0, 900, -5000, 90_000]), 0)
            count = chance.choice([0, 1, 700, 60_000])
            assert joined.seek(position) == plain.seek(position)
            assert (joined.read(count), joined.tell()) == (plain.read(count), plain.tell())


class Store(AbstractFileSystem):
    """Like Google's: a generation for a version, and reads that are not tied to it."""

    protocol, cachable = "store", False
    # What is stored now and after each read: the bytes that arrive, and what is listed.
    states: ClassVar[list] = []

    def info(self, path, **_):
        data, listed = self.states[0]
        return {"name": path, "type": "file", "size": len(data), **listed}

    def cat_file(self, path, start=None, end=None, **_):
        if len(self.states) > 1:
            self.states.pop(0)
        return self.states[0][0][start:end]

    def _open(self, path, mode="rb", cache_type="none", **_):
        return StoreFile(self, path, mode, cache_type=cache_type)


class StoreFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        return self.fs.cat_file(self.path, start, end)


fsspec.register_implementation("store", Store, clobber=True)


@pytest.mark.parametrize(
    ("later", "generation"), [(REWRITTEN, "2"), (GROWN, "1")], ids=["replaced", "grown"]
)
def test_a_stored_object_that_changes_between_reads(later, generation):
    first = (LONG, {"generation": "1"})
    Store.states = [first, first, (later, {"generation": generation})]
    with pytest.raises(tokbale.DataError, match="changed while it was being read"):
        pack("store://bucket/a.jsonl")


def test_a_stored_object_that_arrives_decompressed():
    listed = {"generation": "1", "size": len(ZIPPED), "contentEncoding": "gzip"}
    for arrives in (DATA, ZIPPED):
        Store.states = [(arrives, listed)]
        assert packed_texts("store://bucket/a.jsonl") == TEXTS
    Store.states = [(DATA[: len(ZIPPED)], listed)]
    with pytest.raises(tokbale.FileError, match="arrives cut"):
        pack("store://bucket/a.jsonl")


def test_sources_survive_pickling(hub):
    Store.states = [(DATA, {})]
    for url in (serve(hub, content(DATA)), "store://bucket/a.jsonl"):
        (source,) = urls.find(url, print)
        assert b"".join(pickle.loads(pickle.dumps(source)).chunks()) == DATA


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:secret@host/a.txt?secret", "https://host/a.txt"),
        ("see HTTP://host/a#secret for more", "see HTTP://host/a for more"),
        ("abfs://box/part-?.txt?sv=1&sig=secret", "abfs://box/part-?.txt"),
        ("zip://?.txt::https://host/a.zip?secret", "zip://?.txt::https://host/a.zip"),
        ("hf://datasets/a/b@v1/c.txt?token=secret", "hf://datasets/a/b@v1/c.txt"),
        ("s3://bucket/part-??.jsonl", None),
        ("s3://bucket/202?/lang=e?/day=1/*", None),
        ("gs://bucket/c#/a.txt", None),
        ("https://me:123/x@example.com/a.txt", "https://example.com/a.txt"),
        ("http://me:/x@127.0.0.1:80/a.txt", "http://127.0.0.1:80/a.txt"),
        ("s3://key:12/ab/cd@bucket/a.txt", "s3://bucket/a.txt"),
        ("http://127.0.0.1:80/me@example.com/a.txt", None),
        ("http://localhost:80/me@example.com/a.txt", None),
        ("http://store:80/data@v1.2/a@b.txt", None),
    ],
)
def test_redaction(text, expected):
    assert redacted(text) == (expected or text)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:sec ret@host/bob's bale?token=sec ret", "https://host/bob's bale"),
        ("abfs://box@account.dfs.core.windows.net/a", None),
        ("zip://a b::https://me:secret@host/a.zip", "zip://a b::https://host/a.zip"),
    ],
)
def test_redaction_of_a_whole_url(url, expected):
    assert redacted_url(url) == (expected or url)


def test_a_pickle_keeps_a_port_and_path_that_look_like_a_password():
    url = "http://store:80/me@example.com/bale"
    assert pickling.kept_of(store_at(f"{url}/?token=secret")) == (url, {})


def test_a_query_after_a_space_reaches_no_manifest(hub):
    hub.plain["/it's%20a.jsonl"] = DATA
    bale = pack(f"{hub.url}/it's a.jsonl?token=dummysecret")
    assert bale.info()["sources"][0]["name"] == f"{hub.url}/it's a.jsonl"
