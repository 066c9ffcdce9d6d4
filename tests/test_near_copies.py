"""What `near_dedup` drops, against the slow reference and against exact Jaccard similarity."""

import json
import math
import random
import re
import sysconfig
import unicodedata
from collections import Counter
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import likeness_reference as reference
import pytest
from huggingface_hub import hf_hub_download
from planted_copies import (
    dropped_copies,
    outcomes,
    packed_numbers,
    planted_copy,
    recased,
    rewrapped,
    unrelated,
)

KINDS = ["prose", "code", "chinese", "japanese", "korean"]


def cut(text, chance):
    """Pieces from a sentence to a page long."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + int(150 * 10 ** chance.random())) + 1 or len(text)
        yield text[start:end]
        start = end


@cache
def cjk_vocabulary():
    path = hf_hub_download("FacebookAI/xlm-roberta-base", "tokenizer.json")
    return json.loads(Path(path).read_bytes())["model"]["vocab"]


def cjk_text(pattern, chance):
    """Real words at their real frequencies, since the tests have no long text in these scripts."""
    found = [entry for entry in cjk_vocabulary() if re.fullmatch(pattern, entry[0])]
    pieces, weights = [piece for piece, _ in found], [math.exp(score) for _, score in found]
    drawn = chance.choices(pieces, weights, k=80_000)
    lines = ("".join(drawn[at : at + 12]) for at in range(0, len(drawn), 12))
    return "。\n".join(lines).replace("▁", " ")


@cache
def originals(kind):
    chance = random.Random(kind)
    match kind:
        case "prose":
            text = "\n".join(topics.values())
        case "code":
            files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-d]*.py"))
            text = "\n".join(path.read_text("utf-8") for path in files)[:400_000]
        case "chinese":
            text = cjk_text("[\u4e00-\u9fff]+", chance)
        case "japanese":
            text = cjk_text("[\u4e00-\u9fff]*[\u3041-\u30ff]+", chance)
        case "korean":
            text = cjk_text("▁?[\uac00-\ud7a3]+", chance)
    texts = unrelated(cut(text, chance))
    assert len(texts) > 150
    return texts[:400]


def drops_between(kind, low, high, pairs):
    """Whether each of at least so many copies in this range of similarity is dropped."""
    chance, drops = random.Random(0), []
    while len(drops) < pairs:
        found = outcomes(originals(kind), (low + high) / 2, chance)
        drops += [is_dropped for similarity, is_dropped in found if low <= similarity < high]
    return drops


@pytest.mark.parametrize("kind", KINDS)
def test_close_copies_are_dropped(kind):
    drops = drops_between(kind, 0.88, 0.92, pairs=400)
    assert sum(drops) >= 0.98 * len(drops)


@pytest.mark.parametrize("kind", ["prose", "code", "chinese"])
def test_distant_copies_are_kept(kind):
    drops = drops_between(kind, 0.2, 0.3, pairs=2001)
    assert sum(drops) < 0.001 * len(drops)


def decomposed(text, _):
    return unicodedata.normalize("NFD", text.replace("e", "é"))


def typeset(text, _):
    return text.translate(str.maketrans("'\"-,0123456789。", "’“—，０１２３４５６７８９."))


@pytest.mark.parametrize("change", [rewrapped, recased, decomposed, typeset])
def test_spelling_and_layout_hide_no_copy(change):
    chance = random.Random(0)
    texts = [text for kind in KINDS for text in originals(kind)[:60]]
    copies = [change(text, chance) for text in texts]
    assert sum(copy.split() != text.split() for text, copy in zip(texts, copies, strict=True)) > 100
    assert all(dropped_copies(texts, copies, similarity=0.95))


def assert_drops_as_the_reference(texts, similarity=0.75, **options):
    reasons = list(reference.reasons(texts, similarity))
    kept = [number for number, reason in enumerate(reasons) if reason is None]
    dropped = Counter(filter(None, reasons))
    assert packed_numbers(texts, similarity=similarity, **options) == (kept, dropped)
    return dropped


@pytest.mark.parametrize("similarity", [0.5, 0.75, 0.95])
def test_a_pack_drops_what_the_reference_does(similarity):
    """Near the threshold each drop is a toss of a coin, which only the very same keys repeat."""
    chance, texts = random.Random(0), []
    for kind in KINDS:
        for text in originals(kind)[:40]:
            copy, _ = planted_copy(text, similarity, chance)
            texts += [text, copy, planted_copy(copy, similarity, chance)[0]]
    texts += chance.sample(texts, 20)
    chance.shuffle(texts)
    dropped = assert_drops_as_the_reference(texts, similarity, unit_bytes=50_000)
    assert dropped["duplicate"] >= 20
    assert 100 < dropped["near_duplicate"] < 350


def test_a_text_without_a_shingle_is_compared_exactly():
    texts = ["a b c d", "A b c d", "a  b c d", "?!", "!?", "a b c d e", "A, b; c d e", "一二三四五"]
    assert packed_numbers([*texts, "一二 三四五"]) == (
        [0, 1, 3, 4, 5, 7],
        {"duplicate": 1, "near_duplicate": 2},
    )


def test_every_character_is_read_as_the_reference_reads_it():
    """With so few shingles and so many rows, one word that differs nearly always spares a copy."""
    is_too_new = int(unicodedata.unidata_version.split(".")[0]) > 16
    category = (unicodedata.ucd_3_2_0 if is_too_new else unicodedata).category
    characters = [chr(code) for code in range(0x20100) if category(chr(code)) not in ("Cn", "Cs")]
    texts, copies = [], []
    for at in range(0, len(characters), 4):
        text = " ".join(f"x{character}y" for character in characters[at : at + 4])
        texts.append(f"{at} {text} end")
        copies.append(" ".join(reference.words(texts[-1])) + ".")
    drops = dropped_copies(texts, copies, similarity=0.95)
    assert [text for text, is_dropped in zip(texts, drops, strict=True) if not is_dropped] == []
