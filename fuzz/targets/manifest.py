"""Manifests of format 1, format 2 and the npy export: each opens as it reads, or is refused.

An input is a digit that picks one of three real folders, and then a manifest for that folder.
The first argument is the corpus. The others go to libFuzzer.
"""

import contextlib
import hashlib
import json
import random
import re
import shutil
import sys
from pathlib import Path

import atheris
import msgspec

# Only the modules that these import count towards coverage.
with atheris.instrument_imports(include=["tokbale"]):
    import tokbale
    from tokbale.format import codec, names
    from tokbale.format.manifest import Manifest

FIXTURES = Path(__file__).resolve().parents[2] / "tests/fixtures"
CHECKSUM = re.compile(rb'("checksum":\s*")[^"]*')
ODD_NUMBERS = [-1, 0, 1, 2, 3, 0.5, 1e308, float("nan"), 2**16, 2**32, 2**63 - 1, 2**63, 10**400]
ODD_TEXTS = ["", "..", "../a", "a\0", "a\nb", "\ud800", "é", "a" * 300, "0" * 32, "0" * 64]
ODD_VALUES = [None, True, False, [], {}, [[]], [{}], *ODD_NUMBERS, *ODD_TEXTS]


def make_folders(root):
    version1 = Path(shutil.copytree(FIXTURES / "bale-v1", root / "version1"))
    texts = [f"Story number {number}." for number in range(12)]
    version2 = tokbale.pack(
        tokbale.Texts(texts),
        root / "version2",
        tokenizer=version1 / names.TOKENIZER,
        eos="[EOS]",
        split={"validation": 0.3},
        quiet=True,
    )
    return [version1, version2.path, version2.export(root / "arrays", "npy", seq_len=8)]


def sealed(text):
    """With the checksum that docs/format.md specifies, or no mutation would get past it."""
    blank = CHECKSUM.sub(rb"\g<1>" + b"0" * 64, text, count=1)
    return CHECKSUM.sub(rb"\g<1>" + hashlib.sha256(blank).hexdigest().encode(), blank, count=1)


def places(value):
    """Each (container, key) within a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def with_one_change(text, chance):
    whole = json.loads(text)
    (container, key), (other, other_key) = chance.choices(list(places(whole)), k=2)
    value = container[key]
    match chance.randrange(5):
        case 0:
            del container[key]
        case 1:
            container[key] = json.loads(json.dumps(other[other_key]))
        case 2 if isinstance(container, dict):
            container[chance.choice([str(other_key), *ODD_TEXTS])] = value
        case 2:
            container.append(value)
        case 3 if isinstance(value, int):
            container[key] += chance.choice([-1, 1])
        case _:
            container[key] = chance.choice(ODD_VALUES)
    return json.dumps(whole).encode()


def mutate(data, max_size, seed):
    """Changes of bytes seldom leave JSON, so most changes are of one value."""
    chance = random.Random(seed)
    if chance.random() < 0.7:
        # What is no JSON, or holds no value, has its bytes changed after all.
        with contextlib.suppress(ValueError, IndexError, RecursionError):
            return (data[:1] + with_one_change(data[1:], chance))[:max_size]
    return atheris.Mutate(data, max_size)


def check_against_json(manifest, text):
    """What was decoded is what Python's own parser finds in the file."""
    written = json.loads(text)
    for key in ("format", "format_version", "fingerprint", "dtype", "vocab_size", "bos", "eos"):
        assert getattr(manifest, key) == written[key], key
    if isinstance(manifest, Manifest) and manifest.format_version == 2:
        decoded = msgspec.to_builtins(manifest)
        for key in ("tokenizer", "dropped", "sources", "splits", "files"):
            assert decoded[key] == written[key], key
        again = codec.decode_bale(codec.encode(manifest), Path(names.MANIFEST))
        assert msgspec.structs.replace(again, checksum=manifest.checksum) == manifest


def use_bale(folder):
    bale = tokbale.open(folder)
    json.dumps(bale.info())
    for documents in bale.values():
        for index in range(len(documents)):
            documents[index]


def check(data, folders):
    if not data:
        return
    folder, text = folders[data[0] % len(folders)], sealed(data[1:])
    is_arrays = folder.name == "arrays"
    decode = codec.decode_arrays if is_arrays else codec.decode_bale
    try:
        manifest = decode(text, folder / names.MANIFEST)
    except tokbale.BaleError:
        return
    check_against_json(manifest, text)
    (folder / names.MANIFEST).write_bytes(text)
    # The files may not be those that it describes.
    with contextlib.suppress(tokbale.Error):
        (tokbale.load_arrays if is_arrays else use_bale)(folder)


def main():
    corpus = Path(sys.argv[1])
    # libFuzzer ends the process without clearing up, so the folders lie beside the corpus.
    root = corpus.with_name("manifest-folders")
    shutil.rmtree(root, ignore_errors=True)
    folders = make_folders(root)
    for number, folder in enumerate(folders):
        seed = str(number).encode() + (folder / names.MANIFEST).read_bytes()
        (corpus / folder.name).write_bytes(seed)
    atheris.Setup(sys.argv, lambda data: check(data, folders), custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
