"""What a release lets its users save or depend on, made and observed through public names alone.

`python tests/released.py FOLDER`, with a release installed, writes that release's fixtures.
"""

import argparse
import inspect
import json
import os
import pickle
import shutil
import sys
import tempfile
import warnings
from contextlib import suppress
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import tokbale
import tokbale.torch
import torch
from tokbale import Curriculum, Documents, Stage, Texts, cli, mix
from tokbale.torch import Loader, RaggedDataset, RowDataset, TextDataset

FIXTURES = Path(__file__).resolve().parent / "fixtures"
PROTOCOLS = (0, 5)
COMMANDS = (
    "pack",
    "verify",
    "info",
    "show",
    "search",
    "export",
    "train-tokenizer",
    "merge",
    "copy",
    "import",
    "completion",
)

# The packs that made the bales `bale-v1` and `selected`, run in a folder of `copy_inputs`.
PACKS = {
    "bale-v1": {
        "sources": "tiny.jsonl",
        "train_tokenizer": 360,
        "dedup": True,
        "split": {"validation": 0.3},
        "unit_bytes": 600,
    },
    "selected": {
        "sources": ["scored.csv", "tiny.jsonl"],
        "tokenizer": "bale-v1/tokenizer.json",
        "field": "text,body",
        "where": ["text != nothing"],
        "lines": True,
        "strip": True,
        "min_chars": 5,
        "holdout": {"validation,test": "held.txt"},
        "max_docs": {"validation": 2, "test": 1},
        "on_error": "skip",
    },
}


def copy_inputs():
    """Put the sources and `bale-v1` into the working folder."""
    shutil.copytree(FIXTURES / "bale-v1", "bale-v1")
    shutil.copy(FIXTURES / "tiny.jsonl", ".")
    Path("scored.csv").write_bytes(b'text,score\n" kept, and trimmed ",3\ntiny,1\n"bad"row,2\n')
    lines = [f"held out line {number} é 😀\r\n" for number in range(9)]
    Path("held.txt").write_bytes(("\ufeff" + "".join(lines)).encode("utf-16-le"))


def _opened(name):
    bale = tokbale.open(name)
    # Pickles hold the path, and these must load in any folder.
    bale.path = Path(name)
    return bale


def loaders():
    """A new loader of each kind of data."""
    first, second = _opened("bale-v1"), _opened("selected")
    members = {"a": first["train"].rows(8, "best-fit"), "b": second["train"].rows(8)}
    stages = [
        Stage("early", {"a": first}, tokens=160, seq_len=8),
        Stage("late", {"b": second}, tokens=240, seq_len=12, replay=0.25),
    ]
    with warnings.catch_warnings():
        # Some train documents of the second bale are the first one's validation.
        warnings.simplefilter("ignore", tokbale.TokbaleWarning)
        curriculum = Curriculum(stages, shift=True, disjoint=True, seed=3, shuffle_block=4)
    texts = [f"text number {number}" for number in range(12)]
    values = np.arange(44, dtype=np.float32).reshape(22, 2)
    offsets = [0, 1, 3, 3, 7, 8, 10, 13, 14, 16, 19, 21, 22]
    data = {
        "rows": first["train"].rows(8, shift=True, stride=5, tail="pad"),
        "arrays": Documents.from_arrays(np.arange(22), offsets, eos=1).rows(4, "padded"),
        "mixture": mix(members, {"a": 3, "b": 1}, tokens=400, seed=2, shuffle_block=4),
        "curriculum": curriculum,
        "text_dataset": TextDataset(texts, "bale-v1", 12, str.upper, shift=True, domain_id=4),
        "ragged_dataset": RaggedDataset(values, offsets, label=range(12), name=texts),
    }
    return data, {name: seeded_loader(each, 2) for name, each in data.items()}


def seeded_loader(data, batch_size, **options):
    """The fixtures have this seed also where it has no effect, as in a mixture's loader."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is already in its final order")
        return Loader(data, batch_size, seed=5, **options)


def advanced(loader):
    loader.set_epoch(3)
    list(islice(loader, 2))
    return loader


def picklable():
    """An object of each public class that pickles, and the functions and classes themselves."""
    data, fresh = loaders()
    bale = _opened("bale-v1")
    return {
        **data,
        **{f"loader_of_{name}": advanced(loader) for name, loader in fresh.items()},
        "bale": bale,
        "documents": bale["validation"],
        "array_documents": Documents.from_arrays([2, 5, 3, 2, 3], [0, 3, 5], 2, 3, 0),
        "stats": data["rows"].stats,
        "summary": data["mixture"].summary(),
        "stage": data["curriculum"].stages[1],
        "encoder": tokbale.Encoder("bale-v1", parse_special=True),
        "texts": Texts(["one", {"text": "two"}], name="mine"),
        "row_dataset": RowDataset(data["mixture"], ["input_ids", "position_ids"]),
        "batch": next(iter(Loader(data["mixture"], 2))),
        "locations": fresh["curriculum"].locate(11),
        "errors": [tokbale.ValidationError("bad", 3, 4), tokbale.DataError("missing")],
        "callables": [value for value in _public_values().values() if callable(value)],
    }


def observed(value):
    """What `value` does for a user, in plain JSON types."""
    match value:
        case np.ndarray() | torch.Tensor():
            return value.tolist()
        case tokbale.Bale():
            return [value.info(), observed(dict(value))]
        case Documents():
            return [observed(list(value)), list(value.origin(-1)), value.pad]
        case tokbale.Rows():
            return [len(value), observed(value.stats), observed(value.batch([0, 3]))]
        case Stage():
            return [value.name, list(value.bales), value.tokens, value.seq_len, value.replay]
        case Curriculum():
            return observed([value.rows("late"), value.validation()])
        case tokbale.Encoder():
            return observed(value.encode(["a bale[EOS]"]))
        case Texts():
            return [value.name, value.items]
        case Loader():
            state = value.state_dict()
            value.load_state_dict(state)
            # What a state of version 1 had, which later ones still have.
            state = {**{key: state[key] for key in state if key != "history"}, "version": 1}
            return [state, len(value), observed(list(islice(value, 2)))]
        case RowDataset():
            return [len(value), observed(value.collate([value[1], value[0]]))]
        case RaggedDataset():
            return [len(value), observed(value.batch([3, 2]))]
        case tokbale.torch.Batch() if "labels" in value:
            return observed([dict(value), value.for_transformers()])
        case Exception():
            return [type(value).__name__, str(value), vars(value)]
        case dict():
            return {key: observed(inner) for key, inner in value.items()}
        case tuple() if hasattr(value, "_asdict"):
            return observed(value._asdict())
        case list() | tuple():
            return [observed(inner) for inner in value]
    if callable(value):
        return next(name for name, public in _public_values().items() if public is value)
    return value


def _public_values():
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (tokbale, tokbale.kernels, tokbale.torch)
        for name in module.__all__
    }


def _signature(function):
    """Without annotations, which no caller can depend on."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=inspect.Parameter.empty) for each in parameters]
    return str(inspect.Signature(bare))


def _members(kind):
    """The public members that tokbale's own classes give to `kind`."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("tokbale")]
    return sorted({name for base in own for name in vars(base) if not name.startswith("_")})


def _flags(command):
    """Each argument of a command, as its parser has it."""
    with (
        mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        suppress(SystemExit),
    ):
        cli.main([command, "--help"])
    return {
        " ".join(action.option_strings) or action.metavar: {
            "kind": type(action).__name__,
            "type": action.type and action.type.__name__,
            "choices": action.choices and list(action.choices),
            "required": action.required,
        }
        for action in print_help.call_args.args[0]._actions
    }


def surface():
    """Every public name with its signature, and every flag."""
    found = {}
    for name, value in _public_values().items():
        if not inspect.isclass(value):
            found[name] = _signature(value) if callable(value) else None
        elif issubclass(value, Exception):
            found[name] = [base.__name__ for base in value.__mro__]
        else:
            # Users get these from other calls, and never construct them.
            is_constructed = value not in (Documents, tokbale.Rows, tokbale.torch.Batch)
            found[name] = _signature(value) if is_constructed else None
            for member in _members(value):
                method = getattr(value, member)
                is_method = inspect.isfunction(method)
                found[f"{name}.{member}"] = _signature(method) if is_method else None
    for name, value in picklable().items():
        attributes = getattr(value, "__dict__", {})
        names = {*_members(type(value)), *(key for key in attributes if not key.startswith("_"))}
        found[f"attributes of {name}"] = sorted(names)
    for command in COMMANDS:
        found |= {f"tokbale {command} {flag}": how for flag, how in _flags(command).items()}
    return found


def write_json(path, by_name):
    lines = [f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in by_name.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_fixtures(folder):
    copy_inputs()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tokbale.TokbaleWarning)
        bale = tokbale.pack(out="selected", quiet=True, **PACKS["selected"])
    shutil.copytree("selected", folder / "selected")
    bale.export(folder / "arrays", "npy", seq_len=16, layout="padded")

    (folder / "pickles").mkdir()
    objects = picklable()
    for name, value in objects.items():
        for protocol in PROTOCOLS:
            (folder / f"pickles/{name}.{protocol}").write_bytes(pickle.dumps(value, protocol))
    write_json(folder / "observed.json", observed(objects))
    write_json(folder / "surface.json", surface())


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TOKBALE_CACHE"] = f"{scratch}/cache"
        os.chdir(scratch)
        write_fixtures(target)
