"""The routes of the Hub stand-in that make repositories, branches and commits."""

import base64
import hashlib
import json
import re
import threading
from fnmatch import fnmatch

import yaml

MOST_FILES_IN_A_COMMIT = 100


def goes_to_lfs(name, size):
    """By its name, as a new repository's .gitattributes says, or else by its size."""
    return size > 0 and (name.endswith(".bin") or size > 10 << 20)


def entry(name, data):
    oid = hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()
    listed = {"type": "file", "path": name, "size": len(data), "oid": oid}
    if goes_to_lfs(name, len(data)):
        # Git then has only a pointer, whose hash is another.
        listed["oid"] = oid[::-1]
        sha256 = hashlib.sha256(data).hexdigest()
        listed["lfs"] = {"oid": sha256, "size": len(data), "pointerSize": 130}
    return listed


class Uploads:
    def __init__(self, hub):
        self.hub, self.lock = hub, threading.Lock()
        # The token that may write, and one that may only read.
        self.writer, self.reader = hub.environment["HF_TOKEN"], "hf_dummyreader"
        self.private, self.objects = set(), {}
        # The hash of each file that was sent to LFS, and the files after each commit.
        self.sent, self.history = [], []
        # What happens to the next commits: a status, "unanswered", a function that runs first, or
        # None for nothing.
        self.mishaps = []

    def answer(self, handler, path, body):
        """Whether it is one of these routes."""
        routes = {
            r"/api/validate-yaml": self.validate,
            r"/api/repos/create": self.create,
            r"/api/datasets/([^/]+/[^/]+)/branch/([^/]+)": self.branch,
            r"/api/datasets/([^/]+/[^/]+)/preupload/([^/]+)": self.preupload,
            r"/api/datasets/([^/]+/[^/]+)/commit/([^/]+)": self.commit,
            r"/datasets/[^/]+/[^/]+\.git/info/lfs/objects/batch": self.batch,
            r"/lfs/(\w+)": self.store,
        }
        for pattern, route in routes.items():
            if found := re.fullmatch(pattern, path):
                token = handler.headers.get("Authorization", "").removeprefix("Bearer ")
                # An address for LFS is signed, and needs no token.
                if token == self.writer or route == self.store:
                    with self.lock:
                        route(handler, body, *found.groups())
                else:
                    handler.reply({"error": "Not allowed"}, 403 if token == self.reader else 401)
                return True
        return False

    def validate(self, handler, body):
        yaml.safe_load(json.loads(body)["content"].split("---")[1])
        handler.reply({})

    def create(self, handler, body):
        asked = json.loads(body)
        repo = f"{asked['organization']}/{asked['name']}"
        made = {"url": f"{self.hub.url}/datasets/{repo}"}
        if repo in self.hub.branches:
            return handler.reply(made, 409)
        self.hub.commit(repo, {".gitattributes": "*.bin filter=lfs"})
        if asked.get("private") or asked.get("visibility") == "private":
            self.private.add(repo)
        handler.reply(made)

    def branch(self, handler, body, repo, name):
        start = self.hub.head(repo, json.loads(body).get("startingPoint"))
        self.hub.branches.setdefault(f"{repo}@{name}", start)
        handler.reply({})

    def preupload(self, handler, body, repo, branch):
        files = self.hub.commits[self.hub.head(repo, branch)]
        ignored = files.get(".gitignore", b"").decode().split()
        answers = []
        for file in json.loads(body)["files"]:
            name = file["path"]
            answer = {
                "path": name,
                "uploadMode": "lfs" if goes_to_lfs(name, file["size"]) else "regular",
                "shouldIgnore": any(fnmatch(name, pattern) for pattern in ignored),
            }
            if name in files:
                listed = entry(name, files[name])
                answer["oid"] = listed.get("lfs", listed)["oid"]
            answers.append(answer)
        handler.reply({"files": answers})

    def batch(self, handler, body):
        objects = json.loads(body)["objects"]
        for each in objects:
            if each["oid"] not in self.objects:
                each["actions"] = {"upload": {"href": f"{self.hub.url}/lfs/{each['oid']}"}}
        handler.reply({"transfer": "basic", "objects": objects})

    def store(self, handler, body, oid):
        if hashlib.sha256(body).hexdigest() != oid:
            return handler.fail(400)
        self.objects[oid] = body
        self.sent.append(oid)
        handler.reply({})

    def commit(self, handler, body, repo, branch):
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if isinstance(mishap, int):
            return handler.fail(mishap)
        if callable(mishap):
            mishap()
        header, *changes = map(json.loads, body.splitlines())
        head = self.hub.head(repo, branch)
        if header["value"].get("parentCommit", head) != head:
            return handler.reply({"error": "A commit has happened since"}, 412)
        if len(changes) > MOST_FILES_IN_A_COMMIT:
            return handler.fail(413)
        files = dict(self.hub.commits[head])
        for change in changes:
            kind, value = change["key"], change["value"]
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.objects[value["oid"]]
            elif files.pop(value["path"], None) is None:
                return handler.refuse("EntryNotFound")
        sha = self.hub.commit(repo if branch == "main" else f"{repo}@{branch}", files)
        self.history.append(files)
        if mishap == "unanswered":
            return handler.fail(504)
        url = f"{self.hub.url}/datasets/{repo}/commit/{sha}"
        handler.reply({"commitOid": sha, "commitUrl": url})
