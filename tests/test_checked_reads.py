"""`verify="reads"` on a file system."""

import pickle
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tokbale
from large_bale import BLOCK, files_of, flipped, served
from tokbale import BaleError


@pytest.fixture
def copied(large):
    return tokbale.open(shutil.copytree(large.path, "copy"), verify="reads")


def read_all(bale):
    train = bale["train"]
    rows = train.rows(512, tail="pad")
    columns = [train.column(name).tolist() for name in ("score", "title", "_source")]
    return rows.to_numpy(np.arange(len(rows))).tobytes(), columns


@pytest.mark.parametrize("suffix", [".bin", ".offsets", ".hashes", ".columns", ".origins"])
def test_a_flipped_bit_or_a_cut_is_an_error(copied, suffix):
    path, chance = files_of(copied, suffix)[1], random.Random(4)
    sound = path.read_bytes()
    for at in [0, len(sound) - 1, chance.randrange(len(sound))]:
        path.write_bytes(flipped(sound, at))
        fault = "the BLAKE3 differs" if suffix == ".hashes" else f"block {at // BLOCK} differs"
        with pytest.raises(BaleError, match=f"{path.name}: {fault}"):
            read_all(pickle.loads(pickle.dumps(copied)))


def test_damage_that_comes_during_a_run_is_found(copied, large):
    assert read_all(copied) == read_all(large)
    path = files_of(copied, ".bin")[1]
    sound = path.read_bytes()
    for damaged, fault in [(flipped(sound, 70_000), "block 1 differs"), (sound[:9], "has 9 bytes")]:
        path.write_bytes(damaged)
        with pytest.raises(BaleError, match=fault):
            read_all(copied)
        with pytest.raises(BaleError, match=fault):
            served(copied["train"].rows(2048), batch_size=256, num_workers=1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's maps")
def test_no_file_of_it_is_mapped(copied):
    def is_mapped():
        return str(copied.path) in Path("/proc/self/maps").read_text()

    read_all(copied)
    assert not is_mapped()
    mapped = tokbale.open(copied.path)
    read_all(mapped)
    assert is_mapped()
