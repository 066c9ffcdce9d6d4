"""Conversations to ids and masks, by batched `apply_chat_template` under `datasets.map` on all
cores: TOKENIZER TEMPLATE OUT FILE. The template needs generation tags.
"""

import os
import sys
from pathlib import Path

import datasets
from transformers import PreTrainedTokenizerFast

name, template_file, out, path = sys.argv[1:]
tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
tokenizer.chat_template = Path(template_file).read_text("utf-8")


def tokenize(batch):
    encoded = tokenizer.apply_chat_template(batch["messages"], return_assistant_tokens_mask=True)
    return {"input_ids": encoded["input_ids"], "assistant_masks": encoded["assistant_masks"]}


datasets.disable_progress_bars()
records = datasets.Dataset.from_json(path, cache_dir=out)
mapped = records.map(tokenize, batched=True, num_proc=os.cpu_count(), remove_columns=["messages"])
assert len(mapped) == len(records)
