"""Make one of the development environments, in a cache outside the clone, and print its path.

An environment is named for what it holds, so a changed dependency list gives a new one.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = ["-r", "pyproject.toml"]
REQUIREMENTS = {
    "demo": [*PROJECT, "--group", "build"],
    "test": [*PROJECT, "--all-extras", "--group", "test"],
    "bench": [*PROJECT, "--all-extras", "--group", "bench"],
    "oldest": [*PROJECT, "--all-extras", "--group", "oldest", "--resolution", "lowest-direct"],
    "fuzz": [*PROJECT, "--group", "fuzz"],
    "wheel": ["--group", "wheel"],
    "peers": ["--group", "peers"],
    "mosaic": ["--group", "mosaic"],
    "minhash": ["--group", "minhash"],
}


def cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("TOKBALE_DEV_CACHE") or home / "tokbale-dev")


def run(*command: object) -> None:
    # System certificates are the ones that pip and cargo trust too.
    environment = {"UV_SYSTEM_CERTS": "1", **os.environ}
    subprocess.run([*map(str, command)], check=True, cwd=ROOT, stdout=sys.stderr, env=environment)


def uv() -> Path:
    """uv links one download of torch into every environment."""
    folder = cache() / "uv"
    if not (folder / "bin/uv").exists():
        venv.create(folder, with_pip=True, clear=True)
        run(folder / "bin/python", "-m", "pip", "install", "--quiet", "uv")
    return folder / "bin/uv"


def cargo_fuzz() -> Path:
    folder = cache() / "cargo-fuzz"
    if not (folder / "bin/cargo-fuzz").exists():
        # It only starts other programs, so it is not worth optimising.
        run("cargo", "install", "--locked", "--debug", "--root", folder, "cargo-fuzz@0.13.2")
    return folder / "bin/cargo-fuzz"


def environment(name: str) -> Path:
    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    lists = re.split(r"^\[tool\.", project, flags=re.MULTILINE)[0]
    key = hashlib.sha256(f"{sys.version}{REQUIREMENTS[name]}{lists}".encode()).hexdigest()
    folder = cache() / f"{name}-{key[:12]}"
    if not (folder / "ready").exists():
        print(f"Installing Python packages into {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True)
        run(
            uv(),
            "pip",
            "install",
            "--quiet",
            "--compile-bytecode",
            "--python",
            folder,
            *REQUIREMENTS[name],
        )
        (folder / "ready").touch()
    return folder


def build(folder: Path, profile: str) -> None:
    """Compile the extension into python/tokbale, and point the environment at this clone."""
    os.environ["PATH"] = os.pathsep.join(
        [str(folder / "bin"), str(uv().parent), os.environ["PATH"]]
    )
    os.environ["VIRTUAL_ENV"] = str(folder)
    os.environ.setdefault("CARGO_TARGET_DIR", str(cache() / "target"))
    run("maturin", "develop", "--uv", "--profile", profile)
    # An installed wheel has its bytecode, and start-up is part of what the benchmarks time.
    run(folder / "bin/python", "-m", "compileall", "-q", "python")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=[*REQUIREMENTS, "cargo"])
    parser.add_argument("--build", metavar="PROFILE", help="build tokbale into it instead")
    options = parser.parse_args()
    if options.build:
        build(environment(options.name), options.build)
    else:
        print(cache() / "target" if options.name == "cargo" else environment(options.name))
