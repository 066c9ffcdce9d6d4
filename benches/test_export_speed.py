import os
import shutil

import pytest
from processes import remove


@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("npy", {"seq_len": 2048}),
        ("bin", {"seq_len": 2048}),
        ("megatron", {}),
        ("llmc", {}),
        ("datatrove", {}),
    ],
)
def test_export(bale, folder, versus, format, options):
    out, original = folder / "export", folder / "original"
    remove(out)
    with original.open("wb") as file:
        file.writelines(path.read_bytes() for path in bale.export(out, format, **options).iterdir())

    def copy():
        with open(shutil.copyfile(original, out), "rb") as file:
            os.fsync(file.fileno())

    def clear():
        remove(out)
        os.sync()

    peers = {"copying and syncing": copy}
    versus(
        f"export to {format}",
        lambda: bale.export(out, format, **options),
        peers,
        rounds=5,
        setup=clear,
    )
