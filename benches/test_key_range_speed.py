"""Dedup past `--memory`: against the same pack in memory, and simulated at 20 billion."""

import sys

import corpora
import one_task
import pytest
import tokbale
from processes import pack_command, race, ratio, remove, run
from tokbale.packing.by_ranges import rounds

CASES = {
    "20 million short documents": (lambda: [corpora.many_short_documents()], "--dedup", "64M"),
    "2 million short documents": (lambda: [corpora.short_documents()], "--near-dedup", "64M"),
    "all corpora": (corpora.all_corpora, "--near-dedup", "1"),
}


@pytest.mark.parametrize("case", CASES)
def test_keys_on_disk_against_keys_in_memory(folder, gpt2, report, case):
    paths, option, memory = CASES[case]
    command = pack_command(paths(), folder / "out", gpt2, option)
    commands = {"memory": command, "disk": [*command, "--memory", memory]}
    in_memory, on_disk = race(commands, folder / "out", rounds=3).values()
    assert on_disk.sha256 == in_memory.sha256
    report(
        f"{case}, {option} --memory {memory}: {ratio(on_disk, in_memory):.2f} times the time in "
        f"memory ({on_disk.median:.1f} and {in_memory.median:.1f} s), "
        f"peak {on_disk.peak_mb:.0f} MB against {in_memory.peak_mb:.0f}"
    )


def spooled_beside_ids(folder, gpt2, option, monkeypatch):
    """The bytes for each document, in a real pack."""
    spools, match = [], rounds.match

    def measure_and_match(*arguments):
        spools.extend(path.stat().st_size for path in (folder / "out/.packing").glob("*.spool"))
        return match(*arguments)

    monkeypatch.setattr(rounds, "match", measure_and_match)
    options = {option: True, "memory": 1, "quiet": True}
    documents = tokbale.pack(corpora.corpus("prose"), folder / "out", tokenizer=gpt2, **options)
    tokens, count = documents["train"].tokens, len(documents["train"])
    remove(folder / "out")
    return (sum(spools) - 2 * tokens) / count


@pytest.mark.parametrize("option", ["dedup", "near_dedup"])
def test_20_billion_documents(folder, gpt2, report, option, monkeypatch):
    place = folder / "simulated"
    simulation = one_task.Simulation(place, option)
    matching, recipe = simulation.matching, simulation.recipe
    counts = {"scatter": matching.batches, "join": matching.ranges, "gather": matching.surveys}
    for step in one_task.STEPS:
        _, peak_mb = run([sys.executable, one_task.__file__, place, option, step])
        seconds, count = float((place / "seconds").read_text()), counts.get(step, 1)
        if step != "make_up":
            report(
                f"20 billion, {option}, {step}: {count:,} times {seconds:.2f} s and "
                f"{peak_mb:.0f} MB, {count * seconds / 3600:.2f} core hours"
            )
    answers = (simulation.work.path / matching.joined()[0]).stat().st_size * matching.ranges
    remove(place)
    each = {
        "keys": recipe.key_record_bytes,
        "scattered": recipe.scattered_bytes,
        "answers": answers / one_task.DOCUMENTS,
        "spools beside their ids": spooled_beside_ids(folder, gpt2, option, monkeypatch),
    }
    sizes = (f"{name} {size * one_task.DOCUMENTS / 1e12:.2f} TB" for name, size in each.items())
    report(f"20 billion, {option}: {', '.join(sizes)}")
