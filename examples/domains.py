"""Padded examples, cleaned and tokenized in the workers, with a loader for each domain."""

import argparse
import re

from tokbale.torch import domain_loaders


def clean(text):
    return " ".join(re.sub(r"<[^>]*>", " ", text).split())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--main", default="data/main.json", help="a .json or .txt file")
    parser.add_argument("--domains", nargs="+", default=["data/code.txt", "data/maths.json"])
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    options = parser.parse_args()

    main, specialists = domain_loaders(
        options.main,
        {path: path for path in options.domains},
        options.tokenizer,
        seq_len=128,
        batch_size=8,
        transform=clean,
        shift=True,
        chunk_bytes=512,
        num_workers=1,
    )
    for name, loader in {"main": main, **specialists}.items():
        batch = next(iter(loader))
        print(f"{name}: {len(loader)} batches of {', '.join(batch)}")
