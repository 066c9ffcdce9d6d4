"""Programs written against a release, and what they saved with it, keep working."""

import json
import pickle
import shutil
from contextlib import nullcontext
from itertools import islice

import pytest
import released
import released_readings
import tokbale
from support import contents

RELEASE = released.FIXTURES / "release-0.1"
OBSERVED = json.loads((RELEASE / "observed.json").read_bytes())
LOADERS = [name.removeprefix("loader_of_") for name in OBSERVED if name.startswith("loader_of_")]


@pytest.fixture(autouse=True)
def the_releases_files(in_own_folder):
    released.copy_inputs()
    shutil.copytree(RELEASE / "selected", "selected")


def add_object_storage(surface):
    surface["tokbale.open"] = (
        "(path, *, verify=False, fingerprint=None, cache_bytes=20000000000, storage_options=None)"
    )


def add_masks_and_pairs(surface):
    for name in ("Bale.export", "Curriculum", "Documents.rows"):
        signature = surface[f"tokbale.{name}"].replace("layout='stream'", "layout=None")
        surface[f"tokbale.{name}"] = signature.replace("overflow='split'", "overflow=None")
    for name, old, new in [
        ("Bale.export", "overwrite=", "drop_mask=False, overwrite="),
        ("Curriculum", "disjoint=", "overflow=None, disjoint="),
        ("Documents.rows", "tail='drop'", "tail='drop', trim=False"),
    ]:
        surface[f"tokbale.{name}"] = surface[f"tokbale.{name}"].replace(old, new)
    surface["tokbale.Documents.mask"] = "(self, index)"
    surface["tokbale.Documents.pairs"] = "(self, seq_len, *, trim=False)"
    for name, members in surface.items():
        if name.startswith("attributes of") and "origin" in members:
            surface[name] = sorted([*members, "mask", "pairs"])
    surface["tokbale export --drop-mask"] = surface["tokbale export --shuffle"]
    surface["tokbale show --overflow"] = surface["tokbale export --overflow"]
    surface["tokbale.pack"] = surface["tokbale.pack"].replace(
        "parse_special=False, ",
        "parse_special=False, chat=False, completion=False, preference=False, chat_template=None, "
        "template_var=None, train_on='assistant', split_turns=False, ",
    )
    for flag in ("chat", "completion", "preference", "split-turns"):
        surface[f"tokbale pack --{flag}"] = surface["tokbale pack --lines"]
    surface["tokbale pack --chat-template"] = surface["tokbale pack --separator"]
    surface["tokbale pack --template-var"] = surface["tokbale pack --where"]
    surface["tokbale pack --train-on"] = {
        **surface["tokbale pack --on-error"],
        "choices": ["assistant", "last", "all"],
    }


def add_views(surface):
    for name, old, new in [
        ("pack", "format=", "keep=None, format="),
        ("Bale.info", "self", "self, *, where=None"),
        ("Bale.export", "val_tail=", "where=None, val_tail="),
        ("Documents.rows", "trim=False", "trim=False, columns=None"),
    ]:
        surface[f"tokbale.{name}"] = surface[f"tokbale.{name}"].replace(old, new)
    methods = {
        "column": "(self, name)",
        "columns": None,
        "export": "(self, out, format, **options)",
        "select": "(self, chosen)",
        "shuffled": "(self, seed=0)",
        "text": "(self, index)",
        "to_arrow": "(self)",
        "tokens": None,
        "where": "(self, condition)",
        "without": "(self, chosen)",
    }
    surface |= {f"tokbale.Documents.{name}": methods[name] for name in methods}
    for name in ("documents", "array_documents"):
        surface[f"attributes of {name}"] = sorted({*surface[f"attributes of {name}"], *methods})
    surface["tokbale.Bale.decode"] = "(self, ids)"
    surface["attributes of bale"] = sorted([*surface["attributes of bale"], "decode"])
    for flag in ("pack --keep", "info --where", "show --where", "export --where"):
        surface[f"tokbale {flag}"] = surface["tokbale pack --where"]
    surface["tokbale show --ids"] = surface["tokbale pack --lines"]
    for flag in ("--doc", "--row"):
        surface[f"tokbale show {flag}"]["type"] = "_index_or_range"
    surface["tokbale export --overflow"]["choices"].insert(2, "truncate-text")


def add_search(surface):
    methods = {"search": "(self, text)", "overlapping": "(self, source, *, ngram=13)"}
    surface |= {f"tokbale.Documents.{name}": methods[name] for name in methods}
    for name in ("documents", "array_documents"):
        surface[f"attributes of {name}"] = sorted({*surface[f"attributes of {name}"], *methods})
    for flag in ("-h --help", "DIR", "--split", "--where"):
        surface[f"tokbale search {flag}"] = surface[f"tokbale show {flag}"]
    surface["tokbale search TEXT"] = {**surface["tokbale show DIR"], "required": False}
    surface["tokbale search --from"] = surface["tokbale show --where"]
    surface["tokbale search --ngram"] = surface["tokbale show --seq-len"]


def add_growing_and_importing(surface):
    surface["tokbale.pack"] = surface["tokbale.pack"].replace(
        "overwrite=", "append=False, overwrite="
    )
    surface["tokbale pack --append"] = surface["tokbale pack --lines"]
    surface["tokbale.open"] = "(path, *, verify=False, fingerprint=None)"
    surface["tokbale.merge"] = "(bales, out, *, overwrite=False, quiet=False)"
    surface["tokbale.copy"] = "(bale, out, *, overwrite=False, quiet=False)"
    surface["tokbale.import_tokens"] = (
        "(sources, out, *, tokenizer=None, format=None, bos=auto, eos=auto, pad=auto, dtype=None, "
        "field='input_ids,tokens,token_ids,ids', threads=None, overwrite=False, quiet=False)"
    )
    shared = ["-h --help", "--overwrite", "--quiet"]
    imports = ["SOURCE", "--tokenizer", "--bos", "--eos", "--pad", "--field", "--threads"]
    for command, flags in {
        "copy": [],
        "merge": ["-o --out"],
        "import": ["-o --out", *imports],
    }.items():
        for flag in (*shared, *flags):
            surface[f"tokbale {command} {flag}"] = surface[f"tokbale pack {flag}"]
    surface["tokbale merge DIR"] = surface["tokbale pack SOURCE"]
    surface["tokbale copy DIR"] = surface["tokbale copy OUT"] = surface["tokbale info DIR"]
    for flag, choices in {
        "--format": ["megatron", "datatrove", "llmc", "bin", "npy", "jsonl", "json", "parquet"],
        "--dtype": ["uint16", "uint32", "int32", "int64"],
    }.items():
        surface[f"tokbale import {flag}"] = {
            **surface["tokbale pack --on-error"],
            "choices": choices,
        }


def add_steering(surface):
    for name, old, new in [
        ("Curriculum", "shuffle_block=None", "shuffle_block=None, carry_over=None"),
        ("torch.Loader", "context=None", "context=None, group=None, on_change='refuse'"),
    ]:
        surface[f"tokbale.{name}"] = surface[f"tokbale.{name}"].replace(old, new)
    of_loader = {"skip": "(self, steps)", "exclude": "(self, locations)", "summary": "(self)"}
    of_loader |= dict.fromkeys(["step", "sampler", "batch_sampler"])
    # These three were plain attributes.
    of_loader |= dict.fromkeys(["batch_size", "rank", "world_size"])
    for kind, instances, members in [
        ("torch.Loader", [f"loader_of_{name}" for name in LOADERS], of_loader),
        ("Bale", ["bale"], {"save_tokenizer": "(self, folder)"}),
        (
            "Mixture",
            ["mixture"],
            {"export": "(self, out, format, *, drop_mask=False, overwrite=False)"},
        ),
    ]:
        surface |= {f"tokbale.{kind}.{name}": members[name] for name in members}
        for name in instances:
            surface[f"attributes of {name}"] = sorted({*surface[f"attributes of {name}"], *members})
    options = "flash_attention=False, seq_idx=False"
    surface["tokbale.torch.evaluate"] = f"(model, rows, batch_size, *, group=None, {options})"
    surface["tokbale.torch.leaks"] = f"(model, *, {options})"


def add_shuffle_window(surface):
    for name, old, new in [
        ("mix", "shuffle_block=None", "shuffle_block=None, shuffle_window=None"),
        ("Mixture", "block=None", "block=None, window=None"),
        ("Curriculum", "shuffle_block=None", "shuffle_block=None, shuffle_window=None"),
        ("torch.Loader", "on_change='refuse'", "on_change='refuse', shuffle_window=None"),
    ]:
        surface[f"tokbale.{name}"] = surface[f"tokbale.{name}"].replace(old, new)


def add_near_copies_and_search(surface):
    switch, with_value = surface["tokbale pack --lines"], surface["tokbale pack --separator"]
    flags = {
        "decontaminate": surface["tokbale pack --where"],
        "ngram": surface["tokbale pack --threads"],
        "near-dedup": switch,
        "similarity": {**with_value, "type": "float"},
    }
    for command in ("pack", "train-tokenizer"):
        surface |= {f"tokbale {command} --{flag}": how for flag, how in flags.items()}
        function = "tokbale." + command.replace("-", "_")
        surface[function] = surface[function].replace(
            "dedup=False",
            "decontaminate=None, ngram=13, dedup=False, near_dedup=False, similarity=0.75",
        )
    surface["tokbale pack --memory"] = surface["tokbale pack --drop-log"] = with_value
    surface["tokbale.pack"] = surface["tokbale.pack"].replace(
        "append=", "memory=None, drop_log=None, append="
    )


def add_spellings_and_completion(surface):
    # Their texts go to the keywords' own checks, which know `32k` and `1%`.
    for flag in ("info --seq-len", "show --seq-len", "export --seq-len", "export --val-tail"):
        surface[f"tokbale {flag}"] = {**surface[f"tokbale {flag}"], "type": None}
    surface["tokbale completion -h --help"] = surface["tokbale pack -h --help"]
    surface["tokbale completion SHELL"] = {
        **surface["tokbale info DIR"],
        "choices": ["bash", "zsh"],
    }


def test_the_public_names_signatures_and_flags_are_the_releases_and_these_additions():
    expected = json.loads((RELEASE / "surface.json").read_bytes())
    with_value, switch = expected["tokbale pack --separator"], expected["tokbale pack --lines"]
    dialect = {"encoding": None, "delimiter": None}
    dialect |= {"no_quotes": False, "backslash_escapes": False, "no_header": False}
    for keyword, default in dialect.items():
        flag = "--" + keyword.replace("_", "-")
        expected[f"tokbale pack {flag}"] = switch if default is False else with_value
        expected["tokbale.pack"] = expected["tokbale.pack"].replace(
            "separator=", f"{keyword}={default}, separator="
        )
    expected["tokbale export --format"]["choices"].append("nanotron")
    expected["tokbale pack --pattern"] = with_value
    expected["tokbale.pack"] = expected["tokbale.pack"].replace("bos=", "pattern='gpt2', bos=")

    not_for_training = ["tokenizer", "train-tokenizer", "tokenizer-docs", "bos", "eos", "pad"]
    not_for_training += ["parse-special", "max-tokens", "unit-bytes", "cache-key", "executor"]
    for name, how in list(expected.items()):
        flag = name.removeprefix("tokbale pack ")
        if flag != name and flag.removeprefix("--") not in not_for_training:
            expected[f"tokbale train-tokenizer {flag}"] = how
    expected["tokbale train-tokenizer --vocab-size"] = {**with_value, "required": True}
    expected["tokbale.train_tokenizer"] = (
        "(sources, out, *, vocab_size, pattern='gpt2', special_tokens=(), field='text', "
        "format=None, encoding=None, delimiter=None, no_quotes=False, backslash_escapes=False, "
        "no_header=False, separator=None, lines=False, chunk_bytes=None, where=None, "
        "transform=None, strip=False, min_chars=0, dedup=False, split=None, holdout=None, "
        "max_docs=None, on_error='fail', threads=None, overwrite=False, quiet=False)"
    )
    add_masks_and_pairs(expected)
    add_views(expected)
    add_search(expected)
    add_growing_and_importing(expected)
    add_steering(expected)
    add_object_storage(expected)
    add_shuffle_window(expected)
    add_near_copies_and_search(expected)
    add_spellings_and_completion(expected)
    assert released.surface() == expected


@pytest.mark.parametrize("protocol", released.PROTOCOLS)
@pytest.mark.parametrize("name", OBSERVED)
def test_a_released_pickle_loads_and_pickles_again(name, protocol):
    loaded = pickle.loads((RELEASE / f"pickles/{name}.{protocol}").read_bytes())
    again = pickle.loads(pickle.dumps(loaded, protocol))
    assert released.observed(loaded) == OBSERVED[name]
    assert released.observed(again) == OBSERVED[name]


def test_the_same_calls_give_what_they_gave():
    observed = released.observed(released.picklable())
    for later in (
        "train_tokenizer",
        "copy",
        "import_tokens",
        "merge",
        "torch.evaluate",
        "torch.leaks",
    ):
        observed["callables"].remove(f"tokbale.{later}")
    assert observed == OBSERVED


@pytest.mark.parametrize("is_repacked", [False, True])
@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.filterwarnings("ignore:skipped 1 bad record", "ignore:the text gave only 319")
def test_a_released_state_resumes_also_after_a_repack(name, is_repacked):
    if is_repacked:
        for bale, options in released.PACKS.items():
            shutil.rmtree(bale)
            tokbale.pack(out=bale, quiet=True, **options)
    state, _, following = OBSERVED[f"loader_of_{name}"]
    loader = released.loaders()[1][name]
    loader.load_state_dict(state)
    assert released.observed(list(islice(loader, 2))) == following


@pytest.mark.parametrize("bale", released.PACKS)
def test_a_released_bale_is_up_to_date_and_left_as_it_is(capsys, bale):
    before = contents(bale)
    for overwrite in (False, True):
        tokbale.pack(out=bale, overwrite=overwrite, **released.PACKS[bale])
        assert capsys.readouterr().err == f"{bale} is up to date\n"
    assert contents(bale) == before


@pytest.mark.parametrize("bale", released.PACKS)
@pytest.mark.filterwarnings("ignore:skipped 1 bad record", "ignore:the text gave only 319")
def test_a_fresh_pack_has_the_released_fingerprint_and_account(bale):
    old = tokbale.open(bale, verify=True).info()
    new = tokbale.pack(out="fresh", quiet=True, **released.PACKS[bale]).info()
    # An error may have gained advice.
    assert all(map(str.startswith, new["skipped"], old["skipped"]))
    assert {**new, "format_version": 1, "skipped": old["skipped"]} == old


def test_a_released_export_loads_and_is_made_again():
    arrays, manifest = tokbale.load_arrays(RELEASE / "arrays")
    assert manifest == json.loads((RELEASE / "arrays/manifest.json").read_bytes())
    out = tokbale.open("selected").export("arrays", "npy", seq_len=16, layout="padded")
    new_arrays, new_manifest = tokbale.load_arrays(out)
    assert released.observed(new_arrays) == released.observed(arrays)
    assert {**new_manifest, "checksum": ""} == {**manifest, "checksum": ""}


@pytest.mark.parametrize("case", released_readings.CASES)
@pytest.mark.filterwarnings("ignore::tokbale.TokbaleWarning")
def test_a_released_bale_is_up_to_date_only_if_it_would_be_read_alike(case, capsys):
    _, options, why = released_readings.CASES[case]
    shutil.copytree(RELEASE / "readings" / case, case)
    tokenizer = shutil.copy(released_readings.TOKENIZER, f"{case}/bale")
    before = contents(f"{case}/bale")
    for _ in range(2):
        refusal = pytest.raises(tokbale.FolderError, match=f"an earlier tokbale.*{why}")
        with refusal if why else nullcontext():
            tokbale.pack(f"{case}/data", f"{case}/bale", tokenizer=tokenizer, **options)
        assert ("is up to date" in capsys.readouterr().err) == (why is None)
    assert contents(f"{case}/bale") == before
