"""Variable-length sets of feature vectors, such as a collision's particles, in padded batches."""

import argparse

import numpy as np
import torch
from tokbale.torch import Loader, RaggedDataset, collate_padded

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "path",
    nargs="?",
    default="events.npz",
    help="arrays named values, offsets, and any for each sample, such as labels",
)
data = RaggedDataset(**np.load(parser.parse_args().path))
device = "cuda" if torch.cuda.is_available() else "cpu"

loader = Loader(data, 256, seed=0, pin_memory=True)
for batch in loader:
    batch = batch.to(device, non_blocking=True)
    objects = batch["token_mask"].sum(1, keepdim=True)
    means = batch["tokens"].sum(1) / objects.clamp(min=1)
print(
    f"{len(loader)} batches of {', '.join(batch)}; the last has means of shape {tuple(means.shape)}"
)

# A stock DataLoader gives the same batches from lists of samples.
first = next(iter(torch.utils.data.DataLoader(data, 4, collate_fn=collate_padded)))
print("equal:", torch.equal(first["tokens"], data.batch(range(4))["tokens"]))
