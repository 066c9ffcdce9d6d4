"""Padded examples, cleaned and tokenized in the workers, with a loader for each domain."""

import argparse
import re
import sys

try:
    import tokbale
    from tokbale.torch import domain_loaders
except ImportError as error:
    sys.exit(f"{error}. This program needs tokbale and torch.")


def clean(text):
    return " ".join(re.sub(r"<[^>]*>", " ", text).split())


def show_loaders(main, domains, tokenizer):
    general, specialists = domain_loaders(
        main,
        {path: path for path in domains},
        tokenizer,
        seq_len=128,
        batch_size=8,
        transform=clean,
        shift=True,
        chunk_bytes=512,
        num_workers=1,
    )
    for name, loader in {"main": general, **specialists}.items():
        batch = next(iter(loader))
        print(f"{name}: {len(loader)} batches of {', '.join(batch)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--main", default="data/main.json", help="a .json or .txt file")
    parser.add_argument("--domains", nargs="+", default=["data/code.txt", "data/maths.json"])
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    try:
        show_loaders(**vars(parser.parse_args()))
    except tokbale.Error as error:
        sys.exit(
            f"{error}\nThis program needs .json or .txt files of text, and a tokenizer, as in:\n"
            "  --main general.json --domains code.txt maths.json --tokenizer tokenizer.json"
        )
