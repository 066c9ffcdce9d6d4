"""Where a pack spends its CPU: on work that threads cannot share, and on hashes. Needs `perf`."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import corpora
import pytest
import zstandard
from processes import pack_command, remove

# The first pattern that matches a call stack, which is one function a line, innermost first.
# The scheduler is inlined into `Crew::work`, so all of that function's own time counts for it.
KINDS = {
    "decompressing": r"ZSTD_|HUF_",
    "reading": r"Crew::read_block",
    "placing": r"Crew::write_in_order",
    "the ordered step": r"Prepared::submit",
    # It has 32 sections, each with its own lock.
    "the hash set": r"Sieve::catch_up",
    "any thread": r"Crew::prepare|drop_repeats|Rest>::finish|Preparer::new|store::|commit",
    "waiting for work": r"futex",
    "scheduling": r"pack::schedule|\A.*Crew::",
}
# What only one thread at a time does, if the pack is a single unit.
SERIAL = ["reading", "placing", "the ordered step", "scheduling"]
# The hashes of files, and then those of inputs, documents and duplicates.
HASHES = {"BLAKE3 and SHA-256": r"blake3|sha256", "XXH3": r"twox_hash"}
ROUNDS = 3


def sampled_stacks(folder, gpt2, paths, *options):
    out, samples = folder / "out", folder / "perf.data"
    remove(out)
    record = ["perf", "record", "-q", "-F", "1000", "--call-graph", "dwarf,16384", "-o", samples]
    subprocess.run([*record, *pack_command(paths, out, gpt2, *options)], check=True)
    stacks = subprocess.check_output(
        ["perf", "script", "-i", samples, "--no-inline", "-F", "ip,sym"], text=True
    )
    return [stack.strip() for stack in stacks.split("\n\n")]


@pytest.mark.parametrize("short", [False, True])
def test_hashing_share(folder, gpt2, report, short):
    paths = [corpora.short_documents()] if short else corpora.all_corpora()
    stacks = sampled_stacks(folder, gpt2, paths)
    for name, pattern in HASHES.items():
        share = sum(bool(re.search(pattern, stack)) for stack in stacks) / len(stacks)
        assert share > 0
        report(f"{name} in a pack of {'short' if short else 'usual'} documents: {share:.1%}")


def kind_of(stack):
    if kind := next((kind for kind, pattern in KINDS.items() if re.search(pattern, stack)), None):
        return kind
    # What is left is start-up, which does not grow with the corpus.
    return "any thread" if "Crew::" in stack else None


def one_archive(folder):
    path = folder / "all.jsonl.zst"
    path.write_bytes(zstandard.compress(b"".join(map(Path.read_bytes, corpora.all_corpora()))))
    return [path]


CASES = {
    "plain JSONL": (lambda _: corpora.all_corpora(), []),
    "one zstd archive": (one_archive, []),
    "--dedup of 100 characters": (lambda _: [corpora.short_documents()], ["--dedup"]),
}


@pytest.mark.parametrize("case", CASES)
def test_serial_share(folder, gpt2, report, case):
    """Each pack is one unit, which is the worst case: several are read and placed side by side."""
    make, options = CASES[case]
    paths = make(folder)
    # The first reading brings the sources into the page cache.
    rounds = [
        sampled_stacks(folder, gpt2, paths, "--unit-bytes=4G", *options) for _ in range(1 + ROUNDS)
    ]
    counts = Counter(kind_of(stack) for stacks in rounds[1:] for stack in stacks)
    del counts[None]
    assert counts["any thread"] > 100
    assert counts["reading"] > 0
    shares = {kind: counts[kind] / (counts.total() - counts["decompressing"]) for kind in KINDS}
    parts = ", ".join(f"{kind} {share:.1%}" for kind, share in shares.items())
    report(f"serial share, {case}: {sum(shares[kind] for kind in SERIAL):.1%} ({parts})")
