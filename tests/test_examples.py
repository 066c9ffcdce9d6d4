"""Each program in examples/ runs on small local data, with the Hub stand-in where it downloads."""

import ast
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from masked_bales import sum_chat
from support import (
    BOS,
    EOS,
    PAD,
    ROOT,
    TOKENIZER,
    oracle,
    real_texts,
    run,
    torchrun,
    write,
    write_jsonl,
)
from test_remote import as_parquet

PROGRAMS = sorted(ROOT.glob("examples/*.py"))
SAYS_WHAT_IT_NEEDS = "This program needs "
# These need no file and no network.
SELF_SUFFICIENT = {"demo", "events", "pretrain"}


def example(name, *arguments, **options):
    return run(
        [sys.executable, ROOT / f"examples/{name}.py", *map(str, arguments)], **options
    ).stdout


def packages_of(program):
    """What it imports from outside the standard library, and torch if `tokbale.torch` does."""
    modules = set()
    for node in ast.walk(ast.parse(program.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add("torch" if node.module == "tokbale.torch" else node.module)
    return sorted({module.partition(".")[0] for module in modules} - sys.stdlib_module_names)


@pytest.fixture
def no_network(tmp_path):
    """The Hub is at a port of ours that takes no connection, and nothing from it is cached."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield {
            "HF_ENDPOINT": f"http://127.0.0.1:{port.getsockname()[1]}",
            "HF_TOKEN": "hf_dummysecret",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
        }


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_with_no_arguments_files_or_network_it_runs_or_says_what_it_needs(program, no_network):
    if program.stem in SELF_SUFFICIENT:
        # Torch's threads would only fight those of other tests for the cores.
        assert example(program.stem, env={**no_network, "OMP_NUM_THREADS": "1"})
    else:
        said = run([sys.executable, program], status=1, env=no_network).stderr
        assert SAYS_WHAT_IT_NEEDS in said


@pytest.mark.parametrize(
    ("name", "package"),
    [(program.stem, package) for program in PROGRAMS for package in packages_of(program)],
)
def test_a_missing_package_is_named(name, package):
    hide = f"import runpy, sys; sys.modules[{package!r}] = None"
    start = f"runpy.run_path({str(ROOT / f'examples/{name}.py')!r}, run_name='__main__')"
    [line] = run([sys.executable, "-c", f"{hide}; {start}"], status=1).stderr.splitlines()
    assert package in line
    assert SAYS_WHAT_IT_NEEDS in line


def test_events_are_made_up_only_if_no_file_is_named():
    said = run([sys.executable, ROOT / "examples/events.py", "absent.npz"], status=1).stderr
    assert "absent.npz" in said
    assert SAYS_WHAT_IT_NEEDS in said


def test_demo():
    assert "position_ids (3, 2048)" in example("demo")


def test_stories(hub):
    texts = real_texts(900)
    valid, train = texts[:200], texts[10:]
    files = {
        f"TinyStories-{name}.txt": "\n<|endoftext|>\n".join(part)
        for name, part in (("valid", valid), ("train", train))
    }
    sha = hub.commit("roneneldan/TinyStories", files)
    said = example(
        "stories", "--train=300", "--held-out=20", "--vocab-size=300", env=hub.environment
    )
    assert said.startswith(f"roneneldan/TinyStories at {sha}, cdla-sharing-1.0\n")

    held_out = [text.strip() for text in valid if len(text.strip()) >= 100][:40]
    kept = [
        text.strip() for text in train if len(text.strip()) >= 100 and text.strip() not in held_out
    ]
    for split, stories in {
        "train": kept[:300],
        "validation": held_out[::2],
        "test": held_out[1::2],
    }.items():
        windows = []
        for ids in map(oracle("arrays/tokenizer.json"), stories):
            for at in range(0, len(ids), 510):
                window = [BOS, *ids[at : at + 510], *[EOS] * (at + 510 >= len(ids))]
                windows.append(window + [PAD] * (512 - len(window)))
        assert np.load(f"arrays/{split}.npy").tolist() == windows


def test_shards():
    texts = real_texts(200)
    write_jsonl("data/filtered/a.jsonl", texts[:100])
    write_jsonl("data/filtered/b.jsonl", texts[100:])
    meta = json.loads(example("shards", "--tokenizer", TOKENIZER, "--eos=[EOS]", "--seq-len=64"))
    stream = [id for ids in map(oracle(), texts) for id in (*ids, EOS)]
    train, val = (
        np.fromfile(f"pretrain/{name}.bin", np.uint16).tolist() for name in ("train", "val")
    )
    assert train + val == stream[: len(stream) // 64 * 64]
    assert (meta["val_tokens"], meta["total_documents"]) == (
        max(1, int(len(stream) // 64 * 0.005)) * 64,
        200,
    )


def test_replay_guards_against_forgetting():
    said = example("stages", "--local", "--tokens=80000")
    without, with_replay = map(
        float, re.findall(r"after code: validation loss on prose (\S+),", said)
    )
    assert with_replay < without


def test_stages_from_the_hub(hub):
    texts = real_texts(2400)
    hub.commit("roneneldan/TinyStories", {"data/train-0.parquet": as_parquet(texts[:600])})
    hub.commit(
        "wikimedia/wikipedia", {"20231101.simple/train-0.parquet": as_parquet(texts[600:1200])}
    )
    hub.commit(
        "nilq/babylm-100M",
        {"data/train.json": json.dumps([{"sentence": text} for text in texts[1200:1800]])},
    )
    hub.commit(
        "HuggingFaceFW/fineweb-edu",
        {"sample/10BT/0.parquet": as_parquet(texts[1800:], score=[2, 3.5] * 300)},
    )
    said = example("stages", "--tokens=5000", env=hub.environment)
    assert len(re.findall(r"loss on stories \S+, wiki \S+, web \S+", said)) == 6


def test_finetune():
    write_jsonl("chats.jsonl", ({"messages": sum_chat(number)} for number in range(40)))
    said = example("finetune", "--seq-len=96", "--epochs=1")
    conversations, rows = map(int, re.match(r"(\d+) conversations in (\d+) rows", said).groups())
    before, after = map(float, re.findall(r"validation loss (\S+)", said))
    assert rows < conversations < 40
    assert after < before - 1


def test_pretraining_on_two_ranks_has_the_same_losses_after_a_kill():
    def command(folder):
        options = [f"--folder={folder}", "--steps=48", "--save-every=16"]
        return torchrun(2, ROOT / "examples/pretrain.py", *options)

    unbroken = run(command("run")).stdout.splitlines()
    losses = [float(line.split()[-1]) for line in unbroken if line.startswith("step")]
    assert len(losses) == 48
    assert losses[-1] < losses[0] - 1
    assert [line.split()[1] for line in unbroken[-3:-1]] == ["45.1%", "54.9%"]
    assert unbroken[-1].startswith("run/model says: '[BOS]The value of")
    assert sum("bits per byte" in line for line in unbroken) == 6

    Path("run/checkpoint.pt").unlink()
    with subprocess.Popen(command("run"), stdout=subprocess.PIPE, text=True) as launcher:
        next(line for line in launcher.stdout if line.startswith("step 17:"))
        for process in [launcher, *psutil.Process(launcher.pid).children(recursive=True)]:
            process.kill()
    resumed = run(command("run")).stdout.splitlines()
    assert resumed[0].startswith(("step 16:", "step 32:"))
    assert resumed == unbroken[-len(resumed) :]


def test_domains():
    write("data/main.json", json.dumps(real_texts(20)))
    write("data/code.txt", "print(1)\n" * 600)
    write("data/maths.json", json.dumps({"text": "<b>1 + 1</b>"}))
    assert example("domains", "--tokenizer", TOKENIZER).splitlines() == [
        "main: 3 batches of input_ids, targets, attention_mask",
        "data/code.txt: 2 batches of input_ids, targets, attention_mask, domain_id",
        "data/maths.json: 1 batches of input_ids, targets, attention_mask, domain_id",
    ]


def test_events():
    offsets = np.cumsum([0, *np.arange(300) % 9])
    values = np.random.default_rng(0).random((offsets[-1], 7), np.float32)
    np.savez(
        "events.npz",
        values=values,
        offsets=offsets,
        labels=np.arange(300) % 2,
        sample_id=np.arange(300).astype(str),
    )
    assert example("events").splitlines() == [
        "2 batches of tokens, token_mask, labels, sample_id; the last has means of shape (44, 7)",
        "equal: True",
    ]
