"""Debian's arm64 Python under qemu-user, unpacked into the cache. It needs apt, but not root."""

import shlex
import tempfile
from pathlib import Path

from environment import cache, run


def unpack_packages(architecture: str, packages: list[str], folder: Path) -> None:
    """With all that they depend on. apt gets a state of its own, in which nothing is installed."""
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        for part in ("lists/partial", "archives/partial"):
            (state / part).mkdir(parents=True)
        (state / "status").touch()
        settings = {
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            # Root's apt would download as another user, who cannot enter this folder.
            "APT::Sandbox::User": "root",
            "Dir::Cache": state,
            "Dir::State": state,
            "Dir::State::status": state / "status",
        }
        apt = ["apt-get", "-qq", *(f"--option={key}={value}" for key, value in settings.items())]
        run(*apt, "update")
        run(*apt, "install", "--download-only", *packages)
        for package in state.glob("archives/*.deb"):
            run("dpkg-deb", "--extract", package, folder)


def arm_python() -> Path:
    """A script that starts it. That is its `sys.executable` too, so it can start more of itself."""
    folder = cache() / "arm"
    system, script = folder / "system", folder / "bin/python"
    if not script.exists():
        script.parent.mkdir(parents=True, exist_ok=True)
        unpack_packages("amd64", ["qemu-user-static"], folder / "qemu")
        unpack_packages("arm64", ["python3", "libstdc++6"], system)
        qemu = folder / "qemu/usr/bin/qemu-aarch64-static"
        # The processor of Graviton 2 and Ampere Altra. qemu's default has features that few do.
        emulator = [qemu, "-cpu", "neoverse-n1", "-L", system, "-E", f"PYTHONHOME={system}/usr"]
        command = shlex.join(map(str, [*emulator, "-0", script, system / "usr/bin/python3"]))
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        script.chmod(0o755)
    return script
