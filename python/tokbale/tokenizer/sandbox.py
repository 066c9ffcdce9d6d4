"""A chat template, with Jinja2 in child processes for what Rust cannot render."""

import json
import os
import signal
import subprocess
import sys
import weakref
from contextlib import suppress
from pathlib import Path

from tokbale import _native
from tokbale.errors import Error, TokenizerError

_PROGRAM = Path(__file__).with_name("sandbox_process.py")
if sys.platform == "win32":
    _TIMED_OUT, _STACK_OVERFLOWED = 1, 0xC00000FD
else:
    _TIMED_OUT, _STACK_OVERFLOWED = -signal.SIGPROF, -signal.SIGSEGV
# The statuses with which a child ends when its template is to blame.
_ENDINGS: dict[int, str] = {
    _TIMED_OUT: "the template takes too long",
    _STACK_OVERFLOWED: "the template nests too deeply",
}


def compiled(name: str, source: str, date: str | None) -> _native.Template:
    """The template in `source`. Jinja2 is started only if Rust cannot run it."""
    sandbox = _Sandbox(source, date or _native.DEFAULT_TEMPLATE_DATE)
    template = _native.Template(source, date, sandbox.render)
    if template.refusal is not None:
        parsed, cause = sandbox.render("null")
        if not parsed:
            raise TokenizerError(f"{name}: {cause}")
    return template


class _Child:
    """One process, which answers each line with a line."""

    def __init__(self) -> None:
        paths = os.pathsep.join(filter(None, sys.path))
        try:
            self._process = subprocess.Popen(
                [sys.executable, str(_PROGRAM)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                # The seed fixes the order of sets.
                env={**os.environ, "PYTHONHASHSEED": "0", "PYTHONPATH": paths},
                # Ctrl-C is for the parent alone.
                start_new_session=True,
            )
        except OSError as error:
            raise Error(f"cannot start Python for the chat template: {error}") from error
        self.owner = os.getpid()
        self.end = weakref.finalize(self, _end, self._process, self.owner)

    def ask(self, line: str) -> tuple[bool, str] | None:
        """The answer, or None if the process has ended."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None
        assert answers is not None
        with suppress(OSError):
            requests.write(line.encode())
            requests.write(b"\n")
            requests.flush()
        answer = answers.readline()
        if not answer.endswith(b"\n"):
            return None
        succeeded, text = json.loads(answer)
        return succeeded, text

    def status(self) -> int:
        return self._process.wait()


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:
        # Leaving the block closes the pipes and waits.
        with suppress(OSError), process:
            process.kill()


class _Sandbox:
    """As many children as there are threads that render at once."""

    def __init__(self, source: str, date: str) -> None:
        self._source, self._date = source, date
        self._idle: list[_Child] = []

    def render(self, context_json: str) -> tuple[bool, str]:
        """Whether the template rendered, and the text or the cause. A null only compiles it."""
        child = self._idle_child() or self._new_child()
        try:
            answer = child.ask(context_json)
            if answer is None:
                status = child.status()
                if status not in _ENDINGS:
                    raise Error(f"the chat template's process ended with status {status}")
                return False, _ENDINGS[status]
        except BaseException:
            child.end()
            raise
        self._idle.append(child)
        return answer

    def _idle_child(self) -> _Child | None:
        with suppress(IndexError):
            while True:
                child = self._idle.pop()
                # After a fork, the children are still the other process's.
                if child.owner == os.getpid():
                    return child
        return None

    def _new_child(self) -> _Child:
        child = _Child()
        answer = child.ask(json.dumps([self._source, self._date]))
        started, cause = answer or (False, f"it ended with status {child.status()}")
        if not started:
            raise Error(f"cannot start Jinja2 for the chat template: {cause}")
        return child
