"""Run fuzz targets one after another, and print what each did. `make fuzz` calls this."""

import argparse
import re
import subprocess
import sys

from environment import ROOT, cache, cargo_fuzz, run

# The longest input of each. Short ones run faster, and the block sizes are small to match.
MAX_BYTES = {
    "json": 2048,
    "csv": 1024,
    "wet": 2048,
    "conditions": 256,
    "templates": 512,
    "manifest": 8192,
}
# Stable Rust has no sanitizers. Overflow checks are on, by fuzz/Cargo.toml.
BUILD = ["--sanitizer", "none", "--release"]
LAST_LINE = re.compile(r"#(\d+)\s+DONE\s+cov: (\d+)")


def command(target, corpus):
    """All but libFuzzer's own options. A Rust target is built first."""
    if target == "manifest":
        return [sys.executable, "fuzz/targets/manifest.py", corpus]
    run(cargo_fuzz(), "fuzz", "build", *BUILD, target)
    return [cargo_fuzz(), "fuzz", "run", *BUILD, target, corpus, f"fuzz/seeds/{target}", "--"]


def fuzz(target, seconds):
    """Returns whether nothing was found."""
    folder = cache() / "fuzz"
    corpus, log = folder / target, folder / f"{target}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    arguments = [
        *command(target, corpus),
        f"-max_total_time={seconds}",
        f"-max_len={MAX_BYTES[target]}",
        f"-artifact_prefix={folder}/{target}-",
        "-timeout=30",
    ]
    if (words := ROOT / f"fuzz/seeds/{target}.dict").exists():
        arguments.append(f"-dict={words}")
    with log.open("wb") as out:
        status = subprocess.run(arguments, cwd=ROOT, stdout=out, stderr=out).returncode
    output = log.read_text("utf-8", "replace")
    if status == 0 and (done := LAST_LINE.search(output)):
        executions, edges = map(int, done.groups())
        print(f"{target}: {executions:,} executions in {seconds} s, {edges:,} edges", flush=True)
        return True
    print(output[-5000:], f"{target}: FAILED. The whole log is {log}", sep="\n", flush=True)
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", choices=MAX_BYTES)
    parser.add_argument("--seconds", type=int, required=True)
    options = parser.parse_args()
    passed = [fuzz(target, options.seconds) for target in options.targets]
    sys.exit(0 if all(passed) else 1)
