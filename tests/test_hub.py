"""What a data set on the Hub holds, and packing it when the Hub is busy or out of reach."""

import json
import pickle
import re
import shlex
import shutil
import socket
from pathlib import Path

import datasets
import huggingface_hub
import pytest
import tokbale
import yaml
from huggingface_hub import constants
from support import (
    ROOT,
    TOKENIZER,
    jsonl,
    pack,
    pack_command,
    packed_texts,
    rewrite_manifest,
    run,
    texts_of,
)
from test_remote import as_parquet
from test_remote_bytes import LOGIN, wide_parquet
from tokbale.net import retrying
from tokbale.sources.finding import Finder
from tokbale.support.terminal import Reporter

REPO = "hf://datasets/owner/name"
NAMES = ["data/2023/a.jsonl", "data/2024/b.jsonl", "extra/c.jsonl", "sample/10BT/a.jsonl"]


@pytest.fixture(autouse=True)
def use_the_stand_in(hub, monkeypatch, tmp_path):
    hub.stand_in_for_this_process(monkeypatch)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setenv("HF_TOKEN", "hf_dummysecret")
    monkeypatch.setattr(retrying, "WAITS", (0, 0))


def commit(hub, configs=None, names=NAMES, **others):
    """Each file holds one document, which is its name."""
    files = {name: jsonl([name]) for name in names}
    if configs is not None:
        files["README.md"] = f"---\n{yaml.dump({'license': 'mit', 'configs': configs})}---\nCard"
    return hub.commit("owner/name", {**files, **others})


def config(name, data_files=None, **others):
    return {"config_name": name, **({"data_files": data_files} if data_files else {}), **others}


def splits(**paths):
    return [{"split": split, "path": path} for split, path in paths.items()]


def addresses_in(error):
    return [shlex.split(word)[0] for word in re.findall(r"'hf://[^']*'|hf://\S+", str(error))[1:]]


CONFIGS = [
    ([config("default", splits(train="data/*/*")), config("small", "sample/*/*")], NAMES[:2]),
    ([config("all", "data/*/*"), config("small", "sample/*/*", default=True)], NAMES[3:]),
    ([config("only", ["data/2024/*", "extra/c.jsonl"])], NAMES[1:3]),
    ([config("only", splits(test=["data/**", "extra/*.jsonl"]))], NAMES[:3]),
    ([config("only", data_dir="data")], NAMES[:2]),
    ([config("other", "extra/*"), config("default", "2023/*", data_dir="data")], NAMES[:1]),
    ([config("only", "*/*")], NAMES[2:3]),
]


@pytest.mark.parametrize("parses_cards", [True, False])
@pytest.mark.parametrize(("configs", "expected"), CONFIGS, ids=range(len(CONFIGS)))
def test_the_default_config_is_followed(hub, capsys, configs, expected, parses_cards):
    commit(hub, configs, **{"extra/fetch.py": "no data", "sample/10BT/config.json": "{}"})
    hub.parses_cards = parses_cards
    assert packed_texts(REPO, quiet=False) == expected
    assert re.search("following its card's config (default|small|only)", capsys.readouterr().err)


@pytest.mark.parametrize(("configs", "expected"), CONFIGS, ids=range(len(CONFIGS)))
def test_datasets_reads_those_configs_alike(hub, configs, expected):
    for name, data in hub.commits[commit(hub, configs)].items():
        Path("repo", name).parent.mkdir(parents=True, exist_ok=True)
        Path("repo", name).write_bytes(data)
    (files,) = datasets.load_dataset_builder("./repo", cache_dir="cache").config.data_files.values()
    assert sorted(path.rpartition("/repo/")[2] for path in files) == expected


def test_a_configs_glob_takes_other_files_only_where_there_are_no_data_files(hub, capsys):
    notes = {"docs/a.md": "a", "docs/b.md": "b"}
    commit(hub, [config("default", "docs/*")], names=[], **notes)
    assert packed_texts(REPO) == ["a", "b"]
    commit(hub, [config("default", "docs/*")], names=["docs/c.jsonl"], **notes)
    assert packed_texts(REPO, quiet=False) == ["docs/c.jsonl"]
    assert "no data extension, as `datasets` does: docs/a.md, docs/b.md" in capsys.readouterr().err


def test_a_card_that_only_names_its_configs_has_none_to_follow(hub):
    commit(hub, ["en", "de"])
    assert packed_texts(REPO) == NAMES


def test_a_path_overrides_the_card_and_separate_metadata_does_too(hub):
    commit(hub, [config("default", "data/*/*")])
    assert packed_texts(f"{REPO}/sample") == NAMES[3:]
    separate = {".huggingface.yaml": yaml.dump({"configs": [config(2024, "./extra")]})}
    commit(hub, [config("default", "data/*/*")], **separate)
    assert packed_texts(REPO) == NAMES[2:3]


def test_with_no_default_the_choices_can_be_pasted(hub):
    configs = [
        config("big", splits(test="extra/*", train="data/*/*")),
        config("small", data_dir="sample"),
    ]
    sha = commit(hub, configs)
    with pytest.raises(tokbale.ArgumentError, match=r"no default.*big: .*small: ") as refusal:
        pack(f"{REPO}@{sha}")
    big, small = addresses_in(refusal.value)
    assert big == f"{REPO}@{sha}/data/*/*"
    assert (packed_texts(big), packed_texts(small)) == (NAMES[:2], NAMES[3:])


def test_several_splits_are_refused_whatever_their_files_are_called(hub):
    commit(hub, [config("default", splits(train=["data/*/*", "sample/**"], test="extra/*"))])
    with pytest.raises(tokbale.ArgumentError, match="several splits") as refusal:
        pack(REPO)
    *train, test = addresses_in(refusal.value)
    assert packed_texts(test) == NAMES[2:3]
    assert packed_texts(train) == [*NAMES[:2], NAMES[3]]


def test_only_a_named_split_may_have_files_named_for_others(hub):
    names = ["data/dev.jsonl", "data/train.jsonl"]
    commit(hub, [config("default", splits(train="data/*"))], names)
    assert packed_texts(REPO) == names
    commit(hub, [config("default", "data/*")], names)
    with pytest.raises(tokbale.ArgumentError, match="several splits"):
        pack(REPO)


@pytest.mark.parametrize(
    ("configs", "message"),
    [
        ([config("default", "data/*"), config("b", "extra/*", default=True)], "several default"),
        ([config(f"c{number}", "data/*") for number in range(30)], "and 18 more"),
        ([config("default", ["data/*/*", "gone/*"])], r"names gone/\*, which matches no"),
        ([config("default", "https://example.invalid/a.jsonl")], "from elsewhere"),
        ([config("default", [{"split": "train"}])], "cannot be followed"),
    ],
)
def test_cards_that_cannot_be_followed(hub, configs, message):
    commit(hub, configs)
    with pytest.raises(tokbale.Error, match=message):
        pack(REPO)


def test_a_configs_reader_settings_are_warned_of(hub):
    commit(hub, [config("default", "extra/*", encoding="latin-1")])
    with pytest.warns(tokbale.TokbaleWarning, match="sets encoding='latin-1'"):
        pack(REPO)


SCRIPT = "import datasets\nclass Corpus(datasets.GeneratorBasedBuilder): ..."


@pytest.mark.parametrize(
    "files",
    [
        {"name.py": SCRIPT, "README.md": "Card", "dataset_infos.json": "{}"},
        {"name.py": SCRIPT, "urls/books.txt": "https://example.invalid/books"},
        {"old_name.py": SCRIPT},
        {"name.py": SCRIPT, "README.md": "---\nconfigs: [{config_name: plain}]\n---"},
    ],
)
def test_a_loader_script_is_refused(hub, files):
    hub.commit("owner/name", files)
    with pytest.raises(tokbale.DataError, match=r"loader script \(\w+\.py\)"):
        pack(REPO)


def test_a_loader_script_is_no_document_but_other_code_is(hub):
    commit(hub, **{"name.py": SCRIPT})
    with pytest.warns(tokbale.TokbaleWarning, match="loader script"):
        assert packed_texts(REPO) == NAMES
    hub.commit("owner/name", {"a.py": "print(1)", "b.py": "print(2)"})
    assert packed_texts(REPO) == ["print(1)", "print(2)"]


def test_the_rules_for_folders_see_what_lies_around_a_glob(hub):
    rows = as_parquet(["a"])
    hub.commit("owner/name", {"t/a=1/p.parquet": rows, f"t/_delta_log/{0:020}.json": "{}"})
    for path in ("t", "t/a=1", "t/*/*.parquet"):
        with pytest.raises(tokbale.DataError, match="Delta"):
            pack(f"{REPO}/{path}")


def test_a_saved_data_set_is_read_by_its_state(hub):
    datasets.Dataset.from_dict({"text": ["a", "b"]}).save_to_disk("saved")
    files = {f"saved/{path.name}": path.read_bytes() for path in Path("saved").iterdir()}
    files["saved/data-00009-of-00010.arrow"] = files["saved/data-00000-of-00001.arrow"]
    hub.commit("owner/name", files)
    assert packed_texts(f"{REPO}/saved") == packed_texts(f"{REPO}/saved/*.arrow") == ["a", "b"]


def test_parquet_takes_few_requests_on_one_connection(hub):
    texts, data = wide_parquet()
    hub.commit("owner/name", {"a.parquet": data})
    assert packed_texts(REPO) == texts
    assert len(hub.ranges) == 5
    # Before 1.0, huggingface_hub gives each thread connections of its own.
    assert len(hub.connections) == 1 or huggingface_hub.__version__.startswith("0.")


@pytest.mark.parametrize(
    ("sent", "message"), [(LOGIN, "sent a web page"), (b"other text", "but 10 were sent")]
)
def test_what_a_proxy_sends_in_a_files_place_is_refused(hub, sent, message):
    sha = hub.commit("owner/name", {"a.txt": "text"})
    hub.plain[f"/datasets/owner/name/resolve/{sha}/a.txt"] = sent
    with pytest.raises(tokbale.Error, match=message):
        pack(REPO)


def test_a_file_survives_pickling(hub):
    hub.commit("owner/name", {"a.txt": "text"})
    (source,) = Finder(["text"], Reporter(quiet=False).say, None, {}).find(REPO)
    assert b"".join(pickle.loads(pickle.dumps(source)).chunks()) == b"text"


def test_rate_limits_are_waited_out(hub):
    commit(hub)
    limited = (429, {"RateLimit": '"resolvers";r=0;t=0'})
    hub.api_mishaps, hub.mishaps = [limited], [limited]
    done = run(pack_command(f"{REPO}/{NAMES[0]}", "-o", "out"), env=hub.environment)
    assert done.stderr.count("waiting 1 s, as the server's rate limit asks") == 2


@pytest.fixture(params=["offline", "outage"])
def lose_the_hub(request, hub, monkeypatch, tmp_path):
    """Gives a function that cuts the Hub off, and empties tokbale's cache."""
    # Before 1.0, a session is offline or not from when it is made.
    reset_sessions = getattr(huggingface_hub.utils, "reset_sessions", lambda: None)

    def lose():
        monkeypatch.setenv("TOKBALE_CACHE", str(tmp_path / "empty"))
        if request.param == "offline":
            monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
            reset_sessions()
        hub.api_mishaps, hub.mishaps = [503] * 1000, [503] * 1000

    yield lose
    reset_sessions()


@pytest.mark.parametrize("path", ["", "/data", "/data/*/a.*", f"/{NAMES[0]}"])
def test_a_pinned_bale_is_up_to_date_without_the_hub(hub, lose_the_hub, capsys, path):
    sha = commit(hub, [config("default", "data/*/*")])
    holdout = {"test": f"{REPO}@{sha}/extra"}
    pack(REPO + path, "out", holdout=holdout)
    lose_the_hub()
    for revision in (sha, sha[:8]):
        pack(f"{REPO}@{revision}{path}", "out", holdout=holdout, quiet=False)
        assert "is up to date" in capsys.readouterr().err
    # Nobody is kept waiting for an answer that is known.
    assert len(hub.api_mishaps) >= 1000 - 4


def test_without_the_hub_a_bale_vouches_only_for_what_was_asked(hub, lose_the_hub):
    sha = commit(hub)
    pack(f"{REPO}/data/2023", "out")
    lose_the_hub()
    for address in (f"{REPO}@{sha}/data", f"{REPO}@{'0' * 40}/data/2023"):
        with pytest.raises(tokbale.FileError, match="the Hub cannot be reached"):
            pack(address, "out")
    with pytest.raises(tokbale.FileError, match=f"name its commit: '{REPO}@{sha}/data/2023'"):
        pack(f"{REPO}/data/2023", "out")


def test_a_bale_that_did_not_record_its_path_is_taken_with_a_warning(hub, lose_the_hub):
    sha = commit(hub)
    pack(f"{REPO}/data", "out")
    rewrite_manifest("out", lambda bale: [source.pop("selection") for source in bale["sources"]])
    lose_the_hub()
    with pytest.warns(tokbale.TokbaleWarning, match="may lack files"):
        assert texts_of(pack(f"{REPO}@{sha}/data", "out")["train"]) == NAMES[:2]


def download(*names):
    for name in names:
        huggingface_hub.hf_hub_download("owner/name", name, repo_type="dataset")


def test_a_released_bale_whose_sources_cannot_be_read_again_is_kept(hub, lose_the_hub):
    case = ROOT / "tests/fixtures/release-0.1/readings/tsv"
    sha = hub.commit("owner/name", {"a.tsv": (case / "data/a.tsv").read_bytes()})
    shutil.copy(TOKENIZER, shutil.copytree(case / "bale", "bale"))
    origin = {"dataset": "owner/name", "url": "", "revision": sha, "license": None}
    rewrite_manifest("bale", lambda it: it["sources"][0].update(origin, name=f"{REPO}/a.tsv"))
    lose_the_hub()
    with pytest.warns(tokbale.TokbaleWarning, match="its sources cannot be checked"):
        assert len(pack(f"{REPO}@{sha}/a.tsv", "bale")["train"]) == 1


def test_cached_files_are_not_downloaded_unless_they_are_cut(hub):
    hub.commit("owner/name", {"a.jsonl": jsonl(["a"]), "b.parquet": as_parquet(["b"])})
    download("a.jsonl", "b.parquet")
    hub.ranges.clear()
    assert (packed_texts(REPO), hub.ranges) == (["a", "b"], [])
    next(Path("hub-cache").glob("*/snapshots/*/a.jsonl")).write_bytes(b"{")
    assert (packed_texts(REPO), len(hub.ranges)) == (["a", "b"], 1)


def test_cached_files_are_packed_without_the_hub(hub, lose_the_hub):
    sha = commit(hub, [config("default", "data/*/*")])
    download("README.md", *NAMES)
    online = pack(f"{REPO}/{NAMES[0]}", "online")
    lose_the_hub()
    assert pack(f"{REPO}@{sha}/{NAMES[0]}").info()["sources"] == online.info()["sources"]
    with pytest.warns(tokbale.TokbaleWarning, match="may lack files"):
        assert packed_texts(REPO) == NAMES[:2]
    with pytest.raises(tokbale.FileError, match="the Hub cannot be reached"):
        pack(f"{REPO}@{sha}/other.jsonl")


def test_a_cached_listing_tells_what_is_missing(hub, lose_the_hub):
    sha = commit(hub)
    download(*NAMES[:3])
    # This is what `hf download` leaves. The oldest huggingface_hub neither writes nor reads it.
    files = {name: {"size": len(jsonl([name])), "blob_id": name} for name in NAMES}
    trees = Path("hub-cache/datasets--owner--name/trees")
    trees.mkdir(exist_ok=True)
    (trees / f"{sha}.json").write_text(json.dumps({"format_version": 1, "files": files}))
    lose_the_hub()
    if not hasattr(huggingface_hub, "get_cached_repo_tree"):
        with pytest.warns(tokbale.TokbaleWarning, match="may lack files"):
            assert packed_texts(f"{REPO}@{sha}") == NAMES[:3]
        return
    assert packed_texts(f"{REPO}@{sha}/data") == NAMES[:2]
    with pytest.raises(tokbale.FileError, match=NAMES[3]):
        pack(f"{REPO}@{sha}")


def test_in_an_outage_a_cached_branch_may_be_stale(hub):
    commit(hub)
    download(NAMES[0])
    hub.api_mishaps = [503] * 1000
    with pytest.warns(tokbale.TokbaleWarning, match="HTTP status 503.*main may have moved on"):
        assert packed_texts(f"{REPO}/{NAMES[0]}") == NAMES[:1]
    shutil.rmtree("hub-cache")
    with pytest.raises(tokbale.FileError, match="cannot be reached"):
        pack(f"{REPO}/{NAMES[0]}")


def test_the_signature_of_a_redirect_that_fails_is_not_shown(hub):
    sha = commit(hub)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        signed = f"http://127.0.0.1:{closed.getsockname()[1]}/file?signature=dummysecret"
        hub.plain[f"/datasets/owner/name/resolve/{sha}/{NAMES[0]}"] = lambda handler: handler.reply(
            {}, 302, Location=signed
        )
        with pytest.raises(tokbale.FileError, match="it cannot be read") as refusal:
            pack(f"{REPO}/{NAMES[0]}")
    assert "dummysecret" not in str(refusal.value)
