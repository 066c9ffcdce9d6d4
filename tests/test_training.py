"""Training gives the file that the `tokenizers` trainer gives, within a pack or by itself."""

import hashlib
import json
import random
import string
from itertools import count
from pathlib import Path

import pytest
import tokbale
from support import ids_of, oracle, pack, real_texts, write_jsonl
from tokbale import ArgumentError, DataError, FolderError, Texts, TokbaleWarning
from tokbale.packing import sampling, stamps
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

GPT4 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def trained_by_hand(texts, size, special_tokens=(), pattern="gpt2"):
    tokenizer = Tokenizer(models.BPE(unk_token="[UNK]"))
    steps = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=pattern == "gpt2")
    if pattern != "gpt2":
        split = pre_tokenizers.Split(Regex(GPT4 if pattern == "gpt4" else pattern), "isolated")
        steps = pre_tokenizers.Sequence([split, steps])
    tokenizer.pre_tokenizer, tokenizer.decoder = steps, decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=["[PAD]", "[UNK]", "[BOS]", "[EOS]", *special_tokens],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer.to_str(pretty=True).splitlines()


def saved(bale_or_folder):
    """The lines of its tokenizer.json."""
    folder = Path(getattr(bale_or_folder, "path", bale_or_folder))
    return (folder / "tokenizer.json").read_bytes().decode().splitlines()


def train(sources, size, out="own", **options):
    options = {"overwrite": True, "quiet": True, **options}
    return tokbale.train_tokenizer(sources, out, vocab_size=size, **options)


def assert_both_train_like_the_library(texts, size, **options):
    expected = trained_by_hand(texts, size, **options)
    source = write_jsonl("a.jsonl", texts)
    assert saved(train(source, size, **options)) == expected
    assert saved(pack(source, train_tokenizer=size, **options)) == expected


@pytest.mark.parametrize("pattern", ["gpt2", "gpt4", r"\p{L}+", r" ?\w+|\d*", r"(?=[A-Z\s])"])
def test_real_text_gives_the_librarys_file(pattern):
    foreign = ["Größe 日本語のテキスト 😀😀 don'T 1234567\r\n\r\n\0\0 'ſ ١٢٣"] * 3
    # These are letters and digits only from Unicode 17 on, and the library has Unicode 16.
    foreign += ["a\U00010940b 1\U00011de02 \U000323b0日"] * 30
    assert_both_train_like_the_library([*real_texts(1000), *foreign], 3000, pattern=pattern)


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.filterwarnings("ignore:the text gave only", "ignore:.* special token")
def test_ties_overlaps_and_special_tokens_that_are_spelt_like_others(seed):
    chance = random.Random(seed)
    letters = "a b\nAé"[: chance.randint(1, 6)]
    texts = [
        "a" + "".join(chance.choice(letters) * chance.choice([1, 1, 2, 7]) for _ in range(length))
        for length in chance.choices(range(40), k=chance.randint(1, 30))
    ]
    colliding = ["a", "b", "Ġ", "aa", "ab", "ba", "aaaa", "Ġa", "é", "Ã©", "<s>", " a"]
    special = chance.sample(colliding, chance.randint(0, 6))
    assert_both_train_like_the_library(texts, chance.randint(266, 400), special_tokens=special)


def test_a_special_token_that_plain_text_gives_is_warned_of():
    with pytest.warns(TokbaleWarning, match="of 2 special tokens, .*: 'x', 'ab'$"):
        train(Texts(["ab,ab,cd,cd"]), 264, special_tokens=["x", "ab", "<s>", "ba"])


def test_a_special_token_that_does_not_survive_decoding_is_warned_of():
    special = ["<|système|>", "<é 日本>", "<|user|>"]
    with pytest.warns(TokbaleWarning, match=r"garble 1 special token, .*: '<\|système\|>'$"):
        folder = train(Texts(["abab"]), 264, special_tokens=special)
    decode = Tokenizer.from_file(str(folder / "tokenizer.json")).decode
    assert [decode([id], False) in special for id in (4, 5, 6)] == [False, True, True]


def test_words_of_every_length():
    texts = [f"x {'ab'[length % 2] * length}" + " y" * (length % 3) for length in range(1, 530)]
    assert_both_train_like_the_library(texts, 338)


def test_a_giant_document_among_small_ones():
    lines = "\n" + "ab cd, " * 1000 + "ef"
    texts = ["gh " * 3, lines * 1200, "ij " * 4]
    expected = trained_by_hand([texts[0], lines * 9, texts[2]], 270)
    assert saved(train(write_jsonl("a.jsonl", texts), 270)) == expected


def test_a_long_text_is_cut_at_a_line_feed_after_2_to_the_20_characters():
    # The cuts part a space from a line feed, which changes the order of the merges.
    line = "é " * (2**19 - 1) + "é"
    texts = [f"{line} \n \n {line} \n \n x"]
    first, second = 2**20, 2**21 + 4
    pieces = [texts[0][:first], texts[0][first:second], texts[0][second:]]
    assert [piece[0] for piece in pieces[1:]] == ["\n", "\n"]
    source, expected = write_jsonl("a.jsonl", texts), trained_by_hand(pieces, 264)
    assert expected != trained_by_hand(texts, 264)
    assert saved(train(source, 264)) == expected
    assert saved(pack(source, train_tokenizer=264)) == expected


@pytest.mark.parametrize("letters", ["a", "ab", string.ascii_lowercase])
@pytest.mark.filterwarnings("ignore:the text gave only")
def test_a_long_word(letters):
    word = "".join(random.Random(1).choices(letters, k=300_000))
    assert_both_train_like_the_library([word[:10_001], word[:3000]], 1500)
    # The library would take minutes.
    tokenizer = Tokenizer.from_file(str(train(Texts([word]), 1000) / "tokenizer.json"))
    assert tokenizer.get_vocab_size() == (260 + 17 if letters == "a" else 1000)


def test_any_number_of_threads_and_files_gives_the_same():
    texts = real_texts(4000)
    paths = [write_jsonl(f"{number}.jsonl", texts[number::3] * 8) for number in range(3)]
    for dedup, copies in ((False, 8), (True, 1)):
        expected = trained_by_hand(texts * min(copies, 2), 2000)
        for threads in (1, 64):
            assert saved(train(paths, 2000, threads=threads, dedup=dedup)) == expected
    assert saved(pack(paths, train_tokenizer=2000, threads=7, dedup=True)) == expected


def test_a_pack_trains_on_the_texts_of_lowest_hash_and_remembers_their_digest(monkeypatch):
    texts = [*real_texts(300), "größer 😀"]
    bale = pack(write_jsonl("a.jsonl", texts), train_tokenizer=400)
    checksum = json.loads((bale.path / "manifest.json").read_bytes())["checksum"]
    digest = hashlib.sha256("".join(f"{len(text)} {text}" for text in texts).encode())
    assert stamps.recall_training_texts(checksum) == digest.hexdigest()

    monkeypatch.setattr(sampling, "_SAMPLE_BYTES", 20_000)
    sampled = pack("a.jsonl", train_tokenizer=400)
    assert 0 < sampled.info()["tokenizer"]["trained_on"] < len(texts) // 2
    assert saved(train("a.jsonl", 400)) == saved(bale) != saved(sampled)


def test_the_pattern_is_a_setting_only_where_it_is_not_gpt2():
    def settings(folder):
        return json.loads(Path(folder, "manifest.json").read_bytes())["settings"]

    source = write_jsonl("a.jsonl", real_texts(100))
    pack(source, "gpt2", train_tokenizer=300, pattern="gpt2")
    bale = pack(source, "gpt4", train_tokenizer=300, pattern="gpt4")
    assert ("pattern" in settings("gpt2"), settings("gpt4")["pattern"]) == (False, "gpt4")
    assert bale["train"][0][1:-1].tolist() == oracle("gpt4/tokenizer.json")(real_texts(100)[0])
    with pytest.raises(FolderError, match="pattern was not set and is now 'gpt4'"):
        pack(source, "gpt2", train_tokenizer=300, pattern="gpt4")
    with pytest.raises(ArgumentError, match="--pattern is for --train-tokenizer"):
        pack(source, pattern="gpt4")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(", "not a valid regex"),
        ("o200k", "not the name 'o200k'"),
        ("GPT-4", "not the name"),
        ("", "not empty"),
        (None, "takes text"),
    ],
)
def test_a_pattern_that_is_not_sound_is_refused_before_anything_is_read(pattern, message):
    with pytest.raises(ArgumentError, match=message):
        train("absent.jsonl", 300, pattern=pattern)
    with pytest.raises(ArgumentError, match=message):
        pack("absent.jsonl", "out", train_tokenizer=300, pattern=pattern)
    assert not list(Path().iterdir())


DOUBTFUL_PATTERNS = {
    "p{L}+": "divided no document",
    "/a/": "seldom matches: its words have 401 bytes on average",
    r"\p{L}++|\p{N}{1,3}+|\s": r"has \{1,3\}\+, which is possessive in tiktoken",
    json.dumps(GPT4).strip('"'): r"has \\\\r, .* copied from JSON",
}


@pytest.mark.parametrize("pattern", DOUBTFUL_PATTERNS)
def test_a_pattern_that_seems_a_mistake_is_warned_of(pattern):
    source = write_jsonl("a.jsonl", ["sops " * 120 + "/a/" + "spas " * 120])
    for run in (train, lambda source, size, **more: pack(source, train_tokenizer=size, **more)):
        with pytest.warns(TokbaleWarning, match=DOUBTFUL_PATTERNS[pattern]) as caught:
            run(source, 262, pattern=pattern)
        assert len(caught) == 1


@pytest.mark.parametrize("pattern", [r"\x{20}+", r"\{1}+|\s", r"\\n|\s", r"(?:\S{2})+"])
@pytest.mark.filterwarnings("error")
def test_a_pattern_that_only_resembles_a_mistake_is_not(pattern):
    assert_both_train_like_the_library(real_texts(20), 270, pattern=pattern)


@pytest.mark.parametrize("pieces_before", [0, 1])
def test_a_text_on_which_the_pattern_gives_up_is_a_bad_record(pieces_before):
    sound, pattern = real_texts(30), r"((a|aa)+)\1b|\s"
    source = write_jsonl("a.jsonl", [*sound, ("zq " * 350_000 + "\n") * pieces_before + "a" * 200])
    expected = trained_by_hand(sound, 300, pattern=pattern)
    for run in (
        lambda **options: train(source, 300, pattern=pattern, **options),
        lambda **options: pack(source, train_tokenizer=300, pattern=pattern, **options),
    ):
        with pytest.raises(DataError, match=r"a\.jsonl, line 31: .*split pattern failed"):
            run()
        with pytest.warns(TokbaleWarning, match="skipped 1 bad record"):
            assert saved(run(on_error="skip")) == expected


@pytest.mark.parametrize("tokenizer_docs", [None, 100])
@pytest.mark.parametrize("is_one_shot", [False, True])
def test_only_kept_train_documents_are_trained_on(tokenizer_docs, is_one_shot):
    texts, held_out = real_texts(400), ["zzqqzzqq " * 500, real_texts(400)[0]]
    main = Texts(iter(texts + texts)) if is_one_shot else write_jsonl("a.jsonl", texts + texts)
    bale = pack(
        main,
        train_tokenizer=600,
        tokenizer_docs=tokenizer_docs,
        dedup=True,
        split={"test": 0.3},
        holdout={"held": Texts(held_out)},
    )
    kept = [texts[bale["train"].origin(index)[1] - 1] for index in range(len(bale["train"]))]
    assert saved(bale) == trained_by_hand(kept[:tokenizer_docs], 600)
    assert ids_of(bale["train"]) == [
        [2, *ids, 3] for ids in map(oracle(bale.path / "tokenizer.json"), kept)
    ]
    assert (bale.info()["read"], bale.info()["tokenizer"]["trained_on"], bale.pad) == (
        802,
        tokenizer_docs or len(kept),
        0,
    )


def test_an_endless_source_with_a_token_limit():
    bale = pack(
        Texts(f"text number {number}" for number in count()),
        train_tokenizer=270,
        tokenizer_docs=50,
        max_tokens=10_000,
    )
    assert 10_000 <= bale["train"].tokens < 10_020
    assert bale["train"].origin(0) == ("<texts>", 1)


def test_added_special_tokens_and_loading_in_transformers():
    bale = pack(
        Texts(real_texts(100)), train_tokenizer=400, special_tokens=["<|user|>", "</s>"], eos="</s>"
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(bale.path / "tokenizer.json"))
    assert tokenizer.convert_tokens_to_ids(["[PAD]", "[EOS]", "<|user|>", "</s>"]) == [0, 3, 4, 5]
    assert (bale.eos, tokenizer.decode(bale["train"][0][1:-1])) == (5, real_texts(100)[0])


def test_too_little_text_for_the_vocabulary():
    with pytest.warns(tokbale.TokbaleWarning, match="only 260 of the 8,000"):
        pack(Texts(["abc"]), train_tokenizer=8000)
    with pytest.raises(tokbale.DataError, match="no train documents"):
        pack(Texts([" "]), train_tokenizer=8000)
