"""A loopback server with the Hub's routes for data sets, which also serves plain files."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml
from hub_uploads import Uploads, entry
from huggingface_hub import constants, file_download

PAGE = 2


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {"HF_ENDPOINT": self.url, "HF_TOKEN": "hf_dummysecret"}
        self.commits, self.branches, self.gated = {}, {}, set()
        # For each path, its bytes or a function that answers through the handler.
        self.plain = {}
        # What happens to the next requests for content: a status, a status and headers, "cut", or
        # None for nothing.
        self.mishaps = []
        # The same for the API, but for "cut".
        self.api_mishaps = []
        self.honours_ranges, self.ranges, self.bytes_sent = True, [], 0
        # The connections on which content was asked for.
        self.connections = set()
        # The Hub parses a data set's card for its clients. A mirror may not.
        self.parses_cards = True
        # With a list, files are sent from elsewhere, and it gains each path that is asked for.
        self.redirects = None
        self.uploads = Uploads(self)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stand_in_for_this_process(self, monkeypatch):
        """huggingface_hub reads its environment once, so this sets what it has read."""
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, self.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        # Before 1.0, this module has a copy.
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "ENDPOINT", self.url)
        assert file_download.hf_hub_url("owner/name", "file").startswith(self.url)

    def commit(self, repo, files):
        files = {
            name: data if isinstance(data, bytes) else data.encode() for name, data in files.items()
        }
        sha = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[sha], self.branches[repo] = files, sha
        return sha

    def head(self, repo, revision):
        """In `branches`, a repository's name stands for its main branch."""
        if revision in (None, "main"):
            return self.branches[repo]
        return self.branches.get(f"{repo}@{revision}", revision)

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def start(self, status, length, headers):
        """With no length, the answer ends when the connection does."""
        self.send_response(status)
        framing = {"Connection": "close"} if length is None else {"Content-Length": length}
        for name, value in {**framing, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, content, status=200, **headers):
        body = json.dumps(content).encode()
        self.start(
            status, len(body), {name.replace("_", "-"): value for name, value in headers.items()}
        )
        self.wfile.write(body * (self.command != "HEAD"))

    def refuse(self, code, status=404):
        self.reply({"error": code}, status, X_Error_Code=code)

    def fail(self, mishap):
        status, headers = mishap if isinstance(mishap, tuple) else (mishap, {})
        self.reply({}, status, **headers)

    def do_GET(self):
        hub, address = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if address.path in hub.plain:
            served = hub.plain[address.path]
            return served(self) if callable(served) else self.send_content(served)
        if address.path.startswith("/api/") and hub.api_mishaps:
            return self.fail(hub.api_mishaps.pop(0))
        if hub.uploads.answer(self, address.path, body):
            return None
        found = re.fullmatch(
            r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?", unquote(address.path)
        )
        if not found or found[1] not in hub.branches:
            return self.refuse("RepoNotFound")
        repo, route, revision, path = found.groups()
        sha = hub.head(repo, revision)
        if sha not in hub.commits:
            return self.refuse("RevisionNotFound")
        files = hub.commits[sha]
        if route in (None, "revision"):
            info = {"id": repo, "sha": sha, "tags": ["license:cdla-sharing-1.0"]}
            if hub.parses_cards and files.get("README.md", b"").startswith(b"---"):
                info["cardData"] = yaml.safe_load(files["README.md"].split(b"---")[1])
            return self.reply(info)
        if route == "paths-info":
            asked = parse_qs(body.decode())["paths"]
            return self.reply([entry(name, files[name]) for name in asked if name in files])
        if route == "tree":
            folder = f"{path}/".lstrip("/")
            entries = [entry(name, data) for name, data in files.items() if name.startswith(folder)]
            start = int(parse_qs(address.query).get("cursor", [0])[0]) + PAGE
            link = (
                {"Link": f'<{hub.url}{address.path}?cursor={start}>; rel="next"'}
                if start < len(entries)
                else {}
            )
            return (
                self.reply(entries[start - PAGE : start], **link)
                if entries
                else self.refuse("EntryNotFound")
            )
        if repo in hub.gated:
            return self.refuse("GatedRepo", 403)
        if path not in files:
            return self.refuse("EntryNotFound")
        if hub.redirects is not None:
            hub.redirects.append(path)
            hub.plain[f"/files/{path}"] = files[path]
            return self.reply({}, 302, Location=f"{hub.url}/files/{path}?signature=dummysecret")
        etag = f'"{entry(path, files[path])["oid"]}"'
        return self.send_content(files[path], {"ETag": etag, "X-Repo-Commit": sha})

    do_HEAD = do_POST = do_PUT = do_GET

    def send_content(self, data, headers=None, shift=0):
        """A range starts `shift` bytes from where it was asked to."""
        hub = self.server
        headers = {"ETag": f'"{len(data)}-{hash(data)}"'} if headers is None else dict(headers)
        if self.command == "HEAD":
            return self.start(200, len(data), headers)
        mishap = hub.mishaps.pop(0) if hub.mishaps else None
        if isinstance(mishap, int | tuple):
            return self.fail(mishap)
        hub.connections.add(self.client_address)
        hub.ranges.append(self.headers.get("Range"))
        if wanted := hub.honours_ranges and re.fullmatch(
            r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")
        ):
            start = max(int(wanted[1]) + shift, 0)
            stop = min(int(wanted[2] or len(data)) + 1, len(data))
            if start >= len(data):
                return self.fail(416)
            headers["Content-Range"], data = (
                f"bytes {start}-{stop - 1}/{len(data)}",
                data[start:stop],
            )
        self.start(206 if wanted else 200, len(data), headers)
        if mishap == "cut":
            data, self.close_connection = data[: len(data) // 2], True
        for at in range(0, len(data), 1 << 16):
            hub.bytes_sent += self.wfile.write(data[at : at + (1 << 16)])
