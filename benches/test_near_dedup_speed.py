"""What `--near-dedup` costs the whole process, against peers, and which copies it drops."""

import os
import random
from itertools import islice
from pathlib import Path

import corpora
import pytest
import tokbale
from likeness_reference import BANDS, band_rows
from planted_copies import outcomes, unrelated
from processes import pack_command, peers_python, race, ratio, remove, run

PEERS = Path(__file__).resolve().parent / "peers"


def megabytes(paths):
    return sum(path.stat().st_size for path in paths) / 1e6


def slices(source, folder, files, lines):
    """The start of `source` as so many files, alone in a new folder."""
    folder.mkdir()
    paths = [folder / f"{number}.jsonl" for number in range(files)]
    with source.open("rb") as file:
        for path in paths:
            path.write_bytes(b"".join(islice(file, lines)))
    return paths


@pytest.mark.parametrize("name", [*corpora.RECIPES, "short"])
def test_against_a_plain_pack(folder, gpt2, report, name):
    paths = [corpora.short_documents() if name == "short" else corpora.corpus(name)]
    out, cases = folder / "out", ["--near-dedup", "--near-dedup --similarity=0.95"]
    commands = {case: pack_command(paths, out, gpt2, *case.split()) for case in ["", *cases]}
    found = race(commands, out, rounds=5)
    for case in cases:
        report(
            f"{case} on {name}: {ratio(found[case], found['']):.2f} times a plain pack's time "
            f"({found[case].median:.2f} and {found[''].median:.2f} s)"
        )


def test_against_rensa(folder, gpt2, report):
    paths, out = corpora.all_corpora(), folder / "out"
    commands = {
        "ours": pack_command(paths, out, gpt2, "--near-dedup"),
        "one thread": pack_command(paths, out, gpt2, "--near-dedup", "--threads=1"),
        "rensa": [peers_python("minhash"), PEERS / "dedup_with_rensa.py", out, *paths],
    }
    found = race(commands, out, rounds=3)
    speeds = ", ".join(f"{megabytes(paths) / measure.median:.0f}" for measure in found.values())
    report(
        f"--near-dedup: {ratio(found['rensa'], found['ours']):.1f} times as fast as rensa, "
        f"and {ratio(found['rensa'], found['one thread']):.1f} times on one thread ({speeds} MB/s)"
    )


def test_against_datatrove(folder, gpt2, report):
    """It takes minutes, and so runs once. It needs a file for each core."""
    source, out, cores = corpora.corpus("prose"), folder / "out", os.cpu_count()
    lines = -(-source.read_bytes().count(b"\n") // cores)
    paths = slices(source, folder / "prose-slices", cores, lines)
    theirs, _ = run([peers_python("minhash"), PEERS / "dedup_with_datatrove.py", out, *paths])
    command = pack_command(paths, out, gpt2, "--near-dedup")
    ours = race({"ours": command}, out, rounds=9)["ours"].median
    report(
        f"--near-dedup on prose: {theirs / ours:.0f} times as fast as datatrove's MinHash "
        f"({ours:.2f} and {theirs:.0f} s)"
    )


# A table's share for each document depends on when it last grew.
@pytest.mark.parametrize("count", [1_000_000, 1_250_000, 1_600_000, 2_000_000])
def test_memory_for_each_document(folder, gpt2, report, count):
    paths = slices(corpora.short_documents(), folder / f"short-{count}", 1, count)
    out, peaks = folder / "out", []
    for options in ([], ["--near-dedup"]):
        remove(out)
        peaks.append(run(pack_command(paths, out, gpt2, *options))[1])
    remove(paths[0])
    # An exact copy adds no keys.
    bale = tokbale.open(out)
    distinct = len(bale["train"]) + bale.info()["dropped"].get("near_duplicate", 0)
    remove(out)
    report(
        f"--near-dedup on {distinct:,} distinct short documents: "
        f"{(peaks[1] - peaks[0]) * 1e6 / distinct:.0f} bytes each "
        f"(peaks of {peaks[1]:.0f} and {peaks[0]:.0f} MB)"
    )


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", corpora.RECIPES)
def test_the_curve(report, name):
    """The share of planted copies that is dropped, by exact Jaccard similarity within 0.01."""
    texts = (text[:2000] for text in corpora.texts_of(corpora.corpus(name)))
    if name == "multilingual":
        name = "Chinese and Japanese"
        texts = (text for text in texts if sum(letter >= "\u3040" for letter in text) > 300)
    originals, chance = unrelated(islice(texts, 1500)), random.Random(0)
    for aim in (0.3, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95):
        drops = []
        while len(drops) < 1000:
            found = outcomes(originals, aim, chance)
            drops += [dropped for similarity, dropped in found if abs(similarity - aim) <= 0.01]
        theory = 1 - (1 - aim ** band_rows(0.75)) ** BANDS
        report(
            f"copies of {name} at a similarity of {aim}: {sum(drops) / len(drops):.2%} of "
            f"{len(drops):,} are dropped, and {theory:.2%} in theory"
        )
