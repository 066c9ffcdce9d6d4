"""Pack this Python's standard library with a tokenizer trained on it, and show a batch."""

import sys
import sysconfig
import tempfile
from pathlib import Path

try:
    import tokbale
except ImportError as error:
    sys.exit(f"{error}. This program needs tokbale.")

modules = Path(sysconfig.get_path("stdlib"), "*.py")
with tempfile.TemporaryDirectory() as folder:
    bale = tokbale.pack(
        modules,
        Path(folder, "bale"),
        train_tokenizer=4000,
        chunk_bytes=4000,
        split={"validation": 0.02},
    )
    bale.verify()
    print(f"verified: fingerprint {bale.fingerprint}")

    documents = bale["train"]
    print("document 0 comes from {}, line {}".format(*documents.origin(0)))
    for name, values in documents.rows(2048).batch([5, 1, 9]).items():
        print(f"\n{name} {values.shape}\n{values}")
