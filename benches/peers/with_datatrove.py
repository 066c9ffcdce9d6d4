"""JSONL to a flat file with datatrove: TOKENIZER EOS_ID DTYPE OUT FILE (one file)."""

import sys
import tempfile
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer
from tokenizers import Tokenizer

tokenizer, eos, _, out, path = sys.argv[1:]
eos_token = Tokenizer.from_file(tokenizer).id_to_token(int(eos))
with tempfile.TemporaryDirectory(dir=Path(out).parent) as folder:
    steps = [
        JsonlReader(str(Path(path).parent), glob_pattern=Path(path).name),
        DocumentTokenizer(
            folder, tokenizer_name_or_path=tokenizer, eos_token=eos_token, shuffle_documents=False
        ),
    ]
    LocalPipelineExecutor(steps, logging_dir=f"{folder}/logs").run()
    next(Path(folder).glob("*.ds")).rename(out)
