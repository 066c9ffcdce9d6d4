"""Trains a byte-level BPE on JSONL with `tokenizers`: VOCAB_SIZE OUT FILE"""

import sys

import orjson
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

size, out, path = sys.argv[1:]
tokenizer = Tokenizer(models.BPE(unk_token="[UNK]"))
tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
tokenizer.decoder = decoders.ByteLevel()
trainer = trainers.BpeTrainer(
    vocab_size=int(size),
    min_frequency=2,
    special_tokens=["[PAD]", "[UNK]", "[BOS]", "[EOS]"],
    initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    show_progress=False,
)
with open(path, "rb") as file:
    tokenizer.train_from_iterator((orjson.loads(line)["text"] for line in file), trainer)
tokenizer.save(out)
