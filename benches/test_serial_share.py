"""Which of a pack's work cannot be spread over threads. It needs Linux's `perf`."""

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
    "one thread for each unit, hashing and writing": r"UnitSink>::write|commit_all",
    "one thread in all, the ordered step": r"select::ordered",
    "one thread in all, under the lock": r"pack::schedule|futex|\A.*Crew::work",
    "any thread": r"Crew::work",
}


@pytest.mark.parametrize("short", [False, True])
def test_serial_share(folder, gpt2, report, short):
    out, samples = folder / "out", folder / "perf.data"
    paths = [corpora.short_documents()] if short else corpora.all_corpora()
    remove(out)
    record = ["perf", "record", "-q", "-F", "1000", "--call-graph", "dwarf,16384", "-o", samples]
    subprocess.run([*record, *pack_command(paths, out, gpt2, "--dedup")], check=True)
    stacks = subprocess.check_output(
        ["perf", "script", "-i", samples, "--no-inline", "-F", "ip,sym"], text=True
    )
    counts = Counter(
        next((kind for kind, pattern in KINDS.items() if re.search(pattern, stack)), None)
        for stack in map(str.strip, stacks.split("\n\n"))
    )
    del counts[None]  # Start-up, which does not grow with the corpus.
    assert counts["any thread"] > 100
    for kind in KINDS:
        share = counts[kind] / counts.total()
        report(f"--dedup on {'short' if short else 'usual'} documents, {kind}: {share:.1%}")
