"""Install tokbale each way a user might, in a new environment outside the clone, and try it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from environment import ROOT, run, uv


def check(label, *requirements, has_rust):
    print(f"-- {label}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        run(uv(), "venv", "--quiet", "--python", shutil.which("python"), folder)
        tools = Path(folder, "bin")
        path = f"{tools}{os.pathsep}{os.environ['PATH']}" if has_rust else str(tools)
        environment = {
            "UV_SYSTEM_CERTS": "1",
            **os.environ,
            "PATH": path,
            "VIRTUAL_ENV": folder,
            "PYTHONPATH": "",
        }
        for command in (
            [uv(), "pip", "install", "--quiet", "--refresh-package=tokbale", *requirements],
            [tools / "python", "-c", "import importlib.util as u; assert not u.find_spec('torch')"],
            [tools / "tokbale", "--version"],
            [tools / "python", shutil.copy(ROOT / "scripts/smoke_test.py", folder)],
        ):
            subprocess.run(command, check=True, cwd=folder, env=environment)


if __name__ == "__main__":
    [wheel], [sdist] = (list(ROOT.glob(f"dist/*{ending}")) for ending in (".whl", ".tar.gz"))
    check(wheel.name, wheel, has_rust=False)
    check(sdist.name, sdist, has_rust=True)
    check("the last commit, by a git URL", f"git+{ROOT.as_uri()}", has_rust=True)
