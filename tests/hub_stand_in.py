"""A loopback server with the Hub's routes for data sets, which also serves plain files."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

PAGE = 2


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {"HF_ENDPOINT": self.url, "HF_TOKEN": "hf_dummysecret"}
        self.commits, self.branches, self.plain, self.gated = {}, {}, {}, set()
        # What happens to the next requests for content: a status, "cut", or None for nothing.
        self.mishaps = []
        self.honours_ranges, self.ranges, self.bytes_sent = True, [], 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def commit(self, repo, files):
        files = {
            name: data if isinstance(data, bytes) else data.encode() for name, data in files.items()
        }
        sha = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[sha], self.branches[repo] = files, sha
        return sha

    def handle_error(self, *_):
        """Clients hang up on purpose."""


def entry(name, data):
    return {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def start(self, status, length, headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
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

    def do_GET(self):
        hub, address = self.server, urlsplit(self.path)
        if address.path in hub.plain:
            return self.send_content(hub.plain[address.path])
        found = re.fullmatch(
            r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?", unquote(address.path)
        )
        if not found or found[1] not in hub.branches:
            return self.refuse("RepoNotFound")
        repo, route, revision, path = found.groups()
        sha = hub.branches[repo] if revision in (None, "main") else revision
        if sha not in hub.commits:
            return self.refuse("RevisionNotFound")
        files = hub.commits[sha]
        if route in (None, "revision"):
            return self.reply({"id": repo, "sha": sha, "tags": ["license:cdla-sharing-1.0"]})
        if route == "paths-info":
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            return self.reply([entry(name, files[name]) for name in asked if name in files])
        if route == "tree":
            entries = [entry(name, data) for name, data in files.items() if name.startswith(path)]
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
        return self.send_content(files[path]) if path in files else self.refuse("EntryNotFound")

    do_HEAD = do_POST = do_GET

    def send_content(self, data):
        hub, headers = self.server, {"ETag": f'"{len(data)}-{hash(data)}"'}
        if self.command == "HEAD":
            return self.start(200, len(data), headers)
        mishap = hub.mishaps.pop(0) if hub.mishaps else None
        if isinstance(mishap, int):
            return self.reply({}, mishap)
        hub.ranges.append(self.headers.get("Range"))
        if wanted := hub.honours_ranges and re.fullmatch(
            r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")
        ):
            start, stop = int(wanted[1]), int(wanted[2] or len(data) - 1) + 1
            headers["Content-Range"], data = (
                f"bytes {start}-{stop - 1}/{len(data)}",
                data[start:stop],
            )
        self.start(206 if wanted else 200, len(data), headers)
        data = data[: len(data) // 2] if mishap == "cut" else data
        for at in range(0, len(data), 1 << 16):
            hub.bytes_sent += self.wfile.write(data[at : at + (1 << 16)])
