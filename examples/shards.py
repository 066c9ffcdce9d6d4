"""A folder of JSONL to flat train.bin and val.bin, as nanoGPT reads them."""

import argparse

import tokbale

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="data/filtered")
parser.add_argument("--tokenizer", default="tokenizer.json")
parser.add_argument("--eos", default="</s>")
parser.add_argument("--seq-len", type=int, default=2048)
options = parser.parse_args()

bale = tokbale.pack(options.data, "bale", tokenizer=options.tokenizer, bos=None, eos=options.eos)
# Packing with split={"validation": 0.005} instead keeps any document from straddling the two files.
out = bale.export("pretrain", "bin", seq_len=options.seq_len, val_tail=0.005, overwrite=True)
print((out / "meta.json").read_text(), end="")
