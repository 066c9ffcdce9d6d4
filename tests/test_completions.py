"""`--completion`, and `--preference` with and without a template."""

import json
import random

import numpy as np
import pytest
from chats import SMOL2, applied, assistant, chat, marked, pack_chats, stored, system, user
from support import BOS, EOS, TOKENIZER, oracle, pack, real_texts, write, write_jsonl
from tokbale import DataError, Texts
from tokenizers import Tokenizer


def cut_texts(count):
    """Each is cut anywhere, so that many a token spans the cut."""
    chance = random.Random(2)
    return [
        (text[:at], text[at:]) for text in real_texts(count) for at in [chance.randrange(len(text))]
    ]


def sides_of(bale):
    """The ids and mask of each pair's chosen and rejected side, read as docs/format.md says."""
    [shard] = json.loads((bale.path / "manifest.json").read_bytes())["splits"]["train"]["shards"]
    cuts = np.fromfile(bale.path / shard["files"]["pairs"], "<u8").tolist()
    return [
        [(ids[:cut], mask[:cut]), (ids[cut:], mask[cut:])]
        for (ids, mask), cut in zip(stored(bale), cuts, strict=True)
    ]


@pytest.mark.parametrize(
    "name",
    [
        TOKENIZER,
        "openai-community/gpt2",
        "google-bert/bert-base-uncased",
        "FacebookAI/xlm-roberta-base",
    ],
)
def test_the_completion_a_token_that_spans_the_cut_and_eos_are_supervised(name):
    texts = cut_texts(300)
    records = [{"prompt": prompt, "completion": completion} for prompt, completion in texts]
    bale = pack(Texts(records), tokenizer=name, completion=True)
    plain = pack(Texts(map("".join, texts)), tokenizer=name)
    tokenizer, spanning = Tokenizer.from_file(str(bale.path / "tokenizer.json")), 0
    for (ids, mask), whole, (prompt, completion) in zip(
        stored(bale), plain["train"], texts, strict=True
    ):
        assert ids == whole.tolist()
        offsets = tokenizer.encode(prompt + completion, add_special_tokens=False).offsets
        body = [end > len(prompt) for _, end in offsets]
        assert mask == [False] * (bale.bos is not None) + body + [True], (prompt, completion)
        spanning += any(start < len(prompt) < end for start, end in offsets)
    assert spanning > 50
    bale.verify()


def test_fields_markers_and_train_on_hold_for_completions():
    source = write("a.csv", "question,answer\nx =,1\n")
    assert marked(pack(source, completion=True, field="question,answer")) == ["[BOS]x =«1[EOS]»"]
    options = {"completion": True, "field": "question,answer", "bos": None}
    assert marked(pack(source, eos=None, **options)) == ["x =«1»"]
    assert marked(pack(source, train_on="all", **options)) == ["«x =1[EOS]»"]


def test_a_typed_marker_in_a_completion_stays_text_unless_it_is_parsed():
    records = Texts([{"prompt": "a[EOS]", "completion": "b"}])
    for parse_special in (False, True):
        bale = pack(records, completion=True, parse_special=parse_special)
        assert marked(bale) == ["[BOS]a[EOS]«b[EOS]»"]
        assert bale["train"][0].tolist().count(EOS) == 1 + parse_special


def test_completions_with_nothing_to_predict_are_counted():
    pairs = [("a", "1"), ("a", ""), ("", "1"), ("a", None), (" ", "")]
    records = [{"prompt": prompt, "completion": completion} for prompt, completion in pairs]
    bale = pack(Texts(records), completion=True, bos=None, eos=None)
    assert (marked(bale), bale.info()["dropped"]) == (["a«1»"], {"blank": 2, "unsupervised": 2})


def test_a_pairs_sides_are_whole_texts_that_share_the_ids_of_their_prompt():
    texts = cut_texts(200)
    records = [{"prompt": prompt, "chosen": rest, "rejected": " no"} for prompt, rest in texts]
    bale, encode, moved = pack(Texts(records), preference=True), oracle(), 0
    for (chosen, rejected), (prompt, rest) in zip(sides_of(bale), texts, strict=True):
        assert chosen[0] == [BOS, *encode(prompt + rest), EOS]
        assert rejected[0] == [BOS, *encode(prompt + " no"), EOS]
        start = chosen[1].index(True)
        assert chosen[0][:start] == rejected[0][:start]
        for ids, mask in (chosen, rejected):
            assert mask == [False] * start + [True] * (len(ids) - start)
        moved += start <= len(encode(prompt))
    assert moved > 30
    assert len(bale["train"]) == 200
    bale.verify()


def test_without_a_prompt_it_is_what_the_sides_start_with():
    records = [
        {"chosen": "x = 1 or 2", "rejected": "x = 3"},
        {"chosen": "é = 1", "rejected": "é = 1 "},
    ]
    assert marked(pack(Texts(records), preference=True)) == [
        "[BOS]x =« 1 or 2[EOS]»[BOS]x =« 3[EOS]»",
        "[BOS]é = «1[EOS]»[BOS]é = «1 [EOS]»",
    ]


PROMPT = [system("S"), user("a"), assistant("b"), user("c")]
GOOD, BAD = assistant("Yes."), assistant("No, no.")


def test_every_shape_of_pair_gives_the_same_document():
    whole = {"chosen": [*PROMPT, GOOD], "rejected": [*PROMPT, BAD]}
    sharegpt = [{"from": it["role"], "value": it["content"]} for it in (*PROMPT, GOOD, BAD)]
    records = [
        {"prompt": PROMPT, "chosen": [GOOD], "rejected": [BAD]},
        {"prompt": PROMPT, "chosen": "Yes.", "rejected": "No, no."},
        whole,
        {**whole, "prompt": "c", "messages": whole["chosen"]},
        {**whole, "prompt": PROMPT},
        {"conversations": sharegpt[:4], "chosen": sharegpt[4], "rejected": sharegpt[5]},
        {
            "system": "S",
            "history": [["a", "b"]],
            "instruction": "c",
            "chosen": "Yes.",
            "rejected": "No, no.",
        },
    ]
    bale = pack_chats(records, preference=True)
    first, *others = sides_of(bale)
    assert others == [first] * 6
    assert [ids for ids, _ in first] == [
        applied(SMOL2, chat(*whole[it]))["input_ids"] for it in whole
    ]
    assert [part.split("»")[0] for part in marked(bale)[0].split("«")[1:]] == [
        "Yes.<|im_end|>",
        "No, no.<|im_end|>",
    ]
    bale.verify()


def test_an_answer_that_merges_with_the_prompt_moves_the_start_of_both():
    bale = pack_chats([{"prompt": "a", "chosen": "\n\nYes.", "rejected": "No."}], preference=True)
    assert [part.split("»")[0] for part in marked(bale)[0].split("«")[1:]] == [
        "\n\n\nYes.<|im_end|>",
        "\nNo.<|im_end|>",
    ]


def test_a_pair_is_one_unit_for_dedup_splits_and_limits():
    records = [{"prompt": text, "chosen": "a", "rejected": "b"} for text in real_texts(100)]
    swapped = {**records[0], "chosen": "b", "rejected": "a"}
    source = write_jsonl("a.jsonl", [*records, *records[:30], swapped])
    bale = pack(source, preference=True, dedup=True, split={"test": 0.2})
    assert (len(bale["train"]) + len(bale["test"]), bale.info()["dropped"]) == (
        101,
        {"duplicate": 30},
    )
    assert len(sides_of(pack(source, preference=True, max_docs=7))) == 7


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"chosen": "Yes.", "rejected": "No."}, "the pair has no prompt"),
        (
            {"prompt": "a", "chosen": [GOOD, user("b")], "rejected": [BAD]},
            ".* must end with an answer",
        ),
        ({"prompt": "a", "chosen": "Yes."}, 'no field "rejected"'),
        (
            {"chosen": [*PROMPT, GOOD], "rejected": [*PROMPT[:3], user("d"), BAD]},
            "message 4 of the chosen side: the two sides differ before their answers",
        ),
        (
            {"prompt": "a", "chosen": [GOOD], "rejected": [{**BAD, "weight": 0}]},
            ".* cannot be marked off",
        ),
    ],
)
def test_a_pair_that_is_none_is_a_bad_record(record, cause):
    with pytest.raises(DataError, match=f"line 1: {cause}"):
        pack_chats([record], preference=True)
