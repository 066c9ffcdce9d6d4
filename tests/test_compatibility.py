"""Programs written against release 0.1, and what they saved with it, keep working."""

import json
import pickle
import re
import shutil
from contextlib import nullcontext
from itertools import islice, takewhile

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


def parameters(signature):
    """The names in their order, with the `*` after which they are only keywords."""
    return re.findall(r"(?:\(|, )([*\w]+)", signature)


def test_the_released_names_parameters_and_flags_are_all_there():
    """tests/test_compatibility_0_2.py pins what was added since."""
    surface = released.surface()
    for name, old in json.loads((RELEASE / "surface.json").read_bytes()).items():
        new = surface[name]
        if isinstance(old, str):
            positional = list(takewhile(lambda each: each != "*", parameters(old)))
            assert parameters(new)[: len(positional)] == positional, name
            assert set(parameters(old)) <= set(parameters(new)), name
        elif isinstance(old, list):
            assert set(old) <= set(new), name
        elif isinstance(old, dict):
            assert new["kind"] == old["kind"], name
            assert old["required"] or not new["required"], name
            assert set(old["choices"] or []) <= set(new["choices"] or []), name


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
