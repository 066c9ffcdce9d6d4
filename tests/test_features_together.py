"""Conversations with columns, in a bucket, filtered, appended to, and in a mixture that is steered.

What is expected comes from the records themselves and from Python `tokenizers`.
"""

import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import tokbale
from masked_bales import sum_chat
from support import oracle, pack, real_texts, write, write_jsonl
from tokbale.torch import Loader

SEQ_LEN, BATCH_SIZE = 96, 4
FIELDS = ["input_ids", "labels", "segment_ids", "attention_mask", "source_id"]
OLD, NEW = range(60), range(60, 100)
# Every turn starts and ends at a marker, so that its parts can be encoded one by one.
TEMPLATE = (
    "{% for message in messages %}[BOS]{{ message.role }}[UNK]{{ message.content }}[EOS]"
    "{% endfor %}{% if add_generation_prompt %}[BOS]assistant[UNK]{% endif %}"
)


def is_good(number):
    return number % 5 >= 2


def write_chats(path, numbers):
    return write_jsonl(path, ({"messages": sum_chat(n), "rating": n % 5} for n in numbers))


def ids_and_labels(number, encode):
    question, answer = (message["content"] for message in sum_chat(number))
    prompt, reply = (
        encode(f"[BOS]user[UNK]{question}[EOS][BOS]assistant[UNK]"),
        encode(f"{answer}[EOS]"),
    )
    return (*prompt, *reply), (*[-100] * len(prompt), *reply)


def chats_in(batches):
    """The ids and labels of each conversation that is served. `chat` is the first member."""
    for batch in batches:
        for row in np.flatnonzero(batch["source_id"] == 0):
            segments, is_token = batch["segment_ids"][row], batch["attention_mask"][row] == 1
            for segment in segments[is_token].unique():
                tokens = is_token & (segments == segment)
                yield tuple(tuple(batch[it][row][tokens].tolist()) for it in FIELDS[:2])


def test_the_features_work_together(bucket):
    encode = oracle(parse_special=True)
    number_of = {ids_and_labels(number, encode): number for number in (*OLD, *NEW)}
    url, web = f"{bucket.url}/chats", pack(tokbale.Texts(real_texts(100)))
    options = {"chat": True, "chat_template": write("chat.jinja", TEMPLATE), "keep": "rating"}
    pack(write_chats("old.jsonl", OLD), url, dedup=True, **options)

    def good_chats():
        return tokbale.open(url)["train"].where("rating>=2")

    def mixed(chat_weight):
        members = {"chat": good_chats().rows(SEQ_LEN), "web": web["train"].rows(SEQ_LEN)}
        return tokbale.mix(members, {"chat": chat_weight, "web": 1 - chat_weight}, tokens=40_000)

    def numbers_in(batches):
        return [number_of[chat] for chat in chats_in(batches)]

    def saved(loader):
        return json.loads(json.dumps(loader.state_dict()))

    # The run starts. Then more data arrives, with a repeat of an old conversation.
    first = Loader(mixed(0.3), BATCH_SIZE, fields=FIELDS)
    before = numbers_in(islice(first, 4))
    tokbale.pack(write_chats("new.jsonl", [*NEW, 2]), url, append=True, quiet=True)
    good = [number for number in (*OLD, *NEW) if is_good(number)]
    assert good_chats().column("rating").tolist() == [number % 5 for number in good]

    # It goes on with other weights and with workers, skips a step, and excludes a conversation.
    steered = Loader(mixed(0.6), BATCH_SIZE, fields=FIELDS, num_workers=2, on_change="continue")
    with pytest.warns(tokbale.TokbaleWarning, match="'chat' has 24 more documents\n.*weights"):
        steered.load_state_dict(saved(first))
    skipped = [place.document for place in steered.locate(4) if place.member == "chat"]
    bad = next(place for place in steered.locate(6) if place.member == "chat")
    assert (bad.source, bad.line) == (
        ("old.jsonl", bad.document + 1) if bad.document in OLD else ("new.jsonl", bad.document - 59)
    )
    steered.skip(1)
    steered.exclude(bad)
    batches = iter(steered)
    after = numbers_in(islice(batches, 3))
    assert steered.step == 7

    # A plain resume, on two ranks, serves what the run itself goes on to serve.
    ranks = [
        Loader(mixed(0.6), BATCH_SIZE // 2, fields=FIELDS, rank=rank, world_size=2)
        for rank in range(2)
    ]
    for rank in ranks:
        rank.load_state_dict(saved(steered))
    rest = numbers_in(islice(batches, 40))
    assert numbers_in(it for step in islice(zip(*ranks, strict=True), 40) for it in step) == rest

    # No conversation comes again before all have come, but for those that were passed over.
    served = before + after + rest
    first_pass = sorted(set(good) - {*skipped, bad.document})
    assert set(before) < set(OLD)
    assert sorted(served[: len(first_pass)]) == first_pass
    assert set(served) == set(good) - {bad.document}

    # A search and an export see the same view.
    assert good_chats().search("It is 144.").tolist() == [good.index(72)]
    assert good_chats().search("It is 140.").tolist() == []
    arrays, _ = tokbale.load_arrays(good_chats().export("out", "npy", seq_len=SEQ_LEN))
    supervised = [id for n in good for id in ids_and_labels(n, encode)[1] if id != -100]
    assert Counter(arrays["train"][arrays["train.mask"]].tolist()) == Counter(supervised)
