"""Whole processes that pack one document which is a single word."""

import random
import signal
import string
import subprocess
import time

import pytest
import vocabularies
from processes import pack_command, remove, run
from vocabularies import BERT, GPT2, SMOLLM3, tokenizer_file

ALPHABETS = {
    "one letter": "a",
    "letters": string.ascii_lowercase,
    "digits": string.digits,
    "CJK": "".join(map(chr, range(0x4E00, 0x9FA6))),
}
TOKENIZERS = {
    "GPT-2": lambda: GPT2,
    "SmolLM3": lambda: SMOLLM3,
    "Qwen's pattern": vocabularies.like_qwen,
    "Like Llama 2": vocabularies.like_llama_2,
    "BERT": lambda: BERT,
    "T5": lambda: "google-t5/t5-small",
}


@pytest.fixture(scope="module", params=ALPHABETS)
def word(request, folder):
    """Its kind, and its files of 10 and 100 MB."""
    alphabet, chance = ALPHABETS[request.param], random.Random(0)
    short, long = folder / "10.txt", folder / "100.txt"
    count = 10**7 // len(alphabet[0].encode())
    parts = ["".join(chance.choices(alphabet, k=count)) for _ in range(10)]
    short.write_text(parts[0], "utf-8")
    long.write_text("".join(parts), "utf-8")
    return request.param, short, long


def wait_after_ctrl_c(command, seconds):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        time.sleep(seconds)
        process.send_signal(signal.SIGINT)
        sent = time.perf_counter()
    return time.perf_counter() - sent


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_time_memory_and_ctrl_c(folder, report, word, tokenizer):
    (kind, short, long), out = word, folder / "out"
    file = tokenizer_file(TOKENIZERS[tokenizer]())
    commands = {path: pack_command([path], out, file, "--eos=none") for path in (short, long)}
    # Each runs only once, for it is long enough to even out the machine's noise.
    seconds, peaks, waits = {}, {}, []
    for path, command in commands.items():
        seconds[path], peaks[path] = run(command)
        remove(out)
    for share in (0.1, 0.3, 0.6):
        waits.append(wait_after_ctrl_c(commands[long], share * seconds[long]))
        remove(out)
    report(
        f"a word of {kind}, {tokenizer}: 100 MB take {seconds[long]:.1f} s, "
        f"{seconds[long] / seconds[short]:.1f} times 10 MB's time; "
        f"peaks of {peaks[short]:.0f} and {peaks[long]:.0f} MB; "
        f"Ctrl-C waits up to {max(waits):.2f} s"
    )
