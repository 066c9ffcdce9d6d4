"""What the rules for a folder may look at on a local disk, beside the files that were given."""

import os
from pathlib import Path


def read(root: str, path: str) -> bytes:
    """A pipe or folder that has the name of a log says nothing, and must not be waited for."""
    file = Path(root, path)
    return file.read_bytes() if file.is_file() else b""


def names_in(root: str, folder: str) -> list[str]:
    return os.listdir(os.path.join(root, folder) or os.curdir)
