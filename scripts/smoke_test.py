"""Pack, verify and draw a batch with whichever tokbale is installed, on any platform."""

import gzip
import json
import tempfile
from pathlib import Path

import tokbale
from tokbale.cli import main
from tokenizers import Tokenizer

TEXTS = [f"Document {number} says é and {number * number}." for number in range(500)]


def check(folder):
    source = folder / "corpus.jsonl.gz"
    source.write_bytes(
        gzip.compress("\n".join(json.dumps({"text": text}) for text in TEXTS).encode())
    )
    assert (
        main(
            [
                "pack",
                str(source),
                "-o",
                str(folder / "bale"),
                "--train-tokenizer=300",
                "--dedup",
                "--quiet",
            ]
        )
        == 0
    )
    assert main(["verify", str(folder / "bale")]) == 0
    bale = tokbale.open(folder / "bale")
    tokenizer = Tokenizer.from_file(str(bale.path / "tokenizer.json"))
    assert [ids[1:-1].tolist() for ids in bale["train"]] == [
        tokenizer.encode(text).ids for text in TEXTS
    ]
    assert bale["train"].rows(64, "best-fit").batch([5, 1, 9])["input_ids"].shape == (3, 64)
    assert (
        len(tokbale.load_arrays(bale.export(folder / "arrays", "npy", seq_len=64))[0]["train"]) > 9
    )


if __name__ == "__main__":
    assert "site-packages" in tokbale.__file__, f"{tokbale.__file__} is not an installed copy"
    # Windows cannot remove files that are still mapped.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        check(Path(name))
