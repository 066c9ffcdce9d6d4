"""A loopback server with the routes of Google Cloud Storage's JSON API that gcsfs takes."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

BUCKET = "tokbale"
ROUTE = re.compile(r"/storage/v1/b/([^/]+)/o(?:/([^/]+))?(?:/rewriteTo/b/[^/]+/o/([^/]+))?$")


class Stored(NamedTuple):
    content: bytes
    generation: int


class Gcs(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects, self.generations, self.lock = {}, count(1), threading.Lock()
        # It is called with each uploaded object's name, before any condition is checked.
        self.before_upload = lambda name: None
        # The name and content of each upload in pieces, by its number.
        self.sessions = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def store(self, name, content):
        self.objects[name] = Stored(content, next(self.generations))
        return self.resource(name)

    def resource(self, name):
        content, generation = self.objects[name]
        md5 = base64.b64encode(hashlib.md5(content).digest()).decode()
        facts = {"name": name, "size": str(len(content)), "generation": str(generation)}
        return {"kind": "storage#object", "bucket": BUCKET, "md5Hash": md5, **facts}

    def contents(self, folder):
        inside = [name for name in self.objects if name.startswith(f"{folder}/")]
        return {name.removeprefix(f"{folder}/"): self.objects[name].content for name in inside}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        bucket, name, copy = (unquote(part or "") for part in ROUTE.search(url.path).groups())
        with self.server.lock:
            if bucket != BUCKET or (name and name not in self.server.objects):
                self.fail(404)
            elif url.path.startswith("/upload/"):
                self.upload()
            elif not name:
                self.list_objects()
            else:
                self.use_object(name, copy)

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def use_object(self, name, copy):
        content, generation = self.server.objects[name]
        if copy:
            self.answer(200, {"done": True, "resource": self.server.store(copy, content)})
        elif self.command == "DELETE":
            del self.server.objects[name]
            self.answer(204, b"")
        elif self.query.get("alt") != "media":
            self.answer(200, self.server.resource(name))
        elif "Range" in self.headers:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            self.answer(206, content[int(first) : int(last or len(content)) + 1])
        else:
            self.answer(200, content, {"x-goog-generation": generation})

    def list_objects(self):
        prefix, items, folders = self.query.get("prefix", ""), [], set()
        for name in sorted(name for name in self.server.objects if name.startswith(prefix)):
            first, slash, _ = name.removeprefix(prefix).partition("/")
            if slash and self.query.get("delimiter"):
                folders.add(f"{prefix}{first}/")
            else:
                items.append(self.server.resource(name))
        self.answer(200, {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)})

    def upload(self):
        if self.query["uploadType"] == "resumable":
            return self.upload_in_pieces()
        boundary = self.headers["Content-Type"].partition("boundary=")[2].strip('"')
        parts = re.split(rb"\r?\n--" + re.escape(boundary.encode()), b"\n" + self.body)[1:3]
        facts, content = (re.split(rb"\r?\n\r?\n", part, maxsplit=1)[1] for part in parts)
        name = json.loads(facts)["name"]
        self.server.before_upload(name)
        generation = str(self.server.objects.get(name, Stored(b"", 0)).generation)
        if self.query.get("ifGenerationMatch", generation) != generation:
            return self.fail(412)
        return self.answer(200, self.server.store(name, content))

    def upload_in_pieces(self):
        sessions = self.server.sessions
        if "upload_id" not in self.query:
            location = f"{self.server.url}{self.path}&upload_id={len(sessions)}"
            sessions.append((json.loads(self.body)["name"], bytearray()))
            return self.answer(200, b"", {"Location": location})
        name, content = sessions[int(self.query["upload_id"])]
        content += self.body
        if not self.headers["Content-Range"].endswith(f"/{len(content)}"):
            return self.answer(308, b"", {"Range": f"bytes=0-{len(content) - 1}"})
        return self.answer(200, self.server.store(name, bytes(content)))

    def fail(self, status):
        self.answer(status, {"error": {"code": status, "message": self.responses[status][0]}})

    def answer(self, status, body, headers=None):
        if isinstance(body, dict):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
