"""Fetch a Rust other than the machine's own from conda-forge, and print the folder of its programs.

`oldest` is the `rust-version` of Cargo.toml. `cross` also has the libraries of other platforms.
"""

import argparse
import re
import shutil
import sys
from pathlib import Path

from environment import ROOT, cache, run

ARM_LINUX = "aarch64-unknown-linux-gnu"
WINDOWS = "x86_64-pc-windows-msvc"
MACOS = "aarch64-apple-darwin"
CROSS_VERSION = "1.94"


def rust(version: str, *targets: str) -> Path:
    folder = cache() / "-".join(["rust", version, *targets])
    if not (folder / "ready").exists():
        if not shutil.which("micromamba"):
            sys.exit(f"Fetching Rust {version} needs micromamba, which is not on the PATH.")
        names = ["rust", *(f"rust-std-{target}" for target in targets)]
        channel = ["--override-channels", "--channel=conda-forge"]
        packages = [f"{name}={version}" for name in names]
        run("micromamba", "create", "--quiet", "--yes", "--prefix", folder, *channel, *packages)
        (folder / "ready").touch()
    return folder / "bin"


def oldest_rust() -> Path:
    workspace = (ROOT / "Cargo.toml").read_text(encoding="utf-8")
    [version] = re.findall(r'^rust-version = "(.+)"', workspace, re.MULTILINE)
    return rust(version)


def cross_rust() -> Path:
    return rust(CROSS_VERSION, ARM_LINUX, WINDOWS, MACOS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["oldest", "cross"])
    print(oldest_rust() if parser.parse_args().name == "oldest" else cross_rust())
