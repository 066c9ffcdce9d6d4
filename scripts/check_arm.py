"""Install the wheel for Linux on Arm under emulation, and test it. `make check-arm` runs this."""

import os
import subprocess
import sys
from pathlib import Path

from emulated_arm import arm_python
from environment import ROOT, run, uv

# Later releases of torch bring gigabytes of CUDA on Arm too.
TORCH = "torch<2.10"
TEST_PACKAGES = [
    TORCH,
    "blake3",
    "hypothesis",
    "pyarrow",
    "pytest-timeout",
    "pytest-xdist",
    "xxhash",
]
# What depends on the processor: ids, vector kernels, and the bytes and orders that are on record.
TESTS = [
    "compatibility",
    "compatibility_0_2",
    "encoding",
    "kernels",
    "order",
    "same_everywhere",
    "splitting",
]
# Emulated, it takes longer than all the rest. On x86-64 it runs the same portable code.
TOO_SLOW = "tests/test_splitting.py::test_every_code_point"


def install(wheel: Path, python: Path) -> Path:
    asking = [python, "-c", "import platform; print(platform.python_version())"]
    version = subprocess.check_output(asking, text=True).strip()
    folder = python.parent.parent / "site-packages"
    platform = ["--python-platform=aarch64-manylinux_2_28", f"--python-version={version}"]
    options = ["--quiet", "--compile-bytecode", "--reinstall-package=tokbale", *platform]
    run(uv(), "pip", "install", *options, "--target", folder, wheel, *TEST_PACKAGES)
    return folder


if __name__ == "__main__":
    [wheel] = ROOT.glob("dist/*aarch64.whl")
    python = arm_python()
    os.environ["PYTHONPATH"] = str(install(wheel, python))
    run(python, "scripts/smoke_test.py")
    files = [f"tests/test_{name}.py" for name in TESTS]
    run(python, "-m", "pytest", *files, "--deselect", TOO_SLOW, *sys.argv[1:])
