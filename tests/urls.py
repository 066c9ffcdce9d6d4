"""Shortcuts for the tests that write bales to URLs."""

import shutil
import uuid
from contextlib import contextmanager
from pathlib import Path

import fsspec
from support import TOKENIZER, write


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def other_tokenizer(folder="other"):
    """It gives the same ids, but each of its files differs, and it has a template too."""
    shutil.copy(TOKENIZER, write(f"{folder}/tokenizer.json", ""))
    with open(f"{folder}/tokenizer.json", "a") as file:
        file.write("\n")
    write(f"{folder}/tokenizer_config.json", '{"bos_token": "[BOS]", "eos_token": "[EOS]"}')
    write(f"{folder}/chat_template.jinja", "{{ messages }}")
    return folder


class Memory:
    """A folder of fsspec's store in memory, which is quick enough to try every step of a run."""

    def __init__(self):
        self._root = f"/{uuid.uuid4().hex}/"
        self._system = fsspec.filesystem("memory")
        self.url = f"memory:/{self._root}".rstrip("/")

    def contents(self):
        paths = self._system.find(self._root)
        return {path.removeprefix(self._root): self._system.cat_file(path) for path in paths}

    def put(self, files):
        for name, content in files.items():
            self._system.pipe_file(self._root + name, content)

    def empty(self):
        for name in self.contents():
            self._system.rm_file(self._root + name)


@contextmanager
def memory_with(files=()):
    memory = Memory()
    memory.put(dict(files))
    try:
        yield memory
    finally:
        memory.empty()
