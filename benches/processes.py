"""Times whole processes against one another."""

import hashlib
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# A child inherits its parent's peak memory, so a small process has to start the one measured.
_STOPWATCH = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - started, usage.ru_maxrss)
sys.exit(status != 0)
"""


class Measure(NamedTuple):
    seconds: list[float]
    peak_mb: float
    sha256: str

    @property
    def median(self):
        return statistics.median(self.seconds)


def tokbale_command(*arguments):
    return [sys.executable, "-m", "tokbale", *arguments]


def pack_command(paths, out, tokenizer, *options):
    return tokbale_command("pack", *paths, "-o", out, "--tokenizer", tokenizer, "--quiet", *options)


def peers_python(environment="peers"):
    """Some peers have an environment of their own, which this makes if need be."""
    script = Path(__file__).resolve().parent.parent / "scripts/environment.py"
    made = subprocess.check_output([sys.executable, script, environment], text=True)
    return Path(made.strip(), "bin/python")


def run(command):
    """The seconds and the peak megabytes of one process."""
    os.sync()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr.strip().splitlines()[-1])
    seconds, peak = map(float, done.stdout.split()[-2:])
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def tokens_sha256(out):
    hasher = hashlib.sha256()
    for path in sorted(out.glob("*.bin")) if out.is_dir() else filter(Path.exists, [out]):
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                hasher.update(chunk)
    return hasher.hexdigest()


def race(commands, out, rounds, optional=()):
    """Run the commands in turn, once to warm up and then `rounds` times. All write to `out`.

    A command named in `optional` is left out if it fails to run at all.
    """
    hashes, runs = {}, {}
    for name, command in commands.items():
        remove(out)
        try:
            run(command)
        except RuntimeError as error:
            if name not in optional:
                raise
            print(f"  {name} does not run this: {error!s:.100}", file=sys.stderr)
            continue
        hashes[name], runs[name] = tokens_sha256(out), []
    for _ in range(rounds):
        for name, found in runs.items():
            remove(out)
            found.append(run(commands[name]))
    remove(out)
    return {
        name: Measure(
            [seconds for seconds, _ in found], max(peak for _, peak in found), hashes[name]
        )
        for name, found in runs.items()
    }


def ratio(slow, fast):
    """The median of the rounds' own ratios, which a drifting machine disturbs least."""
    return statistics.median(a / b for a, b in zip(slow.seconds, fast.seconds, strict=True))
