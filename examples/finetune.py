"""Fine-tune on conversations: pack them once, then train on the assistant's tokens alone.

The model is a tiny random Llama, so that this runs on a CPU. --model takes a real one.
"""

import argparse
import sys
from itertools import islice

try:
    import tokbale
    import torch
    from tokbale.torch import Loader, evaluate
    from transformers import AutoModelForCausalLM, LlamaConfig
except ImportError as error:
    sys.exit(f"{error}. This program needs tokbale, torch and transformers.")

FIELDS = ["input_ids", "labels", "position_ids", "num_targets"]
NEEDS = """\
This program needs a tokenizer from the Hugging Face Hub, or a model's folder as --model, and the
path of a JSONL file with a few dozen conversations or more, one on each line:
  {"messages": [{"role": "user", "content": "Hi!"}, {"role": "assistant", "content": "Hello."}]}"""


def tiny_model(vocab_size):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=vocab_size, num_hidden_layers=1, **sizes)
    return AutoModelForCausalLM.from_config(config)


def train_an_epoch(model, optimizer, loader, micro_batches):
    batches = iter(loader)
    while step := list(islice(batches, micro_batches)):
        # Rows differ in how much is supervised, so the loss is a mean over the step's targets.
        targets = sum(batch["num_targets"] for batch in step)
        for batch in step:
            arguments = batch.to(model.device).for_transformers()
            model(**arguments, num_items_in_batch=targets).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def main(options):
    bale = tokbale.pack(
        options.source,
        "sft",
        tokenizer=options.model or "HuggingFaceTB/SmolLM2-135M-Instruct",
        chat=True,
        dedup=True,
        split={"validation": 0.1},
    )
    train, validation = (bale[split].rows(options.seq_len) for split in ("train", "validation"))
    print(f"{len(bale['train'])} conversations in {len(train)} rows")

    torch.manual_seed(0)
    if options.model:
        model, rate = AutoModelForCausalLM.from_pretrained(options.model), 2e-5
    else:
        model, rate = tiny_model(bale.vocab_size), 0.02
    model.to("cuda" if torch.cuda.is_available() else "cpu").train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate)
    loader = Loader(train, 2, fields=FIELDS)
    print(f"before: validation loss {evaluate(model, validation, 2).loss:.2f}")
    for epoch in range(options.epochs):
        train_an_epoch(model, optimizer, loader, micro_batches=2)
        print(f"epoch {epoch}: validation loss {evaluate(model, validation, 2).loss:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="chats.jsonl", help="the conversations")
    parser.add_argument("--model", help="its name on the Hub, or its folder")
    parser.add_argument("--seq-len", type=int, default=2048)
    parser.add_argument("--epochs", type=int, default=2)
    try:
        main(parser.parse_args())
    except (tokbale.Error, OSError) as error:
        sys.exit(f"{error}\n{NEEDS}")
