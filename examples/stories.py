"""TinyStories to padded .npy files: a pinned download that stops as soon as it has enough."""

import argparse
import sys

try:
    import tokbale
except ImportError as error:
    sys.exit(f"{error}. This program needs tokbale.")


def main(repo, train, held_out, vocab_size):
    folder = f"hf://datasets/{repo}"
    bale = tokbale.pack(
        f"{folder}/TinyStories-train.txt",
        "stories",
        holdout={"validation,test": f"{folder}/TinyStories-valid.txt"},
        separator="<|endoftext|>",
        strip=True,
        min_chars=100,
        dedup=True,
        max_docs={"train": train, "validation": held_out, "test": held_out},
        train_tokenizer=vocab_size,
        tokenizer_docs=20_000,
    )
    bale.export("arrays", "npy", layout="padded", seq_len=512, overwrite=True)

    arrays, manifest = tokbale.load_arrays("arrays")
    print(f"{manifest['dataset']} at {manifest['revision']}, {manifest['license']}")
    for split, array in arrays.items():
        print(f"{split}: {manifest['splits'][split]['documents']} stories in {array.shape}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repo", default="roneneldan/TinyStories", help="add @COMMIT to pin it")
    parser.add_argument("--train", type=int, default=100_000, help="stories to train on")
    parser.add_argument(
        "--held-out", type=int, default=1000, help="stories for validation, and for test"
    )
    parser.add_argument("--vocab-size", type=int, default=8000)
    try:
        main(**vars(parser.parse_args()))
    except tokbale.Error as error:
        sys.exit(f"{error}\nThis program needs to download TinyStories from the Hugging Face Hub.")
