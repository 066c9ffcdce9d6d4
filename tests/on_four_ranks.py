"""What `test_ranks.py` runs under torchrun. Each rank writes what it has found."""

import json
import warnings
from itertools import islice
from pathlib import Path

import tokbale
import torch
from accelerate import Accelerator
from tokbale.torch import Loader, evaluate
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh

bale = tokbale.open("bale")
rows, found = bale["train"].rows(8), {}
early = Loader(rows, 2)
accelerator = Accelerator(cpu=True)
rank = distributed.get_rank()


def indices(loader, steps=2):
    return [batch["row_index"].tolist() for batch in islice(loader, steps)]


def loader_of(data=rows, **options):
    return Loader(data, 2, fields=["row_index"], **options)


with warnings.catch_warnings(record=True) as said:
    warnings.simplefilter("always")
    next(iter(early))
found["early"] = str(said[0].message)

mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
sharded = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp_replicate", "dp_shard"))
found["mesh"] = indices(loader_of(group=mesh["dp"]))
found["group"] = indices(loader_of(group=mesh.get_group("dp")))
found["sharded"] = indices(loader_of(group=sharded))
for name, wrong in (("whole mesh", mesh), ("model's dimension", mesh["tp"])):
    try:
        loader_of(group=wrong)
    except tokbale.ArgumentError as error:
        found[name] = str(error)

torch.manual_seed(0)
table = torch.nn.Embedding(bale.vocab_size, bale.vocab_size)
# It has five rows, so some ranks get only fillers.
held_out = bale["train"][:5].rows(512, "padded", overflow="truncate")
groups = [distributed.new_group(range(count)) for count in (1, 2, 3)]
found["evaluations"] = [
    evaluate(lambda batch: table(batch["input_ids"]), held_out, 2, group=group)
    for group in [*groups[rank:], None, mesh["dp"], sharded]
]

mixed = tokbale.mix({"a": rows, "b": bale["train"].rows(8, "padded")})
loader = accelerator.prepare(loader_of(mixed))
accelerator.register_for_checkpointing(loader)
found["accelerate"] = indices(loader)
loader.skip(1)
loader.exclude(loader.locate(0))
accelerator.save_state("checkpoint")
accelerator.wait_for_everyone()
resumed, other = loader_of(mixed), Accelerator(cpu=True)
other.register_for_checkpointing(resumed)
other.load_state("checkpoint")
found["state"] = resumed.state_dict()
found["accelerate"] += indices(resumed)

Path(f"rank{rank}.json").write_text(json.dumps(found))
distributed.destroy_process_group()
