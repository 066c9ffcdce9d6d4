"""A curriculum: train a tiny model through stages on a CPU, with and without replay.

By default the stages are TinyStories; Simple English Wikipedia with BabyLM; and FineWeb-Edu.
With --local they are two kinds of text that come with Python: its manual's prose, then its code.
"""

import argparse
import sys
import sysconfig
from pydoc_data.topics import topics

try:
    import tokbale
    import torch
    from tokbale import Curriculum, Stage
    from tokbale.torch import Loader, evaluate
    from transformers import LlamaConfig, LlamaForCausalLM
except ImportError as error:
    sys.exit(f"{error}. This program needs tokbale, torch and transformers.")

HUB = "hf://datasets"
TOKENIZER = "bales/first/tokenizer.json"


def packed(name, source, validation_docs, fraction=0.02, **options):
    """The first bale trains the tokenizer. Packing again costs nothing."""
    tokenizer = (
        {"train_tokenizer": 1000, "tokenizer_docs": 20_000}
        if name == "first"
        else {"tokenizer": TOKENIZER}
    )
    held_out = {"split": {"validation": fraction}, "max_docs": {"validation": validation_docs}}
    return tokbale.pack(source, f"bales/{name}", **tokenizer, **held_out, **options)


def hub_stages(tokens):
    """Each stage's name, bales and sequence length."""
    stories = packed("first", f"{HUB}/roneneldan/TinyStories/data/train-*", 5000, max_tokens=tokens)
    wiki = packed("wiki", f"{HUB}/wikimedia/wikipedia/20231101.simple", 1500, max_tokens=tokens)
    baby = packed(
        "baby", f"{HUB}/nilq/babylm-100M/**/train*", 1500, field="text,sentence", max_tokens=tokens
    )
    web = packed(
        "web",
        f"{HUB}/HuggingFaceFW/fineweb-edu/sample/10BT",
        2000,
        where="score>=3",
        max_tokens=tokens,
    )
    return [
        ("stories", {"tiny": stories}, 256),
        ("wiki", {"wiki": wiki, "baby": baby}, 384),
        ("web", {"web": web}, 512),
    ]


def local_stages():
    paragraphs = tokbale.Texts(text for topic in topics.values() for text in topic.split("\n\n"))
    prose = packed(
        "first",
        paragraphs,
        60,
        0.1,
        dedup=True,
        min_chars=150,
        cache_key=sysconfig.get_python_version(),
    )
    code = packed("code", f"{sysconfig.get_path('stdlib')}/*.py", 30, chunk_bytes=600)
    return [("prose", {"prose": prose}, 48), ("code", {"code": code}, 64)]


def train(stages, tokens, replay):
    plan = Curriculum(
        [
            Stage(name, bales, tokens=tokens, seq_len=seq_len, replay=replay if number else 0)
            for number, (name, bales, seq_len) in enumerate(stages)
        ],
        shift=True,
        isolate=False,
        disjoint=True,
    )
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    model = LlamaForCausalLM(LlamaConfig(vocab_size=1000, **sizes))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.005)
    for stage in plan.stages:
        for batch in Loader(plan.rows(stage.name), 16):
            model(**batch.for_transformers()).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        losses = [
            f"{name} {evaluate(model, rows, 32).loss:.2f}"
            for name, rows in plan.validation().items()
        ]
        print(f"replay {replay:.0%}, after {stage.name}: validation loss on {', '.join(losses)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--local", action="store_true", help="download nothing")
    parser.add_argument("--tokens", type=int, default=200_000, help="the budget of each stage")
    options = parser.parse_args()
    try:
        stages = local_stages() if options.local else hub_stages(options.tokens)
    except tokbale.Error as error:
        needs = "\nThis program needs data sets from the Hugging Face Hub, or else --local."
        sys.exit(f"{error}{'' if options.local else needs}")
    for replay in (0, 0.2):
        train(stages, options.tokens, replay)
