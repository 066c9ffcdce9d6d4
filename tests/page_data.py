"""The files that each page's examples take their reader to have, made in the working folder."""

import gzip
from itertools import islice
from pathlib import Path

import numpy as np
import tokbale
import torch
from masked_bales import sum_chat
from support import jsonl, real_texts, write, write_jsonl
from tokbale.torch import Loader

GPT2, SMOL2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
CORPUS, OTHER_TEXTS = real_texts(1200)[:600], real_texts(1200)[600:]


def pack_with_validation(source, out, **options):
    return tokbale.pack(source, out, tokenizer=GPT2, split={"validation": 0.1}, **options)


def bale():
    pack_with_validation("data", "bale")


def code_bale():
    pack_with_validation(tokbale.Texts(OTHER_TEXTS), "code")


def corpus_with_fields():
    records = (
        {"text": text, "url": str(n), "quality": n % 5, "meta": {"lang": ("en", "de")[n % 2]}}
        for n, text in enumerate(CORPUS)
    )
    write_jsonl("data/corpus.jsonl", records)


def more_data():
    write_jsonl("more/corpus.jsonl", OTHER_TEXTS)


def quiz():
    write_jsonl("quiz.jsonl", [{"question": max(CORPUS, key=len)}])


def chats(count=29):
    write_jsonl("chats.jsonl", ({"messages": sum_chat(1 + number)} for number in range(count)))


def enough_chats_to_hold_some_out():
    chats(45)


def pairs():
    records = ({"chosen": sum_chat(number), "rejected": sum_chat(number, 1)} for number in range(4))
    write_jsonl("pairs.jsonl", records)


def tiny_model():
    """An untrained one, with a real tokenizer and chat template."""
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    tokenizer = AutoTokenizer.from_pretrained(SMOL2)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    LlamaForCausalLM(config).save_pretrained("model")
    tokenizer.save_pretrained("model")


def run_at_step_1000():
    """The bales `web` and `code`, and a checkpoint of a run on a mixture of them."""
    pack_with_validation("data", "web", dedup=True)
    code_bale()
    members = {name: tokbale.open(name)["train"].rows(2048) for name in ("web", "code")}
    loader = Loader(tokbale.mix(members, {"web": 0.8, "code": 0.2}, tokens="20M"), batch_size=8)
    for _ in islice(loader, 1000):
        pass
    torch.save({"loader": loader.state_dict()}, "checkpoint.pt")


def new_file():
    write_jsonl("data/march.jsonl", OTHER_TEXTS[:200])


def nanogpt_files():
    Path("nanogpt").mkdir()
    for documents, name in zip(_tokenized().values(), ("train", "val"), strict=True):
        np.concatenate(list(documents)).tofile(f"nanogpt/{name}.bin")


def records_with_ids():
    ids = [464, 3280, 318, 604, 50256]
    write_jsonl("tokenized.jsonl", [{"input_ids": ids, "labels": [-100, -100, *ids[2:]]}])


def megatron_files():
    for path in _tokenized()["train"].export("exported", "megatron").glob("train.*"):
        path.rename(f"corpus_text_document{path.suffix}")


def datatrove_files():
    records = (
        {"text": text, "id": str(n), "metadata": {"language_score": n % 10 / 10}}
        for n, text in enumerate(CORPUS)
    )
    write("filtered/00000.jsonl.gz", gzip.compress(jsonl(records).encode()))
    _tokenized()["train"].export("tokenized", "datatrove")


def _tokenized():
    return pack_with_validation(tokbale.Texts(OTHER_TEXTS), "tokenized-elsewhere")


# What a page has besides `data/corpus.jsonl` and the stand-in for the Hub.
NEEDS = {
    "conversations": [chats, pairs],
    "export": [bale, code_bale],
    "fine-tuning": [chats, pairs],
    "format": [bale, code_bale],
    "frameworks": [bale, code_bale],
    "importing": [bale, code_bale],
    "layouts": [bale, code_bale],
    "search": [bale, code_bale, quiz],
    "steering": [bale, code_bale],
    "storage": [bale, code_bale],
    "training": [bale, code_bale],
    "views": [corpus_with_fields],
    "how-to/ablation": [corpus_with_fields],
    "how-to/benchmark": [bale, quiz],
    "how-to/bucket": [more_data],
    "how-to/change-the-mixture": [run_at_step_1000],
    "how-to/chats": [enough_chats_to_hold_some_out, tiny_model],
    "how-to/from-datatrove": [datatrove_files, quiz],
    "how-to/from-megatron": [megatron_files],
    "how-to/from-trl": [chats, tiny_model],
    "how-to/loss-spike": [run_at_step_1000],
    "how-to/new-data": [run_at_step_1000, new_file],
    "how-to/other-tokens": [nanogpt_files, records_with_ids],
}


def give_the_page_its_data(name, hub):
    write_jsonl("data/corpus.jsonl", CORPUS)
    stories = {"TinyStories-train.txt": CORPUS, "TinyStories-valid.txt": OTHER_TEXTS}
    hub.commit(
        "roneneldan/TinyStories",
        {file: "<|endoftext|>".join(texts) for file, texts in stories.items()},
    )
    for make in NEEDS.get(name, []):
        make()
