"""Bales of format 2, steered states and pickles that release 0.2 saved keep working."""

import json
import pickle
import shutil

import pytest
import released
import released_0_2 as release
import tokbale
from support import contents, write_jsonl

FOLDER = released.FIXTURES / "release-0.2"
OBSERVED = json.loads((FOLDER / "observed.json").read_bytes())
STATES = json.loads((FOLDER / "states.json").read_bytes())


@pytest.fixture(autouse=True)
def the_releases_files(in_own_folder):
    for name in ("sources", "bales"):
        shutil.copytree(FOLDER / name, name)


def test_the_public_names_signatures_and_flags_are_the_releases():
    """Whatever is added must be named here, since it will have to be kept."""
    assert release.surface() == json.loads((FOLDER / "surface.json").read_bytes())


@pytest.mark.parametrize("name", release.PACKS)
def test_a_released_bale_opens_whole(name):
    assert release.observed_bale(tokbale.open(f"bales/{name}", verify=True)) == OBSERVED[name]


def test_the_same_packs_and_appends_give_the_same_files():
    release.pack_all("again")
    for name in release.PACKS:
        old, new = contents(f"bales/{name}"), contents(f"again/{name}")
        # It names the release that wrote it.
        del old["manifest.json"], new["manifest.json"]
        assert new == old
        assert release.observed_bale(tokbale.open(f"again/{name}")) == OBSERVED[name]


@pytest.mark.parametrize(("name", "reason"), [("chats", "duplicate"), ("texts", "near_duplicate")])
def test_an_append_to_a_released_bale_knows_its_documents(name, reason):
    before = tokbale.open(f"bales/{name}")
    old = release.record(name, 1)
    if name == "texts":
        old["text"] = old["text"].upper()
    write_jsonl("more.jsonl", [old, release.record(name, 100)])
    after = tokbale.pack("more.jsonl", f"bales/{name}", append=True, quiet=True)
    after.verify()
    assert sum(map(len, after.values())) == sum(map(len, before.values())) + 1
    assert after.info()["dropped"][reason] == before.info()["dropped"].get(reason, 0) + 1


@pytest.mark.parametrize("kind", STATES)
def test_a_steered_state_resumes(kind):
    loader = release.fresh_loader(kind)
    loader.load_state_dict(STATES[kind])
    assert release.observed_run(loader) == OBSERVED[f"loader_of_{kind}"]


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("pickles/*")))
def test_a_released_pickle_loads_and_pickles_again(name):
    loaded = pickle.loads((FOLDER / "pickles" / name).read_bytes())
    again = pickle.loads(pickle.dumps(loaded))
    assert release.observed_pickle(loaded) == OBSERVED[name]
    assert release.observed_pickle(again) == OBSERVED[name]


def test_the_same_calls_give_what_they_gave():
    for name, value in release.picklable().items():
        assert release.observed_pickle(value) == OBSERVED[name], name
