"""Where a pack spends its CPU: on work that threads cannot share, and on hashes. Needs `perf`."""

import re
import subprocess
from collections import Counter

import corpora
import pytest
from processes import pack_command, remove

# The first pattern that matches a call stack, which is one function a line, innermost first.
# The scheduler is inlined into `Crew::work`, so all of that function's own time counts for it.
KINDS = {
    "one thread for each unit, reading": r"read::reader::Reader",
    "one thread for each unit, hashing and writing": r"UnitSink>::write|commit_all|blake3",
    "one thread in all, the ordered step": r"select::ordered",
    "one thread in all, under the lock": r"pack::schedule|futex|\A.*Crew::work",
    "any thread": r"Crew::work",
}
# The hashes of files, and then those of inputs, documents and duplicates.
HASHES = {"BLAKE3 and SHA-256": r"blake3|sha256", "XXH3": r"twox_hash"}


def sampled_stacks(folder, gpt2, short, *options):
    out, samples = folder / "out", folder / "perf.data"
    paths = [corpora.short_documents()] if short else corpora.all_corpora()
    remove(out)
    record = ["perf", "record", "-q", "-F", "1000", "--call-graph", "dwarf,16384", "-o", samples]
    subprocess.run([*record, *pack_command(paths, out, gpt2, *options)], check=True)
    stacks = subprocess.check_output(
        ["perf", "script", "-i", samples, "--no-inline", "-F", "ip,sym"], text=True
    )
    return [stack.strip() for stack in stacks.split("\n\n")]


@pytest.mark.parametrize("short", [False, True])
def test_hashing_share(folder, gpt2, report, short):
    stacks = sampled_stacks(folder, gpt2, short)
    for name, pattern in HASHES.items():
        share = sum(bool(re.search(pattern, stack)) for stack in stacks) / len(stacks)
        assert share > 0
        report(f"{name} in a pack of {'short' if short else 'usual'} documents: {share:.1%}")


@pytest.mark.parametrize("short", [False, True])
def test_serial_share(folder, gpt2, report, short):
    counts = Counter(
        next((kind for kind, pattern in KINDS.items() if re.search(pattern, stack)), None)
        for stack in sampled_stacks(folder, gpt2, short, "--dedup")
    )
    del counts[None]  # Start-up, which does not grow with the corpus.
    assert counts["any thread"] > 100
    for kind in KINDS:
        share = counts[kind] / counts.total()
        report(f"--dedup on {'short' if short else 'usual'} documents, {kind}: {share:.1%}")
