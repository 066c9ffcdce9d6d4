"""Variable-length sets of feature vectors, such as a collision's particles, in padded batches."""

import argparse
import sys
from pathlib import Path

try:
    import numpy as np
    import torch
    from tokbale.torch import Loader, RaggedDataset, collate_padded
except ImportError as error:
    sys.exit(f"{error}. This program needs tokbale and torch.")


def made_up_events():
    """300 events of up to 8 particles, with 7 features each."""
    random = np.random.default_rng(0)
    offsets = np.cumsum([0, *random.integers(9, size=300)])
    values = random.random((offsets[-1], 7), np.float32)
    return {"values": values, "offsets": offsets, "labels": random.integers(2, size=300)}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "path",
    nargs="?",
    default="events.npz",
    help="arrays named values, offsets, and any for each sample, such as labels",
)
path = parser.parse_args().path
if path == parser.get_default("path") and not Path(path).exists():
    print(f"There is no {path}, so these events are made up.")
    data = RaggedDataset(**made_up_events())
else:
    try:
        data = RaggedDataset(**np.load(path))
    except (OSError, TypeError, ValueError) as error:
        sys.exit(f"{error}\nThis program needs a .npz file with arrays named values and offsets.")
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
