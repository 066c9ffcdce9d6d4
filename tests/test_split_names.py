"""Files that are named for splits, and titles that only hold such a word."""

import re

import pytest
from support import pack, packed_texts, write, write_jsonl
from tokbale import TokbaleWarning
from tokbale.sources import listing

ARTICLES = [f"Article {number}.txt" for number in range(9)]


def chosen(names, **options):
    return listing.data_files("data", "data", names, print, **options)


@pytest.mark.parametrize("others", [[], ["notes.txt", "extra.jsonl", "more.csv", "build.py"]])
@pytest.mark.parametrize(
    "names",
    [
        ["train.jsonl", "test.jsonl"],
        ["train.txt", "dev.txt"],
        ["train", "test"],
        ["train/0.txt", "validation/0.txt"],
        ["wiki.train.raw", "wiki.valid.raw", "wiki.test.raw"],
        ["wiki.train.tokens", "news.test.tokens"],
        ["TinyStories-train.txt", "TinyStories-valid.txt"],
        ["TinyStoriesV2-GPT4-train.txt", "TinyStoriesV2-GPT4-valid.txt"],
        ["c4-train.00000-of-01024.json.gz", "c4-validation.00000-of-00008.json.gz"],
        ["Train.csv", "Test.csv"],
        ["train data.csv", "test data.csv"],
        ["wiki train.csv", "news test.csv"],
        ["Reviews for training.csv", "Reviews for testing.csv"],
        ["Training Set/The Night Train.txt", "Test Set/Harbour Lights.txt"],
        ["train/00.jsonl.zst", "val.jsonl.zst"],
        ["train-00000-of-00004-2d5a1467fff1081b.parquet", "test-00000-of-00001-869c898b.parquet"],
        ["train_sft-00000-of-00003.parquet", "test_gen-00000-of-00001.parquet"],
        ["train.jsonl", "test_out_of_domain.jsonl"],
        ["the_pile_train.txt", "the_pile_val.txt"],
        ["train-v2.0.json", "dev-v2.0.json"],
        ["train.jsonl", "evaluation.jsonl"],
        ["split=train/0.parquet", "split=test/0.parquet"],
        ["en/train1.txt", "de/test2.txt"],
        ["data_for_training.txt", "data_for_testing.txt"],
        ["My Train Split.jsonl", "Final Test Split.jsonl"],
        ["Train_for_SFT.json", "Test_on_wiki.json"],
        ["train/part-00000", "test/part-00000"],
        ["train.jl", "test.jl"],
    ],
    ids=lambda names: names[0],
)
def test_splits_are_refused(names, others):
    with pytest.raises(ValueError, match="several splits") as refusal:
        chosen(names + others)
    assert all(name in str(refusal.value) for name in names)
    assert chosen(names, is_one_split=True) == sorted(names)


@pytest.mark.parametrize(
    "names",
    [
        ["A Test of Nerve.txt", "The Night Train.txt"],
        ["A Test of Nerve.txt", "The Night Train.txt", "Harbour Lights.txt"],
        ["A Test of Nerve.jsonl", "The Night Train.jsonl"],
        ["The Test.txt", "The Train.txt"],
        ["Train to the Coast.txt", "Test Pilot.txt", "Val and Dev.txt"],
        ["a-test-of-nerve.txt", "the-night-train.txt"],
        ["A_Test_of_Nerve.json", "Train_to_the_Coast.json"],
        ["The Night Train/1.txt", "A Test of Nerve/1.txt"],
        ["train/A Test of Nerve.txt", "train/acid_test.txt", "train/b.txt"],
        ["entraîné.txt", "détestée.txt", "étrain.txt", "testé.txt"],
        ["training.txt", "contest.txt", "interval.txt"],
        ["dev.txt", "test.txt", "guide.txt"],
        ["train.py", "test.py", "tests/test_train.py"],
        ["train-0.jsonl", "train-1.jsonl"],
    ],
    ids=lambda names: names[0],
)
def test_titles_and_single_splits_are_read(names):
    assert chosen(names) == sorted(names)


@pytest.mark.parametrize(
    "names",
    [
        ["night_train.txt", "acid_test.txt"],
        ["Train.txt", "Test.txt"],
        ["train.txt", "Test with answers.txt"],
        ["train_in_domain.txt", "test_with_answers.txt"],
        ["stories_for_training.txt", "held_out_for_testing.txt"],
    ],
    ids=lambda names: names[0],
)
def test_doubtful_names_are_refused_alone_and_warned_of_among_other_documents(names):
    with pytest.raises(ValueError, match="several splits"):
        chosen(names)
    with pytest.warns(TokbaleWarning, match=f"may be named for splits.*{names[0]}"):
        assert chosen(names + ARTICLES) == sorted(names + ARTICLES)


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["d/train-0.jsonl", "d/test-0.jsonl"], "data/d/train*"),
        (["wiki.train.raw", "wiki.test.raw"], "data/*train*"),
        (["train_data/train.jsonl", "train_data/test.jsonl"], "data/train_data/train*"),
        (["train/0.txt", "validation/0.txt"], "data/train*/**"),
        (["pretrain-train.jsonl", "pretrain-test.jsonl"], "data/*-train*"),
        (["train.en", "test.en"], "data/train*"),
        (["train/a.md", "validation/a.md"], "data/train*/**"),
    ],
)
def test_the_refusal_gives_a_glob_that_works(names, pattern):
    for name in names:
        write_jsonl(f"data/{name}", [name])
    with pytest.raises(ValueError, match=f"several splits.*'{re.escape(pattern)}'"):
        pack("data")
    assert packed_texts(pattern) == names[:1]


def test_that_glob_has_the_split_of_every_folder():
    for name in ("en/train", "en/test", "fr/train", "fr/test"):
        write_jsonl(f"data/{name}.jsonl", [name])
    with pytest.raises(ValueError, match=re.escape("'data/*/train*'")):
        pack("data")


def test_a_shelf_of_books():
    titles = ["A Test of Nerve", "Harbour Lights", "The Night Train"]
    for title in titles:
        write(f"books/{title}.txt", title)
    assert packed_texts("books") == titles
