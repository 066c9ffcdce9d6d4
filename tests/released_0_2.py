"""What release 0.2 lets its users save: bales of format 2, steered states and pickles of views.

`python tests/released_0_2.py FOLDER`, with that release installed, writes its fixtures.
"""

import os
import pickle
import shutil
import sys
import tempfile
import warnings
from itertools import islice
from pathlib import Path
from unittest import mock

import released
import tokbale
from support import TOKENIZER, write, write_jsonl
from tokbale import Curriculum, Stage, mix
from tokbale.torch import Loader

TEMPLATE = (
    "{% for message in messages %}[BOS]{{ message.role }}\n{{ message.content }}[EOS]{% endfor %}"
    "{% if add_generation_prompt %}[BOS]assistant\n{% endif %}"
)
COLUMNS = ["score", "share", "meta.lang", "is_checked"]
# Each is packed from `sources/NAME-0.jsonl`, and then `sources/NAME-1.jsonl` is appended.
PACKS = {
    "chats": {"chat": True, "keep": COLUMNS, "dedup": True, "split": {"validation": 0.2}},
    "pairs": {"preference": True},
    "texts": {"keep": COLUMNS, "near_dedup": True, "unit_bytes": 1200},
}


def record(kind, number):
    question, answer = f"What is {number} and {number}, é?", f"It is {2 * number}."
    if kind == "pairs":
        return {"prompt": question, "chosen": answer, "rejected": "Nobody knows."}
    fields = {"score": number % 5, "share": number / 8, "is_checked": number % 2 == 0}
    if number % 3:
        fields["meta"] = {"lang": "en" if number % 3 == 1 else "de"}
    if kind == "texts":
        return {"text": " ".join(f"w{number * 7 + step}" for step in range(7)), **fields}
    turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    return {"messages": turns * (1 + number % 2), **fields}


def write_sources():
    """The second file of each kind starts with the last two records of the first."""
    write("sources/tokenizer/tokenizer.json", TOKENIZER.read_bytes())
    write("sources/tokenizer/chat_template.jinja", TEMPLATE)
    for kind in PACKS:
        for part, numbers in enumerate([range(20), range(18, 30)]):
            write_jsonl(f"sources/{kind}-{part}.jsonl", (record(kind, each) for each in numbers))


def pack_all(folder):
    for name, options in PACKS.items():
        out = Path(folder, name)
        tokenizer = "sources/tokenizer"
        tokbale.pack(f"sources/{name}-0.jsonl", out, tokenizer=tokenizer, quiet=True, **options)
        tokbale.pack(f"sources/{name}-1.jsonl", out, append=True, quiet=True)


def opened(name, is_first_version=False):
    bale = tokbale.open(f"bales/{name}")
    if not is_first_version:
        return bale
    [first] = bale.info()["earlier"]
    return tokbale.open(bale.path, fingerprint=first["fingerprint"])


def observed_bale(bale):
    found = {"info": bale.info()}
    for split, documents in bale.items():
        numbers = range(len(documents))
        found[split] = {
            "ids": released.observed(list(documents)),
            "masks": [documents.mask(number).tolist() for number in numbers],
            "origins": [list(documents.origin(number)) for number in numbers],
            "columns": {name: documents.column(name).tolist() for name in documents.columns},
        }
    return found


def _mixture(is_at_start):
    chats, texts = (opened(name, is_at_start)["train"] for name in ("chats", "texts"))
    members = {"chats": chats.where("score>=1").rows(96), "texts": texts.rows(96, "best-fit")}
    weights = {"chats": 3, "texts": 1} if is_at_start else {"chats": 1, "texts": 2}
    return mix(members, weights, tokens=96 * 80, seed=2, shuffle_block=2, shuffle_window=2)


def _curriculum(is_at_start):
    texts = {"texts": opened("texts", is_at_start)}
    stages = [Stage("stable", texts, tokens=16 * (12 if is_at_start else 24), seq_len=16)]
    if not is_at_start:
        stages.append(Stage("decay", texts, tokens=16 * 40, seq_len=16))
    return Curriculum(stages, carry_over=True, seed=3)


def _pairs(is_at_start):
    return opened("pairs", is_at_start)["train"].pairs(40)


DATA = {"mixture": _mixture, "curriculum": _curriculum, "pairs": _pairs}


def fresh_loader(kind, **options):
    return released.seeded_loader(DATA[kind](is_at_start=False), 2, **options)


def steered_loader(kind):
    """It has gone through an append, a skip, an exclusion and another batch size."""
    first = released.seeded_loader(DATA[kind](is_at_start=True), 3)
    list(islice(first, 2))
    loader = fresh_loader(kind, on_change="continue")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the run goes on with changes")
        loader.load_state_dict(first.state_dict())
    loader.skip(1)
    loader.exclude(loader.locate(5)[0])
    list(islice(loader, 1))
    return loader


def observed_run(loader):
    """Where the first steps' documents come from, past and future, and the rest of the epoch."""
    places = [loader.locate(step) for step in range(6)]
    return released.observed([places, [dict(batch) for batch in loader]])


def picklable():
    chats, texts = opened("chats")["train"], opened("texts")["train"]
    return {
        "view": chats.where("meta.lang = en").shuffled(seed=4)[1:],
        "selection": texts.without([2]).select([5, 1, 9]),
        "first_version": opened("texts", is_first_version=True)["train"],
        "masked_rows": chats.rows(96, "padded", trim=True, columns=["score"]),
        **{f"loader_of_{kind}": steered_loader(kind) for kind in DATA},
    }


def observed_pickle(value):
    if not isinstance(value, Loader):
        return released.observed(value)
    # A new loop would otherwise start the epoch again.
    value.load_state_dict(value.state_dict())
    return observed_run(value)


def surface():
    # It lists the attributes of objects, which need the bales of release 0.1.
    released.copy_inputs()
    shutil.copytree(released.FIXTURES / "release-0.1/selected", "selected")
    return released.surface()


def write_fixtures(folder):
    write_sources()
    pack_all("bales")
    for name in ("sources", "bales"):
        shutil.copytree(name, folder / name)
    states = {kind: steered_loader(kind).state_dict() for kind in DATA}
    released.write_json(folder / "states.json", states)

    observed = {name: observed_bale(opened(name)) for name in PACKS}
    # Pickles hold a bale's absolute path, and these must load in any folder.
    with mock.patch.object(Path, "absolute", lambda path: path):
        objects = picklable()
    for name, value in objects.items():
        write(folder / f"pickles/{name}", pickle.dumps(value))
        observed[name] = observed_pickle(value)
    released.write_json(folder / "observed.json", observed)
    released.write_json(folder / "surface.json", surface())


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TOKBALE_CACHE"] = f"{scratch}/cache"
        os.chdir(scratch)
        write_fixtures(target)
