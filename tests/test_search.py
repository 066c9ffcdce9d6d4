"""`search` against `text in docs.text(i)`, and `overlapping` against planted passages."""

import json
import random
import re
import signal
import subprocess
import threading
import warnings

import numpy as np
import pytest
import tokbale
from huggingface_hub import hf_hub_download
from large_bale import files_of, size_of
from masked_bales import masked_bale, pair, turns
from support import (
    BOS,
    EOS,
    TOKENIZER,
    cli,
    command,
    ids_of,
    oracle,
    pack,
    real_texts,
    write,
    write_jsonl,
)
from test_cli import on_a_terminal
from tokbale.data.documents import store_of
from tokbale.printable import inert
from tokenizer_samples import FRAGMENTS, HUB, trained
from tokenizers import Regex, decoders

BERT, T5 = HUB[6], HUB[5]
BYTE_FALLBACK = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
# The name of a small trained tokenizer, and the decoder that it is given.
DECODERS = {
    "llama-2": decoders.Sequence([*BYTE_FALLBACK, decoders.Strip(" ", 1, 0)]),
    "gemma": decoders.Sequence(BYTE_FALLBACK),
    "mistral": decoders.Sequence([decoders.Replace(Regex("[▁]"), " "), decoders.ByteFallback()]),
    "unigram": decoders.Metaspace(prepend_scheme="never"),
    "prefix space": decoders.Sequence([decoders.ByteLevel(), decoders.Replace("\t", "    ")]),
    "affixes": decoders.BPEDecoder("</w>"),
    "characters": decoders.Strip("_", 1, 0),
    "word level": None,
}
PASSAGE = "Which of the seven wonders of the ancient world still stands near a great river today?"


def tokenizer_file(name, decoder=None):
    if name in HUB:
        return hf_hub_download(name, "tokenizer.json")
    tokenizer = trained(name)
    tokenizer.decoder = decoder or DECODERS[name]
    return write("trained.json", tokenizer.to_str())


def documents_of(texts, **options):
    return pack(tokbale.Texts(texts), **options)["train"]


def with_tokenizer(name, texts, decoder=None):
    return documents_of(texts, tokenizer=tokenizer_file(name, decoder), bos=None, eos=None)


def holding(texts, sought):
    return [index for index, text in enumerate(texts) if sought in text]


def texts_in(documents):
    return [documents.text(index) for index in range(len(documents))]


def pieces_of(texts, count, chance):
    """From anywhere, from either end, and each also with one character changed."""
    for _ in range(count):
        text, length = chance.choice(texts), chance.choice([1, 2, 3, 5, 8, 12, 13, 30, 100, 400])
        last = max(len(text) - length, 0)
        piece = text[chance.choice([0, last, chance.randint(0, last)]) :][:length]
        changed = chance.randrange(len(piece))
        yield piece
        yield piece[:changed] + chance.choice("e _") + piece[changed + 1 :]
        yield chance.choice([f" {piece}", f"{piece} "])


@pytest.mark.parametrize("name", [*HUB, *DECODERS])
def test_it_finds_what_the_decoded_text_holds(name):
    chance = random.Random(name)
    odd = ["".join(chance.choices(FRAGMENTS, k=chance.choice([1, 3, 90]))) for _ in range(100)]
    documents = with_tokenizer(name, [*real_texts(100), *odd])
    texts, exact = texts_in(documents), 0
    for sought in pieces_of(list(filter(None, texts)), 150, chance):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = documents.search(sought).tolist()
        if any("either" in str(warning.message) for warning in caught):
            assert set(found) >= set(holding(texts, sought)), sought
        else:
            assert found == holding(texts, sought), sought
            exact += 1
    assert exact > 50


def test_a_match_is_found_at_every_distance_into_a_long_document_and_within_long_tokens():
    ends = ["needle", "-" * 70 + ">", "é😀日本", "in" + " " * 40 + "dent"]
    texts = [f"{' a' * count}{end}{' b' * 70}" for count in range(135) for end in ends]
    documents = with_tokenizer(HUB[1], texts)
    for sought in [*ends, "ee", "->", "--", "😀", "an", "a-", " " * 40, " " * 41, "e" + " b" * 70]:
        assert documents.search(sought).tolist() == holding(texts, sought), sought


def test_nothing_is_found_across_documents_or_in_their_markers():
    documents = documents_of(["one two", "three", "a [EOS] spelt out"])
    assert documents.search("twothree").tolist() == []
    assert documents.search("two[EOS]").tolist() == []
    assert documents.search("BOS").tolist() == []
    assert documents.search("[EOS]").tolist() == [2]


def test_each_side_of_a_pair_is_searched_by_itself():
    sides = [turns("Ask ", answer, markers=True) for answer in ("yes", "no", "maybe")]
    pairs = [pair(sides[0], sides[1]), pair(sides[2], sides[0])]
    documents = masked_bale(pairs, bos=BOS, eos=EOS)["train"]
    expected = {"Ask yes": [0, 1], "no": [0], "maybe": [1], "yesAsk": [], "[EOS]": [], "[BOS]": []}
    assert {text: documents.search(text).tolist() for text in expected} == expected


def test_a_conversation_is_searched_with_its_template():
    chats = [{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": it}]}
             for it in ("Hello", "Bye")]  # fmt: skip
    documents = documents_of(chats, tokenizer=HUB[1], chat=True)
    assert documents.search("<|im_start|>assistant\nBye").tolist() == [1]


def test_imported_ids_need_not_be_those_that_the_tokenizer_gives():
    encode = oracle()
    by_letters = [id for letter in "the return" for id in encode(letter)]
    records = [{"input_ids": ids} for ids in (by_letters, encode("x😀")[:-1], encode("other"))]
    source = write_jsonl("ids.jsonl", records)
    documents = tokbale.import_tokens(source, "out", tokenizer=TOKENIZER, quiet=True)["train"]
    assert documents.search("the return").tolist() == [0]
    assert documents.search("x\ufffd").tolist() == holding(texts_in(documents), "x\ufffd") == [1]


@pytest.mark.parametrize("verify", [False, "reads"])
def test_format_1(verify):
    documents = tokbale.open(TOKENIZER.parent, verify=verify)["train"]
    texts = texts_in(documents)
    for sought in pieces_of(texts, 10, random.Random(0)):
        assert documents.search(sought).tolist() == holding(texts, sought)


@pytest.mark.parametrize("verify", [False, "reads"])
def test_a_view_gives_its_own_indices(large, verify):
    documents = tokbale.open(large.path, verify=verify)["train"]
    with open(documents.origin(0)[0], "rb") as corpus:
        texts = [json.loads(line)["text"] for line in corpus]
    views = [
        documents,
        documents[1000:30_000],
        documents[::-3],
        documents.where("score>=3"),
        documents.without([5, 20_000]),
        documents.shuffled(1)[:25_000],
        documents.select([7, 7, 40_000, 3]),
        documents[:0],
    ]
    for view in views:
        own_texts = [texts[line - 1] for _, line in store_of(view).origins(np.arange(len(view)))]
        for sought in (" ", "return self", "777 "):
            assert view.search(sought).tolist() == holding(own_texts, sought)


@pytest.mark.parametrize("sought", ["def ", "nowhere to be found"])
def test_the_indices_make_views(bale, sought):
    documents = bale["train"]
    found = documents.search(sought)
    assert found.dtype == np.int64
    assert len(documents.select(found).search(sought)) == len(found)
    assert len(documents.without(found).search(sought)) == 0


@pytest.mark.parametrize(
    ("name", "sought", "read_back"),
    [(BERT, "Paris", "paris"), (BERT, "Café's", "cafe ' s"), (T5, "of\nParis", "of Paris")],
)
def test_a_text_is_also_found_as_the_tokenizer_stores_it(name, sought, read_back):
    documents = with_tokenizer(name, ["Nothing", "The Café's view of\nParis"])
    with pytest.warns(tokbale.TokbaleWarning, match=f"into {read_back!r}"):
        assert documents.search(sought).tolist() == [1]


@pytest.mark.parametrize("name", [BERT, T5])
def test_a_text_that_the_tokenizer_cannot_store_is_a_warning(name):
    documents = with_tokenizer(name, ["a 🦀", "a 🦄"])
    with pytest.warns(tokbale.TokbaleWarning, match="no tokens for"):
        assert documents.search("a 🦀").tolist() == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [*HUB, "llama-2", "gemma"])
def test_the_edges_of_a_text_are_kept(name):
    documents = with_tokenizer(name, ["the cat sat", "concatenate", "my cats", "bobcat now"])
    expected = {"cat": [0, 1, 2, 3], " cat": [0, 2], "cat ": [0, 3], " cat ": [0]}
    assert {text: documents.search(text).tolist() for text in expected} == expected


def test_a_decoder_that_looks_beyond_one_token_is_a_warning():
    documents = with_tokenizer("characters", ["a b"], decoders.CTC())
    with pytest.warns(tokbale.TokbaleWarning, match="leaves out the step CTC"):
        assert documents.search("a").tolist() == [0]


@pytest.mark.parametrize("sought", ["", b"bytes", None, ["a"], "\ud800"])
def test_what_is_no_text_is_refused(bale, sought):
    with pytest.raises(tokbale.ArgumentError, match="search takes text"):
        bale["train"].search(sought)


def test_arrays_have_no_text():
    documents = tokbale.Documents.from_arrays([1, 2], [0, 2])
    for method in (documents.search, documents.overlapping):
        with pytest.raises(tokbale.ArgumentError, match="needs a tokenizer"):
            method("a")


@pytest.mark.parametrize("position", [1, 2, 150])
def test_an_id_outside_the_vocabulary_is_named(position):
    bale = pack(tokbale.Texts(["one", "word " * 200]))
    [path] = files_of(bale, ".bin")
    ids = np.fromfile(path, np.uint16)
    ids[len(bale["train"][0]) + position] = 60_000
    ids.tofile(path)
    documents, message = tokbale.open(bale.path)["train"], f"1: token {position} has id 60000"
    with pytest.raises(tokbale.BaleError, match=message):
        documents.search("absent")
    with pytest.raises(tokbale.BaleError, match=message):
        documents.overlapping(tokbale.Texts([PASSAGE]))


def test_a_shuffled_remote_bale_is_fetched_once_and_in_large_requests(large, large_url, bucket):
    expected = large["train"].shuffled().search("777 ")
    bucket.proxy.reset()
    found = tokbale.open(large_url)["train"].shuffled().search("777 ")
    assert found.tolist() == expected.tolist() != []
    assert len(bucket.proxy.log) < 60
    assert bucket.proxy.bytes_down < 1.2 * size_of(files_of(large, ".bin"))


def test_a_remote_bale_may_be_larger_than_the_cache(large, large_url, bucket):
    found = tokbale.open(large_url, cache_bytes="4M")["train"].search("777 ")
    assert found.tolist() == large["train"].search("777 ").tolist()
    assert len(bucket.proxy.log) < 1000


def test_ctrl_c_does_not_wait_for_the_network(large_url, bucket):
    is_waiting = threading.Event()

    def stall_tokens(request):
        if request.path.endswith(".bin"):
            is_waiting.set()
            return "stall"

    bucket.proxy.fault = stall_tokens
    with subprocess.Popen(command("search", large_url, "x"), stderr=subprocess.PIPE) as process:
        assert is_waiting.wait(60)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"interrupted\n", 130)


def test_a_terminal_shows_progress(large_url, bucket):
    bucket.proxy.delay = 0.1
    arguments = ["search", large_url, "absent text"]
    assert re.search(r"\rsearching +\d+% \|", on_a_terminal(command(*arguments)))


def planted():
    """Texts, and the indices of those that share 13 words with `PASSAGE`."""
    words, texts = PASSAGE.split(), real_texts(40)
    texts = [
        *texts[:20],
        f"{texts[20]}\n{PASSAGE}\n{texts[21]}",
        " ".join(words[:12]),
        " ".join(words[12:]),
        ",\n".join(words[2:15]).upper().replace("E", "É"),
        *texts[22:],
    ]
    return texts, [20, 23]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [HUB[0], HUB[4], "llama-2"])
def test_overlapping_finds_planted_passages(name):
    texts, expected = planted()
    documents = with_tokenizer(name, texts)
    benchmark = write_jsonl("test.jsonl", [{"id": 1, "item": {"questions": [PASSAGE]}}])
    found = documents.overlapping(benchmark)
    assert (found.tolist(), found.dtype) == (expected, np.int64)
    assert documents.overlapping(benchmark, ngram=12).tolist() == [20, 21, 23]
    assert documents[::-1].overlapping(benchmark).tolist() == [18, 21]
    assert documents.without(found).overlapping(benchmark).tolist() == []


@pytest.mark.parametrize("ngram", [5, 13])
def test_overlapping_names_the_documents_that_a_pack_drops(ngram):
    texts, chance = real_texts(600), random.Random(0)
    source = write_jsonl("corpus.jsonl", texts)
    cut = [text[chance.randrange(len(text)) :][:150] for text in chance.sample(texts, 200)]
    benchmarks = [write_jsonl("a.jsonl", cut[:100]), write_jsonl("b.jsonl", cut[100:])]
    documents = pack(source)["train"]
    left = documents.without(documents.overlapping(benchmarks, ngram=ngram))
    clean = pack(source, decontaminate=benchmarks, ngram=ngram)["train"]
    assert ids_of(left) == ids_of(clean)
    assert 300 < len(left) < 580


def test_overlapping_looks_at_both_sides_of_a_pair():
    clean, leaked = turns("Ask ", "nothing"), turns("Ask ", PASSAGE)
    documents = masked_bale([pair(clean, leaked), pair(clean, clean), pair(leaked, clean)])["train"]
    assert documents.overlapping(tokbale.Texts([PASSAGE])).tolist() == [0, 2]


@pytest.mark.parametrize("name", [BERT, T5])
def test_overlapping_warns_of_a_tokenizer_that_changes_words(name):
    texts, expected = planted()
    documents = with_tokenizer(name, texts)
    with pytest.warns(tokbale.TokbaleWarning, match="does not give every word back"):
        assert documents.overlapping(tokbale.Texts([PASSAGE])).tolist() == expected


def small_bale():
    records = [
        {"text": "nothing here", "score": 1},
        {"text": "é" * 50 + "\x1b[31m a needle\n-- {0} \u202e" + "ü" * 50, "score": 1},
        {"text": f"needle, then {PASSAGE}", "score": 2},
    ]
    holdout = {"test": write_jsonl("held.jsonl", [{"text": "--needle", "score": 2}])}
    pack(write_jsonl("a.jsonl", records), "out", keep="score", holdout=holdout)


def test_the_command_prints_each_hit_as_inert_text():
    small_bale()
    assert cli("search", "out", "needle").stdout.splitlines() == [
        "-- train document 1, from a.jsonl:2",
        f"| ...{'é' * 20}\\x1b[31m a needle\\n-- {{0}} \\u202e{'ü' * 18}...",
        "-- train document 2, from a.jsonl:3",
        "| needle, then Which of the seven wonders of the ancient...",
        "-- test document 0, from held.jsonl:1",
        "| --needle",
        "found 2 of 3 documents in train, 1 of 1 document in test",
    ]


def test_an_excerpt_is_made_inert_by_the_rule_for_all_else():
    characters = [chr(code) for code in (*range(0x100), *range(0x2000, 0x2070), 0xFEFF, 0x1F600)]
    texts = [f"{each}<{each}needle{each}>{each}" for each in characters]
    pack(tokbale.Texts(texts), "out")
    lines = cli("search", "out", "needle").stdout.split("\n")
    assert lines[1:-2:2] == [f"| {inert(text)}" for text in texts]
    marked = on_a_terminal(command("search", "out", "\tneedle"))
    assert "| \\t<\x1b[1;31m\\tneedle\x1b[0m\\t>\\t" in marked


def test_the_command_takes_a_split_and_a_condition():
    small_bale()
    lines = cli("search", "out", "--split", "train", "--where=score=2", "needle").stdout.split("\n")
    assert lines[::2] == ["-- train document 2, from a.jsonl:3", "found 1 of 1 document in train"]
    assert "0 of 3 documents in train, 1 of 1" in cli("search", "out", "--", "--needle").stdout


def test_the_command_names_each_benchmarks_record_and_passage():
    small_bale()
    write_jsonl("quiz.jsonl", [{"q": "Too short"}, {"q": PASSAGE}])
    write("other.json", json.dumps([{"q": "Needle then which of the seven wonders of"}]))
    done = cli("search", "out", "--from", "quiz.jsonl", "--from", "other.json", "--ngram", 9)
    heading, *lines, summary = done.stdout.splitlines()
    assert heading == "-- train document 2, from a.jsonl:3"
    assert dict(zip(lines[::2], lines[1::2], strict=True)) == {
        "   shares with quiz.jsonl:2": "| which of the seven wonders of the ancient world",
        "   shares with other.json:1": "| needle then which of the seven wonders of",
    }
    assert summary == "found 1 of 3 documents in train, 0 of 1 document in test"
    assert "quiz.jsonl: 1 of 2 texts unchecked" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "either a TEXT or --from"),
        (["a", "--from", "b"], 2, "either a TEXT or --from"),
        ([""], 2, "not empty"),
        (["a", "--ngram", "8"], 2, "--ngram is for --from"),
        (["a", "--split", "absent"], 2, "no split 'absent'"),
        (["--from", "absent.jsonl"], 1, "absent.jsonl"),
    ],
)
def test_the_command_refuses(arguments, status, message):
    assert message in cli("search", TOKENIZER.parent, *arguments, status=status).stderr


def test_the_command_prints_every_one_of_many_hits_in_order(large):
    printed = cli("search", large.path, " ", "--split", "train").stdout
    numbers = re.findall(r"^-- train document ([\d,]+), ", printed, re.MULTILINE)
    assert numbers == [f"{number:,}" for number in range(len(large["train"]))]


def test_the_command_ends_quietly_when_its_reader_leaves(large):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command("search", large.path, "e"), **pipes) as process:
        assert process.stdout.readline().startswith(b"-- train document 0, ")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
