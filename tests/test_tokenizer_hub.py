"""A tokenizer from the Hub is the same in an outage, offline and from a mirror, or says why not."""

import hashlib
import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import tokbale
from support import TOKENIZER, run, write

COMMIT = "c0" * 20
# Without its config, this tokenizer's EOS would be 3.
CONFIGURED_EOS = 1
FILES = {
    "tokenizer.json": TOKENIZER.read_text("utf-8"),
    "tokenizer_config.json": "{}",
    "config.json": json.dumps({"eos_token_id": CONFIGURED_EOS}),
}
# The command line, with the waits between retries noted in a file instead of kept.
IMPATIENT = """
import sys, time
time.sleep = lambda seconds: print(int(seconds), file=open("waits", "a"), flush=True)
from tokbale.cli import main
sys.exit(main())
"""


class ModelRepo(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.is_mirror = dict(FILES), False
        # Gives the status with which to fail a request, if any, from its method and file.
        self.failure = lambda method, file: None


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        repo, file, body = self.server, self.path.rpartition("/")[2], b""
        if status := repo.failure(self.command, file):
            headers = {"RateLimit": '"resolvers";r=0;t=200'} if status == 429 else {}
        elif file in repo.files:
            status, body = 200, repo.files[file].encode()
            headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
        else:
            absent = {"X-Repo-Commit": COMMIT, "X-Error-Code": "EntryNotFound"}
            status, headers = 404, {} if repo.is_mirror else absent
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


@pytest.fixture
def repo():
    with ModelRepo() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def packed(repo, *options, status=0, offline=False):
    environment = {
        "HF_ENDPOINT": repo.url,
        "HF_TOKEN": "hf_dummysecret",
        "HF_HUB_CACHE": "hub",
        "HF_HUB_OFFLINE": str(int(offline)),
        "TOKBALE_CACHE": "cache",
    }
    arguments = ["pack", write("a.txt", "a"), "-o", "bale", "--overwrite", *options]
    command = [sys.executable, "-c", IMPATIENT, *arguments, "--tokenizer", "owner/model"]
    return run(command, status, environment)


def cached(*names):
    """As a download of just these files leaves the cache."""
    write("hub/models--owner--model/refs/main", COMMIT)
    for name in names:
        write(f"hub/models--owner--model/snapshots/{COMMIT}/{name}", FILES[name])


def waits():
    return list(map(int, Path("waits").read_text().split())) if Path("waits").exists() else []


def eos():
    return tokbale.open("bale").eos


@pytest.mark.parametrize("is_mirror", [False, True])
def test_one_pack_in_reach_is_enough_to_pack_offline_and_in_an_outage(repo, is_mirror):
    repo.is_mirror = is_mirror
    assert "warning" not in packed(repo).stderr
    repo.failure = lambda method, file: 503
    for offline in (True, False):
        assert "warning" not in packed(repo, offline=offline).stderr
        assert eos() == CONFIGURED_EOS


@pytest.mark.parametrize("status", [503, 429, 403])
@pytest.mark.parametrize("config", ["tokenizer_config.json", "config.json"])
def test_a_config_that_fails_is_not_taken_for_absent(repo, config, status):
    repo.failure = lambda method, file: status if file == config else None
    said = packed(repo, status=1).stderr
    assert f"its {config} may name the EOS" in said
    assert f"it answers {status}" in said
    assert not Path("bale/manifest.json").exists()
    repo.failure = lambda method, file: None
    packed(repo)
    assert eos() == CONFIGURED_EOS


def test_a_cached_tokenizer_serves_a_run_that_has_no_token(repo):
    cached(*FILES)
    repo.failure = lambda method, file: 401
    assert "hf auth login" in packed(repo).stderr
    assert eos() == CONFIGURED_EOS


def test_nor_is_one_whose_download_fails(repo):
    repo.failure = lambda method, file: 404 if (method, file) == ("GET", "config.json") else None
    assert "config.json cannot be fetched" in packed(repo, status=1).stderr


def test_a_server_that_answers_404_to_everything_is_out_of_reach(repo):
    cached("tokenizer.json")
    repo.failure = lambda method, file: 404
    assert "out of reach (it answers 404)" in packed(repo, status=1).stderr


def test_so_is_one_that_takes_no_connection(repo):
    cached("tokenizer.json")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        repo.url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = packed(repo, status=1)
    assert "tokenizer_config.json" in done.stderr.splitlines()[-1]
    # After one file has failed, the others are not asked for. huggingface_hub 0.36 also
    # spends a round of waits on the file that it has in its cache.
    assert waits().count(1) in (1, 2)


def test_offline_without_the_configs_eos_must_be_chosen(repo):
    assert "tokenizer.json is not in the cache" in packed(repo, status=1, offline=True).stderr
    cached("tokenizer.json")
    assert "choose one with --eos" in packed(repo, status=1, offline=True).stderr
    said = packed(repo, "--eos", "[BOS]", offline=True).stderr
    assert "any tokenizer_config.json that it has is left out" in said
    assert eos() == 2


def test_offline_a_whole_download_will_do_with_a_warning_of_what_it_cannot_rule_out(repo):
    cached(*FILES)
    assert "any chat_template.jinja that it has is left out" in packed(repo, offline=True).stderr
    assert eos() == CONFIGURED_EOS


@pytest.mark.parametrize("limited", ["tokenizer.json", "config.json"])
@pytest.mark.parametrize("limited_method", ["HEAD", "GET"])
def test_a_rate_limit_is_waited_out(repo, limited, limited_method):
    def failure(method, file):
        is_limited = (method, file) == (limited_method, limited) and 201 not in waits()
        return 429 if is_limited else None

    repo.failure = failure
    assert "rate limit" in packed(repo).stderr.lower()
    assert waits().count(201) == 1
    assert eos() == CONFIGURED_EOS


@pytest.mark.parametrize("failing", ["tokenizer.json", "config.json"])
@pytest.mark.parametrize("failing_method", ["HEAD", "GET"])
def test_a_passing_failure_is_tried_again(repo, failing, failing_method):
    refusals = [503, 503]

    def failure(method, file):
        return refusals.pop() if refusals and (method, file) == (failing_method, failing) else None

    repo.failure = failure
    assert "warning" not in packed(repo).stderr
    assert (refusals, eos()) == ([], CONFIGURED_EOS)


@pytest.mark.parametrize("is_mirror", [False, True])
def test_a_repo_with_only_a_vocabulary_and_merges(repo, is_mirror):
    repo.is_mirror = is_mirror
    repo.files = {
        "vocab.json": json.dumps({"a": 0, "Ġ": 1, "<|endoftext|>": 2}),
        "merges.txt": "#version: 0.2\n",
    }
    for offline in (False, True):
        assert "warning" not in packed(repo, offline=offline).stderr
        assert tokbale.open("bale")["train"][0].tolist() == [0, 2]


def test_a_cached_vocabulary_does_not_stand_in_for_a_file_out_of_reach(repo):
    cached()
    write(f"hub/models--owner--model/snapshots/{COMMIT}/vocab.json", '{"a": 0, "Ġ": 1}')
    write(f"hub/models--owner--model/snapshots/{COMMIT}/merges.txt", "")
    assert "tokenizer.json is not in the cache" in packed(repo, status=1, offline=True).stderr


def test_a_repo_of_another_format_says_how_to_convert_it(repo):
    repo.files = {"tokenizer.model": "x"}
    assert "from_pretrained('owner/model')" in packed(repo, status=1).stderr
