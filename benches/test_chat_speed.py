"""Whole processes that pack conversations, against transformers and against the same text plain."""

import sys
from pathlib import Path

import corpora
import pytest
from chats import SMOL2, SMOL3, TEMPLATES, folder_of
from processes import Measure, pack_command, race, ratio, remove, run
from pyarrow import json, parquet

HERE = Path(__file__).resolve().parent


def chat_command(paths, out, tokenizer, *options):
    return pack_command(paths, out, tokenizer, "--chat", *options)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("name", [SMOL2, SMOL3])
def test_against_transformers(folder, report, name):
    source, out, tokenizer = corpora.conversations(), folder / "out", folder_of(name)
    # SmolLM2's own template has no generation tags, which only the peer needs.
    tagged = (
        TEMPLATES / "smollm2_training.jinja" if name == SMOL2 else tokenizer / "chat_template.jinja"
    )
    peer = [
        sys.executable,
        HERE / "peers/chat_with_transformers.py",
        tokenizer,
        tagged,
        out,
        source,
    ]
    commands = [chat_command([source], out, tokenizer), peer]
    # This also brings the corpus into memory. The peer is too slow to be warmed up itself.
    race({"ours": commands[0]}, out, rounds=1)
    ours, theirs = Measure([], 0, ""), Measure([], 0, "")
    for _ in range(3):
        for command, measure in zip(commands, (ours, theirs), strict=True):
            measure.seconds.append(run(command)[0])
            remove(out)
    megabytes = source.stat().st_size / 1e6
    report(
        f"--chat with {name} on {megabytes:.0f} MB: {ratio(theirs, ours):.0f} times as fast as "
        f"apply_chat_template ({megabytes / ours.median:.0f} and "
        f"{megabytes / theirs.median:.2f} MB/s)"
    )


@pytest.mark.parametrize("name", [SMOL2, SMOL3])
def test_against_plain_text(folder, report, name):
    chats, out, tokenizer = corpora.conversations(), folder / "out", folder_of(name)
    commands = {
        "plain": pack_command(corpora.all_corpora(), out, tokenizer, "--eos=<|im_end|>"),
        "its own template": chat_command([chats], out, tokenizer),
    }
    if name == SMOL2:
        table = folder / "conversations.parquet"
        parquet.write_table(
            json.read_json(chats, json.ReadOptions(block_size=1 << 24)), table, 5000
        )
        commands["Parquet"] = chat_command([table], out, tokenizer)
        commands["--dedup"] = chat_command([chats], out, tokenizer, "--dedup")
        commands["--split-turns"] = chat_command([chats], out, tokenizer, "--split-turns")
        for other in ("llama3_1", "qwen3", "gptoss", "gemma4"):
            template = f"--chat-template={TEMPLATES / other}.jinja"
            commands[f"{other}'s template"] = chat_command([chats], out, tokenizer, template)
    found = race(commands, out, rounds=5)
    plain = found.pop("plain")
    for case, measure in found.items():
        report(
            f"--chat with {name}, {case}: {ratio(measure, plain):.2f} times the time of the same "
            f"text plain ({measure.median:.2f} and {plain.median:.2f} s)"
        )


def test_memory_at_ten_times_the_input(folder, report):
    chats, out, tokenizer = corpora.conversations(), folder / "out", folder_of(SMOL2)
    commands = {times: chat_command([chats] * times, out, tokenizer) for times in (1, 10)}
    for times, measure in race(commands, out, rounds=1).items():
        size = times * chats.stat().st_size / 1e6
        report(f"--chat on {size:.0f} MB: a peak of {measure.peak_mb:.0f} MB")
