"""One whole pretraining run, which the same command resumes exactly after a kill.

    torchrun --nproc-per-node 2 examples/pretrain.py

It trains a tiny Llama on two kinds of text that come with Python: its manual's prose, and its code.
Halfway it shifts the mixture towards code. Plain `python` runs it on one rank.
"""

import argparse
import os
import sys
import sysconfig
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from pydoc_data.topics import topics

try:
    import tokbale
    import torch
    from tokbale.torch import Loader, evaluate, leaks
    from torch import distributed
    from torch.nn.parallel import DistributedDataParallel
    from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig
except ImportError as error:
    sys.exit(f"{error}. This program needs tokbale, torch and transformers.")

SEQ_LEN, BATCH_SIZE, MICRO_BATCHES = 64, 4, 2
EARLY_WEIGHTS, LATE_WEIGHTS = {"prose": 0.7, "code": 0.3}, {"prose": 0.2, "code": 0.8}
FIELDS = ["input_ids", "targets", "position_ids", "num_targets"]


def say(text):
    if distributed.get_rank() == 0:
        print(text, flush=True)


def start_ranks():
    """Gives this rank's device."""
    has_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if has_gpu else "cpu")
    if has_gpu:
        torch.cuda.set_device(device)
    alone = {"store": distributed.HashStore(), "rank": 0, "world_size": 1}
    backend = "nccl" if has_gpu else "gloo"
    distributed.init_process_group(backend, **({} if "RANK" in os.environ else alone))
    return device


def open_bales(folder):
    """One rank packs, which costs nothing the second time."""
    if distributed.get_rank() == 0:
        held_out = {"split": {"validation": 0.1}, "max_docs": {"validation": 40}, "quiet": True}
        paragraphs = (text for topic in topics.values() for text in topic.split("\n\n"))
        tokbale.pack(
            tokbale.Texts(paragraphs),
            folder / "prose",
            train_tokenizer=1000,
            dedup=True,
            cache_key=sysconfig.get_python_version(),
            **held_out,
        )
        code = f"{sysconfig.get_path('stdlib')}/*.py"
        tokbale.pack(code, folder / "code", tokenizer=folder / "prose", chunk_bytes=600, **held_out)
    distributed.barrier()
    return {name: tokbale.open(folder / name) for name in EARLY_WEIGHTS}


def make_loader(bales, step, steps):
    """With the weights for that step. The budget is always the whole run's."""
    mixed = tokbale.mix(
        {name: bale["train"].rows(SEQ_LEN, shift=True) for name, bale in bales.items()},
        EARLY_WEIGHTS if step < steps // 2 else LATE_WEIGHTS,
        tokens=steps * MICRO_BATCHES * distributed.get_world_size() * BATCH_SIZE * SEQ_LEN,
    )
    return Loader(mixed, BATCH_SIZE, fields=FIELDS, pin_memory=True, on_change="continue")


def make_model(bale):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    markers = {"bos_token_id": bale.bos, "eos_token_id": bale.eos, "pad_token_id": bale.pad}
    config = LlamaConfig(vocab_size=bale.vocab_size, num_hidden_layers=2, **sizes, **markers)
    return AutoModelForCausalLM.from_config(config)


def train_step(parallel, optimizer, batches, device):
    """Gives the mean loss over the targets of all micro-batches on all ranks."""
    targets = torch.tensor(sum(batch["num_targets"] for batch in batches), device=device)
    distributed.all_reduce(targets)
    total = torch.zeros((), device=device)
    for batch in batches:
        with nullcontext() if batch is batches[-1] else parallel.no_sync():
            arguments = batch.to(device, non_blocking=True).for_transformers()
            loss = parallel(**arguments, num_items_in_batch=targets).loss
            # DistributedDataParallel averages the ranks' gradients, and these are to add up.
            (loss * distributed.get_world_size()).backward()
        total += loss.detach()
    optimizer.step()
    optimizer.zero_grad()
    distributed.all_reduce(total)
    return total.item()


def save_checkpoint(path, step, parts):
    """Every rank has the same states. A rename puts the file in place whole."""
    if distributed.get_rank() == 0:
        states = {name: part.state_dict() for name, part in parts.items()}
        torch.save({"step": step, **states}, path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)


def report_domains(model, bales):
    for name, bale in bales.items():
        rows = bale["validation"].rows(SEQ_LEN, shift=True, tail="pad")
        loss, bits_per_byte, _ = evaluate(model, rows, BATCH_SIZE)
        say(f"  {name}: validation loss {loss:.4f}, {bits_per_byte:.4f} bits per byte")


def save_and_try(model, bale, folder):
    model.save_pretrained(folder)
    bale.save_tokenizer(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("The value of", return_tensors="pt")
    ids = AutoModelForCausalLM.from_pretrained(folder).generate(**prompt, max_new_tokens=16)
    say(f"{folder} says: {tokenizer.decode(ids[0])!r}")


def main(folder, steps, save_every):
    device = start_ranks()
    bales = open_bales(folder)
    model = make_model(bales["prose"]).to(device)
    if leaks(model):
        sys.exit("this model lets packed documents see each other: use the padded layout")
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    path = folder / "checkpoint.pt"
    checkpoint = torch.load(path, map_location="cpu") if path.exists() else {"step": 0}
    first = checkpoint.pop("step")
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    parts["loader"] = make_loader(bales, first, steps)
    for name, state in checkpoint.items():
        parts[name].load_state_dict(state)

    parallel, batches = DistributedDataParallel(model), iter(parts["loader"])
    for step in range(first, steps):
        if step == steps // 2:
            # Each source goes on where it stopped, so the new weights repeat no row.
            state = parts["loader"].state_dict()
            parts["loader"] = make_loader(bales, step, steps)
            parts["loader"].load_state_dict(state)
            batches = iter(parts["loader"])
        loss = train_step(parallel, optimizer, list(islice(batches, MICRO_BATCHES)), device)
        schedule.step()
        say(f"step {step}: loss {loss:.6f}")
        if (step + 1) % save_every == 0 or step + 1 == steps:
            save_checkpoint(path, step + 1, parts)
            report_domains(model, bales)

    say(parts["loader"].summary())
    if distributed.get_rank() == 0:
        save_and_try(model, bales["prose"], folder / "model")
    distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--folder", type=Path, default="pretraining", help="for all that it writes")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--save-every", type=int, default=50)
    main(**vars(parser.parse_args()))
