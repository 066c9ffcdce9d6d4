"""What in a folder is data: leftovers, saved data sets, jobs' output, tables and tokens."""

import json
import os
import re
import shutil
from pathlib import Path

import datasets
import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokbale
from support import (
    ROOT,
    TOKENIZER,
    pack,
    pack_command,
    packed_texts,
    real_texts,
    run,
    texts_of,
    write,
    write_jsonl,
)
from tokbale import DataError, TokbaleWarning
from tokbale.sources import listing
from tokbale.torch import TextDataset

UUID = "0a6a3bdc-34dc-4b4d-a4b5-66104dacb00a"
HASH = "d78d59350287f412" * 4


def listed(names):
    """The files chosen by their names alone, and the notices."""
    notices = []
    return listing.data_files("data", "data", names, notices.append), notices


def write_parquet(path, *texts):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"text": texts}), path)


def data_set(*texts):
    return datasets.Dataset.from_dict({"text": texts})


def shout(record):
    return {"text": record["text"].upper()}


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("_temporary/0/_temporary/attempt_1/part-00000.parquet", "job that failed"),
        ("lang=en/_temporary/0/part-00000", "job that failed"),
        ("_impala_insert_staging/a/0.parq", "job that failed"),
        ("__magic/job-1/part-00000.pending", "job that failed"),
        ("_tmp.-ext-10000/000000_0", "job that failed"),
        ("_task_tmp.-ext-10002/_tmp.000000_0", "job that failed"),
        (f"beam-temp-out-{HASH[:32]}/{UUID}.out", "job that failed"),
        ("_part-8-0.in-progress", "job that failed"),
        ("_part-8-1.pending", "job that failed"),
        ("_SUCCESS", "marker"),
        ("_common_metadata", "marker"),
        ("_started_7315066556330505739", "marker"),
        ("_committed_7315066556330505739", "marker"),
        ("_committed_vacuum36781275", "marker"),
        ("_spark_metadata/9.compact", "marker"),
        ("lang=en_$folder$", "marker"),
        ("SHA256SUMS", "checksum"),
        ("SHASUMS256.txt", "checksum"),
        ("md5sum.txt", "checksum"),
        ("checksums.txt", "checksum"),
        ("a.jsonl.sha256", "checksum"),
        ("a.jsonl.MD5", "checksum"),
        ("a.jsonl.crc", "checksum"),
        ("a.jsonl.partial", "unfinished"),
        ("a.jsonl.crdownload", "unfinished"),
        ("a.jsonl.download/a.jsonl", "unfinished"),
        ("a.jsonl.3f9c01ab.partial", "unfinished"),
        ("a.jsonl._COPYING_", "unfinished"),
        ("a.jsonl_.gstmp", "unfinished"),
        ("__MACOSX/a.jsonl", "archiver"),
        ("src/__pycache__/a.cpython-311.pyc", "Python"),
        ("a.jsonl:Zone.Identifier", "system"),
        (f"{HASH}.incomplete/json-train.arrow", "cache"),
        (f"{HASH}_builder.lock", "cache"),
    ],
)
def test_leftovers_are_passed_over_by_name_with_the_reason(name, why):
    kept, [notice] = listed(["a.jsonl", name])
    assert kept == ["a.jsonl"]
    reason, _, shown = notice.removeprefix("data: passing over 1 ").partition(": ")
    assert why in reason
    assert shown
    assert name.startswith(shown)
    assert why in listing.why_not_data(f"/home/.cache/data/{name}")


@pytest.mark.parametrize(
    "name",
    [
        *("__init__.py", "pkg/__main__.py", "_utils.py", "_config.yml", "_posts/2020-01-01-a.md"),
        *("_temporary.py", "_tmp.py", "_started_at.py", "_metadata.py", "__tests__/a.js"),
        *("checksum.py", "sha256sum.c", "md5.go", "go.sum", "Cargo.lock", "site.conf.part"),
        *("logs/task_00000.log", "stats/00000.json", "executor.json", "completions/00001"),
        *("cache-notes.arrow", "tmp12345678", "metadata/a.json", "delta_1_2/a.txt", "train.bin"),
        *(f"downloads/{HASH}", "blobs/a.txt", "manifest.json", "meta.json", "part-1.txt"),
    ],
)
def test_look_alikes_are_data(name):
    assert listed([name, "z.txt"]) == ([name, "z.txt"], [])
    assert listing.why_not_data(f"../.hidden/{name}") is None


def test_a_code_corpus_keeps_its_underscores():
    names = ["_config.yml", "_posts/a.md", "pkg/__init__.py", "pkg/_utils.py"]
    for name in [*names, "_SUCCESS", "pkg/__pycache__/_utils.pyc"]:
        write(f"code/{name}", name)
    assert packed_texts("code") == packed_texts("code/**") == names


def test_a_file_that_is_named_is_read_and_a_folder_of_leftovers_says_so():
    for name in ("_temporary/0/part-00000", "SHA256SUMS"):
        assert packed_texts(write(f"data/{name}", name)) == [name]
    with pytest.raises(DataError, match=r"no data files found, only .*checksum.*_temporary/"):
        pack("data")


def test_an_unfinished_download_is_missing_data():
    for name in ("a.txt", "b.txt.part", "c.txt", "c.txt.aria2"):
        write(f"data/{name}", name)
    write("data/b.txt", "")
    with pytest.warns(TokbaleWarning, match=r"data may be missing.*b\.txt\.part, c\.txt\.aria2"):
        assert packed_texts("data") == ["a.txt"]


@pytest.mark.parametrize("source", ["data", "data/a/b", "data/a/b/*.arrow", "data/**/*.arrow"])
def test_a_saved_data_set_is_what_its_state_lists_in_that_order(source, capsys):
    data_set("stale").save_to_disk("data/a/b")
    data_set("one", "two", "three").save_to_disk("data/a/b", num_shards=3)
    state = json.loads(Path("data/a/b/state.json").read_text())
    state["_data_files"].reverse()
    write("data/a/b/state.json", json.dumps(state))
    saved = datasets.load_from_disk("data/a/b")
    saved.map(shout)
    saved.map(shout, cache_file_name="data/a/b/loud.arrow")
    saved.shuffle(seed=0)
    assert packed_texts(source, quiet=False) == list(saved["text"]) == ["three", "two", "one"]
    notices = capsys.readouterr().err
    assert re.search(r"2 cache files .*cache-\w+\.arrow", notices)
    assert re.search(r"2 files that the saved data set does not list: .*loud\.arrow", notices)


def test_a_glob_may_take_part_of_a_saved_data_set_or_only_its_cache():
    data_set("one", "two").save_to_disk("saved", num_shards=2)
    datasets.load_from_disk("saved").map(shout)
    assert packed_texts("saved/data-00001-*") == ["two"]
    assert packed_texts("saved/cache-*") == ["ONE", "TWO"]
    [cache] = Path("saved").glob("cache-*")
    assert "cache" in listing.why_not_data(str(cache))
    assert listed(["a.arrow", cache.name])[0] == ["a.arrow"]


def test_a_damaged_saved_data_set_is_refused():
    data_set("one", "two").save_to_disk("saved", num_shards=2)
    os.remove("saved/data-00001-of-00002.arrow")
    with pytest.raises(DataError, match=r"saved: .* lacks data-00001-of-00002\.arrow"):
        pack("saved")
    write("saved/state.json", '{"_data_files": [')
    with pytest.raises(DataError, match=r"saved/state\.json: .* damaged"):
        pack("saved")
    write("saved/state.json", '["of another program"]')
    assert packed_texts("saved") == ["one"]


def test_a_dataset_dict():
    def save(*splits):
        datasets.DatasetDict({name: data_set(name) for name in splits}).save_to_disk("data/dict")

    save("train", "test")
    with pytest.raises(ValueError, match="several splits"):
        pack("data")
    save("train", "kept_apart")
    with pytest.warns(TokbaleWarning, match="DatasetDict.*kept_apart, train are packed as one"):
        assert packed_texts("data") == ["kept_apart", "train"]
    save("train")
    datasets.load_from_disk("data/dict").map(shout)
    assert packed_texts("data") == packed_texts("data/dict/train") == ["train"]


def test_the_cache_of_load_dataset():
    source = write_jsonl("corpus.jsonl", ["one", "two"])
    loaded = datasets.Dataset.from_json(str(source), cache_dir="cache")
    loaded.map(shout).filter(lambda record: record["text"] == "ONE")
    folder = Path(loaded.cache_files[0]["filename"]).parent
    write(folder / "tmpa1b2_3c4", b"\xff\xff\xff\xff")
    write_jsonl(f"cache/downloads/{HASH}", ["one", "two"])
    write_jsonl(f"cache/downloads/extracted/{HASH}/a.jsonl", ["one", "two"])
    bale = pack("cache")
    assert (len(bale["train"]), bale.info()["dropped"]) == (2, {})
    assert packed_texts(folder) == ["one", "two"]


def test_the_cache_of_the_hub():
    write_jsonl(f"repo/blobs/{HASH}", ["one"])
    write("repo/refs/main", HASH[:40])
    os.makedirs(f"repo/snapshots/{HASH[:40]}")
    os.symlink(f"../../blobs/{HASH}", f"repo/snapshots/{HASH[:40]}/a.jsonl")
    assert packed_texts("repo") == ["one"]


def test_in_a_jobs_output_spark_reads_no_name_with_an_underscore(capsys):
    write_parquet("data/out/_lang=en/part-00000.parquet", "done")
    write_parquet("data/out/_temporary/0/_temporary/attempt_1/part-00001.parquet", "half done")
    write("data/out/_checkpoints/offsets/0", "v1")
    write_parquet("data/_other.parquet", "other")
    assert packed_texts("data", quiet=False) == ["other", "done"]
    notices = capsys.readouterr().err
    assert "still running: out/_temporary/\n" in notices
    assert "leading _: out/_checkpoints/offsets/0\n" in notices
    assert packed_texts("data/out/**/*.parquet") == packed_texts("data/out/*") == ["done"]


@pytest.mark.parametrize("source", ["out", "out/*.json"])
def test_databricks_commits_are_followed(source):
    def part(number, transaction, text):
        return write_jsonl(f"out/part-{number:05}-tid-{transaction}-{UUID}-1.json", [text]).name

    write("out/_committed_1", json.dumps({"added": [old := part(0, 1, "replaced")], "removed": []}))
    write("out/_committed_2", json.dumps({"added": [part(0, 2, "live")], "removed": [old]}))
    part(1, 2, "of a failed task")
    write("out/_started_2", "")
    write("out/_started_3", "")
    part(0, 3, "of a failed job")
    part(2, 4, "its markers were vacuumed")
    assert packed_texts(source) == ["live", "its markers were vacuumed"]
    write("out/_committed_2", "{")
    with pytest.warns(TokbaleWarning, match="out/_committed_2: it does not show"):
        assert len(packed_texts(source)) == 4


@pytest.mark.parametrize("source", ["out", "out/*/*.json", "out/day=1"])
def test_a_streaming_querys_log_is_followed(source):
    names = [f"day=1/part-0000{number}-{UUID}.c000.json" for number in range(3)]
    for name, text in zip(names, ["first", "retried", "second"], strict=True):
        write_jsonl(f"out/{name}", [text])
    for batch, name in (("9.compact", names[0]), ("10", names[2])):
        entry = json.dumps({"path": f"s3a://elsewhere/{name}", "size": 1, "action": "add"})
        write(f"out/_spark_metadata/{batch}", f"v1\n{entry}")
    write("out/_spark_metadata/3", "before the compaction, so never read")
    assert packed_texts(source) == ["first", "second"]
    write("out/_spark_metadata/12", "v1")
    with pytest.warns(TokbaleWarning, match="out/_spark_metadata: it does not show"):
        assert len(packed_texts(source)) == 3


@pytest.mark.parametrize("logs", ["out", "out/logs"])
def test_datatroves_logs(logs):
    from datatrove.executor import LocalPipelineExecutor

    def step(documents, rank, world_size):
        write_jsonl(f"out/{rank:05}.jsonl", ["one"])

    LocalPipelineExecutor([step], logging_dir=logs).run()
    assert Path(logs, "completions/00000").exists()
    assert packed_texts("out") == packed_texts("out/**/*.json*") == ["one"]


TABLES = {
    "a Delta": ("lang=en/part-0.parquet", ["_delta_log/00000000000000000000.json"]),
    "an Iceberg": ("data/lang=en/0.parquet", [f"metadata/00001-{UUID}.metadata.json"]),
    "a Hudi": ("lang=en/0.parquet", [".hoodie/hoodie.properties"]),
    "a Lance": ("data/0.lance", ["_versions/1.manifest"]),
    "a Paimon": ("bucket-0/data-0.parquet", ["schema/schema-0", "snapshot/snapshot-1"]),
    "a DuckLake": (f"ducklake-{UUID}.parquet", []),
    "a transactional Hive": ("delta_0000001_0000001_0000/000000_0", []),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_with_a_log_is_refused_however_it_is_reached(kind):
    data, log = TABLES[kind]
    write_parquet(f"lake/table/{data}", "deleted")
    for name in log:
        write(f"lake/table/{name}", "{}")
    folder, _, name = f"lake/table/{data}".rpartition("/")
    for source in ("lake", "lake/table", folder, f"{folder}/*{name[-4:]}", f"lake/**/*{name[-4:]}"):
        with pytest.raises(DataError, match=f"^lake/table is {kind} table.*live rows with"):
            pack(source, on_error="skip")
    with pytest.raises(DataError, match=f"^data is {kind} table"):
        listed([data, *log])
    assert packed_texts(f"lake/table/{data}") == ["deleted"]
    write_jsonl("lake/beside.json", ["beside"])
    assert packed_texts("lake/**/*.json") == ["beside"]


def test_a_partition_of_hudi_tells_by_itself():
    write_parquet("table/2024/01/0.parquet", "replaced")
    write("table/2024/01/.hoodie_partition_metadata", "")
    with pytest.raises(DataError, match="table/2024/01 is part of a Hudi table"):
        pack("table/2024/*/*.parquet")


def test_an_earlier_bale_is_passed_over_beside_text_and_refused_alone(capsys):
    write_jsonl("data/a.jsonl", ["one"])
    pack("data", "data/old")
    shutil.copytree(ROOT / "tests/fixtures/bale-v1", "data/older")
    assert packed_texts("data", quiet=False) == packed_texts("data/*") == ["one"]
    assert re.search(r"files of a bale.*: old/manifest\.json", capsys.readouterr().err)
    for source in ("data/old", "data/old/*.bin", "data/old*"):
        with pytest.raises(DataError, match="data/old is a bale"):
            pack(source, on_error="skip")


@pytest.mark.parametrize("format", ["npy", "bin", "megatron", "llmc", "datatrove", "nanotron"])
def test_an_export_is_passed_over_beside_text_and_refused_alone(format, capsys):
    write_jsonl("data/a.jsonl", texts := real_texts(40))
    options = {"llmc": {"eos": None}, "datatrove": {}}.get(format, {"split": {"validation": 0.3}})
    bale = pack("data", **options)
    bale.export("data/tokens", format, **({"seq_len": 16} if format == "npy" else {}))
    assert packed_texts("data", quiet=False) == texts
    assert re.search(r"files? of an export.*: tokens/", capsys.readouterr().err)
    with pytest.raises(DataError, match=r"data/tokens is an export"):
        pack("data/tokens", on_error="skip")


def test_a_trained_tokenizer_is_passed_over(capsys):
    write_jsonl("data/a.jsonl", ["abab"])
    tokbale.train_tokenizer("data", "data/own", vocab_size=261, quiet=True)
    write("data/own/b.json", '[{"text": "two"}]')
    assert packed_texts("data", quiet=False) == packed_texts("data/**/*.js*") == ["abab", "two"]
    assert "2 files of a trained tokenizer: own/tokenizer.json" in capsys.readouterr().err


def test_tokens_in_the_folder_of_their_text():
    assert listed(["input.txt", "train.bin", "val.bin", "meta.pkl"])[0] == ["input.txt"]


@pytest.mark.parametrize("ending", ["", "/*/*.[aj][rs]*"])
def test_the_rules_hold_on_the_hub_and_at_other_urls(hub, ending):
    data_set("one", "two").save_to_disk("data/saved", num_shards=2)
    state = json.loads(Path("data/saved/state.json").read_text())
    state["_data_files"].reverse()
    write("data/saved/state.json", json.dumps(state))
    datasets.load_from_disk("data/saved").map(shout, cache_file_name="data/saved/loud.arrow")
    write_jsonl("data/job/part-00000.json", ["done"])
    write_jsonl("data/job/part-00001.json", ["retried"])
    write_jsonl("data/job/_temporary/0/part-00002.json", ["half done"])
    write("data/job/_spark_metadata/0", 'v1\n{"path": "file:///job/part-00000.json"}')
    files = {
        path.as_posix(): path.read_bytes() for path in Path("data").rglob("*") if path.is_file()
    }
    hub.commit("owner/name", files)
    store = f"memory://{Path.cwd().name}"
    fsspec.filesystem("memory").pipe({f"{store}/{name}": data for name, data in files.items()})

    expected = ["done", "two", "one"]
    assert packed_texts(f"data{ending}") == packed_texts(f"{store}/data{ending}") == expected
    run(pack_command(f"hf://datasets/owner/name/data{ending}", "-o", "bale"), env=hub.environment)
    assert texts_of(tokbale.open("bale")["train"]) == expected


def test_a_text_dataset_reads_folders_by_the_same_rules(capsys):
    data_set("one", "two").save_to_disk("saved")
    datasets.load_from_disk("saved").map(shout)
    assert len(TextDataset("saved", TOKENIZER, 8)) == 2
    assert "1 cache file" in capsys.readouterr().err
    write("saved/more/notes.txt", "three")
    with pytest.warns(TokbaleWarning, match="1 text file"):
        assert len(TextDataset("saved", TOKENIZER, 8)) == 3
