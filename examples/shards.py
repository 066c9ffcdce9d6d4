"""A folder of JSONL to flat train.bin and val.bin, as nanoGPT reads them."""

import argparse
import sys

try:
    import tokbale
except ImportError as error:
    sys.exit(f"{error}. This program needs tokbale.")


def main(data, tokenizer, eos, seq_len):
    bale = tokbale.pack(data, "bale", tokenizer=tokenizer, bos=None, eos=eos)
    # Packing with split={"validation": "0.5%"} instead would keep each document in one file.
    out = bale.export("pretrain", "bin", seq_len=seq_len, val_tail="0.5%", overwrite=True)
    print((out / "meta.json").read_text(), end="")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="data/filtered")
    parser.add_argument("--tokenizer", default="tokenizer.json")
    parser.add_argument("--eos", default="</s>")
    parser.add_argument("--seq-len", default=2048)
    try:
        main(**vars(parser.parse_args()))
    except tokbale.Error as error:
        sys.exit(
            f"{error}\nThis program needs JSONL files with a text field, and a tokenizer, as in:\n"
            "  --data corpus/ --tokenizer openai-community/gpt2 --eos '<|endoftext|>'"
        )
